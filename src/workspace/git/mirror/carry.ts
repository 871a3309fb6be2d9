// Makes a set of changes on one side, in an order that git allows.
import type { NewIndex } from "../side/index-file.ts";
import type { Side } from "../side/side.ts";
import type { CheckoutWrite } from "../side/write.ts";
import { type Changes, type CheckoutChange, type RefChange, STASH } from "../state.ts";
import type { Snapshot } from "./sides.ts";

/** Calls `write` with the checkout's new index, or with none if the index stays. Returns what `write` did. */
export type WithIndex = (change: CheckoutChange, write: (index?: NewIndex) => Promise<boolean>) => Promise<boolean>;

/** Returns the refs, checkouts and stash that could not be changed just now. */
export async function carry(side: Side, changes: Changes, before: Snapshot, withIndex: WithIndex): Promise<string[]> {
  const loose = new Map(changes.refs.map((change) => [change.name, change]));
  const units = Object.keys(before.checkouts).flatMap((name) => {
    const change = changes.checkouts.find((other) => other.name === name);
    const write = checkoutWrite(name, change, before, changes.refs, loose);
    for (const ref of write.refs) loose.delete(ref.name);
    return change || write.refs.length > 0 ? [{ change: change ?? { name, entries: [] }, write }] : [];
  });
  const move = async (refs: RefChange[]): Promise<string[]> => (refs.length > 0 ? side("moveRefs", refs) : []);

  // Deletions go first, to make room for names such as `z/q` in the place of `z`.
  const failed = await move([...loose.values()].filter(({ to }) => !to));
  for (const { change, write } of units)
    if (!(await withIndex(change, (index) => side("writeCheckout", { ...write, index })))) failed.push(change.name);
  failed.push(...(await move([...loose.values()].filter(({ to }) => to))));
  const { drop, add } = changes.stash;
  if (drop.length + add.length > 0 && !(await side("writeStash", changes.stash))) failed.push(STASH);
  return failed;
}

function checkoutWrite(
  checkout: string,
  change: CheckoutChange | undefined,
  before: Snapshot,
  all: RefChange[],
  unclaimed: Map<string, RefChange>,
): CheckoutWrite {
  const { head: from, stateFiles, stamp } = before.readings[checkout] as Snapshot["readings"][string];
  const to = change?.head;
  const refs = [from, to].flatMap((branch) => unclaimed.get(branch ?? "") ?? []);
  // The branch that it switches to must still be there, and where it is expected.
  const expected = to && !unclaimed.has(to) && (all.find(({ name }) => name === to)?.to ?? before.refs[to]);
  const isRebasing = Object.keys({ ...stateFiles, ...change?.stateFiles }).some((path) => path.startsWith("rebase-"));
  return {
    checkout,
    stamp,
    refs: expected ? [...refs, { name: to, from: expected, to: expected }] : refs,
    head: to ? { from, to, isSwitch: !isRebasing && !refs.some((ref) => !ref.to) } : undefined,
    stateFiles: change?.stateFiles && { from: stateFiles, to: change.stateFiles },
  };
}
