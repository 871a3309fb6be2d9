import { existsSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { entryAt } from "../../../host/files.ts";
import { isWithin } from "../../../host/locations.ts";
import { asPath, fromBytes } from "../../bytes.ts";
import { fingerprintOf } from "../../fingerprint.ts";
import { plainBytes } from "../../hostile-files.ts";
import type { Found } from "../../walk.ts";

/** What in a git directory can start a program, redirect a push, or lead git to another directory. */
const OBEYED = [
  "config",
  "config.worktree",
  "commondir",
  "hooks",
  "remotes",
  "branches",
  "objects/info/alternates",
  "rebase-merge",
  "rebase-apply",
  "sequencer",
  "index",
] as const;

export interface Part {
  /** Latin-1, as is `gitDirectory`. */
  path: string;
  kind: (typeof OBEYED)[number] | "git file" | "odd entry";
  gitDirectory: string;
}

/** Everything in what a walk found that could be a danger. Most of it is none. */
export function partsThatGitObeys({ dotGits, gitDirectories, oddEntries }: Found): Part[] {
  const parts: Part[] = [
    // One counts against each git directory around it, since an inner one may be there only to take the blame.
    ...oddEntries.flatMap((path) =>
      gitDirectories
        .filter((directory) => isWithin(path, directory))
        .map((gitDirectory): Part => ({ path, kind: "odd entry", gitDirectory })),
    ),
    ...OBEYED.flatMap((kind) =>
      gitDirectories.map((gitDirectory): Part => ({ path: `${gitDirectory}/${kind}`, kind, gitDirectory })),
    ),
    ...dotGits
      .filter((path) => !entryAt(asPath(path))?.isDirectory())
      .map((path): Part => ({ path, kind: "git file", gitDirectory: path })),
  ];
  return parts.filter(({ path }) => entryAt(asPath(path)));
}

/**
 * A `.git` file or a `commondir` only leads git to another directory, so it is unchanged only if it still leads to
 * the same place, and nothing that git obeys there has changed. `isWritable` says where the agent can change anything.
 */
export function fingerprintOfPart(
  { path, kind }: Omit<Part, "gitDirectory">,
  isWritable: (path: string) => boolean,
): string {
  const own = fingerprintOf(path);
  const destination = own && (kind === "git file" || kind === "commondir") ? destinationOf(path) : undefined;
  if (destination === undefined) return own + behindLink(path, isWritable);
  if (!isWritable(fromBytes(destination))) return `${own} ${destination}`;
  // Git reads no `commondir` in a common directory. An index changes with every `git status`, and is judged by itself.
  const there = OBEYED.filter((name) => name !== "index" && name !== kind).map((name) =>
    fingerprintOfPart({ path: `${destination}/${name}`, kind: name }, isWritable),
  );
  const essentials = ["HEAD", "objects", "refs"].map((name) => entryAt(asPath(`${destination}/${name}`)) !== undefined);
  return [own, destination, ...essentials, ...there].join(" ");
}

/** Settings or hooks that are a link can be changed where it leads. */
function behindLink(path: string, isWritable: (path: string) => boolean): string {
  if (!entryAt(asPath(path))?.isSymbolicLink() || !existsSync(asPath(path))) return "";
  const target = realpathSync.native(asPath(path), "latin1");
  return /\/(config|hooks)$/.test(path) && isWritable(fromBytes(target)) ? fingerprintOf(target) : "";
}

/** Resolved by the kernel, as it is for git: a link is followed before a `..` that comes after it. */
function destinationOf(pointer: string): string | undefined {
  const real = (path: string): string => realpathSync.native(asPath(path), "latin1");
  try {
    const text = plainBytes(asPath(real(pointer)));
    if (text === undefined) return real(pointer);
    const named = text.replace(/^gitdir: /, "").replace(/[\r\n]+$/, "");
    return real(named.startsWith("/") ? named : `${dirname(pointer)}/${named}`);
  } catch {
    return undefined;
  }
}
