import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import type { TLSSocket } from "node:tls";
import { canonicalHost, formatEndpoint, parseEndpoint } from "../../handoff/endpoint.ts";
import { errorCode } from "../../handoff/errors.ts";
import { withoutQuerySignIn } from "../../policy/query-sign-in.ts";
import { MOST_READING_BODY, readingHeaders } from "../../policy/reading.ts";
import type { Event } from "../audit.ts";
import type { Context } from "../context.ts";
import { describeFailure, OUT_OF_REACH } from "../dial.ts";
import { loginUseOf } from "../logins/admission.ts";
import { serveLoginUse } from "../logins/serve.ts";
import type { Masker } from "../mask.ts";
import type { Route } from "../routes.ts";
import type { State } from "../state.ts";
import { admit, hasBody } from "./admission.ts";
import { upTo } from "./body-limit.ts";
import { requestHeaders } from "./headers.ts";
import type { Injected } from "./injection.ts";
import { Relay } from "./relay.ts";
import type { Upstreams } from "./upstreams.ts";

export interface Connection {
  /** Absent on the proxy port, where each request names its own host. */
  route?: Route;
  /** The state that `route` came from. */
  state: State;
  /** Why this connection could not be tunnelled. */
  failure?: unknown;
  /** A Host header that has been found to agree with CONNECT and SNI. */
  agreedHost?: string;
  requests: number;
  inFlight: number;
}

const MOST_PIPELINED = 32;

interface Destination {
  route: Route;
  secure: boolean;
  /** Path and query, exactly as the agent wrote them. */
  target: string;
}

