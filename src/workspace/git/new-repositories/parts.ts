import { entryAt } from "../../../host/files.ts";
import { isWithin } from "../../../host/locations.ts";
import { asPath } from "../../bytes.ts";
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
