import type { Credential } from "../credentials.ts";
import { pathMatches } from "../path-match.ts";

function holdsPlaceholder(sent: string, { secrets }: Credential): boolean {
  const text = /^basic /i.test(sent)
    ? sent + Buffer.from(sent.slice("basic ".length), "base64").toString("latin1")
    : sent;
  return secrets.some(({ placeholder }) => text.includes(placeholder));
}

export interface Injection {
  /** Whether any rule covers the request. */
  covered: boolean;
  set: Credential[];
  /** Headers of the agent's that must not go upstream. */
  drop: string[];
}

export type Injected = Pick<Injection, "set" | "drop">;

/** A host's built-in rules are alternatives, and shut out every other way of signing in there. */
export const SIGN_IN_HEADERS = ["authorization", "x-api-key", "x-goog-api-key", "private-token", "job-token", "cookie"];
/** With these, a server would act on another method or path than the one that was checked. */
export const OVERRIDE_HEADERS = [
  "x-http-method-override",
  "x-http-method",
  "x-method-override",
  "x-original-url",
  "x-rewrite-url",
];

export function chooseInjection(
  credentials: Credential[],
  method: string,
  path: string,
  sent: (header: string) => string | undefined,
): Injection {
  const injection: Injection = { covered: false, set: [], drop: [] };
  const bySlot = new Map<string, Credential[]>();
  for (const credential of credentials) {
    const { builtIn, methods, paths } = credential.rule;
    injection.drop.push(credential.header, ...(builtIn ? SIGN_IN_HEADERS : methods || paths ? OVERRIDE_HEADERS : []));
    if ((methods && !methods.includes(method)) || (paths && !pathMatches(paths, path))) continue;
    const slot = builtIn ? "" : credential.header;
    bySlot.get(slot)?.push(credential) ?? bySlot.set(slot, [credential]);
  }
  for (const candidates of bySlot.values()) {
    injection.covered = true;
    const first = candidates[0] as Credential;
    const hasChoice = candidates.length > 1 || first.rule.keepOwn;
    const asked =
      hasChoice && candidates.find((candidate) => holdsPlaceholder(sent(candidate.header) ?? "", candidate));
    if (!asked && first.rule.keepOwn && sent(first.header))
      injection.drop = injection.drop.filter((header) => header !== first.header);
    else injection.set.push(asked || first);
  }
  return injection;
}