function destinationOf({ state }: Context, connection: Connection, url: string): Destination | undefined {
  if (connection.route) {
    if (connection.state !== state)
      Object.assign(connection, { state, route: state.routes.route(connection.route.target) });
    return url.startsWith("/") ? { route: connection.route, secure: true, target: url } : undefined;
  }
  const [, scheme, authority = "", target = ""] = /^(https?):\/\/([^/?#]*)(.*)$/.exec(url) ?? [];
  const endpoint = parseEndpoint(authority, scheme === "http" ? 80 : 443);
  return (
    endpoint && {
      route: state.routes.route(endpoint),
      secure: scheme === "https",
      target: target.startsWith("/") ? target : `/${target}`,
    }
  );
}

function namesAgree(
  connection: Connection,
  request: IncomingMessage,
  { route: { target }, secure }: Destination,
): boolean {
  const { host = "" } = request.headers;
  if (host === connection.agreedHost) return true;
  const { servername } = request.socket as TLSSocket & { servername?: string | false };
  const named = parseEndpoint(host, secure ? 443 : 80);
  if (
    named?.host !== target.host ||
    named.port !== target.port ||
    (servername && canonicalHost(servername) !== target.host)
  )
    return false;
  if (connection.route) connection.agreedHost = host;
  return true;
}

/** JSON, because gh, npm and the providers' clients show a message only from that. */
function reply(response: ServerResponse, status: number, reason: string): void {
  const message = `ags: ${reason}`;
  // git shows the text of a plain response instead.
  const isJson = /json/.test(response.req.headers.accept ?? "") || response.req.headers["npm-command"] !== undefined;
  const body = isJson ? JSON.stringify({ message, error: message }) : `${message}\n`;
  response.writeHead(status, STATUS_CODES[status], {
    "Content-Type": isJson ? "application/json" : "text/plain",
    "Content-Length": Buffer.byteLength(body),
    Connection: "close",
  });
  response.end(body);
}

export function serveRequest(
  context: Context,
  upstreams: Upstreams,
  connection: Connection,
  request: IncomingMessage,
  response: ServerResponse,
  upgradeHead: Buffer | undefined,
): void {
  const { audit, run } = context;
  connection.requests++;
  if (connection.inFlight >= MOST_PIPELINED) return void request.socket.destroy();
  const destination = destinationOf(context, connection, request.url ?? "");
  const isUnreadable =
    (request.headers["transfer-encoding"] ?? "chunked").toLowerCase() !== "chunked" ||
    (upgradeHead && hasBody(request));
  if (!destination || isUnreadable) return reply(response, 400, "this request cannot be forwarded as it is");

  const { route, secure, target } = destination;
  const host = formatEndpoint(route.target);
  const method = request.method ?? "";
  const path = target.split("?", 1)[0] as string;
  const event: Event = {
    started: Date.now(),
    host,
    pattern: route.pattern,
    method,
    path,
    decision: "refused",
    bytes: 0,
  };
  const refuse = (reason: string, opens: boolean): void => {
    const canOpen = opens && !context.state.inputs.policy.lockdown;
    if (opens) audit.noteRefusal(host);
    Object.assign(event, { decision: "refused", status: 403, credential: undefined });
    reply(
      response,
      403,
      canOpen ? `${reason}. To allow it, the user can run on the host: ags proxy allow ${host} ${run}` : reason,
    );
  };
  const fail = (error: unknown): void => {
    if (errorCode(error) === OUT_OF_REACH)
      return refuse(`${host} resolves to a private or local address, and was not named exactly`, true);
    Object.assign(event, { status: 502, error: describeFailure(error) });
    reply(response, 502, `cannot reach ${host}: ${event.error}`);
  };

  const forward = (admission: Injected, masker: Masker | undefined): void => {
    for (const name of admission.set.flatMap((credential) => credential.names)) {
      audit.used.add(name);
      event.credential = event.credential ? `${event.credential},${name}` : name;
    }
    if (request.headers.expect) response.writeContinue();
    const record = audit.begin(() => event);
    connection.inFlight++;
    const done = (): void => {
      connection.inFlight--;
      record();
    };
    const isWebSocket = upgradeHead !== undefined && request.headers.upgrade?.toLowerCase() === "websocket";
    const isReading = event.decision === "read-only";
    const rawHeaders = isReading ? readingHeaders(request.headers) : request.rawHeaders;
    const headers = requestHeaders(
      isReading ? host : (request.headers.host as string),
      rawHeaders,
      admission,
      masker !== undefined,
    );
    const builtIn = admission.set.find(({ rule }) => rule.builtIn);
    // What goes to such a host is all that could leave by it, so the log counts every part.
    if (isReading) event.sent = target.length + headers.join("").length;
    const relay = new Relay({ response, masker, event, upgradeHead, fail, done });
    const options = {
      method,
      path: builtIn ? withoutQuerySignIn(target, builtIn.header) : target,
      headers,
      body: !hasBody(request) ? null : isReading ? upTo(MOST_READING_BODY, request) : request,
      upgrade: isWebSocket ? "websocket" : null,
    };
    upstreams.poolFor(route, secure).dispatch(options, relay);
  };

  const isConsistent = namesAgree(connection, request, destination);
  const { logins } = context;
  const { authorization } = request.headers;
  const use =
    isConsistent &&
    secure &&
    route.isLoginHost &&
    logins &&
    loginUseOf(logins.plan.providers, { host, method, path, authorization });
  if (use) {
    const exchange = {
      route,
      target,
      request,
      response,
      event,
      forward,
      reply: (status: number, reason: string) => reply(response, status, reason),
    };
    // It counts while it waits, so that an agent cannot pile such requests up.
    connection.inFlight++;
    return void serveLoginUse(logins, use, exchange)
      .catch((error) => (response.headersSent ? response.destroy() : fail(error)))
      .then((isForwarded) => {
        connection.inFlight--;
        if (isForwarded !== true) audit.record(event);
      });
  }

  const admission = isConsistent
    ? admit(route, request, path, secure)
    : ({ decision: "refused", reason: "CONNECT, SNI and Host must name the same host", opens: false } as const);
  event.decision = admission.decision;
  if (admission.decision !== "refused" && !connection.failure) return forward(admission, route.masker?.());
  if (admission.decision === "refused") refuse(admission.reason, admission.opens);
  else fail(connection.failure);
  audit.record(event);
}
