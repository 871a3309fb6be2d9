// Working files are shared, so a repository that the agent makes among them is one that the user's git may obey. After
// a run, whatever in such a repository could start a program is set aside. Its history and its files stay.
// Only the layouts that everyday commands make are let through: git has too many others to follow them all.
import { entryAt } from "../../../host/files.ts";
import { isWithin, isWithinAny, realPath } from "../../../host/locations.ts";
import { asPath, exactlyFromBytes, toBytes } from "../../bytes.ts";
import { lastingIdentity, plainBytes } from "../../hostile-files.ts";
import { type Guards, type RunRecord, rootsOf } from "../../records.ts";
import type { Found } from "../../walk.ts";
import { commonDirectoryOf, gitDirectoryOf, gitFileOf, isGitDirectory } from "../layout.ts";
import { isStillThere } from "../private-repository.ts";
import { borrowedFrom, takeOwnCopies } from "./borrowed-objects.ts";
import { fingerprintOfPart, type Part, partsThatGitObeys } from "./parts.ts";
import type { SetAside } from "./set-aside.ts";
import { verdictOn } from "./verdict.ts";
import { judgeWorkTree } from "./work-tree.ts";

export interface Check {
  record: RunRecord;
  guards: Guards;
  found: Found;
  aside: SetAside;
  /** Whether no other run's agent can write here. */
  isAlone: boolean;
}

/** Returns whether a clone that borrows the host's objects must wait for another run to end. */
export async function checkNewRepositories(check: Check): Promise<boolean> {
  const { record, guards, found, aside, isAlone } = check;
  const guarded = new Set(Object.values(guards.covered));
  const isGuarded = (path: string): boolean => guarded.has(lastingIdentity(asPath(path)) ?? "");
  const isWritable = (path: string): boolean =>
    isWithinAny(path, rootsOf(record)) && !isWithinAny(path, Object.keys(guards.covered));
  const isUnchanged = (part: Part): boolean => guards.gitParts[part.path] === fingerprintOfPart(part, isWritable);
  const changed = partsThatGitObeys(found).filter((part) => !isGuarded(part.path) && !isUnchanged(part));
  const borrowing = changed.filter(
    (part) => isOnlyARepository(part.gitDirectory, record) && borrowedFrom(part, guards),
  );

  // The parts come in an order in which each is judged only after those that git would obey in reading it.
  for (const part of changed.filter((other) => !borrowing.includes(other)))
    await aside.attempt(part.path, () => (part.kind === "git file" ? judgeGitFile(part, check) : judge(part, check)));
  // A `.git` directory that was no repository at launch has not had its work tree guarded.
  const isUsers = (dotGit: string): boolean =>
    isGuarded(dotGit) ||
    ((exactlyFromBytes(dotGit) === undefined || dotGit in guards.gitParts) &&
      wasThere(dotGit, guards) &&
      !changed.some(({ path }) => isWithin(path, dotGit)));
  for (const dotGit of found.dotGits.filter((path) => !isUsers(path)))
    await aside.attempt(dotGit, () => judgeWorkTree(dotGit, check));
  if (!isAlone || aside.stuck.length > 0) return borrowing.length > 0;
  for (const part of borrowing)
    await aside.attempt(part.path, async () => (await takeOwnCopies(part, guards, record.git)) || aside.put(part.path));
  return false;
}

const wasThere = (directory: string, { gitParts }: Guards): boolean =>
  Object.keys(gitParts).some((path) => isWithin(path, directory));

/** A bare repository can be any directory, even the workspace, whose `config` and `hooks` are the project's own. */
function isOnlyARepository(gitDirectory: string, record: RunRecord): boolean {
  const root = rootsOf(record)
    .map(toBytes)
    .find((path) => isWithin(gitDirectory, path));
  return root !== undefined && /\.git(\/|$)/.test(gitDirectory.slice(root.length));
}

/** Whether each part of this directory is judged, and set aside by itself. Only such a one may be led to. */
function isDisarmed(gitDirectory: string, { record, guards, found }: Check): boolean {
  const bytes = toBytes(gitDirectory);
  return found.gitDirectories.includes(bytes) && isOnlyARepository(bytes, record) && !wasThere(bytes, guards);
}

async function judge(part: Part, check: Check): Promise<void> {
  const { record, guards, aside } = check;
  const { path, kind, gitDirectory } = part;
  const verdict = await verdictOn(part, guards, record.git);
  const isLedAstray = (): boolean => !isDisarmed(commonDirectoryOf(exactlyFromBytes(gitDirectory) ?? "/"), check);
  if (verdict.isHarmless && !(kind === "commondir" && isLedAstray())) return;
  if (!isOnlyARepository(gitDirectory, record)) aside.put(`${gitDirectory}/HEAD`);
  else if (kind === "odd entry") aside.putLink(path);
  else aside.put(path, verdict.replacement);
}

function judgeGitFile({ path }: Part, check: Check): void {
  const dotGit = exactlyFromBytes(path);
  if (!dotGit || !isSoundGitFile(dotGit, check)) check.aside.put(path);
}

function isSoundGitFile(dotGit: string, check: Check): boolean {
  const target = gitDirectoryOf(dotGit);
  // Git follows a link before it applies a `..` that comes after it, and gitDirectoryOf does not.
  const stepsBack = !/^gitdir: (\.\.\/)*(?!.*\/\.\.(\/|\s*$))/s.test(plainBytes(dotGit) ?? "");
  if (!target || stepsBack || realPath(target) !== target) return false;
  const isInUsers = isWithinAny(
    target,
    check.guards.repositories.filter(isStillThere).map(({ commonDirectory }) => commonDirectory),
  );
  // It leads into the git directory of another run's agent, which still has a use for it.
  if (!entryAt(target)) return !check.isAlone && isInUsers;
  // The user has made a worktree or checked out a submodule.
  if (isInUsers) return gitFileOf(target) === dotGit;
  return isGitDirectory(target) && isDisarmed(target, check) && isDisarmed(commonDirectoryOf(target), check);
}
