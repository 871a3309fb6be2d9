// What host git obeys in the workspace before the agent starts, for guard.ts to compare with.

import { constants, lstatSync, readFileSync, readlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import pLimit from "p-limit";
import { errorCode } from "../../handoff/errors.ts";
import { entryAt, filesIn, writeWhole } from "../../host/files.ts";
import { atRealPath, isWithinAny, realPath } from "../../host/locations.ts";
import { gitDirectoriesIn, gitDirectoryOf, mainDirectoryOf } from "../../plan/git-layout.ts";
import type { GitLayout, Plan } from "../../plan/plan.ts";
import { isLive, type Run, recordedRuns } from "../runs.ts";
import { type GitSettings, readConfigFile } from "./settings.ts";
import { MOST_WORK_TREES, readIndex, submodulesIn, workTreesOf } from "./submodules.ts";

const SNAPSHOT = "git-guard.json";
const MOST_GITS = 4;

export interface Entry {
  /** Inode numbers are reused at once, so the birth time is part of this. */
  identity: string;
  mode: number;
  link?: string;
  /** Latin-1, which keeps every byte. */
  text?: string;
}

interface Embedded {
  identity?: string;
  config?: Entry;
}

interface Snapshot {
  writable: string[];
  repositories: GitLayout[];
  /** What a read-only mount covers: any change in place is the user's own. */
  mounted: string[];
  entries: [path: string, before: Entry | null][];
  /** What `readIndex` found in each work tree. */
  indexes: [workTree: string, paths: string[]][];
  /** The `.git` and the git directories of each submodule that no mount guards. */
  embedded: [path: string, Embedded][];
  /** Where the repositories' hooks really are. */
  hooks: string[];
}

/** Follows no link, in the path or at its end. What cannot be read has no text. */
export function inspect(path: string): Entry | undefined {
  return atRealPath(dirname(path), (directory) => {
    const held = join(directory, basename(path));
    if (!entryAt(held)) return undefined;
    const stats = lstatSync(held, { bigint: true });
    const entry = { identity: `${stats.ino}:${stats.birthtimeNs}`, mode: Number(stats.mode) & 0o777 };
    if (stats.isSymbolicLink()) return { ...entry, link: readlinkSync(held) };
    if (!stats.isFile() || stats.size > 2 ** 20) return entry;
    try {
      const flag = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
      return { ...entry, text: readFileSync(held, { encoding: "latin1", flag: flag as unknown as string }) };
    } catch {
      return entry;
    }
  });
}

/** `path` and the directories above it, as far as the agent can write them. Outermost first. */
export function stepsTo(path: string, writable: string[]): string[] {
  return isWithinAny(path, writable) ? [...stepsTo(dirname(path), writable), path] : [];
}

export const guardedPaths = (repositories: GitLayout[]): Set<string> =>
  new Set(repositories.flatMap(({ guarded }) => guarded));

export const isLink = (path: string): boolean => entryAt(path)?.isSymbolicLink() === true;

/** `since` is the file's own change time, which marks the agent's start on the clock that stamps files. */
export type SavedSnapshot = Snapshot & { since: number };

export function readSnapshot(run: Run): SavedSnapshot | undefined {
  try {
    const file = join(run.directory, SNAPSHOT);
    return { ...JSON.parse(readFileSync(file, "utf8")), since: lstatSync(file).ctimeMs };
  } catch (error) {
    if (errorCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Taken while the container starts, and saved just before the agent does. */
export async function snapshotGit(run: Run, plan: Plan, ownSettings: GitSettings[]): Promise<() => void> {
  const { writable, mounts } = plan;
  const isWritable = (path: string): boolean => isWithinAny(path, writable);
  const earlier = knownToEarlierRuns(plan.repositories);
  const repositories = plan.repositories.map((layout) => ({
    ...layout,
    guarded: layout.guarded.filter((path) => !earlier.isSuspect(path)),
  }));
  const guarded = guardedPaths(repositories);
  const { indexes, embedded } = await findSubmodules(repositories, run.directory, writable);
  const configs = [
    ...[...guarded].filter((path) => basename(path) === "config"),
    ...embedded.map(([path]) => join(path, "config")),
  ];
  const settings = [...ownSettings, ...(await Promise.all(configs.map((config) => readConfigFile(config, writable))))];
  const hooks = [
    ...settings.flatMap(({ hooksPath }) => hooksPath || []),
    ...repositories.map(({ commonDirectory }) => join(commonDirectory, "hooks")),
  ].flatMap((path) => [path, ...filesIn(path).map((name) => join(path, name))]);
  const files = settings.flatMap((setting) => setting.files);
  const links = files.flatMap((path) => stepsTo(path, writable).filter(isLink));
  const paths = new Set([...guarded, ...links, ...files.map(realPath).filter(isWritable)]);
  const snapshot: Snapshot = {
    writable,
    repositories,
    mounted: mounts.filter((mount) => !mount.writable).map((mount) => mount.path),
    entries: [...paths].map((path) => [
      path,
      (earlier.entries.has(path) ? earlier.entries.get(path) : inspect(path)) ?? null,
    ]),
    indexes,
    embedded: embedded
      .filter(([path]) => !earlier.isSuspect(path))
      .map(([path, now]) => [path, earlier.embedded.get(path) ?? now]),
    // Hooks are often links into the work tree.
    hooks: [...new Set([...hooks, ...hooks.map(realPath)])].filter(isWritable),
  };
  return () => writeWhole(join(run.directory, SNAPSHOT), JSON.stringify(snapshot));
}

interface Earlier {
  entries: Map<string, Entry | null>;
  embedded: Map<string, Embedded>;
  /** Whether it has appeared where such an agent can write. It is then checked at exit as if it were new. */
  isSuspect(path: string): boolean;
}

/** The agent of a run that is going may have planted something, which must not pass for the user's. */
function knownToEarlierRuns(repositories: GitLayout[]): Earlier {
  const snapshots = recordedRuns()
    .filter(isLive)
    .flatMap((other) => readSnapshot(other) ?? []);
  const entries = new Map(snapshots.flatMap((other) => other.entries));
  const embedded = new Map(snapshots.flatMap((other) => other.embedded));
  const innermostFirst = repositories.toSorted((one, other) => other.root.length - one.root.length);
  const isSuspect = (path: string): boolean => {
    if (entries.has(path) || embedded.has(path) || !entryAt(path)) return false;
    // A run that does not guard this repository has recorded nothing of it.
    const holder = innermostFirst.find(({ root, commonDirectory }) => isWithinAny(path, [root, commonDirectory]));
    const isSame = ({ commonDirectory }: GitLayout): boolean => commonDirectory === holder?.commonDirectory;
    return snapshots.some((other) => other.repositories.some(isSame) && isWithinAny(path, other.writable));
  };
  return { entries, embedded, isSuspect };
}

async function findSubmodules(
  repositories: GitLayout[],
  scratch: string,
  writable: string[],
): Promise<Pick<Snapshot, "indexes" | "embedded">> {
  const found: Pick<Snapshot, "indexes" | "embedded"> = { indexes: [], embedded: [] };
  const guarded = guardedPaths(repositories);
  const limit = pLimit(MOST_GITS);
  const read = (workTree: string): [string, ReturnType<typeof readIndex>] => [
    workTree,
    limit(readIndex, workTree, scratch, writable),
  ];
  const workTrees = workTreesOf(repositories, writable).map(read);
  for (const [workTree, reading] of workTrees) {
    const index = await reading;
    if (index) found.indexes.push([workTree, index]);
    for (const dotGit of submodulesIn(index ?? [], writable)) {
      const isEmbedded = !guarded.has(dotGit) && entryAt(dotGit);
      const paths = new Set(isEmbedded ? [dotGit, gitDirectoryOf(dotGit) ?? dotGit] : []);
      for (const path of paths) {
        found.embedded.push([path, { identity: inspect(path)?.identity, config: inspect(join(path, "config")) }]);
        const related = isLink(path) ? [] : [mainDirectoryOf(path) ?? path, ...gitDirectoriesIn(path)];
        for (const other of related) paths.add(other);
      }
      // Each costs a run of git, so those that can hardly hold another are passed over.
      if ((isEmbedded || entryAt(join(dotGit, "../.gitmodules"))) && workTrees.length < MOST_WORK_TREES)
        workTrees.push(read(dirname(dotGit)));
    }
  }
  return found;
}
