// Whether one part of a git directory that the agent made is a danger.
import { readdirSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { entryAt } from "../../../host/files.ts";
import { atRealPath, realPath } from "../../../host/locations.ts";
import { exactlyFromBytes } from "../../bytes.ts";
import { plainBytes } from "../../hostile-files.ts";
import type { Guards } from "../../records.ts";
import { commonDirectoryOf, gitDirectoryOf } from "../layout.ts";
import { type Git, runGit } from "../run-git.ts";
import { formatSettings, parseSettings, valuesOf } from "../settings.ts";
import { readStateFiles } from "../side/read.ts";
import { unsafeStateFile } from "../state-files.ts";
import { harmlessAmong } from "./harmless.ts";
import type { Part } from "./parts.ts";

export interface Verdict {
  isHarmless: boolean;
  /** The harmless part of a file of settings. */
  replacement?: string;
}

export async function verdictOn({ kind, gitDirectory }: Part, guards: Guards, git: Git | undefined): Promise<Verdict> {
  const directory = exactlyFromBytes(gitDirectory);
  if (!directory) return { isHarmless: false };
  if (kind === "config" || kind === "config.worktree") return onSettings(directory, kind, guards, git);
  return { isHarmless: kind === "index" ? await hasPlainPaths(directory, git) : isHarmless(kind, directory) };
}

async function onSettings(gitDirectory: string, name: string, guards: Guards, git: Git | undefined): Promise<Verdict> {
  const bytes = atRealPath(gitDirectory, (held) => plainBytes(join(held, basename(name))));
  const settings = git && bytes !== undefined ? await parseSettings(git, bytes) : undefined;
  if (!settings) return { isHarmless: false };
  const guarded = guards.repositories.flatMap(({ commonDirectory, workTrees }) => [
    commonDirectory,
    ...Object.values(workTrees),
  ]);
  const harmless = harmlessAmong(settings, {
    isUsersRepository: (address) => guarded.includes(address.replace(/\/\.?$/, "")),
    isOwnWorkTree(value) {
      const workTree = resolve(gitDirectory, value);
      return (
        /^(\.\.\/)*(?!.*\.\.)/s.test(value) &&
        realPath(workTree) === workTree &&
        gitDirectoryOf(join(workTree, ".git")) === gitDirectory
      );
    },
  });
  return { isHarmless: harmless.length === settings.length, replacement: formatSettings(valuesOf(harmless)) };
}

/** Git trusts the paths in an index, so `git restore .` would write one that leads into .git, or out of the work tree. */
async function hasPlainPaths(gitDirectory: string, git: Git | undefined): Promise<boolean> {
  const env = { GIT_DIR: gitDirectory, GIT_WORK_TREE: "/" };
  const paths = git && (await runGit(git, ["ls-files", "-z"], { env }));
  return paths !== undefined && !/(^|\0)\/|(^|[\0/])(\.\.|\.git)[\0/]/i.test(paths);
}

function isHarmless(kind: Part["kind"], gitDirectory: string): boolean {
  const path = join(gitDirectory, kind);
  if (kind === "commondir") return plainBytes(path) === "../..\n" && commonDirectoryOf(gitDirectory) !== gitDirectory;
  // The next launch would mount whichever directory an alternate names.
  if (kind === "odd entry" || kind === "objects/info/alternates" || !entryAt(path)?.isDirectory()) return false;
  const names = namesIn(path);
  if (kind === "hooks") return names?.every((name) => name.endsWith(".sample")) ?? false;
  if (kind === "remotes" || kind === "branches") return names?.length === 0;
  const files = Object.entries(readStateFiles(gitDirectory)).filter(([file]) => file.startsWith(`${kind}/`));
  return files.length === names?.length && !unsafeStateFile(Object.fromEntries(files), {});
}

function namesIn(directory: string): string[] | undefined {
  try {
    return readdirSync(directory, "latin1");
  } catch {
    return undefined;
  }
}
