// Works out which repositories a run has, from each `.git` among its working files.
import { lstatSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { INSIDE } from "../../handoff/container.ts";
import { entryAt, mayWrite } from "../../host/files.ts";
import { isWithin, isWithinAny, realPath, uid } from "../../host/locations.ts";
import { lastingIdentity } from "../hostile-files.ts";
import type { Reach, WorkingFiles } from "../reach.ts";
import { type RunRecord, rootsOf } from "../records.ts";
import { nameFor } from "../store.ts";
import { commonDirectoryOf, gitDirectoryOf, gitFileOf, isGitDirectory, textOfPaths } from "./layout.ts";

export interface Repository {
  commonDirectory: string;
  identity: string;
  /** The work tree of each checkout that is mirrored, by its git directory's path under the common one. */
  workTrees: Record<string, string>;
  isWritable: boolean;
  /** Someone else controls it, so even the host's side of the mirror works in a container. */
  isForeign: boolean;
  /** Its object directory, then those that it borrows from, each with the directory that it is shown in. */
  objects: { path: string; inside: string }[];
  /** Why it cannot be mirrored. The agent then has a read-only copy. */
  unsupported?: string;
}

export interface CheckoutPlace {
  repository: Repository;
  name: string;
  workTree?: string;
}

export class Repositories {
  readonly #files: WorkingFiles;
  readonly #reach: Reach;
  readonly byPath = new Map<string, Repository>();
  /** The `.git` files that get a read-only mount. */
  readonly gitFiles = new Set<string>();
  /** What another run's agent may have made. It is shared like any working file, and checked at exit. */
  readonly suspects = new Set<string>();

  constructor(files: WorkingFiles, reach: Reach) {
    this.#files = files;
    this.#reach = reach;
  }

  isGuarded = (dotGit: string): boolean => this.gitFiles.has(dotGit) || this.byPath.has(dotGit);

  /** Takes in one `.git`. Returns its checkout, if that is new and can be believed. */
  addDotGit(dotGit: string, others: RunRecord[]): CheckoutPlace | undefined {
    const named = gitDirectoryOf(dotGit);
    const { path: gitDirectory, link } = this.#reach.follow(named ?? dotGit);
    const isFile = named !== dotGit;
    const isMadeByAnother = mayBeAgents(isFile && isGitDirectory(gitDirectory) ? gitDirectory : dotGit, others);
    if (isMadeByAnother) this.suspects.add(dotGit);
    if (!named || link || isMadeByAnother || !isGitDirectory(gitDirectory) || this.gitFiles.has(dotGit))
      return undefined;

    const workTree = dirname(dotGit);
    // An agent can write a `.git` file, so one is believed only if its target points back, or is in view anyway.
    const common = commonDirectoryOf(gitDirectory);
    const isSeparate = common === gitDirectory && this.#reach.isMounted(common) && !/\/\.git(\/|$)/.test(common);
    const isBelieved = gitFileOf(gitDirectory) === dotGit || isWithin(common, workTree) || isSeparate;
    if (isFile && mayBeAgents(dotGit, others) && !isBelieved) this.suspects.add(dotGit);
    else if (isFile) this.gitFiles.add(dotGit);
    return isBelieved ? this.#add(gitDirectory, workTree) : undefined;
  }

  /** Takes in a repository that has no work tree here. */
  addBare(gitDirectory: string, others: RunRecord[]): CheckoutPlace | undefined {
    const isNew = !this.#reach.isCovered(gitDirectory) && commonDirectoryOf(gitDirectory) === gitDirectory;
    return isNew && isGitDirectory(gitDirectory) && !mayBeAgents(gitDirectory, others)
      ? this.#add(gitDirectory)
      : undefined;
  }

  /**
   * Takes in a `.git` that gave no checkout, though the host's git obeys it. `unmirrored` is only to be read, for what
   * its work tree needs guarded. `exposed` is the repository that it leads to, if the agent could write that.
   */
  addUnmirrored(dotGit: string, others: RunRecord[]): { unmirrored?: CheckoutPlace; exposed?: CheckoutPlace } {
    const gitDirectory = realPath(gitDirectoryOf(dotGit) ?? dotGit);
    const isLink = entryAt(dotGit)?.isSymbolicLink();
    // No mount covers a link, so with another run going, only its target tells whose it is.
    const isSuspect = isLink ? mayBeAgents(gitDirectory, others) : this.suspects.has(dotGit);
    if (isSuspect || !isGitDirectory(gitDirectory)) return {};
    const [commonDirectory, workTree] = [commonDirectoryOf(gitDirectory), dirname(dotGit)];
    const isExposed = this.#reach.isWritable(commonDirectory);
    if (isExposed && isLink) return { exposed: this.#add(gitDirectory, workTree) };
    const name = relative(commonDirectory, gitDirectory) || ".";
    const workTrees = { [name]: workTree };
    const repository = { commonDirectory, identity: "", workTrees, isWritable: false, isForeign: true, objects: [] };
    return { unmirrored: { repository, name, workTree }, exposed: isExposed ? this.#add(commonDirectory) : undefined };
  }

  #add(gitDirectory: string, workTree?: string): CheckoutPlace | undefined {
    const reach = this.#reach;
    const commonDirectory = commonDirectoryOf(gitDirectory);
    if (!reach.mayMount(commonDirectory)) return undefined;
    const isOwn = workTree !== undefined && workTree === this.#files.repositoryRoot;
    const isShared = reach.isInWritableMount(isOwn ? this.#files.workspace : (workTree ?? commonDirectory));
    const isKeptReadOnly = !isOwn && reach.isMounted(commonDirectory) && !reach.isInWritableMount(commonDirectory);
    const isInWritable = [...this.byPath.values()].some(
      (other) => other.isWritable && isWithin(commonDirectory, other.commonDirectory),
    );
    const isForeign = this.#files.caller !== undefined || lstatSync(commonDirectory).uid !== uid;
    const own = join(commonDirectory, "objects");
    const repository = this.byPath.get(commonDirectory) ?? {
      commonDirectory,
      identity: lastingIdentity(commonDirectory) ?? "",
      workTrees: {},
      isWritable: isShared && (!isKeptReadOnly || isInWritable) && mayWrite(commonDirectory),
      isForeign,
      objects: (isForeign ? [own] : objectDirectories(own))
        .filter(reach.mayMount)
        .map((path) => ({ path, inside: join(INSIDE.hostObjects, nameFor(dirname(path), path)) })),
    };
    this.byPath.set(commonDirectory, repository);
    reach.covered.add(commonDirectory);
    const name = relative(commonDirectory, gitDirectory) || ".";
    if (name in repository.workTrees) return undefined;
    // The agent may not stage or switch in a work tree that it can only read.
    if (workTree && (isShared || !repository.isWritable)) repository.workTrees[name] = workTree;
    return { repository, name, workTree };
  }
}

/** Whether a run that has not been checked yet could have made or changed what is at `path`. */
export function mayBeAgents(path: string, others: RunRecord[]): boolean {
  return others.some(
    (other) =>
      (other.phase === "running" || other.phase === "ending") &&
      isWithinAny(path, rootsOf(other)) &&
      !Object.entries(other.guards?.covered ?? {}).some(
        ([covered, identity]) => isWithin(path, covered) && lastingIdentity(covered) === identity,
      ),
  );
}

/** An object directory and, as `git clone --reference` arranges, those that it borrows from. */
function objectDirectories(own: string): string[] {
  const found = new Set([realPath(own)]);
  for (const directory of found) {
    const lines = textOfPaths(join(directory, "info/alternates")).split("\n");
    for (const line of lines.filter((text) => text && !text.startsWith("#"))) {
      const other = realPath(resolve(directory, line));
      if (basename(other) === "objects" && entryAt(other)?.isDirectory()) found.add(other);
    }
  }
  return [...found];
}
