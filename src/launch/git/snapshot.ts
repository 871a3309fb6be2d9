// What host git obeys in the workspace before the agent starts, for guard.ts to compare with.

import { basename, dirname, join } from "node:path";
import pLimit from "p-limit";
import { entryAt, filesIn } from "../../host/files.ts";
import { isWithinAny, realPath } from "../../host/locations.ts";
import { gitDirectoriesIn, gitDirectoryOf, mainDirectoryOf } from "../../plan/git-layout.ts";
import type { GitLayout, Plan } from "../../plan/plan.ts";
import type { Run } from "../runs.ts";
import { knownToEarlierRuns } from "./earlier-runs.ts";
import { inspect, isLink, stepsTo } from "./inspect.ts";
import { type GitSettings, readConfigFile } from "./settings.ts";
import { guardedPaths, type Snapshot, writeSnapshot } from "./snapshot-file.ts";
import { MOST_WORK_TREES, readIndex, submodulesIn, workTreesOf } from "./submodules.ts";

const MOST_GITS = 4;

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
  return () => writeSnapshot(run, snapshot);
}

async function findSubmodules(
  repositories: GitLayout[],
  scratch: string,
  writable: string[],
): Promise<Pick<Snapshot, "indexes" | "embedded">> {
  const found: Pick<Snapshot, "indexes" | "embedded"> = { indexes: [], embedded: [] };
  const guarded = guardedPaths(repositories);
  const limit = pLimit(MOST_GITS);
  const read = async (workTree: string): Promise<[string, string[] | undefined]> => [
    workTree,
    await limit(readIndex, workTree, scratch, writable),
  ];
  const queue = await Promise.all(workTreesOf(repositories, writable).map(read));
  for (const [workTree, index] of queue) {
    const nested: string[] = [];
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
      if (isEmbedded || entryAt(join(dotGit, "../.gitmodules"))) nested.push(dirname(dotGit));
    }
    const room = Math.max(0, MOST_WORK_TREES - queue.length);
    queue.push(...(await Promise.all(nested.slice(0, room).map(read))));
  }
  return found;
}
