// Dotfile managers make links, and the set-up is read through them. A link could also lead to any file of the user's.
import { readlinkSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import { entryAt } from "../../host/files.ts";
import { isWithin, isWithinAny, realPath } from "../../host/locations.ts";
import { overlap, type Protected } from "../../workspace/protected-paths.ts";

export interface Bounds {
  unmountable: Protected[];
  /** The parts of protected directories that may be read after all. */
  exempt: string[];
  /** What this run's agent can write. */
  writable: string[];
}

const MOST_LINKS = 40;

/** The work tree that holds `path`. Some agent may have worked there, and so may have made any link in it. */
function workTreeOf(path: string, { writable, unmountable }: Bounds): string | undefined {
  const isBelowHome = (directory: string): boolean => !isWithin(realPath(homedir()), directory);
  for (let directory = dirname(path); isBelowHome(directory); directory = dirname(directory)) {
    const isProject = writable.includes(directory) || entryAt(join(directory, ".git"));
    // A directory that cannot be mounted has had no agent in it.
    if (isProject && !overlap(directory, unmountable)) return directory;
  }
  return undefined;
}

/** The real path of an entry of a real directory, or why it may not be read. */
export function follow(entry: string, bounds: Bounds): { path: string } | { refusal: string } {
  const fences: string[] = [];
  let [reached, links] = [dirname(entry), 0];
  const names = [entry.slice(reached.length)];
  for (let name = names.shift(); name !== undefined; name = names.shift()) {
    const next = join(reached, name);
    if (!entryAt(next)?.isSymbolicLink()) {
      reached = next;
      continue;
    }
    if (++links > MOST_LINKS) return { refusal: "its links go round in a circle" };
    const [target, fence] = [readlinkSync(next), workTreeOf(next, bounds)];
    if (fence) fences.push(fence);
    if (isAbsolute(target)) reached = "/";
    names.unshift(...target.split("/"));
  }
  if (isWithinAny(reached, bounds.exempt)) return { path: reached };
  const [, what] = overlap(reached, bounds.unmountable) ?? [];
  if (what) return { refusal: `it leads to ${what}` };
  const left = fences.find((fence) => !isWithin(reached, fence));
  return left ? { refusal: `a link in ${left} leads out of it` } : { path: reached };
}
