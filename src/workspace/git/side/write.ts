// Changes one side. Each change says what it expects to find, and is not made if the side has moved on meanwhile.
import { renameSync, rmSync } from "node:fs";
import { entryAt } from "../../../host/files.ts";
import { fromBytes } from "../../bytes.ts";
import { replaceFile } from "../../hostile-files.ts";
import { usesReftable } from "../layout.ts";
import { asLines } from "../run-git.ts";
import { valuesOf } from "../settings.ts";
import { checkoutStamp } from "../stamps.ts";
import { ANY_VALUE, type Changes, isBranch, type RefChange, STASH } from "../state.ts";
import { isStateRef, STATE_DIRECTORIES } from "../state-files.ts";
import { draftOf, makeDraft, type NewIndex, removeDraft } from "./index-file.ts";
import { lockCheckout, removeOwnLock } from "./locks.ts";
import type { Place } from "./place.ts";
import { readStash } from "./read.ts";

export interface CheckoutWrite {
  checkout: string;
  /** The stamp that the checkout had when it was read. */
  stamp: string;
  /** The changes to the branches that it is on, before and after. */
  refs: RefChange[];
  head?: { from: string; to: string; isSwitch: boolean };
  stateFiles?: { from: Record<string, string>; to: Record<string, string> };
  index?: NewIndex;
}

const REASON = ["-m", "ags: mirrored"];

/** All of `commands` happen, or none. Without `start` and `commit`, git would carry out input that was cut short. */
async function transaction(place: Place, commands: string[], checkout = "."): Promise<boolean> {
  if (commands.length === 0) return true;
  const input = asLines(["start", ...commands.flatMap((command) => ["option no-deref", command]), "commit"]);
  return place.change(["update-ref", ...REASON, "--stdin"], { input }, checkout);
}

function commandFor({ name, from, to }: RefChange): string {
  if (from === ANY_VALUE) return `update ${name} ${to}`;
  if (from === to) return `verify ${name} ${from}`;
  return !to ? `delete ${name} ${from}` : from ? `update ${name} ${to} ${from}` : `create ${name} ${to}`;
}

/** Returns the names of the refs that could not be changed. One such ref does not hold up the others. */
export async function moveRefs(place: Place, changes: RefChange[]): Promise<string[]> {
  if (await transaction(place, changes.map(commandFor))) return [];
  if (changes.length === 1) return changes.map(({ name }) => name);
  const half = changes.length >> 1;
  return [...(await moveRefs(place, changes.slice(0, half))), ...(await moveRefs(place, changes.slice(half)))];
}

/** Changes HEAD, its branch, the state files and the index under one lock. False if nothing was changed. */
export async function writeCheckout(place: Place, write: CheckoutWrite): Promise<boolean> {
  const { checkout, index } = write;
  try {
    if ((index && !(await makeDraft(place, checkout, index))) || !lockCheckout(place, checkout)) return false;
    if (checkoutStamp(place.path(checkout)) !== write.stamp || !(await moveBranches(place, write))) return false;
    if (!(await moveHead(place, write))) {
      await moveBranches(place, {
        ...write,
        refs: write.refs.map(({ name, from, to }) => ({ name, from: to, to: from })),
      });
      return false;
    }
    await writeStateFiles(place, write);
    const draft = draftOf(place, checkout);
    if (index && entryAt(draft)) renameSync(draft, place.path(checkout, "index"));
    else if (index) rmSync(place.path(checkout, "index"), { force: true });
    return true;
  } finally {
    removeOwnLock(place, checkout);
    removeDraft(place, checkout);
  }
}

