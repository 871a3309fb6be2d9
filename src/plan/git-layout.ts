import { existsSync, lstatSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { entryAt, filesIn, smallFile } from "../host/files.ts";
import { isWithin, realPath, uid } from "../host/locations.ts";
import type { GitLayout } from "./plan.ts";

/** What git obeys in a git directory. */
export const OBEYED = ["config", "config.worktree", "hooks", "commondir"];

/** The repository's own git directory, if this one lies where a linked worktree's does. */
export function mainDirectoryOf(gitDirectory: string): string | undefined {
  const main = dirname(dirname(gitDirectory));
  const isLinked =
    basename(dirname(gitDirectory)) === "worktrees" && entryAt(join(main, "HEAD")) && existsSync(join(main, "objects"));
  return isLinked ? main : undefined;
}

/**
 * Whatever in a git directory could serve as that of a linked worktree or a submodule, links included.
 * `visit` gets each directory before it is listed.
 */
export function gitDirectoriesIn(directory: string, visit: (path: string) => void = () => {}): string[] {
  const inside = (path: string, each: (inner: string) => string[]): string[] => {
    const stats = entryAt(path);
    if (!stats?.isDirectory()) return stats?.isSymbolicLink() ? [path] : [];
    visit(path);
    // A name that is not UTF-8 cannot be followed.
    return filesIn(path).flatMap((name) => (name.includes("\ufffd") ? join(path, name) : each(join(path, name))));
  };
  // A submodule's name may have slashes in it, but git lets none lie inside a sound git directory.
  const modulesAt = (path: string): string[] => {
    const isSound =
      /^(ref: refs\/|[0-9a-f]{40})/.test(smallFile(join(path, "HEAD"))) &&
      ["objects", "refs"].every((name) => existsSync(`${path}/${name}/.`)) &&
      !entryAt(join(path, "commondir"));
    const inner = isSound ? [] : inside(path, modulesAt);
    return entryAt(join(path, "HEAD")) ? [path, ...inner] : inner;
  };
  return [...inside(join(directory, "worktrees"), (path) => [path]), ...inside(join(directory, "modules"), modulesAt)];
}

/** The work tree that a submodule's git directory belongs to. */
export function workTreeOf(gitDirectory: string): string | undefined {
  const text = smallFile(join(gitDirectory, "config.worktree")) + smallFile(join(gitDirectory, "config"));
  const setting = /^\s*worktree = (.+)$/m.exec(text)?.[1]?.replace(/\\(.)|"/g, "$1");
  return setting && realPath(resolve(gitDirectory, setting));
}

/** The `.git` file that a linked worktree's git directory belongs to. */
function gitFileOf(gitDirectory: string): string {
  return realPath(resolve(gitDirectory, smallFile(join(gitDirectory, "gitdir")).replace(/\n$/, "")));
}

/** The path in a `.git` file. Git drops every line end after it. */
export function gitFileTarget(dotGit: string): string | undefined {
  return /^gitdir: ([^\0]*[^\0\r\n])[\r\n]*$/.exec(smallFile(dotGit))?.[1];
}

export function gitDirectoryOf(dotGit: string): string | undefined {
  if (existsSync(`${dotGit}/`)) return realPath(dotGit);
  const target = gitFileTarget(dotGit);
  return target && realPath(resolve(dirname(dotGit), target));
}

/** An agent can write a `.git` file, so one is believed only if its target points back. */
function commonDirectoryOf(gitDirectory: string, root: string): string | undefined {
  if (isWithin(gitDirectory, root)) return existsSync(gitDirectory) ? gitDirectory : undefined;
  if (workTreeOf(gitDirectory) === root) return gitDirectory;
  return gitFileOf(gitDirectory) === join(root, ".git") ? mainDirectoryOf(gitDirectory) : undefined;
}

/** Hooks, configuration, and the files that could send git to others, for submodules and worktrees too. */
function guardedIn(directory: string): string[] {
  const dotGit = join(workTreeOf(directory) ?? directory, ".git");
  return [
    ...OBEYED.map((name) => join(directory, name)),
    ...(dotGit !== directory && gitDirectoryOf(dotGit) === directory ? [dotGit] : []),
    ...(mainDirectoryOf(directory) ? [join(directory, "gitdir"), ...ownGitFile(directory)] : []),
    ...gitDirectoriesIn(directory).flatMap((inner) => (entryAt(inner)?.isDirectory() ? guardedIn(inner) : inner)),
  ];
}

/** Git prunes a worktree whose `.git` file it cannot see, so the container is shown each, and nothing beside it. */
export function worktreeGitFiles(commonDirectory: string): string[] {
  return gitDirectoriesIn(commonDirectory).flatMap(ownGitFile);
}

/** A linked worktree's `.git` file, if the two point at each other and at this repository. */
export function ownGitFile(directory: string): string[] {
  const file = gitFileOf(directory);
  const common = resolve(directory, smallFile(join(directory, "commondir")).trim());
  return basename(file) === ".git" && gitDirectoryOf(file) === directory && common === mainDirectoryOf(directory)
    ? [file]
    : [];
}

export function findGitLayout(workspace: string): GitLayout | undefined {
  const between: string[] = [];
  let root = workspace;
  for (; !entryAt(join(root, ".git")); root = dirname(root)) {
    if (root === "/") return undefined;
    between.push(join(root, ".git"));
  }
  const dotGit = join(root, ".git");
  // Anyone can put a .git in a shared directory above the workspace.
  if (root !== workspace && ![uid, lstatSync(workspace).uid].includes(lstatSync(dotGit).uid)) return undefined;
  const gitDirectory = gitDirectoryOf(dotGit);
  const commonDirectory = gitDirectory && commonDirectoryOf(gitDirectory, root);
  if (!commonDirectory) return { root, commonDirectory: dotGit, guarded: [...between, dotGit] };
  const guarded = [...between, ...(gitDirectory === dotGit ? [] : [dotGit]), ...guardedIn(commonDirectory)];
  return { root, commonDirectory, guarded: [...new Set(guarded)] };
}
