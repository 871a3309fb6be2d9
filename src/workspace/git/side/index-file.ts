// Reads and rewrites an index. The agent's index file never reaches the host, since its cached trees and file times
// could lie and its paths are unchecked. Git makes the host's from entries instead.
import { createHash } from "node:crypto";
import { rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { entryAt, filesIn } from "../../../host/files.ts";
import { toBytes } from "../../bytes.ts";
import { copyPlainFile, stampOf } from "../../hostile-files.ts";
import { type IndexEntry, joinWithNul, parseEntry, pathOf, splitAtNul } from "../index-entries.ts";
import { isTrue, lastValue } from "../settings.ts";
import type { Checkout, CheckoutChange } from "../state.ts";
import type { Place } from "./place.ts";

export type IndexReading = Pick<Checkout, "index" | "skipped"> & { stamp: string };

/** What to make of a side's index: its own with some entries changed, or the file that the other side exported. */
export type NewIndex = ({ entries: CheckoutChange["entries"] } | { file: string }) & { skip: string[] };

const emptyObject = (type: string, idLength: number): string =>
  createHash(idLength === 64 ? "sha256" : "sha1")
    .update(`${type} 0\0`)
    .digest("hex");

/** In the agent's git directory, a second name for the index that it was first given. */
export const SEEDED_INDEX = "index.ags-seeded";

/** As git prints them, with a letter and a space before each entry. */
export function taggedEntries(place: Place, checkout: string, name = "index"): Promise<string | undefined> {
  const file = place.path(checkout, name);
  return place.unlessUnchanged(`index ${checkout}`, [file], () =>
    place.ask(["ls-files", "-z", "--stage", "-t"], { env: { GIT_INDEX_FILE: file } }, checkout),
  );
}

/** Undefined if git cannot read it. */
export async function readIndex(
  place: Place,
  { checkout, name = "index" }: { checkout: string; name?: string },
): Promise<IndexReading | undefined> {
  const file = place.path(checkout, name);
  const stamp = stampOf(file);
  // Git would wait for ever on a pipe.
  if (entryAt(file)?.isFile() === false) return undefined;
  const tagged = await taggedEntries(place, checkout, name);
  if (tagged === undefined) return undefined;
  const skipped = [...`\0${tagged}`.matchAll(/\0S [^\t]+\t([^\0]+)/g)].map(([, path]) => path as string);
  const index = await markIntentToAdd(tagged.slice(2).replace(/\0. /g, "\0"), (args) =>
    place.ask(args, { env: { GIT_INDEX_FILE: file } }, checkout),
  );
  if (index === undefined) return undefined;
  return { index, skipped: joinWithNul(skipped), stamp: stampOf(file) === stamp ? stamp : "changing" };
}

/** Such an entry looks like an empty file's, but a comparison with the empty tree leaves it out. */
async function markIntentToAdd(
  listing: string,
  ask: (args: string[]) => Promise<string | undefined>,
): Promise<string | undefined> {
  const idLength = listing.indexOf(" ", 7) - 7;
  const empty = emptyObject("blob", idLength);
  const intended = new Set([...listing.matchAll(new RegExp(`${empty} 0\t([^\\0]+)`, "g"))].map(([, path]) => path));
  if (intended.size === 0) return listing;
  const compare = ["diff-index", "--cached", "--ita-invisible-in-index", "--name-only", "-z"];
  const added = await ask([...compare, emptyObject("tree", idLength)]);
  if (added === undefined) return undefined;
  for (const path of splitAtNul(added)) intended.delete(path);
  if (intended.size === 0) return listing;
  const marked = (line: string): string => (intended.has(pathOf(line)) ? `100644 ${empty} N\t${pathOf(line)}` : line);
  return joinWithNul(splitAtNul(listing).map(marked));
}

export const draftOf = (place: Place, checkout: string): string =>
  place.path(checkout, `index.ags-${place.spec.owner}`);

export function removeDraft(place: Place, checkout: string): void {
  for (const suffix of ["", ".lock"]) rmSync(draftOf(place, checkout) + suffix, { force: true, recursive: true });
}

/** Git notices an edit made in the same second as the index only if it runs in the real work tree. */
function changeDraft(place: Place, checkout: string, args: string[], input = ""): Promise<boolean> {
  const call = { input, cwd: place.spec.workTrees[checkout], env: { GIT_INDEX_FILE: draftOf(place, checkout) } };
  return place.change(args, call, checkout);
}

/** Puts a copy of the index, in one piece, into the exchange directory. With no index, it puts nothing there. */
export async function exportIndex(
  place: Place,
  { checkout, stamp, file }: { checkout: string; stamp: string; file: string },
): Promise<boolean> {
  const [index, exported] = [place.path(checkout, "index"), join(place.spec.exchange, file)];
  if (!filesIn(place.path(checkout)).some((name) => name.startsWith("sharedindex."))) copyPlainFile(index, exported);
  else {
    removeDraft(place, checkout);
    copyPlainFile(index, draftOf(place, checkout));
    const isWhole = await changeDraft(place, checkout, ["update-index", "--no-split-index"]);
    if (isWhole) copyPlainFile(draftOf(place, checkout), exported);
    removeDraft(place, checkout);
    if (!isWhole) return false;
  }
  return stampOf(index) === stamp;
}

/** Makes the new index beside the old one. That takes long in a large repository, so no lock is held meanwhile. */
export async function makeDraft(place: Place, checkout: string, wanted: NewIndex): Promise<boolean> {
  const draft = draftOf(place, checkout);
  removeDraft(place, checkout);
  copyPlainFile("file" in wanted ? join(place.spec.exchange, wanted.file) : place.path(checkout, "index"), draft);
  if ("entries" in wanted && !(await putEntries(place, checkout, wanted.entries))) return false;
  const before = entryAt(draft);
  const skip = "file" in wanted ? wanted.skip : await outsideSparseCheckout(place, checkout, wanted.skip);
  if (skip.length === 0 || !before) return true;
  await changeDraft(place, checkout, ["update-index", "-z", "--skip-worktree", "--stdin"], joinWithNul(skip));
  // The agent's side has no work tree in view, so git could not check there for edits as new as the index.
  utimesSync(draft, before.atime, before.mtime);
  return true;
}

/** A skip-worktree mark on a file that is there would hide the agent's edit from the user's status and diff. */
async function outsideSparseCheckout(place: Place, checkout: string, paths: string[]): Promise<string[]> {
  if (!isTrue(lastValue((await place.settings(checkout)) ?? [], "core.sparsecheckout"))) return [];
  const workTree = toBytes(place.spec.workTrees[checkout] as string);
  return paths.filter((path) => !entryAt(Buffer.from(`${workTree}/${path}`, "latin1")));
}

async function putEntries(place: Place, checkout: string, changes: CheckoutChange["entries"]): Promise<boolean> {
  const entries = changes.flatMap(([, lines]) => lines.map(parseEntry) as IndexEntry[]);
  const idLength = lastValue((await place.settings(checkout)) ?? [], "extensions.objectformat") === "sha256" ? 64 : 40;
  // A merged entry replaces all of its path's entries by itself.
  const removals = changes
    .filter(([, lines]) => parseEntry(lines[0] ?? "")?.stage !== "0")
    .map(([path]) => `0 ${"0".repeat(idLength)}\t${path}`);
  const additions = entries.map(({ mode, id, stage, path }) => `${mode} ${id} ${stage.replace("N", "0")}\t${path}`);
  const change = (args: string[], input?: string): Promise<boolean> => changeDraft(place, checkout, args, input);
  if (!(await change(["update-index", "-z", "--index-info"], joinWithNul([...removals, ...additions])))) return false;

  const intended = entries.filter(({ stage }) => stage === "N").map(({ path }) => path);
  const intend = [
    "reset",
    "--quiet",
    "-N",
    "--pathspec-from-file=-",
    "--pathspec-file-nul",
    emptyObject("tree", idLength),
  ];
  if (intended.length > 0 && !(await change(intend, joinWithNul(intended)))) return false;
  // Without the files' times, git takes each new entry for a local change. It is only a help, so it may fail.
  if (entries.length > 0) await change(["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"]);
  return true;
}
