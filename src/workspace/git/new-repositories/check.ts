// Working files are shared, so a repository that the agent makes among them is one that the user's git may obey. After
// a run, whatever in such a repository could start a program is set aside. Its history and its files stay.
import { dirname, join, relative } from "node:path";
import { entryAt } from "../../../host/files.ts";
import { isWithin, isWithinAny, realPath } from "../../../host/locations.ts";
import { asPath, exactlyFromBytes, fromBytes, toBytes } from "../../bytes.ts";
import { fingerprintOf } from "../../fingerprint.ts";
import { isHuskysOwn } from "../../host-run-files.ts";
import { lastingIdentity, plainBytes } from "../../hostile-files.ts";
import { type Guards, type RunRecord, rootsOf } from "../../records.ts";
import { namedBySettings } from "../../run-unasked.ts";
import type { Found } from "../../walk.ts";
import { commonDirectoryOf, gitDirectoryOf, gitFileOf, isGitDirectory } from "../layout.ts";
import { listSettings } from "../settings.ts";
import { treeOf } from "../stamps.ts";
import { borrowedFrom, takeOwnCopies } from "./borrowed-objects.ts";
import { type Part, partsThatGitObeys } from "./parts.ts";
import { isSetAside, type SetAside } from "./set-aside.ts";
import { verdictOn } from "./verdict.ts";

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
  const isUnchanged = ({ path }: Part): boolean => guards.gitParts[path] === fingerprintOf(path);
  const changed = partsThatGitObeys(found).filter((part) => !isGuarded(part.path) && !isUnchanged(part));
  const borrowing = changed.filter((part) => borrowedFrom(part, guards));

  // The parts come in an order in which each is judged only after those that git would obey in reading it.
  for (const part of changed.filter((other) => !borrowing.includes(other)))
    await aside.attempt(part.path, () => (part.kind === "git file" ? judgeGitFile(part, check) : judge(part, check)));
  const touched = new Set(changed.map(({ gitDirectory }) => gitDirectory));
  const wasThere = (dotGit: string): boolean => Object.keys(guards.gitParts).some((path) => isWithin(path, dotGit));
  for (const dotGit of found.dotGits.filter((path) => touched.has(path) || !(isGuarded(path) || wasThere(path))))
    await aside.attempt(dotGit, () => judgeWorkTree(dotGit, check));
  if (!isAlone || aside.stuck.length > 0) return borrowing.length > 0;
  for (const part of borrowing)
    await aside.attempt(part.path, async () => (await takeOwnCopies(part, guards, record.git)) || aside.put(part.path));
  return false;
}

async function judge(part: Part, { record, guards, aside }: Check): Promise<void> {
  const { path, kind, gitDirectory } = part;
  const verdict = await verdictOn(part, guards, record.git);
  if (verdict.isHarmless) return;
  // A bare repository can be any directory, even the workspace, whose `config` and `hooks` are the project's own.
  const isOnlyARepository = /\.git(\/|$)/.test(gitDirectory) && !rootsOf(record).map(toBytes).includes(gitDirectory);
  if (!isOnlyARepository) aside.put(`${gitDirectory}/HEAD`);
  else if (kind === "odd entry") aside.putLink(path);
  else aside.put(path, verdict.replacement);
}

function judgeGitFile({ path }: Part, check: Check): void {
  const dotGit = exactlyFromBytes(path);
  if (!dotGit || !isSoundGitFile(dotGit, check)) check.aside.put(path);
}

function isSoundGitFile(dotGit: string, { record, guards, found, isAlone }: Check): boolean {
  const target = gitDirectoryOf(dotGit);
  // Git follows a link before it applies a `..` that comes after it, and gitDirectoryOf does not.
  const stepsBack = !/^gitdir: (\.\.\/)*(?!.*\/\.\.(\/|\s*$))/s.test(plainBytes(dotGit) ?? "");
  if (!target || stepsBack || realPath(target) !== target) return false;
  const repositories = guards.repositories.map(({ commonDirectory }) => commonDirectory);
  // It leads into the git directory of another run's agent, which still has a use for it.
  if (!entryAt(target)) return !isAlone && isWithinAny(target, repositories);
  // The user has made a worktree or checked out a submodule.
  if (isWithinAny(target, repositories) || !isWithinAny(target, rootsOf(record))) return gitFileOf(target) === dotGit;
  // A repository that was there before has not been checked.
  const common = toBytes(commonDirectoryOf(target));
  const wasThere = Object.keys(guards.gitParts).some((part) => isWithin(part, common));
  return found.gitDirectories.includes(toBytes(target)) && isGitDirectory(target) && !wasThere;
}

/** The user's own settings can name hooks and scripts by a relative path, which in a new work tree is the agent's. */
async function judgeWorkTree(path: string, { record: { git }, guards, aside }: Check): Promise<void> {
  const dotGit = exactlyFromBytes(path);
  if (!dotGit) return aside.put(path);
  const [gitDirectory, workTree] = [gitDirectoryOf(dotGit), dirname(dotGit)];
  const settings = git && gitDirectory && isGitDirectory(gitDirectory) ? await listSettings(git, gitDirectory) : [];
  const usersTrees = guards.repositories.flatMap(({ workTrees }) => Object.values(workTrees));
  const copied = guards.copies.flatMap(({ source, isSubmodule }) => (isSubmodule ? [] : source));
  const isUsers = (file: string): boolean =>
    usersTrees
      .map((tree) => join(tree, relative(workTree, fromBytes(file))))
      .some((twin) => isWithinAny(twin, copied) && fingerprintOf(toBytes(twin)) === fingerprintOf(file));
  for (const { path: named } of namedBySettings(settings ?? [], workTree)) {
    if (!isWithin(named, workTree) || isWithin(named, dotGit) || isWithinAny(named, copied)) continue;
    if (realPath(named) !== named || named === workTree) return aside.put(path);
    const stats = entryAt(named);
    const files = stats?.isDirectory() ? treeOf([named]).files : [toBytes(named)];
    // A directory that cannot be listed may hold anything.
    if (stats?.isDirectory() && (stats.mode & 0o500) !== 0o500) aside.put(toBytes(named));
    for (const file of files) if (!isSetAside(file) && !isUsers(file) && !isHuskysOwn(file)) aside.put(file);
  }
}
