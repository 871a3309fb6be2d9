import { dirname, join } from "node:path";
import { AgsError } from "../handoff/errors.ts";
import { entryAt, filesIn } from "../host/files.ts";
import { isWithin } from "../host/locations.ts";
import { linkRefusal, type Reach, type WorkingFiles } from "./reach.ts";
import type { RunUnasked } from "./run-unasked.ts";

/** Something that the agent gets a private copy of. It may not exist. */
export interface Copied {
  path: string;
  isDirectory: boolean;
  /** The directory of a submodule that is not checked out. */
  isSubmodule: boolean;
}

/** Those of `submodules` and `wanted` that the agent could otherwise change. */
export function chooseCopies(files: WorkingFiles, reach: Reach, submodules: string[], wanted: RunUnasked[]): Copied[] {
  const copies: Copied[] = [];
  const cover = (path: string, isDirectory: boolean, isSubmodule: boolean): void => {
    // Nothing can be mounted below a file. The agent could put a directory in its place, so the file is covered.
    const blocked = ancestorsOf(path).find((above) => entryAt(above)?.isDirectory() === false);
    const target = blocked ?? path;
    if (!reach.isWritable(target)) return;
    copies.push({
      path: target,
      isDirectory: entryAt(target)?.isDirectory() ?? isDirectory,
      isSubmodule: isSubmodule && !blocked,
    });
    reach.covered.add(target);
  };
  for (const path of submodules) cover(path, true, true);
  for (const { path: named, isDirectory, reason, remedy } of wanted) {
    const { path, link } = reach.follow(named);
    if (link) throw linkRefusal(link, reason, remedy);
    if (reach.isWritable(path) && (isWithin(files.workspace, path) || entryAt(join(path, ".git"))))
      throw new AgsError(`the agent could write all of ${path}, and ${reason}`, remedy);
    cover(path, isDirectory, false);
  }
  return copies.filter(({ path }) => !copies.some((other) => other.path !== path && isWithin(path, other.path)));
}

/** Outermost first. */
export const ancestorsOf = (path: string): string[] =>
  path === "/" ? [] : [...ancestorsOf(dirname(path)), dirname(path)];

/** What the links in these directories lead to, where the agent can change it. node_modules/.bin has too many to mount on. */
export function linkedPrograms(copies: Copied[], reach: Reach): string[] {
  const entries = copies.flatMap(({ path }) => filesIn(path).map((name) => join(path, name)));
  const targets = entries.filter((path) => entryAt(path)?.isSymbolicLink()).map((link) => reach.follow(link).path);
  return targets.filter((path) => reach.isWritable(path) && !entryAt(path)?.isDirectory());
}
