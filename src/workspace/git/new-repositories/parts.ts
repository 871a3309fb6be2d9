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
  const innermostFirst = gitDirectories.toSorted((one, other) => other.length - one.length);
  const parts: Part[] = [
    ...oddEntries.map((path): Part => {
      const gitDirectory = innermostFirst.find((directory) => isWithin(path, directory)) as string;
      return { path, kind: "odd entry", gitDirectory };
    }),
    ...OBEYED.flatMap((kind) =>
      gitDirectories.map((gitDirectory): Part => ({ path: `${gitDirectory}/${kind}`, kind, gitDirectory })),
    ),
    ...dotGits
      .filter((path) => !entryAt(asPath(path))?.isDirectory())
      .map((path): Part => ({ path, kind: "git file", gitDirectory: path })),
  ];
  return parts.filter(({ path }) => entryAt(asPath(path)));
}
