// Reads one side's refs, stash and checkouts.
import { relative } from "node:path";
import { entryAt, filesIn } from "../../../host/files.ts";
import { toBytes } from "../../bytes.ts";
import { plainBytes, stampOf } from "../../hostile-files.ts";
import { usesReftable } from "../layout.ts";
import { asLines, linesOf } from "../run-git.ts";
import { type Values, valuesOf } from "../settings.ts";
import { checkoutStamp, MARKER, treeOf } from "../stamps.ts";
import { type Checkout, isMirrored, OBJECT_ID, STASH, type State } from "../state.ts";
import {
  isStatePath,
  SIGNING_OPTION,
  STATE_DIRECTORIES,
  STATE_FILES,
  STATE_REF_DIRECTORIES,
  STATE_REFS,
} from "../state-files.ts";
import { removeOwnLock } from "./locks.ts";
import type { Place } from "./place.ts";

export interface CheckoutReading extends Pick<Checkout, "head" | "stateFiles"> {
  stamp: string;
  /** Empty if there is no index. */
  indexStamp: string;
  /** Whether a git command is at work in it. */
  isBusy: boolean;
}

export interface Reading extends Pick<State, "refs" | "stash"> {
  checkouts: Record<string, CheckoutReading>;
  symbolicRefs: Record<string, string>;
  /** The branches that some work tree is on, mirrored or not. */
  checkedOut: string[];
  /** The repository's own remotes and tracking. */
  settings: Values;
  /** The commits that were last made in each work tree, whether or not a ref still leads to them. */
  recent: string[];
  /** Whether files that git never removes are missing. It means something only for the agent's directory. */
  isEmptied: boolean;
}

const REF_FORMAT = "%(objectname) %(refname) %(symref) %(if)%(worktreepath)%(then)checked-out%(end)";
const MOST_RECENT = 2000;

/** Undefined if git cannot read the repository. */
export async function read(place: Place): Promise<Reading | undefined> {
  const names = Object.keys(place.spec.workTrees);
  for (const name of names) removeOwnLock(place, name);
  const stamps = names.map((name) => checkoutStamp(place.path(name)));
  const [listing, settings] = await Promise.all([
    place.ask(["for-each-ref", `--format=${REF_FORMAT}`]),
    place.settings(),
  ]);
  if (listing === undefined || !settings) return undefined;

  const reading: Reading = {
    refs: {},
    stash: [],
    checkouts: {},
    symbolicRefs: {},
    checkedOut: [],
    settings: valuesOf(settings.filter(({ scope, key }) => scope === "local" && /^(branch|remote)\./.test(key))),
    recent: recentCommits(place),
    isEmptied: false,
  };
  let hasStash = false;
  for (const line of linesOf(listing)) {
    const [id = "", name = "", target, isCheckedOut] = line.split(" ");
    hasStash ||= name === STASH;
    if (isCheckedOut) reading.checkedOut.push(name);
    if (isMirrored(name)) (target ? reading.symbolicRefs : reading.refs)[name] = target || id;
  }
  const stash = hasStash ? await readStash(place) : [];
  if (!stash) return undefined;
  for (const [at, name] of names.entries()) {
    const checkout = await readCheckout(place, name, stamps[at] as string);
    if (checkout) reading.checkouts[name] = checkout;
  }
  return { ...reading, stash, isEmptied: isEmptied(place, reading) };
}

export async function readStash(place: Place): Promise<State["stash"] | undefined> {
  const listing = await place.ask(["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", STASH, "--"]);
  const entries = linesOf(listing).map((line) => ({
    id: line.split(" ")[0] as string,
    message: line.replace(/^\w+ /, ""),
  }));
  return listing === undefined ? undefined : entries.reverse();
}

/** A branch's full name or a commit's ID. Undefined if the checkout is gone. */
export async function readHead(place: Place, checkout: string): Promise<string | undefined> {
  if (!entryAt(place.path(checkout, "HEAD"))) return undefined;
  const text = usesReftable(place.path()) ? undefined : plainBytes(place.path(checkout, "HEAD"));
  const head =
    text?.replace(/^ref: /, "") ??
    (await place.ask(["symbolic-ref", "--no-recurse", "HEAD"], {}, checkout)) ??
    (await place.ask(["rev-parse", "--verify", "HEAD"], {}, checkout));
  return head?.replace(/\n$/, "");
}

async function readCheckout(place: Place, name: string, stamp: string): Promise<CheckoutReading | undefined> {
  const head = await readHead(place, name);
  if (head === undefined) return undefined;
  const stateFiles = readStateFiles(place.path(name));
  if (usesReftable(place.path())) {
    const ids = await place.ask(["cat-file", "--batch-check=%(objectname)"], { input: asLines(STATE_REFS) }, name);
    for (const [at, id] of linesOf(ids).entries())
      if (OBJECT_ID.test(id)) stateFiles[STATE_REFS[at] as string] = `${id}\n`;
    const listing = await place.ask(
      ["for-each-ref", "--format=%(refname) %(objectname)", ...STATE_REF_DIRECTORIES],
      {},
      name,
    );
    for (const [ref = "", id] of linesOf(listing).map((line) => line.split(" ")))
      if (isStatePath(ref)) stateFiles[ref] = `${id}\n`;
  }
  const indexStamp = stampOf(place.path(name, "index"));
  const isBusy = entryAt(place.path(name, "index.lock")) !== undefined || checkoutStamp(place.path(name)) !== stamp;
  return { head, stateFiles, stamp, indexStamp, isBusy };
}

export function readStateFiles(gitDirectory: string): Record<string, string> {
  const inDirectories = STATE_DIRECTORIES.flatMap((directory) =>
    filesIn(`${gitDirectory}/${directory}`).map((file) => `${directory}/${file}`),
  );
  const paths = [...STATE_FILES, ...inDirectories].filter(
    (path) => isStatePath(path) && path !== SIGNING_OPTION && !path.endsWith(".lock"),
  );
  return Object.fromEntries(
    paths.flatMap((path) => {
      const bytes = plainBytes(`${gitDirectory}/${path}`);
      return bytes === undefined ? [] : [[path, bytes]];
    }),
  );
}

function recentCommits(place: Place): string[] {
  const checkouts = [".", ...filesIn(place.path("worktrees")).map((name) => `worktrees/${name}`)];
  return commitsMadeIn(checkouts.map((name) => plainBytes(place.path(name, "logs/HEAD")) ?? ""));
}

/** The commits that these reflogs record the making of. */
export function commitsMadeIn(reflogs: string[]): string[] {
  const made = /^\w+ (\w+) [^\t\n]*\t(?!checkout|reset|ags:|[Bb]ranch|clone)./gm;
  const ids = reflogs.flatMap((log) => [...log.matchAll(made)].slice(-MOST_RECENT).map(([, id]) => id as string));
  return [...new Set(ids.filter((id) => OBJECT_ID.test(id)))];
}

function isEmptied(place: Place, { refs, symbolicRefs }: Reading): boolean {
  const essentials = [MARKER, "config", "packed-refs", "refs/heads", "objects/info/alternates"];
  if (!essentials.every((name) => entryAt(place.path(name)))) return true;
  // Git always writes at least a first line.
  if (entryAt(place.path("packed-refs"))?.size === 0) return true;
  // When git deletes a branch it deletes the reflog too.
  const logs = toBytes(place.path("logs"));
  return treeOf([place.path("logs/refs/heads")])
    .files.map((path) => relative(logs, path))
    .some((name) => !(name in refs || name in symbolicRefs));
}
