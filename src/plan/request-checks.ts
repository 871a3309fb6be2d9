import { canonicalPattern, parsePort, patternProblem } from "../handoff/endpoint.ts";
import { usageError } from "../handoff/errors.ts";
import { quoted } from "../handoff/text.ts";
import { IMAGE_REFERENCE, SAFE_NAME } from "./harness.ts";
import { itemKey, type Plan, type Request, type SecretSet } from "./plan.ts";

const MAX_SETS = 64;

export function checkRequest(request: Request): void {
  const opening = {
    "-1": request.sets.some((set) => set.delivery === "direct"),
    "-0": request.sets.some((set) => set.delivery === "brokered"),
    "--env": request.env.length,
    "--add-dir": request.addDir.length,
    "--publish": request.publish.length,
    "--allow": request.allow.length,
    "--network open": request.network === "open",
    "--manifest": request.manifest,
    "--policy": request.policy,
  };
  const clash = request.lockdown && Object.entries(opening).find(([, used]) => used);
  if (clash)
    throw usageError(`--lockdown cannot be used with ${clash[0]}`, "lockdown grants nothing; drop one of the two");
  if (request.runName !== undefined && !SAFE_NAME.test(request.runName)) {
    throw usageError(
      `--name ${quoted(request.runName)} is not a valid name`,
      "use up to 40 letters, digits, _, . and -",
    );
  }
  if (request.home !== undefined && !SAFE_NAME.test(request.home))
    throw usageError(`--home ${quoted(request.home)} is not a valid name`, "use up to 40 letters, digits, _, . and -");
  if (request.image !== undefined && !IMAGE_REFERENCE.test(request.image)) {
    throw usageError(`--image ${quoted(request.image)} is not an image reference`, "`podman images` lists yours");
  }
  if (request.account !== undefined && !/^[^-]/.test(request.account)) {
    throw usageError("--account needs an account's address, shorthand or ID", "`op account list` shows them");
  }
}

export function parseSets(sets: Request["sets"]): SecretSet[] {
  if (sets.length > MAX_SETS) {
    throw usageError(
      `${sets.length} secret sets are more than the limit of ${MAX_SETS}`,
      "merge some notes, or use a manifest",
    );
  }
  const parsed = sets.map(({ item: text, delivery }) => {
    const [, vault, item] = /^([^/\p{Cc}]+)\/(\P{Cc}+)$/u.exec(text) ?? [];
    // To op, an item named - means "read names from stdin".
    if (vault?.trim() && item?.trim() && item !== "-" && !text.startsWith("op://")) return { vault, item, delivery };
    throw usageError(
      `${quoted(text)} is not of the form VAULT/ITEM`,
      "name a Secure Note, as in -1 'Employee/database'",
    );
  });
  // The last mention wins every name anyway, and an earlier -1 would carry a later -0's values inside.
  return parsed.filter((set, index) => parsed.findLastIndex((other) => itemKey(other) === itemKey(set)) === index);
}

export function parseAllowed(text: string): string {
  const host = canonicalPattern(text);
  if (!host) throw usageError(`${quoted(text)} ${patternProblem(text)}`);
  return host;
}

export function parsePublished(text: string): Plan["publish"][number] {
  const ports = text.split(":").map(parsePort);
  const [hostPort, port] = [text.startsWith("0:") ? 0 : ports[0], ports.at(-1)];
  if (hostPort !== undefined && port && ports.length <= 2) return { hostPort, port };
  throw usageError(
    `cannot publish ${quoted(text)}: it is not [HOST_PORT:]PORT`,
    "ports are published on the host's loopback only",
  );
}
