// Decides what a request to a login's hosts has to do with the login.
import { LOGIN_PROVIDERS, type ProviderName } from "../../agents/logins/providers.ts";
import { isPlaceholderOf } from "../../agents/logins/tokens.ts";
import { pathMatches } from "../path-match.ts";

/** Their answers are new credentials, which no masking would know. */
const MINTS_A_KEY =
  /api[-_]?keys|api[-_]?key\/.|secrets?\b|service[-_]?accounts|access[-_]?tokens?|credentials?\b|agent[-_]?identit|realtime\/\w*sessions/i;

export type LoginUse =
  { kind: "auth host" } | { kind: "api"; provider: ProviderName } | { kind: "refused"; reason: string };

/** Undefined if the request is not for the login. */
export function loginUseOf(
  providers: ProviderName[],
  { host, method, path, authorization = "" }: { host: string; method: string; path: string; authorization?: string },
): LoginUse | undefined {
  if (providers.some((name) => LOGIN_PROVIDERS[name].authHost === host)) return { kind: "auth host" };
  const provider = providers.find((name) => isPlaceholderOf(name, authorization));
  if (!provider) return undefined;
  if (!pathMatches(LOGIN_PROVIDERS[provider].apis[host] ?? [], path))
    return { kind: "refused", reason: "the login is not for this host and path" };
  const spelledOut = path.replace(/%([0-9a-f]{2})/gi, (_, code: string) =>
    String.fromCharCode(Number.parseInt(code, 16)),
  );
  if (MINTS_A_KEY.test(spelledOut) || (method !== "GET" && /api[-_]?key/i.test(spelledOut)))
    return { kind: "refused", reason: "a login may not be used to make or read API keys" };
  return { kind: "api", provider };
}