async function moveBranches(place: Place, { checkout, refs }: CheckoutWrite): Promise<boolean> {
  // Git cannot delete the branch `z` and make `z/q` in one transaction, so that deletion goes first.
  const isInTheWay = ({ name, to }: RefChange): boolean =>
    !to && refs.some((other) => other.name.startsWith(`${name}/`) || name.startsWith(`${other.name}/`));
  const first = refs.filter(isInTheWay);
  if (!(await transaction(place, first.map(commandFor), checkout))) return false;
  if (await transaction(place, refs.filter((change) => !isInTheWay(change)).map(commandFor), checkout)) return true;
  await transaction(
    place,
    first.map(({ name, from }) => commandFor({ name, to: from })),
    checkout,
  );
  return false;
}

async function moveHead(place: Place, { checkout, head }: CheckoutWrite): Promise<boolean> {
  if (!head) return true;
  const [from, to] = [head.from, head.to].map((name) => fromBytes(name).replace(/^refs\/heads\//, ""));
  // `git switch -` looks for this very message.
  const reason = head.isSwitch ? ["-m", `checkout: moving from ${from} to ${to}`] : REASON;
  const command = isBranch(head.to) ? ["symbolic-ref"] : ["update-ref", "--no-deref"];
  return place.change([...command, ...reason, "HEAD", fromBytes(head.to)], {}, checkout);
}

async function writeStateFiles(place: Place, { checkout, stateFiles }: CheckoutWrite): Promise<void> {
  if (!stateFiles) return;
  const { from, to } = stateFiles;
  const changed = Object.keys({ ...from, ...to }).filter((path) => from[path] !== to[path]);
  const asRefs = usesReftable(place.path()) ? changed.filter(isStateRef) : [];
  const commands = asRefs.map((name) => (to[name] ? `update ${name} ${to[name].split("\n")[0]}` : `delete ${name}`));
  await transaction(place, commands, checkout);
  for (const path of changed) if (!asRefs.includes(path)) replaceFile(place.path(checkout), path, to[path]);
  // An empty directory would tell git that the operation is still under way.
  for (const directory of STATE_DIRECTORIES) {
    const isIn = (path: string): boolean => path.startsWith(`${directory}/`);
    if (changed.some(isIn) && !Object.keys(to).some(isIn))
      rmSync(place.path(checkout, directory), { recursive: true, force: true });
  }
}

/** Drops and adds single entries, so that one which this side makes meanwhile stays. */
export async function writeStash(place: Place, { drop, add }: Changes["stash"]): Promise<boolean> {
  for (const { id } of drop) {
    const stash = (await readStash(place))?.reverse() ?? [];
    const position = stash.findIndex((entry) => entry.id === id);
    if (position < 0) continue;
    const dropOne = ["reflog", "delete", "--updateref", "--rewrite", `${STASH}@{${position}}`];
    if (!(await place.change(stash.length === 1 ? ["update-ref", "-d", STASH, id] : dropOne))) return false;
  }
  for (const { id, message } of add) {
    const reason = ["-m", fromBytes(message) || "stash"];
    if (!(await place.change(["update-ref", "--no-deref", "--create-reflog", ...reason, STASH, id]))) return false;
  }
  return true;
}

/** Sets each key that still has the values in `from`. One that this side has set otherwise stays as it is. */
export async function writeSettings(
  place: Place,
  changes: { key: string; from: string[]; to: string[] }[],
): Promise<boolean> {
  const current = valuesOf((await place.settings())?.filter(({ scope }) => scope === "local") ?? []);
  const configure = (args: string[]): Promise<boolean> => place.change(["config", "--local", ...args]);
  for (const { key, from, to } of changes) {
    if (JSON.stringify(current[key] ?? []) !== JSON.stringify(from)) continue;
    const [first, ...rest] = to;
    if (!(await configure(first === undefined ? ["--unset-all", key] : ["--replace-all", key, first]))) return false;
    for (const value of rest) if (!(await configure(["--add", key, value]))) return false;
  }
  return true;
}

/** Only for the agent's side. A file with no bytes given is removed. */
export function writeFiles(place: Place, files: { path: string; bytes?: string }[]): void {
  for (const { path, bytes } of files) replaceFile(place.path(), path, bytes);
}
