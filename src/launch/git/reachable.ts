import { dirname, join } from "node:path";
import { entryAt } from "../../host/files.ts";
import { isWithinAny } from "../../host/locations.ts";
import {
  gitDirectoriesIn,
  gitDirectoryOf,
  gitFileTarget,
  mainDirectoryOf,
  OBEYED,
  workTreeOf,
} from "../../plan/git-layout.ts";
import { changedParts, changedSince } from "./host-run-files.ts";
import type { SavedSnapshot } from "./snapshot-file.ts";
import { indexChangedSince, MOST_WORK_TREES, readIndex, submodulesIn, workTreesOf } from "./submodules.ts";
import { plainTarget, reopen, type Undo } from "./undo.ts";

/**
 * `git status` enters every submodule that the index names, `git submodule update` takes up stored ones, and
 * a linked worktree obeys its own git directory. Answers with every git directory reached, and the `.git` files
 * that were found in order.
 */
export async function disarmReachable(
  snapshot: SavedSnapshot,
  undo: Undo,
  guarded: Set<string>,
  scratch: string,
): Promise<{ seen: Set<string>; checked: Set<string> }> {
  const { writable, repositories, since } = snapshot;
  const [listed, embedded] = [new Map(snapshot.indexes), new Map(snapshot.embedded)];
  const [seen, checked] = [new Set<string>(), new Set<string>()];
  const disarm = async (directory: string): Promise<void> => {
    if (seen.has(directory) || guarded.has(directory)) return;
    seen.add(directory);
    if (directory.includes("\ufffd")) undo.stuck.push(directory);
    const known = embedded.get(directory);
    // A link where a git directory belongs could lead anywhere.
    await undo.judge(directory, (now) => {
      if (known?.identity !== now.identity) embedded.delete(directory);
      return now.link !== undefined && !embedded.has(directory);
    });
    const before = embedded.get(directory);
    for (const part of before ? changedParts(since, directory) : OBEYED) {
      const path = join(directory, part);
      if (!guarded.has(path)) await undo.disarm(path, part === "config" ? before?.config : undefined);
    }
    const inner = gitDirectoriesIn(directory, (path) => isWithinAny(path, writable) && reopen(path));
    for (const other of [mainDirectoryOf(directory) ?? directory, ...inner]) await disarm(other);
  };
  const enter = (dotGit: string): Promise<void> =>
    undo.judge(dotGit, async (now) => {
      const isAsItWas =
        guarded.has(dotGit) || (embedded.get(dotGit)?.identity === now.identity && !changedSince(since, dotGit));
      const isDirectory = entryAt(dotGit)?.isDirectory();
      const directory =
        isDirectory || isAsItWas ? gitDirectoryOf(dotGit) : plainTarget(dirname(dotGit), gitFileTarget(dotGit) ?? "/");
      if (!directory || !isWithinAny(directory, writable) || !entryAt(directory)?.isDirectory()) return !isAsItWas;
      await disarm(directory);
      if (!isDirectory) checked.add(dotGit);
      undo.workTrees.add(workTreeOf(directory) ?? dirname(dotGit));
      return false;
    });

  const roots = repositories.map(({ root }) => root);
  for (const { commonDirectory } of repositories) await disarm(commonDirectory);
  for (const workTree of workTreesOf(repositories, writable)) undo.workTrees.add(workTree);
  for (const workTree of undo.workTrees) {
    const isChanged = indexChangedSince(since, workTree);
    const isPinned = roots.includes(workTree) || guarded.has(join(workTree, ".git"));
    const index =
      (isPinned && !isChanged && listed.get(workTree)) ||
      (undo.workTrees.size < MOST_WORK_TREES && (await readIndex(workTree, scratch, writable).catch(() => undefined)));
    // Without its index, git enters no submodule.
    if (!index) await undo.judge(join(gitDirectoryOf(join(workTree, ".git")) ?? workTree, "index"), () => isChanged);
    for (const dotGit of submodulesIn(index || [], writable, reopen)) {
      if (dotGit.includes("\ufffd")) undo.stuck.push(dotGit);
      await enter(dotGit);
      if (entryAt(dotGit)) undo.workTrees.add(dirname(dotGit));
    }
  }
  return { seen, checked };
}
