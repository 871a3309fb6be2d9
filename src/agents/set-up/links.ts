// Dotfile managers make links, and the set-up is read through them. A link could also lead to any file of the user's.
import { readlinkSync } from "node:fs";
import { dirname, isAbsolute, join, relative } from "node:path";
import { entryAt } from "../../host/files.ts";
import { isWithin, isWithinAny, uid } from "../../host/locations.ts";
import { ancestorsOf } from "../../workspace/choose-copies.ts";
import { overlap, type Protected } from "../../workspace/protected-paths.ts";

export interface Bounds {
  unmountable: Protected[];
  /** The parts of protected directories that may be read after all. */
  exempt: string[];
}

const MOST_LINKS = 40;
/** A skill may be a clone, with its packages and its own keys beside it. */
export const NEVER_COPIED = /^(\.git|node_modules|\.venv|__pycache__|\.system|\.env(\..*)?)$/;

/**
 * The directory that a link may not lead out of, if some agent could have made the link: its work tree, or else the
 * outermost of `copied` that holds it.
 */
function fenceOf(link: string, { unmountable }: Bounds, copied: string[]): string | undefined {
  // A directory that cannot be mounted has had no agent in it, and all that an agent makes belongs to this user.
  if (overlap(dirname(link), unmountable) || entryAt(link)?.uid !== uid) return undefined;
  // A single-user Nix installation belongs to the user too.
  if (isWithin(link, "/nix/store")) return undefined;
  const mountable = ancestorsOf(link).filter((directory) => !overlap(directory, unmountable));
  const workTree = mountable.findLast((directory) => entryAt(join(directory, ".git")));
  return workTree ?? mountable.find((directory) => copied.includes(directory)) ?? dirname(link);
}

/** The real path of an entry of a real directory, or why it may not be read. `copied` are the directories above it. */
export function follow(entry: string, bounds: Bounds, copied: string[] = []): { path: string } | { refusal: string } {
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
    const [target, fence] = [readlinkSync(next), fenceOf(next, bounds, copied)];
    if (fence) fences.push(fence);
    if (isAbsolute(target)) reached = "/";
    names.unshift(...target.split("/"));
  }
  // No agent has seen the real `.git`, whose settings can hold a token.
  const isKeptOut = (fence: string): boolean =>
    relative(fence, reached)
      .split("/")
      .some((name) => NEVER_COPIED.test(name));
  if (fences.some(isKeptOut)) return { refusal: "it leads to a kind of file that is never copied" };
  if (isWithinAny(reached, bounds.exempt)) return { path: reached };
  const [, what] = overlap(reached, bounds.unmountable) ?? [];
  if (what) return { refusal: `it leads to ${what}` };
  const left = fences.find((fence) => !isWithin(reached, fence));
  return left ? { refusal: `a link in ${left} leads out of it; link to the real path instead` } : { path: reached };
}
