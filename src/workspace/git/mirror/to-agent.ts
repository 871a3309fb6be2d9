// The second half of a pass. The host has taken in the agent's changes, so the agent's side is made equal to it.
import { pathOf, splitAtNul } from "../index-entries.ts";
import { type Given, headFile } from "../side/given.ts";
import { type Checkout, hasChanges } from "../state.ts";
import type { Agreed } from "./agreed.ts";
import { carry, type WithIndex } from "./carry.ts";
import { absorb, changesBetween, type Held, skippedIn, without, withTies } from "./changes.ts";
import { type SettingChange, settingChanges } from "./remotes.ts";
import { type Mirror, type Snapshot, withExchangeFile } from "./sides.ts";

/** Changes `agreed` to match. Returns whether there was anything to carry. */
export async function toAgent(
  mirror: Mirror,
  agreed: Agreed,
  { host, agent }: { host: Snapshot; agent: Snapshot },
  held: Held,
): Promise<boolean> {
  const { base } = agreed;
  const changes = without(changesBetween(base, host), held);
  const needsIndex = (name: string): boolean => {
    const [old, users, agents] = [base, host, agent].map(({ checkouts }) => checkouts[name]?.skipped);
    const isLost = !agent.readings[name]?.indexStamp && Boolean(host.checkouts[name]?.index);
    return isLost || (users !== old && users !== agents);
  };
  for (const name of Object.keys(host.checkouts))
    if (!held.has(name) && needsIndex(name) && !changes.checkouts.some((change) => change.name === name))
      changes.checkouts.push({ name, entries: [] });

  // The host's index file can be trusted, and has the files' times in it, so it is copied whole.
  const withIndex: WithIndex = ({ name, entries }, write) =>
    entries.length === 0 && !needsIndex(name)
      ? write()
      : withExchangeFile(mirror.exchange, async (file) => {
          const stamp = host.readings[name]?.indexStamp ?? "";
          const skip = ownSkips(base.checkouts[name], agent.checkouts[name], host.checkouts[name]);
          return (await mirror.host("exportIndex", { checkout: name, stamp, file })) && write({ file, skip });
        });
  if (hasChanges(changes)) mirror.agreed.save({ ...agreed, pending: { side: "agent", changes } });
  const failed = await carry(mirror.agent, changes, agent, withIndex);
  const busy: Held = new Map(failed.map((item) => [item, { kind: "busy" }]));
  agreed.base = absorb(base, host, withTies(new Map([...held, ...busy]), [base, host]));
  return hasChanges(changes);
}

/** The paths that the agent itself has marked skip-worktree, and that are still in the index. */
function ownSkips(base?: Checkout, agent?: Checkout, host?: Checkout): string[] {
  const [given, users] = [skippedIn(base), skippedIn(host)];
  const own = new Set([...skippedIn(agent)].filter((path) => !given.has(path) && !users.has(path)));
  return own.size === 0
    ? []
    : splitAtNul(host?.index ?? "")
        .map(pathOf)
        .filter((path) => own.has(path));
}

/** A symbolic ref, such as origin/HEAD, goes to the agent as a file, and never comes back. */
export function withSymbolicRefs({ settings, files }: Given, symbolicRefs: Record<string, string>): Given {
  const asFiles = Object.entries(symbolicRefs).map(([name, target]) => [name, headFile(target)]);
  return { settings, files: { ...files, ...Object.fromEntries(asFiles) } };
}

/** Passes on what the user has changed in the repository's settings. Returns whether there was anything. */
export async function give(mirror: Mirror, agreed: Agreed, host: Snapshot): Promise<boolean> {
  const given = withSymbolicRefs(await mirror.host("readGiven"), host.symbolicRefs);
  // A filter is made required before it is defined, or `git add` could store a file unfiltered between the two.
  const rank = ({ key }: SettingChange): number => (key.endsWith(".required") ? 0 : 1);
  const settings = settingChanges(agreed.given.settings, given.settings).sort((one, other) => rank(one) - rank(other));
  const files = Object.keys({ ...agreed.given.files, ...given.files })
    .filter((path) => agreed.given.files[path] !== given.files[path])
    .map((path) => ({ path, bytes: given.files[path] }));
  if (files.length > 0) await mirror.agent("writeFiles", files);
  const isWritten = settings.length === 0 || (await mirror.agent("writeSettings", settings));
  agreed.given = { files: given.files, settings: isWritten ? given.settings : agreed.given.settings };
  return settings.length + files.length > 0;
}
