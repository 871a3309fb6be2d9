// What becomes of the agent's remotes and tracking. Tracking is the only setting that ever crosses to the host.
import { quote } from "shlex";
import { toBytes } from "../../bytes.ts";
import type { Values } from "../settings.ts";
import { isRefName } from "../state.ts";
import type { Snapshot } from "./sides.ts";

export interface SettingChange {
  key: string;
  from: string[];
  to: string[];
}

export const isSameValues = (one: string[] = [], other: string[] = []): boolean =>
  JSON.stringify(one) === JSON.stringify(other);

export function settingChanges(before: Values, after: Values): SettingChange[] {
  return Object.keys({ ...before, ...after })
    .filter((key) => !isSameValues(before[key], after[key]))
    .map((key) => ({ key, from: before[key] ?? [], to: after[key] ?? [] }));
}

const remotesIn = (settings: Values): string[] =>
  Object.keys(settings).flatMap((key) => /^remote\.(.+)\.url$/.exec(key)?.[1] ?? []);

const trackingKeys = (branch: string): string[] => [`branch.${branch}.remote`, `branch.${branch}.merge`];

/** The branches whose tracking the agent has set, changed or removed, and the user has not. */
function retracked(
  given: Values,
  host: Snapshot,
  agent: Snapshot,
): { branch: string; remote?: string; merge?: string }[] {
  const branches = Object.keys({ ...given, ...agent.settings }).flatMap(
    (key) => /^branch\.(.+)\.remote$/.exec(key)?.[1] ?? [],
  );
  const isAsGiven = (settings: Values, branch: string): boolean =>
    trackingKeys(branch).every((key) => isSameValues(settings[key], given[key]));
  return branches
    .filter((branch) => isAsGiven(host.settings, branch) && !isAsGiven(agent.settings, branch))
    .map((branch) => {
      const [remote, merge] = trackingKeys(branch).map((key) => agent.settings[key]?.at(-1));
      return { branch, remote, merge };
    });
}

/** Only a remote that the user has, since another name could be a path. */
const isSound = (host: Snapshot, remote = "", merge = ""): boolean =>
  remotesIn(host.settings).includes(remote) && merge.startsWith("refs/heads/") && isRefName(toBytes(merge));

const hasBranch = (host: Snapshot, branch: string): boolean => `refs/heads/${toBytes(branch)}` in host.refs;

/** A new branch gets its tracking, and a deleted one loses it. To change any other would redirect the user's push. */
export function trackingToRecord(given: Values, host: Snapshot, agent: Snapshot): SettingChange[] {
  return retracked(given, host, agent).flatMap(({ branch, remote, merge }): SettingChange[] => {
    const keys = trackingKeys(branch);
    if (!hasBranch(host, branch))
      return remote ? [] : keys.flatMap((key) => (given[key] ? [{ key, from: given[key], to: [] }] : []));
    const isNew = keys.every((key) => !given[key]);
    return isNew && isSound(host, remote, merge)
      ? keys.map((key, at) => ({ key, from: [], to: [[remote, merge][at] as string] }))
      : [];
  });
}

/** When the agent removes, renames or redirects one of the user's remotes, the user's view of that remote stays. */
export function refsOfChangedRemotes(given: Values, host: Snapshot, agent: Snapshot): string[] {
  const prefixes = remotesIn(given)
    .filter((name) => !isSameValues(given[`remote.${name}.url`], agent.settings[`remote.${name}.url`]))
    .map((name) => `refs/remotes/${toBytes(name)}/`);
  const names = prefixes.length > 0 ? Object.keys({ ...host.refs, ...agent.refs }) : [];
  return names.filter((name) => prefixes.some((prefix) => name.startsWith(prefix)));
}

/** The arguments for git that would give the host what stays the agent's own. */
export function suggestionsFor(given: Values, host: Snapshot, agent: Snapshot): string[] {
  const [users, agents] = [remotesIn(host.settings), remotesIn(agent.settings)];
  const remotes = agents
    .filter((name) => !users.includes(name))
    .map((name) => ["remote", "add", "--", name, agent.settings[`remote.${name}.url`]?.[0] ?? ""]);
  const tracking = retracked(given, host, agent).flatMap(({ branch, remote, merge = "" }) => {
    const [before] = given[`branch.${branch}.remote`] ?? [];
    if (!before || !agents.includes(before) || !hasBranch(host, branch)) return [];
    if (!remote) return [["branch", "--unset-upstream", "--", branch]];
    const upstream = `${remote}/${merge.replace("refs/heads/", "")}`;
    return isSound(host, remote, merge) ? [["branch", `--set-upstream-to=${upstream}`, "--", branch]] : [];
  });
  return [...remotes, ...tracking].map((args) => args.map(quote).join(" "));
}
