// The difference between two states, and how the agreed state follows what has been carried.
import { changedEntries, splitAtNul, withEntries } from "../index-entries.ts";
import { type Changes, type Checkout, isBranch, STASH, type StashEntry, type State } from "../state.ts";

/** Why something stays on its own side for now. */
export type Hold =
  /** A git command is at work on it, or has left a lock. */
  | { kind: "busy" }
  | { kind: "gitlink" }
  /** Some of its objects are missing or malformed. */
  | { kind: "objects" }
  | { kind: "operation"; file: string }
  | { kind: "emptied" }
  /** It follows a remote that the agent has removed or pointed elsewhere. */
  | { kind: "own remote" };

/** By a ref's full name, a checkout's name, or STASH. These never clash, since only a ref's starts with `refs/`. */
export type Held = Map<string, Hold>;

export const isSameFiles = (one: Record<string, string>, other: Record<string, string>): boolean =>
  Object.keys({ ...one, ...other }).every((path) => one[path] === other[path]);

export const notIn = (entries: StashEntry[], others: StashEntry[]): StashEntry[] =>
  entries.filter(({ id }) => !others.some((other) => other.id === id));

/** Checkouts that only one of the two has are left out. */
export function changesBetween(before: State, after: State): Changes {
  const refs = Object.keys({ ...before.refs, ...after.refs })
    .filter((name) => before.refs[name] !== after.refs[name])
    .map((name) => ({ name, from: before.refs[name], to: after.refs[name] }));
  const checkouts = Object.entries(after.checkouts).flatMap(([name, now]) => {
    const old = before.checkouts[name];
    if (!old) return [];
    const head = old.head === now.head ? undefined : now.head;
    const stateFiles = isSameFiles(old.stateFiles, now.stateFiles) ? undefined : now.stateFiles;
    const entries = changedEntries(old.index, now.index);
    return head || stateFiles || entries.length > 0 ? [{ name, head, stateFiles, entries }] : [];
  });
  return { refs, stash: { drop: notIn(before.stash, after.stash), add: notIn(after.stash, before.stash) }, checkouts };
}

export function without({ refs, stash, checkouts }: Changes, held: Held): Changes {
  return {
    refs: refs.filter(({ name }) => !held.has(name)),
    stash: held.has(STASH) ? { drop: [], add: [] } : stash,
    checkouts: checkouts.filter(({ name }) => !held.has(name)),
  };
}

/** A checkout and the branches that it is on, in any of `states`, cross together or not at all. */
export function withTies(held: Held, states: State[]): Held {
  const names = new Set(states.flatMap(({ checkouts }) => Object.keys(checkouts)));
  const units = [...names].map((name) => [
    name,
    ...states.flatMap(({ checkouts }) => checkouts[name]?.head ?? []).filter(isBranch),
  ]);
  const tied = new Map(held);
  for (const [item, hold] of tied)
    for (const other of units.filter((unit) => unit.includes(item)).flat()) if (!tied.has(other)) tied.set(other, hold);
  return tied;
}

/** The agreed state once the other side has taken in all that `side` has, but for what is held. */
export function absorb(base: State, side: State, held: Held): State {
  const merged = <Value>(old: Record<string, Value>, now: Record<string, Value>): Record<string, Value> =>
    Object.fromEntries([
      ...Object.entries(now).filter(([name]) => !held.has(name)),
      ...Object.entries(old).filter(([name]) => held.has(name)),
    ]);
  return {
    refs: merged(base.refs, side.refs),
    stash: held.has(STASH) ? base.stash : side.stash,
    checkouts: { ...base.checkouts, ...merged(base.checkouts, side.checkouts) },
  };
}

/**
 * The agreed state after a pass was killed while it made `intended` changes on `side`. Each part that did arrive
 * counts as agreed, or it would pass for a change that this side made by itself.
 */
export function afterInterruption(base: State, intended: Changes, side: State): State {
  const refs = new Map(Object.entries(base.refs));
  for (const { name, to } of intended.refs.filter(({ name, to }) => side.refs[name] === to)) {
    if (to) refs.set(name, to);
    else refs.delete(name);
  }
  const dropped = notIn(intended.stash.drop, side.stash);
  const added = notIn(intended.stash.add, notIn(intended.stash.add, side.stash));
  const checkouts = { ...base.checkouts };
  for (const { name, head, stateFiles, entries } of intended.checkouts) {
    const [old, now] = [base.checkouts[name], side.checkouts[name]];
    if (!old || !now) continue;
    const stillDiffer = new Set(changedEntries(withEntries(now.index, entries), now.index).map(([path]) => path));
    const arrived = entries.filter(([path]) => !stillDiffer.has(path));
    checkouts[name] = {
      ...old,
      head: head === now.head ? now.head : old.head,
      stateFiles: stateFiles ? arrivedFiles(old, stateFiles, now) : old.stateFiles,
      index: withEntries(old.index, arrived),
    };
  }
  return { refs: Object.fromEntries(refs), stash: [...notIn(base.stash, [...dropped, ...added]), ...added], checkouts };
}

function arrivedFiles(old: Checkout, intended: Record<string, string>, now: Checkout): Record<string, string> {
  return Object.fromEntries(
    Object.keys({ ...old.stateFiles, ...intended }).flatMap((path) => {
      const bytes = now.stateFiles[path] === intended[path] ? intended[path] : old.stateFiles[path];
      return bytes === undefined ? [] : [[path, bytes]];
    }),
  );
}

export const skippedIn = (checkout: Checkout | undefined): Set<string> => new Set(splitAtNul(checkout?.skipped ?? ""));
