// Stands between the agent and a provider's login host. The agent runs its own flow, and gets placeholders at its end.

import type { IncomingHttpHeaders } from "node:http";
import { LOGIN_PROVIDERS, type ProviderName } from "../../agents/logins/providers.ts";
import type { Login } from "../../agents/logins/store.ts";
import { isPlaceholderOf, loginFrom, NEVER, placeholdersFor } from "../../agents/logins/tokens.ts";
import { isSettings } from "../../handoff/settings.ts";
import type { Keeper } from "./keeper.ts";
import { type Answer, askProvider, jsonIn, type Way } from "./upstream.ts";

export interface AuthRequest {
  way: Way;
  method: string;
  /** With its query. */
  target: string;
  headers: IncomingHttpHeaders;
  body: string;
}

/** Any other grant trades one credential for another, such as an ID token for an API key. */
const LOGIN_GRANTS = ["authorization_code", "urn:ietf:params:oauth:grant-type:device_code"];
const PASSED_HEADERS = ["content-type", "accept", "user-agent", "originator"];
const HOLDS_A_TOKEN = /(access|refresh|id)_?token\\?["']?\s*[:=]|api_?key\\?["']?\s*[:=]|eyJ[\w-]{8,}\.eyJ/i;

const json = (status: number, value: object): Answer => ({
  status,
  contentType: "application/json",
  body: JSON.stringify(value),
});

/** An agent throws its login away on `invalid_grant`, so a failure that may pass must be a 5xx. */
export const problem = (status: number, code: string, reason: string): Answer =>
  json(status, { error: code, error_description: `ags: ${reason}`, message: `ags: ${reason}` });

export const NO_LOGIN = "the login has ended, or there is none; the user can run `ags login` on the host";
export const REFRESH_FAILED = "the login could not be refreshed just now; it is kept, so try again";

function fieldsOf({ body, headers }: AuthRequest): Record<string, string> {
  const parsed = /json/.test(headers["content-type"] ?? "")
    ? jsonIn(body)
    : Object.fromEntries(new URLSearchParams(body));
  const entries = Object.entries(isSettings(parsed) ? parsed : {});
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => typeof entry[1] === "string"));
}

/** Made from nothing but known fields, so that no other can carry a token to the agent. */
function withPlaceholders(provider: ProviderName, login: Login): Answer {
  const { access, refresh, id, scope } = placeholdersFor(provider, login);
  const expires_in = Math.min(NEVER - Math.floor(Date.now() / 1000), 2 ** 30);
  return json(200, {
    access_token: access,
    refresh_token: refresh,
    id_token: id,
    token_type: "Bearer",
    scope,
    expires_in,
  });
}

export async function answerAuthRequest(keeper: Keeper, request: AuthRequest): Promise<Answer> {
  const { way, method, target } = request;
  const providers = keeper.plan.providers.filter((name) => LOGIN_PROVIDERS[name].authHost === way.target.host);
  const provider = providers.find((name) => method === "POST" && LOGIN_PROVIDERS[name].tokenPath === target);
  const fields = fieldsOf(request);
  if (provider && fields.grant_type === "refresh_token") {
    const login = isPlaceholderOf(provider, fields.refresh_token ?? "") ? await keeper.forRefresh(provider) : "refused";
    if (typeof login !== "string") return withPlaceholders(provider, login);
    return login === "refused"
      ? problem(400, "invalid_grant", NO_LOGIN)
      : problem(503, "temporarily_unavailable", REFRESH_FAILED);
  }
  if (target.endsWith("/revoke")) {
    for (const name of providers.filter((each) => isPlaceholderOf(each, fields.token ?? ""))) keeper.forget(name);
    return json(200, {});
  }
  // A refresh may begin by asking where the token endpoint is.
  const isDiscovery = method === "GET" && target === "/.well-known/openid-configuration";
  if (!keeper.plan.saveIn && !isDiscovery)
    return problem(403, "access_denied", "no login can be made under --lockdown");
  if (provider ? !LOGIN_GRANTS.includes(fields.grant_type ?? "") : "grant_type" in fields)
    return problem(403, "unsupported_grant_type", "only logging in and refreshing pass; no other credential is made");
  return provider ? logIn(keeper, provider, request, fields) : passOn(request, request.body);
}

async function passOn(
  { way, method, target, headers }: AuthRequest,
  body: string,
  onTokens?: (answer: Answer) => Answer,
): Promise<Answer> {
  const passed = Object.fromEntries(PASSED_HEADERS.flatMap((name) => (headers[name] ? [[name, headers[name]]] : [])));
  const answer = await askProvider(way, method, target, passed, body);
  if (onTokens && answer.status < 300) return onTokens(answer);
  return HOLDS_A_TOKEN.test(answer.body) ? unknownShape() : answer;
}

const unknownShape = (): Answer =>
  problem(502, "server_error", "the provider's answer has an unknown shape, and may hold a token");

function logIn(
  keeper: Keeper,
  provider: ProviderName,
  request: AuthRequest,
  fields: Record<string, string>,
): Promise<Answer> {
  // Written anew, so that the provider reads the same grant as was checked here.
  const body = /json/.test(request.headers["content-type"] ?? "")
    ? JSON.stringify(fields)
    : new URLSearchParams(fields).toString();
  return passOn(request, body, (answer) => {
    const login = loginFrom(jsonIn(answer.body), { clientId: fields.client_id, resource: fields.resource }, Date.now());
    if (!login) return unknownShape();
    keeper.save(provider, login);
    return withPlaceholders(provider, login);
  });
}
