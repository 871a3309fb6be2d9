// How git finds a repository's parts on disk.
import { existsSync, lstatSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { entryAt, smallFile } from "../../host/files.ts";
import { realPath, uid } from "../../host/locations.ts";

/** Empty unless it is UTF-8. Other bytes would turn into a different name here than the one that git follows. */
export function textOfPaths(file: string): string {
  const text = smallFile(file);
  return text.includes("\ufffd") ? "" : text;
}

/** The path that a `.git` file names, as it is written there. Git drops every line end after it. */
export function gitFileTarget(dotGit: string): string | undefined {
  return /^gitdir: ([^\0]*[^\0\r\n])[\r\n]*$/.exec(textOfPaths(dotGit))?.[1];
}

/** The git directory that a `.git` is, or names. It may not exist. */
export function gitDirectoryOf(dotGit: string): string | undefined {
  if (entryAt(dotGit)?.isDirectory()) return dotGit;
  const target = gitFileTarget(dotGit);
  return target && resolve(dirname(dotGit), target);
}

/** The directory with the objects, refs and settings: for a linked worktree, the main one's git directory. */
export function commonDirectoryOf(gitDirectory: string): string {
  const main = dirname(dirname(gitDirectory));
  const named = textOfPaths(join(gitDirectory, "commondir")).trim();
  const isLinked = basename(dirname(gitDirectory)) === "worktrees" && named && resolve(gitDirectory, named) === main;
  return isLinked ? main : gitDirectory;
}

export function isGitDirectory(path: string): boolean {
  const common = commonDirectoryOf(path);
  return [join(path, "HEAD"), join(common, "objects"), join(common, "refs")].every(existsSync);
}

/** The `.git` file of the linked worktree or the submodule that a git directory says it belongs to. */
export function gitFileOf(gitDirectory: string): string | undefined {
  if (commonDirectoryOf(gitDirectory) !== gitDirectory)
    return realPath(resolve(gitDirectory, textOfPaths(join(gitDirectory, "gitdir")).replace(/\n$/, "")));
  const text = smallFile(join(gitDirectory, "config.worktree")) + smallFile(join(gitDirectory, "config"));
  const workTree = /^\s*worktree = (.+)$/m.exec(text)?.[1]?.replace(/\\(.)|"/g, "$1");
  return workTree && join(realPath(resolve(gitDirectory, workTree)), ".git");
}

/** Anyone can put a .git in a shared directory above the workspace. */
const isTrustedRoot = (root: string, workspace: string): boolean =>
  root === workspace || [uid, lstatSync(workspace).uid].includes(lstatSync(join(root, ".git")).uid);

function rootsAbove(directory: string): string[] {
  const outer = directory === "/" ? [] : rootsAbove(dirname(directory));
  return entryAt(join(directory, ".git")) ? [directory, ...outer] : outer;
}

/** The top of the work tree that `workspace` is in. */
export function findRepositoryRoot(workspace: string): string | undefined {
  const [root] = rootsAbove(workspace);
  return root && isTrustedRoot(root, workspace) ? root : undefined;
}

/** The top of each work tree that `directory` is in, at any depth. */
export const repositoryRootsAbove = (directory: string): string[] =>
  rootsAbove(directory).filter((root) => isTrustedRoot(root, directory));

export const usesReftable = (commonDirectory: string): boolean =>
  existsSync(join(commonDirectory, "reftable/tables.list"));
