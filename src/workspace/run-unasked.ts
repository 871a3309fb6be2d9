// The files and directories from which the host runs programs without being asked to.
import { readlinkSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { entryAt, filesIn } from "../host/files.ts";
import { realPath, resolveWithHome, xdgHome } from "../host/locations.ts";
import { lastValue, type Setting } from "./git/settings.ts";

export interface RunUnasked {
  path: string;
  isDirectory: boolean;
  /** Why, and what the user can do if it cannot be guarded. */
  reason: string;
  remedy: string;
}

const IN_SETTINGS = "point that git setting at a directory or file of its own, with no link on the way";

/** `.` and empty entries are left out: they stand for whichever directory the user goes to. */
export function onCallersPath(workspace: string): RunUnasked[] {
  const entries = (process.env.PATH ?? "").split(":").filter((entry) => !/^\.?\/*$/.test(entry));
  return entries.map((entry) => ({
    path: resolveWithHome(workspace, entry),
    isDirectory: true,
    reason: "your PATH leads there",
    remedy: `take ${entry} off your PATH`,
  }));
}

/** Commands that a plain `git status` or `git diff` runs. */
const RUNS_A_COMMAND =
  /^(core\.fsmonitor|filter\..+\.(clean|smudge|process)|diff\..+\.(textconv|command)|hook\..+\.command)$/s;

/** What git runs or obeys, given all of its settings in one checkout. */
export function namedBySettings(settings: Setting[], workTree: string): RunUnasked[] {
  const hooksPath = lastValue(settings, "core.hookspath");
  const includes = settings
    .filter(({ key }) => /^include(if\..*)?\.path$/s.test(key))
    .map(({ file, value }) => resolveWithHome(dirname(file), value));
  // The user's own may be links into a repository of dotfiles.
  const users = [join(homedir(), ".gitconfig"), join(xdgHome("CONFIG"), "git/config")];
  const files = new Set([...users, ...settings.flatMap(({ file }) => file || []), ...includes]);
  const scripts = settings
    .filter(({ key }) => RUNS_A_COMMAND.test(key))
    .flatMap(({ value }) => value.split(/[\s"';|&]+/).filter(Boolean))
    .map((word) => resolveWithHome(workTree, word))
    .filter((path) => entryAt(path)?.isDirectory() === false);
  return [
    ...(hooksPath ? hooksIn(resolveWithHome(workTree, hooksPath)) : []),
    ...[...files].map((path) => ({
      path,
      isDirectory: false,
      reason: "git reads settings there",
      remedy: IN_SETTINGS,
    })),
    ...scripts.map((path) => ({ path, isDirectory: false, reason: "git's settings run it", remedy: IN_SETTINGS })),
  ];
}

/** A directory of hooks, and then what those that are links lead to. */
export function hooksIn(directory: string): RunUnasked[] {
  const about = { reason: "git runs hooks from there", remedy: IN_SETTINGS };
  const links = filesIn(directory)
    .map((name) => join(directory, name))
    .filter((path) => entryAt(path)?.isSymbolicLink());
  return [
    { ...about, path: directory, isDirectory: true },
    ...links.map((link) => ({ ...about, path: resolve(realPath(directory), readlinkSync(link)), isDirectory: false })),
  ];
}
