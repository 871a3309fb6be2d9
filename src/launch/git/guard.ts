// Read-only mounts keep the agent from git's hooks and configuration. They cannot stop a new file, and
// the kernel drops a mount when the host replaces what is under it. So changes are also undone at exit.
import { basename, dirname, join } from "node:path";
import { isWithin, isWithinAny } from "../../host/locations.ts";
import { ownGitFile } from "../../plan/git-layout.ts";
import type { Run } from "../runs.ts";
import { type Changes, changedSince, findChanges } from "./host-run-files.ts";
import { isLink, stepsTo } from "./inspect.ts";
import { disarmReachable } from "./reachable.ts";
import { guardedPaths, readSnapshot, type SavedSnapshot } from "./snapshot-file.ts";
import { Undo } from "./undo.ts";

export type GitReport = Changes & Pick<Undo, "undone" | "stuck">;

export async function undoGitChanges(run: Run): Promise<GitReport | undefined> {
  const snapshot = readSnapshot(run);
  if (!snapshot) return undefined;
  const { writable, repositories, since, hooks } = snapshot;
  const guarded = guardedPaths(repositories);
  const undo = new Undo(writable, run.directory);
  await restoreEntries(snapshot, undo, guarded);
  const { seen, checked } = await disarmReachable(snapshot, undo, guarded, run.directory);

  const isGuarded = (dotGit: string): boolean => guarded.has(dotGit) || guarded.has(`${dotGit}/config`);
  const roots = writable.filter((path) => !isGuarded(path));
  const { files, complete } = findChanges(roots, since, hooks, (dotGit) => isGuarded(dotGit) || checked.has(dotGit));
  // Where it finds no good .git, git takes a directory with HEAD in it for a bare repository.
  const starts = repositories.flatMap(({ root }) => [root, run.workspace]);
  const bare = files.filter(
    (path) => basename(path) === "HEAD" && starts.some((start) => isWithin(start, dirname(path))),
  );
  for (const path of bare) await undo.judge(path, () => true);
  // `git rebase --continue` would run the commands in these.
  const rebases = [...seen]
    .map((directory) => join(directory, "rebase-merge/git-rebase-todo"))
    .filter((path) => changedSince(since, path));
  const named = [...files, ...rebases].filter((path) => !bare.includes(path) && !isWithinAny(path, undo.undone));
  return { undone: undo.undone, stuck: undo.stuck, files: named, complete };
}

async function restoreEntries(
  { entries, writable, mounted }: SavedSnapshot,
  undo: Undo,
  guarded: Set<string>,
): Promise<void> {
  const known = new Set(entries.map(([path]) => path));
  for (const [path, before] of entries) {
    // The way to a guarded file had no link in it at the start.
    const redirected = stepsTo(dirname(path), writable).find((step) => isLink(step) && !known.has(step));
    await undo.judge(redirected ?? path, (now) => {
      if (redirected) return true;
      if (now.identity === before?.identity && (mounted.includes(path) || now.text === before.text)) return false;
      if (before && (now.text ?? now.link ?? 0) === (before.text ?? before.link)) return false;
      // The host has made another worktree of the same name.
      if (basename(path) === "gitdir" && ownGitFile(dirname(path)).length > 0) return false;
      const isOwnConfig = guarded.has(path) && basename(path).startsWith("config");
      return isOwnConfig ? undo.configVerdict(path, now, before) : (before ?? true);
    });
  }
}
