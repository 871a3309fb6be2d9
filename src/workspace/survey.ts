// Finds what must be guarded among a run's working files: repositories, submodules, and whatever else the host obeys
// unasked. It changes nothing, so `ags explain` uses it too.
import { dirname, join } from "node:path";
import pLimit from "p-limit";
import { AgsError } from "../handoff/errors.ts";
import { entryAt } from "../host/files.ts";
import { isWithin, isWithinAny } from "../host/locations.ts";
import { findProgram, pickEnvironment } from "../host/programs.ts";
import { asPath, exactlyFromBytes, fromBytes, toBytes } from "./bytes.ts";
import { type Copied, chooseCopies, linkedPrograms } from "./choose-copies.ts";
import { fingerprintsOf } from "./fingerprint.ts";
import { gitDirectoryOf, repositoryRootsAbove } from "./git/layout.ts";
import { fingerprintOfPart, partsThatGitObeys } from "./git/new-repositories/parts.ts";
import { localRemotes, readCheckout, type SurveyedCheckout, type Surveyor } from "./git/read-checkout.ts";
import { type CheckoutPlace, mayBeAgents, Repositories, type Repository } from "./git/repositories.ts";
import type { Git } from "./git/run-git.ts";
import { listSettings, type Setting } from "./git/settings.ts";
import type { Place } from "./git/side/place.ts";
import { linkRefusal, Reach, type WorkingFiles } from "./reach.ts";
import type { Guards } from "./records.ts";
import { hooksIn, namedBySettings, onCallersPath } from "./run-unasked.ts";
import { Walk } from "./walk.ts";

export interface Survey extends Pick<Guards, "gitlinks" | "gitParts" | "hostRunFiles"> {
  reach: Reach;
  repositories: Repository[];
  gitFiles: string[];
  copies: Copied[];
  checkouts: SurveyedCheckout[];
  /** The user's settings, if the workspace is in no repository. */
  outside?: Setting[];
  /** By common directory. They remember what git has already been asked. */
  places: Map<string, Place>;
}

const MOST_GITS = 6;

export function findGit(writable: string[]): Git | undefined {
  const program = findProgram("git", writable);
  const env = pickEnvironment(/^(HOME|XDG_CONFIG_HOME|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))$/);
  return program ? { program, env } : undefined;
}

export async function survey(files: WorkingFiles, surveyor: Surveyor): Promise<Survey> {
  const walk = new Walk(files.mounts.map(({ path }) => path));
  try {
    return await surveyWith(walk, files, surveyor);
  } finally {
    walk.close();
  }
}

