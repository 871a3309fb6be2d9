// A submodule or worktree that the agent made has its git directory inside the agent's own, where the host's git does
// not look. Once no agent is running there, each gets one on the host, so that the user can work in it.
import { randomUUID } from "node:crypto";
import { cpSync, lstatSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { errorCode } from "../../../handoff/errors.ts";
import { entryAt, filesIn } from "../../../host/files.ts";
import { isWithin, realPath } from "../../../host/locations.ts";
import { toBytes } from "../../bytes.ts";
import { plainBytes, plainDirectory, removeTree, reopen, replaceFile } from "../../hostile-files.ts";
import type { Guards, RunRecord } from "../../records.ts";
import { gitDirectoryOf, gitFileOf } from "../layout.ts";
import { AgreedFile } from "../mirror/agreed.ts";
import type { PrivateRepository } from "../private-repository.ts";
import { Place } from "../side/place.ts";

function move(from: string, to: string): void {
  if (entryAt(from)?.isDirectory()) reopen(from);
  try {
    renameSync(from, to);
  } catch (error) {
    if (errorCode(error) !== "EXDEV") throw error;
    const isCopyable = (path: string): boolean => !lstatSync(path).isSocket() && !lstatSync(path).isFIFO();
    cpSync(from, to, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true, filter: isCopyable });
    removeTree(from);
  }
}

/** The submodules that the agent checked out, in its private copy of their empty directories. */
export function filledSubmodules({ copies }: Guards): Guards["copies"] {
  return copies.filter(
    ({ source, copy, isSubmodule }) =>
      isSubmodule && entryAt(join(copy, ".git")) && realPath(source) === source && filesIn(source).length === 0,
  );
}

export function moveIntoPlace({ source, copy }: Guards["copies"][number]): void {
  for (const name of filesIn(copy)) move(join(copy, name), join(source, name));
}

export interface Orphan {
  dotGit: string;
  repository: PrivateRepository;
  /** The path of its git directory under the common one. */
  name: string;
}

/** Those of these `.git` files that lead to a git directory which only the agent has. Innermost first. */
export function orphansAmong(dotGits: string[], { repositories, copies }: Guards): Orphan[] {
  const innermostFirst = repositories.toSorted(
    (one, other) => other.commonDirectory.length - one.commonDirectory.length,
  );
  const orphans = dotGits.flatMap((dotGit) => {
    const target = gitDirectoryOf(dotGit) ?? dotGit;
    const repository = innermostFirst.find(({ commonDirectory }) => isWithin(target, commonDirectory));
    if (!repository?.isWritable) return [];
    const name = relative(repository.commonDirectory, target);
    // The host's directory of that name may belong to another worktree, or be left from an earlier checkout.
    const isFree = (): boolean =>
      name.startsWith("worktrees/") || copies.some(({ source }) => isWithin(dotGit, source));
    if (!name || name in repository.workTrees || (entryAt(target) && !(isFree() && gitFileOf(target) !== dotGit)))
      return [];
    const own = join(repository.privateDirectory, name);
    return realPath(own) === own && entryAt(join(own, "HEAD")) ? [{ dotGit, repository, name }] : [];
  });
  return orphans.sort((one, other) => other.name.length - one.name.length);
}

export const isWorktree = ({ name }: Orphan): boolean => /^worktrees\/[^/]+$/.test(name);

/** It becomes an ordinary repository among the working files, and is then checked like any other of the agent's. */
export function adoptSubmodule({ dotGit, repository, name }: Orphan): void {
  if (!/^(worktrees\/[^/]+\/)?modules\/./.test(name) || !entryAt(join(repository.privateDirectory, name))) return;
  reopen(dirname(dotGit));
  rmSync(dotGit);
  move(join(repository.privateDirectory, name), dotGit);
  const settings = plainBytes(join(dotGit, "config"));
  // That line led from the old place to the work tree.
  if (settings) replaceFile(dotGit, "config", settings.replace(/^\tworktree = .*\n/m, ""));
}

/** The host's git makes it, with nothing checked out. The mirror's last pass then brings its HEAD and its index. */
export async function adoptWorktree(
  { dotGit, repository, name }: Orphan,
  record: RunRecord,
  scratch: string,
): Promise<void> {
  const { commonDirectory, privateDirectory, isForeign } = repository;
  if (!record.git || isForeign || !entryAt(join(privateDirectory, name))) return;
  const place = new Place({ git: record.git, commonDirectory, workTrees: {}, exchange: scratch, owner: "" });
  const standIn = join(plainDirectory(scratch, "worktree"), basename(name));
  removeTree(standIn);
  const add = [
    "-c",
    "worktree.useRelativePaths=false",
    "worktree",
    "add",
    "--detach",
    "--no-checkout",
    standIn,
    "HEAD",
  ];
  const made = (await place.change(add)) && gitDirectoryOf(join(standIn, ".git"));
  removeTree(standIn);
  if (!made) return;
  // Git picks another name if the user has a worktree with this one.
  const chosen = relative(commonDirectory, made);
  writeFileSync(join(made, "gitdir"), `${dotGit}\n`);
  if (chosen !== name) {
    if (entryAt(join(privateDirectory, chosen)))
      move(join(privateDirectory, chosen), join(privateDirectory, `${chosen}-${randomUUID()}`));
    move(join(privateDirectory, name), join(privateDirectory, chosen));
    replaceFile(dirname(dotGit), ".git", toBytes(`gitdir: ${made}\n`));
  }
  repository.workTrees[chosen] = dirname(dotGit);
  new AgreedFile(repository.directory).amend({ settled: undefined });
}
