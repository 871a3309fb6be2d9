import type { IncomingMessage } from "node:http";
import { formatEndpoint } from "../../handoff/endpoint.ts";
import { MOST_READING_BODY, MOST_READING_TARGET } from "../../policy/reading.ts";
import { pathMatches } from "../path-match.ts";
import type { Route } from "../routes.ts";
import { chooseInjection, type Injection } from "./injection.ts";

type Admission =
  | ({ decision: "brokered" | "passed" | "read-only" } & Pick<Injection, "set" | "drop">)
  /** `opens`: whether allowing the host would let the request through. */
  | { decision: "refused"; reason: string; opens: boolean };

export function hasBody({ headers }: IncomingMessage): boolean {
  return headers["transfer-encoding"] !== undefined || Number(headers["content-length"] ?? 0) > 0;
}

function isReading({ readingPosts = [] }: Route, request: IncomingMessage, path: string): boolean {
  if (request.headers.upgrade || request.url?.includes("service=git-receive-pack")) return false;
  if (request.method === "POST") return pathMatches(readingPosts, path);
  return (request.method === "GET" || request.method === "HEAD") && !hasBody(request);
}

/** Decides one request: whether it passes, and with which credentials. */
export function admit(route: Route, request: IncomingMessage, path: string, secure: boolean): Admission {
  const { access, credentials } = route;
  const refusal = (problem: string, opens: boolean): Admission => ({
    decision: "refused",
    reason: `${formatEndpoint(route.target)} ${problem}`,
    opens,
  });
  if (!secure && (credentials.length > 0 || route.isLoginHost))
    return refusal("gets a credential, so it is reached only over https", false);

  const { covered, set, drop } = chooseInjection(credentials, request.method ?? "", path, (header) =>
    request.headers[header]?.toString(),
  );
  if (covered) return { decision: set.length > 0 ? "brokered" : "passed", set, drop };
  if (access === "all") return { decision: "passed", set, drop };
  if (access === "read-only" && secure && isReading(route, request, path)) {
    const isTooLarge =
      (request.url ?? "").length > MOST_READING_TARGET || Number(request.headers["content-length"]) > MOST_READING_BODY;
    return isTooLarge
      ? refusal("is read-only for this run, and this request is too large to be a download's", true)
      : { decision: "read-only", set, drop };
  }
  if (credentials.length > 0)
    return refusal("has no rule for this method and path; the rules are in policy.json", false);
  return refusal(
    access === "read-only"
      ? "is read-only for this run; to sign in there, the user grants its token with -0"
      : "is not allowed for this run",
    true,
  );
}
