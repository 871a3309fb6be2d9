// One pass of the mirror: read both sides, carry the agent's changes to the host, then the host's to the agent.
// Only one pass of a mirror may run at a time. A pass can be killed at any step, and the next one finishes its work.
import { headFile } from "../side/given.ts";
import { SEEDED_INDEX } from "../side/index-file.ts";
import { type Checkout, STASH, type State } from "../state.ts";
import { type Agreed, note } from "./agreed.ts";
import { absorb, afterInterruption, type Held, type Hold, withTies } from "./changes.ts";
import { refsOfChangedRemotes, suggestionsFor, trackingToRecord } from "./remotes.ts";
import { type Mirror, type Snapshot, snapshotOf } from "./sides.ts";
import { give, toAgent } from "./to-agent.ts";
import { type Half, toHost } from "./to-host.ts";

export interface Outcome {
  /** The agent's changes that have not crossed. */
  left: Held;
  /** Whether the pass changed a side, or tried to. If so, only another pass can tell that all is done. */
  hasWritten: boolean;
  /** Whether git cannot read a side, or the agent's has been emptied. */
  damaged?: "host" | "agent";
}

/** `stamps` were taken before the pass. `isLast` says that the run has ended. */
export async function pass(mirror: Mirror, stamps: Agreed["settled"], isLast: boolean): Promise<Outcome> {
  const agreed = mirror.agreed.load();
  const [wholeHost, wholeAgent] = await Promise.all([snapshotOf(mirror.host), snapshotOf(mirror.agent)]);
  if (!agreed || !wholeHost || !wholeAgent)
    return { left: new Map(), hasWritten: false, damaged: wholeHost ? "agent" : "host" };
  const names = Object.keys(wholeHost.checkouts).filter((name) => Object.hasOwn(wholeAgent.checkouts, name));
  const [host, agent] = [only(names, wholeHost), only(names, wholeAgent)];
  const missing = Object.entries(wholeHost.checkouts).filter(([name]) => !names.includes(name));
  const added = missing.filter(([name]) => !(name in agreed.base.checkouts));
  const removed = missing.filter(([name]) => name in agreed.base.checkouts);
  host.abandoned = removed.map(([, { head }]) => head);
  for (const [name] of removed)
    note(
      agreed,
      `it could not finish removing the worktree ${name.replace("worktrees/", "")}; \`git worktree remove --force\` does`,
    );

  // A checkout that one side has only just got has the host's HEAD, and on the agent's side no state files yet.
  const fresh = Object.entries(host.checkouts).map(([name, checkout]) => [name, { ...checkout, stateFiles: {} }]);
  agreed.base = { ...agreed.base, checkouts: { ...Object.fromEntries(fresh), ...agreed.base.checkouts } };
  await listSeededIndexes(mirror, agreed, host, agent);
  // An index that is gone says nothing about what is staged. The second half puts it back.
  for (const [name, checkout] of Object.entries(agent.checkouts))
    if (!agent.readings[name]?.indexStamp) checkout.index = agreed.base.checkouts[name]?.index ?? "";
  const { pending } = agreed;
  if (pending) agreed.base = afterInterruption(agreed.base, pending.changes, pending.side === "host" ? host : agent);
  Object.assign(agreed, { pending: undefined, settled: undefined });

  const isEmptied = agent.isEmptied || hasLostItsBranch(agreed.base, agent);
  const waiting = waitingIn(agreed, host, agent, isEmptied);
  const first: Half = mirror.isWritable
    ? await toHost(mirror, agreed, { host, agent }, waiting, isLast)
    : ignoreAgent(agreed, agent, waiting);
  const reread = first.hasWritten ? await snapshotOf(mirror.host) : host;
  let hasWritten = first.hasWritten;

  if (reread && !isEmptied) {
    const now = only(names, reread);
    const tracking = mirror.isWritable ? trackingToRecord(agreed.given.settings, now, agent) : [];
    if (tracking.length > 0) await mirror.host("writeSettings", tracking);
    agreed.suggestions = suggestionsFor(agreed.given.settings, now, agent);
    const held = withTies(new Map([...first.held, ...busyIn(now)]), [agreed.base, now]);
    const steps = [await give(mirror, agreed, now), await toAgent(mirror, agreed, { host: now, agent }, held)];
    // A worktree that is new since the agent's side was filled. The next pass gives it its index.
    const heads = added.map(([name, { head }]) => ({ path: `${name}/HEAD`, bytes: headFile(head) }));
    if (heads.length > 0) await mirror.agent("writeFiles", heads);
    hasWritten ||= steps.includes(true) || heads.length > 0;
  }
  const isSettled = !hasWritten && !isEmptied && first.left.size === 0;
  // While something waits, the host may have more to give, whatever its stamp.
  const settled =
    isSettled && stamps ? { ...stamps, host: first.held.size + removed.length > 0 ? "" : stamps.host } : undefined;
  mirror.agreed.save({ ...agreed, settled });
  return { left: first.left, hasWritten, damaged: isEmptied ? "agent" : undefined };
}

