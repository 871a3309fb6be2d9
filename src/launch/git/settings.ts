import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { smallFile } from "../../host/files.ts";
import { resolveWithHome, xdgHome } from "../../host/locations.ts";
import { capture, findProgram, type Outcome, pickEnvironment } from "../../host/programs.ts";
import { workTreeOf } from "../../plan/git-layout.ts";
import type { Plan } from "../../plan/plan.ts";

/** Only for commands that run nothing which a repository's settings name. Undefined without git. */
export async function runGit(writable: string[], args: string[]): Promise<Outcome | undefined> {
  const git = findProgram("git", writable);
  const env = pickEnvironment(/^(HOME|XDG_CONFIG_HOME|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))$/);
  return git ? capture(git, ["-c", "core.fsmonitor=false", ...args], env, 10_000) : undefined;
}

export async function askGit(writable: string[], args: string[]): Promise<string | undefined> {
  const outcome = await runGit(writable, args);
  return outcome?.ok ? outcome.stdout : undefined;
}

export interface GitSettings {
  name?: string;
  email?: string;
  hooksPath?: string;
  /** Every file that git would read settings from, whether or not it exists. */
  files: string[];
}

/** The first are the workspace's, or without a repository the user's own. */
export function readGitSettings({ repositories, writable }: Plan): Promise<[GitSettings, ...GitSettings[]]> {
  const [first = "/", ...others] = repositories.map(({ root }) => root);
  return Promise.all([readSettings(first, writable), ...others.map((root) => readSettings(root, writable))]);
}

async function readSettings(root: string, writable: string[]): Promise<GitSettings> {
  const { values, files } = await listSettings(root, [], writable);
  const hooksPath = values.get("core.hookspath");
  return {
    name: process.env.GIT_AUTHOR_NAME ?? values.get("user.name"),
    email: process.env.GIT_AUTHOR_EMAIL ?? values.get("user.email"),
    hooksPath: hooksPath && resolveWithHome(root, hooksPath),
    // The user's own may be links into a repository of dotfiles.
    files: [join(homedir(), ".gitconfig"), join(xdgHome("CONFIG"), "git/config"), ...files],
  };
}

/** What one git directory's configuration includes, and where it puts hooks. */
export async function readConfigFile(file: string, writable: string[]): Promise<GitSettings> {
  if (!/\[include|hookspath/i.test(smallFile(file))) return { files: [] };
  const { values, files } = await listSettings("/", ["--includes", "--file", file], writable);
  const hooksPath = values.get("core.hookspath");
  const workTree = workTreeOf(dirname(file)) ?? dirname(dirname(file));
  return {
    hooksPath: hooksPath && resolveWithHome(workTree, hooksPath),
    files: [...files].filter((path) => path !== file),
  };
}

async function listSettings(
  root: string,
  options: string[],
  writable: string[],
): Promise<{ values: Map<string, string>; files: Set<string> }> {
  const args = ["-c", `safe.directory=${root}`, "-C", root, "config", ...options, "--list", "--null", "--show-origin"];
  const listing = (await askGit(writable, args)) ?? "";
  const [values, files] = [new Map<string, string>(), new Set<string>()];
  for (const [, origin, key = "", value = ""] of listing.matchAll(
    /(?:file:([^\0]*)|[^\0]*)\0([^\n\0]*)\n?([^\0]*)\0/g,
  )) {
    values.set(key, value);
    if (!origin) continue;
    const file = resolve(root, origin);
    files.add(file);
    if (/^include(if\..*)?\.path$/.test(key)) files.add(resolveWithHome(dirname(file), value));
  }
  return { values, files };
}
