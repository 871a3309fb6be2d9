// What becomes of the agent's remotes and tracking. Tracking is the only setting that ever crosses to the host.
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

/** Only for a branch that tracks nothing yet, and only a remote that the user has: another name could be a path. */
export function trackingToRecord(given: Values, host: Snapshot, agent: Snapshot): SettingChange[] {
  const remotes = remotesIn(host.settings);
  return Object.keys(agent.settings).flatMap((key) => {
    const branch = /^branch\.(.+)\.remote$/.exec(key)?.[1];
    const keys = [key, `branch.${branch}.merge`];
    const [remote = "", merge = ""] = keys.map((name) => agent.settings[name]?.at(-1));
    const isNew = keys.every((name) => !host.settings[name] && !given[name]);
    const isSound = remotes.includes(remote) && merge.startsWith("refs/heads/") && isRefName(toBytes(merge));
    if (!branch || !isNew || !isSound || !host.refs[`refs/heads/${toBytes(branch)}`]) return [];
    return [remote, merge].map((value, at) => ({ key: keys[at] as string, from: [], to: [value] }));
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

export function addedRemotes(host: Snapshot, agent: Snapshot): { name: string; url: string }[] {
  const users = remotesIn(host.settings);
  return remotesIn(agent.settings)
    .filter((name) => !users.includes(name))
    .map((name) => ({ name, url: agent.settings[`remote.${name}.url`]?.[0] ?? "" }));
}
