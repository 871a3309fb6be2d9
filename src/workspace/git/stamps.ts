// Tells whether a git directory has changed without running git, or reading any file's content.
import { createHash } from "node:crypto";
import { type Dirent, readdirSync } from "node:fs";
import { join } from "node:path";
import { entryAt } from "../../host/files.ts";
import { asPath, toBytes } from "../bytes.ts";
import { stampOf } from "../hostile-files.ts";
import { STATE_DIRECTORIES, STATE_FILES } from "./state-files.ts";

/** In the agent's git directory from the day that ags makes it. Without it, the directory has been emptied. */
export const MARKER = "ags-private";

const SHARED = [MARKER, "config", "packed-refs", "reftable/tables.list", "logs/refs/stash", "shallow"];
const SHARED_DIRECTORIES = ["refs", "info"];
const OF_A_CHECKOUT = ["HEAD", "index", "reftable/tables.list", ...STATE_FILES];

/** An agent can make a tree as large as it likes. Past this size, the tree counts as changed every time. */
const MOST_ENTRIES = 500_000;

export interface Tree {
  /** Both are Latin-1. */
  files: string[];
  directories: string[];
}

/** Everything in and below these directories. Follows no link, and enters no directory that `skipped` matches. */
export function treeOf(roots: string[], skipped?: RegExp): Tree {
  const tree: Tree = { files: [], directories: roots.filter((root) => entryAt(root)?.isDirectory()).map(toBytes) };
  for (const directory of tree.directories) {
    if (tree.files.length + tree.directories.length > MOST_ENTRIES) break;
    if (skipped?.test(directory)) continue;
    for (const entry of entriesIn(directory))
      (entry.isDirectory() ? tree.directories : tree.files).push(`${directory}/${entry.name}`);
  }
  return tree;
}

function entriesIn(directory: string): Dirent[] {
  try {
    return readdirSync(asPath(directory), { withFileTypes: true, encoding: "latin1" });
  } catch {
    return [];
  }
}

function stampOfAll(base: string, files: string[], directories: string[]): string {
  const below = treeOf(directories.map((name) => join(base, name))).files;
  const hash = createHash("sha1").update(below.length > MOST_ENTRIES / 2 ? String(Math.random()) : "");
  for (const name of files) hash.update(`${stampOf(join(base, name))}\n`);
  for (const path of below) hash.update(`${path.slice(base.length)} ${stampOf(asPath(path))}\n`);
  return hash.digest("hex");
}

/** Covers HEAD, the index and the state of a merge or rebase. */
export const checkoutStamp = (gitDirectory: string): string =>
  stampOfAll(gitDirectory, OF_A_CHECKOUT, STATE_DIRECTORIES);

/** Covers all that the mirror reads. */
export function repositoryStamp(commonDirectory: string): string {
  const linked = entriesIn(toBytes(join(commonDirectory, "worktrees"))).map(({ name }) => `worktrees/${name}`);
  const inEach = (names: string[]): string[] =>
    [".", ...linked].flatMap((checkout) => names.map((name) => join(checkout, name)));
  const files = [...OF_A_CHECKOUT, "index.lock", "logs/HEAD", "config.worktree", "info/sparse-checkout"];
  return stampOfAll(
    commonDirectory,
    [...SHARED, ...inEach(files)],
    [...SHARED_DIRECTORIES, ...inEach(STATE_DIRECTORIES)],
  );
}

/** The directories in which a change can alter the stamp, as Latin-1. */
export function stampedDirectories(commonDirectory: string, checkouts: string[]): string[] {
  const below = (base: string, names: string[]): string[] => treeOf(names.map((name) => join(base, name))).directories;
  const gitDirectories = [".", ...checkouts].map((name) => join(commonDirectory, name));
  return [
    ...[...gitDirectories, join(commonDirectory, "worktrees"), join(commonDirectory, "logs/refs")]
      .filter((path) => entryAt(path)?.isDirectory())
      .map(toBytes),
    ...below(commonDirectory, SHARED_DIRECTORIES),
    ...gitDirectories.flatMap((directory) => below(directory, [...STATE_DIRECTORIES, "reftable"])),
  ];
}