async function surveyWith(walk: Walk, files: WorkingFiles, surveyor: Surveyor): Promise<Survey> {
  const reach = new Reach(files);
  const repositories = new Repositories(files, reach);
  const places = new Map<string, Place>();
  const limit = pLimit(MOST_GITS);
  const readings: Promise<SurveyedCheckout>[] = [];
  const take = (checkout: CheckoutPlace | undefined): void => {
    if (checkout) readings.push(limit(readCheckout, checkout, places, surveyor));
  };

  // Git reads the workspace's own repository while the walk looks for others.
  const ownDotGit = join(files.repositoryRoot ?? files.workspace, ".git");
  if (files.repositoryRoot) take(repositories.addDotGit(ownDotGit, surveyor.others()));
  const outside = readings.length === 0 && surveyor.git ? listSettings(surveyor.git) : undefined;
  const found = await walk.search(() => true);
  // Read after the walk, so that they include any run whose agent made something that the walk saw.
  const others = surveyor.others();
  const dotGits = found.dotGits
    .flatMap((path) => exactlyFromBytes(path) ?? [])
    .sort((one, other) => one.length - other.length);
  for (const dotGit of dotGits) if (!reach.isCovered(dotGit)) take(repositories.addDotGit(dotGit, others));
  const bare = found.gitDirectories.flatMap((path) => exactlyFromBytes(path) ?? []);
  const remotes = (await Promise.all(readings)).flatMap(localRemotes);
  // Other bare repositories are often a project's test data, which the agent must be able to edit.
  for (const path of bare) if ([...files.writable, ...remotes].includes(path)) take(repositories.addBare(path, others));

  const mirrored = (await Promise.all(readings)).map(({ workTree }) => workTree);
  const unmirroredReadings: Promise<SurveyedCheckout>[] = [];
  // A repository above a mount can have hooks or submodules inside it.
  const above = files.writable.flatMap(repositoryRootsAbove).map((root) => join(root, ".git"));
  for (const dotGit of new Set([...above, ...dotGits])) {
    if (mirrored.includes(dirname(dotGit))) continue;
    const { unmirrored, exposed } = repositories.addUnmirrored(dotGit, others);
    take(exposed);
    if (unmirrored) unmirroredReadings.push(limit(readCheckout, unmirrored, new Map(), surveyor));
  }

  const [checkouts, unmirrored] = [await Promise.all(readings), await Promise.all(unmirroredReadings)];
  const obeyed = [...checkouts, ...unmirrored];
  refuseInsideGitDirectories(files, repositories);
  const holdsAMount = (path: string): boolean => files.writable.some((root) => isWithin(root, path));
  const gitlinks = [
    ...checkouts.flatMap(({ gitlinks: paths }) => paths),
    ...unmirrored.flatMap(({ gitlinks: paths }) => paths).filter((path) => !holdsAMount(path)),
  ].filter((path) => reach.isWritable(path) && !repositories.suspects.has(join(path, ".git")));
  for (const dotGit of [ownDotGit, ...[...files.writable, ...gitlinks].map((path) => join(path, ".git"))])
    refuseLinked(dotGit, reach);
  const uninitialised = gitlinks.filter((path) => !repositories.isGuarded(join(path, ".git")));
  const copies = chooseCopies(files, reach, uninitialised, [
    ...onCallersPath(files.workspace),
    ...namedBySettings((await outside) ?? [], files.workspace),
    ...obeyed.flatMap(({ settings, repository, workTree }) => [
      ...hooksIn(join(repository.commonDirectory, "hooks")),
      ...namedBySettings(settings, workTree ?? repository.commonDirectory),
    ]),
  ]);

  const isTheUsers = (path: string): boolean =>
    !reach.isCovered(fromBytes(path)) &&
    !repositories.gitFiles.has(fromBytes(path)) &&
    !mayBeAgents(fromBytes(path), others);
  // A `.git` directory that could be guarded and is not, is no repository yet. It is judged whole at exit.
  const unguarded = found.dotGits.filter(
    (path) => exactlyFromBytes(path) === undefined && isTheUsers(path) && entryAt(asPath(path))?.isDirectory(),
  );
  const inside = await walk.search(() => false, undefined, unguarded);
  const isVisible = (path: string): boolean => !copies.some((copy) => isWithin(path, copy.path));
  return {
    reach,
    repositories: [...repositories.byPath.values()].filter(({ commonDirectory }) => isVisible(commonDirectory)),
    gitFiles: [...repositories.gitFiles].filter(reach.isWritable),
    gitlinks,
    copies,
    checkouts,
    outside: await outside,
    places,
    gitParts: Object.fromEntries(
      [found, inside]
        .flatMap(partsThatGitObeys)
        .filter(({ path }) => isTheUsers(path))
        .map((part) => [part.path, fingerprintOfPart(part, reach.isWritable)]),
    ),
    hostRunFiles: fingerprintsOf([...found.hostRunFiles, ...linkedPrograms(copies, reach).map(toBytes)]),
  };
}

function refuseInsideGitDirectories({ writable }: WorkingFiles, repositories: Repositories): void {
  const inside = writable.find(
    (path) =>
      path.includes("/.git/") ||
      (isWithinAny(dirname(path), [...repositories.byPath.keys()]) && !repositories.byPath.has(path)),
  );
  if (inside)
    throw new AgsError(
      `will not mount ${inside}: it is inside a git directory`,
      "launch from the repository's work tree",
    );
}

function refuseLinked(dotGit: string, reach: Reach): void {
  const link = reach.follow(dotGit).link ?? reach.follow(gitDirectoryOf(dotGit) ?? dotGit).link;
  if (link)
    throw linkRefusal(
      link,
      "git looks for a repository there",
      "put the directory itself there, or for .git a file that says `gitdir: PATH`",
    );
}