/** A checkout that one side has removed is no longer mirrored. */
function only(names: string[], snapshot: Snapshot): Snapshot {
  const checkouts = Object.entries(snapshot.checkouts).filter(([name]) => names.includes(name));
  return { ...snapshot, checkouts: Object.fromEntries(checkouts) };
}

/** The agent can tamper with its copy, which gains it nothing: it could as well stage whatever it likes. */
async function listSeededIndexes(mirror: Mirror, agreed: Agreed, host: Snapshot, agent: Snapshot): Promise<void> {
  for (const [checkout, old] of Object.entries(agreed.base.checkouts)) {
    const stamp = agreed.unlisted[checkout];
    if (stamp === undefined || !host.checkouts[checkout]) continue;
    const isUnchanged = host.readings[checkout]?.indexStamp === stamp && !host.readings[checkout].isBusy;
    const copy = isUnchanged ? undefined : await mirror.agent("readIndex", { checkout, name: SEEDED_INDEX });
    // Without the copy, every difference counts as the user's.
    const { index, skipped } = copy?.stamp ? copy : ((isUnchanged ? host : agent).checkouts[checkout] ?? old);
    agreed.base.checkouts[checkout] = { ...old, index, skipped };
    delete agreed.unlisted[checkout];
  }
}

/** No git command deletes the branch that it is on together with others. */
function hasLostItsBranch(base: State, agent: State): boolean {
  const deleted = Object.keys(base.refs).filter((name) => !(name in agent.refs));
  const isOnOne = ([name, { head }]: [string, Checkout]): boolean =>
    head === base.checkouts[name]?.head && deleted.includes(head);
  return deleted.length > 1 && Object.entries(agent.checkouts).some(isOnOne);
}

function busyIn({ checkouts, readings }: Snapshot): [string, Hold][] {
  return Object.keys(checkouts).flatMap((name): [string, Hold][] =>
    readings[name]?.isBusy ? [[name, { kind: "busy" }]] : [],
  );
}

function waitingIn({ base, given }: Agreed, host: Snapshot, agent: Snapshot, isEmptied: boolean): Held {
  const all = (items: string[], hold: Hold): [string, Hold][] => items.map((item) => [item, hold]);
  const everything = isEmptied ? [STASH, ...Object.keys({ ...base.refs, ...agent.refs, ...agent.checkouts })] : [];
  return new Map([
    ...all(refsOfChangedRemotes(given.settings, host, agent), { kind: "own remote" }),
    ...busyIn(host),
    ...busyIn(agent),
    ...all(everything, { kind: "emptied" }),
  ]);
}

/** For a repository that is mounted read-only: whatever the agent's side claims to have is overwritten. */
function ignoreAgent(agreed: Agreed, agent: Snapshot, waiting: Held): Half {
  agreed.base = absorb(agreed.base, agent, new Map());
  return { held: waiting, left: new Map(), hasWritten: false };
}
