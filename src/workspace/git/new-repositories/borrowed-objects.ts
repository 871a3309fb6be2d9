// When the agent clones one of the user's repositories by its path, git lets the clone borrow the host's objects from
// where the container has them. On the host that path leads nowhere, so the clone gets copies of its own.
import { rmSync } from "node:fs";
import { asPath, exactlyFromBytes, fromBytes, toBytes } from "../../bytes.ts";
import { plainBytes, replaceFile } from "../../hostile-files.ts";
import type { Guards } from "../../records.ts";
import { alternatesOf } from "../private-repository.ts";
import { asLines, type Git, linesOf, runGit } from "../run-git.ts";
import type { Part } from "./parts.ts";

/** The host's directories, if this is a list of alternates and names nothing else. */
export function borrowedFrom({ kind, path }: Part, { repositories }: Guards): string[] | undefined {
  const bytes = kind === "objects/info/alternates" ? plainBytes(asPath(path)) : undefined;
  if (!bytes?.endsWith("\n")) return undefined;
  const [inside, onHost] = [repositories.flatMap(alternatesOf), repositories.flatMap(({ objects }) => objects)];
  const sources = linesOf(fromBytes(bytes)).map((line) => onHost[inside.indexOf(line)]?.path);
  return sources.includes(undefined) ? undefined : (sources as string[]);
}

/** Only once the repository has been checked, and no agent can write it. */
export async function takeOwnCopies(part: Part, guards: Guards, git: Git | undefined): Promise<boolean> {
  const [gitDirectory, sources] = [exactlyFromBytes(part.gitDirectory), borrowedFrom(part, guards)];
  if (!gitDirectory || !sources || !git) return false;
  replaceFile(gitDirectory, part.kind, toBytes(asLines(sources)));
  const env = { GIT_DIR: gitDirectory, GIT_WORK_TREE: "/" };
  const isPacked = (await runGit(git, ["repack", "-a", "-d", "-n", "-q"], { env, isLong: true })) !== undefined;
  if (isPacked) rmSync(asPath(part.path));
  return isPacked;
}
