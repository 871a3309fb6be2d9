import type { IncomingMessage, ServerResponse } from "node:http";
import type { Event } from "../audit.ts";
import { type Injected, OVERRIDE_HEADERS, SIGN_IN_HEADERS } from "../http/injection.ts";
import type { Masker } from "../mask.ts";
import type { Route } from "../routes.ts";
import type { LoginUse } from "./admission.ts";
import { answerAuthRequest, NO_LOGIN, REFRESH_FAILED } from "./auth-host.ts";
import type { Keeper } from "./keeper.ts";
import { wholeText } from "./upstream.ts";

interface Exchange {
  route: Route;
  /** Path and query. */
  target: string;
  request: IncomingMessage;
  response: ServerResponse;
  /** Filled in with what became of the request. */
  event: Event;
  forward(injected: Injected, masker: Masker): void;
  reply(status: number, reason: string): void;
}

/** Serves a request that has to do with a login. Returns whether it was forwarded, in which case it is logged at its end. */
export async function serveLoginUse(keeper: Keeper, use: LoginUse, exchange: Exchange): Promise<boolean> {
  const { route, event } = exchange;
  const decline = (status: number, reason: string): false => {
    Object.assign(event, { decision: status === 403 ? "refused" : "failed", status });
    exchange.reply(status, reason);
    return false;
  };
  if (use.kind === "refused") return decline(403, use.reason);
  if (use.kind === "auth host") return serveAuthHost(keeper, exchange).then(() => false);

  const login = await keeper.forRequest(use.provider);
  if (typeof login === "string") return login === "refused" ? decline(401, NO_LOGIN) : decline(503, REFRESH_FAILED);
  // The agent may have left while the token was refreshed.
  if (exchange.request.socket.destroyed) return false;
  const rule = { host: route.target.host, header: "Authorization", value: "" };
  const credential = {
    rule,
    header: "authorization",
    value: `Bearer ${login.access}`,
    names: [`${use.provider} login`],
    secrets: [],
  };
  event.decision = "brokered";
  exchange.forward({ set: [credential], drop: [...SIGN_IN_HEADERS, ...OVERRIDE_HEADERS] }, keeper.masker());
  return true;
}

async function serveAuthHost(keeper: Keeper, { route, target, request, response, event }: Exchange): Promise<void> {
  if (request.headers.expect) response.writeContinue();
  const { method = "", headers } = request;
  const { status, contentType, body } = await answerAuthRequest(keeper, {
    way: route,
    method,
    target,
    headers,
    body: await wholeText(request),
  });
  Object.assign(event, { decision: status === 403 ? "refused" : "passed", status, bytes: body.length });
  response.writeHead(status, { "content-type": contentType, "content-length": Buffer.byteLength(body) });
  response.end(body);
}
