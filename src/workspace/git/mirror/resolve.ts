// Decides what the agent's changes do to the host. Where both sides changed one thing, the host's stands.
import { changedEntries } from "../index-entries.ts";
import { type Changes, type Checkout, type CheckoutChange, commitOf, isBranch, type State } from "../state.ts";
import { autostashesIn, operationIn } from "../state-files.ts";
import { isSameFiles, notIn } from "./changes.ts";
import type { Tip } from "./keep.ts";

export interface Sides {
  base: State;
  host: State & { checkedOut: string[]; symbolicRefs: Record<string, string>; abandoned?: string[] };
  agent: State;
}

export interface Resolution {
  /** What to change on the host. */
  changes: Changes;
  /** What the agent had where the host's stands, to be kept under another name. */
  overruled: Tip[];
  /** The checkouts in which the host's HEAD, merge or rebase takes the place of the agent's. */
  overruledCheckouts: string[];
}

/** `offered` is what the agent has changed since `base`, less what is held. */
export function resolve(offered: Changes, sides: Sides): Resolution {
  const { host, agent } = sides;
  const clashing = Object.keys(host.checkouts).filter((name) => hasClashingOperation(name, sides));
  // A branch moves only together with the index that belongs to it.
  const hostsOwn = new Set(host.checkedOut);
  for (const { head } of Object.values(host.checkouts)) hostsOwn.delete(head);
  for (const branch of host.abandoned ?? []) hostsOwn.delete(branch);
  for (const name of clashing) hostsOwn.add(host.checkouts[name]?.head ?? "");

  const refs = resolveRefs(offered, sides, hostsOwn);
  const after = new Map(Object.entries(host.refs));
  for (const { name, to } of refs.changes) after.set(name, to ?? "");
  // The agent has switched to a branch that the host deleted meanwhile.
  const isStranded = ({ head }: CheckoutChange): boolean =>
    head !== undefined && head in agent.refs && !after.get(head);
  const lost = offered.checkouts.filter((change) => clashing.includes(change.name) || isStranded(change));
  const checkouts = offered.checkouts
    .filter((change) => !lost.includes(change))
    .map((change) => resolveCheckout(change, sides));

  const headAfter = (name: string): string | undefined =>
    checkouts.find((change) => change.name === name)?.head ?? host.checkouts[name]?.head;
  const lostHeads = offered.checkouts.filter(({ name, head }) => head && head !== headAfter(name));
  // No checkout is left on a branch that no longer exists, unless the agent's is too, as after undoing a first commit.
  const staying = Object.keys(host.checkouts).filter((name) => headAfter(name) !== agent.checkouts[name]?.head);
  const inUse = new Set([...staying.map(headAfter), ...(host.abandoned ?? [])]);
  // Whether its state crosses or is overwritten, an autostash that the host will not have must be kept.
  const autostashes = offered.checkouts.flatMap(({ name, stateFiles }) => {
    const after = checkouts.find((change) => change.name === name)?.stateFiles ?? host.checkouts[name]?.stateFiles;
    const dropped = autostashesIn(stateFiles).filter((id) => !autostashesIn(after).includes(id));
    return dropped.map((id): Tip => ({ name, id, isAutostash: true }));
  });
  return {
    changes: {
      refs: refs.changes.filter(({ name, to }) => to || !inUse.has(name)),
      stash: {
        drop: notIn(offered.stash.drop, notIn(offered.stash.drop, host.stash)),
        add: notIn(offered.stash.add, host.stash),
      },
      checkouts: checkouts.filter(({ head, stateFiles, entries }) => head || stateFiles || entries.length > 0),
    },
    overruled: [
      ...refs.overruled,
      ...autostashes,
      ...lostHeads.flatMap(({ name, head = "" }) => (isBranch(head) ? [] : [{ name, id: head }])),
    ],
    overruledCheckouts: [...new Set([...lost, ...lostHeads].map(({ name }) => name))],
  };
}

function resolveRefs(
  offered: Changes,
  { host }: Sides,
  hostsOwn: Set<string>,
): { changes: Changes["refs"]; overruled: Resolution["overruled"] } {
  const wanted = offered.refs.filter(({ name, to }) => host.refs[name] !== to);
  // A replacement would make the user's git show other content than a commit really has.
  const possible = wanted.filter(
    ({ name, from }) =>
      host.refs[name] === from &&
      !hostsOwn.has(name) &&
      !(name in host.symbolicRefs) &&
      !name.startsWith("refs/replace/"),
  );
  const deleted = new Set(possible.filter(({ to }) => !to).map(({ name }) => name));
  const staying = possible.some(({ from }) => !from) ? Object.keys(host.refs).filter((name) => !deleted.has(name)) : [];
  const [names, folders] = [new Set(staying), new Set(staying.flatMap(foldersOf))];
  // Refs are stored as files, so `a` and `a/b` cannot both exist.
  const changes = new Set(
    possible.filter(({ name, from }) => from || !(folders.has(name) || foldersOf(name).some((up) => names.has(up)))),
  );
  const overruled = wanted.flatMap((change) =>
    changes.has(change) || !change.to ? [] : [{ name: change.name, id: change.to }],
  );
  return { changes: [...changes], overruled };
}

const foldersOf = (name: string): string[] => [...name.matchAll(/\//g)].map(({ index }) => name.slice(0, index));

function isSamePosition(name: string, one: State, other: State): boolean {
  const [left, right] = [one.checkouts[name], other.checkouts[name]] as [Checkout, Checkout];
  return (
    left.head === right.head &&
    commitOf(left.head, one.refs) === commitOf(right.head, other.refs) &&
    isSameFiles(operationIn(left.stateFiles), operationIn(right.stateFiles))
  );
}

/** Two commits or switches at once can be combined. With a merge or rebase in play, the parts would not fit. */
function hasClashingOperation(name: string, { base, host, agent }: Sides): boolean {
  const isOperating = ({ checkouts }: State): boolean =>
    Object.keys(operationIn(checkouts[name]?.stateFiles ?? {})).length > 0;
  return (
    [base, host, agent].some(isOperating) &&
    !isSamePosition(name, base, host) &&
    !isSamePosition(name, base, agent) &&
    !isSamePosition(name, host, agent)
  );
}

function resolveCheckout({ name, head, stateFiles, entries }: CheckoutChange, sides: Sides): CheckoutChange {
  const [base, host] = [sides.base.checkouts[name], sides.host.checkouts[name]] as [Checkout, Checkout];
  const staged = new Set(entries.length > 0 ? changedEntries(base.index, host.index).map(([path]) => path) : []);
  const isHostsOperation = !isSameFiles(operationIn(base.stateFiles), operationIn(host.stateFiles));
  return {
    name,
    head: host.head === base.head ? head : undefined,
    stateFiles: isHostsOperation || (stateFiles && isSameFiles(stateFiles, host.stateFiles)) ? undefined : stateFiles,
    entries: entries.filter(([path]) => !staged.has(path)),
  };
}
