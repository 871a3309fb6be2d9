// Where the agent's own git directory for a repository lies, how it is mounted, and how it is made ready for a run.
import { existsSync, mkdirSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { entryAt, filesIn } from "../../host/files.ts";
import { isWithin, makePrivateDirectory, realPath } from "../../host/locations.ts";
import { lastingIdentity, plainDirectory, removeTree, reopen } from "../hostile-files.ts";
import { type Mount, mountOf } from "../mounts.ts";
import { refreshCopy } from "../private-copies.ts";
import { nameFor } from "../store.ts";
import { AgreedFile } from "./mirror/agreed.ts";
import type { Repository } from "./repositories.ts";
import { type Seeding, seed } from "./seed.ts";
import { MARKER, repositoryStamp } from "./stamps.ts";

export interface PrivateRepository extends Repository {
  /** The host's own files about it: the agreed state, and what hooks were copied. */
  directory: string;
  privateDirectory: string;
  /** The private directory that is mounted. A submodule's lies inside its parent's, as on the host. */
  top: string;
}

/** `inUse` has the private directories that another run's agent has mounted. */
export function placeInStore(repositories: Repository[], store: string, inUse: string[]): PrivateRepository[] {
  const placed: PrivateRepository[] = [];
  for (const repository of repositories.toSorted(
    (one, other) => one.commonDirectory.length - other.commonDirectory.length,
  )) {
    const { commonDirectory, isWritable, unsupported } = repository;
    const isMirroredBack = isWritable && !unsupported;
    const directoryAs = (kind: string): string => join(store, "git", nameFor(commonDirectory, kind));
    const parent = placed.findLast((other) => isWithin(commonDirectory, other.commonDirectory));
    const nested = parent && join(parent.privateDirectory, relative(parent.commonDirectory, commonDirectory));
    // The host must not make a new one inside a directory that an agent is at work in.
    if (parent?.isWritable && isMirroredBack && nested && (inUse.includes(nested) || !inUse.includes(parent.top))) {
      placed.push({ ...repository, directory: directoryAs(parent.top), privateDirectory: nested, top: parent.top });
    } else {
      const directory = directoryAs(unsupported ? "copy" : isWritable ? "" : "read-only");
      const top = join(directory, "private");
      placed.push({ ...repository, isWritable: isMirroredBack, directory, privateDirectory: top, top });
    }
  }
  return placed;
}

export const alternatesOf = ({ objects }: Repository): string[] => objects.map(({ inside }) => `${inside}/objects`);

/** The host's objects, read-only. Git LFS looks for its files beside them. */
export function objectMounts(repositories: Repository[], store: string): Mount[] {
  const lent = (source: string, path: string): Mount => ({ ...mountOf(source, false), source, path });
  const directories = new Map(repositories.flatMap(({ objects }) => objects.map(({ path, inside }) => [inside, path])));
  return [...directories].flatMap(([inside, objects]) => {
    const lfs = join(dirname(objects), "lfs/objects");
    // The directories that these name are not at those paths inside. The agent's own list has them all.
    const borrows = existsSync(join(objects, "info/alternates"));
    return [
      lent(objects, `${inside}/objects`),
      ...(borrows ? [lent(makePrivateDirectory(join(store, "empty")), `${inside}/objects/info`)] : []),
      ...(entryAt(lfs)?.isDirectory() && realPath(lfs) === lfs ? [lent(lfs, `${inside}/lfs/objects`)] : []),
    ];
  });
}

/** Each private directory, in the place of the host's. Makes those that are missing. */
export function privateMounts(repositories: PrivateRepository[], inUse: string[]): Mount[] {
  return repositories
    .filter(({ privateDirectory, top }) => privateDirectory === top)
    .map(({ top, commonDirectory, isWritable }) => {
      reopen(makePrivateDirectory(top));
      const outer = repositories.findLast((other) => isWithin(dirname(commonDirectory), other.commonDirectory));
      // Podman cannot make a mount point in a read-only mount, and would follow a link in a writable one.
      if (outer && !inUse.includes(outer.top))
        plainDirectory(
          outer.top,
          join(relative(outer.top, outer.privateDirectory), relative(outer.commonDirectory, commonDirectory)),
        );
      return { ...mountOf(top, isWritable), source: top, path: commonDirectory };
    });
}

export const stampsOf = ({
  commonDirectory,
  privateDirectory,
}: PrivateRepository): { host: string; agent: string } => ({
  host: repositoryStamp(commonDirectory),
  agent: repositoryStamp(privateDirectory),
});

/**
 * Brings it up to date while no agent is using it. If the agent's last changes have not all crossed, they must not be
 * overwritten: then it returns "needs a pass". Otherwise it returns where unsalvaged contents were moved, if anywhere.
 */
export async function bringUpToDate(
  repository: PrivateRepository,
  tools: Pick<Seeding, "git" | "host" | "exchange">,
): Promise<"needs a pass" | { keptIn?: string }> {
  const { directory, privateDirectory, top, identity, commonDirectory } = repository;
  plainDirectory(top, relative(top, privateDirectory));
  mkdirSync(directory, { recursive: true });
  const agreed = new AgreedFile(directory);
  const known = agreed.summary();
  const stamps = stampsOf(repository);
  const isCarried = known?.settled?.agent === stamps.agent || !repository.isWritable;
  const isSound = known?.identity === identity && !known.isBroken && existsSync(join(privateDirectory, MARKER));
  const hooks = join(commonDirectory, "hooks");
  const source = repository.isForeign ? hooks : realPath(hooks);
  refreshCopy({ source, copy: join(privateDirectory, "hooks"), ledger: join(directory, "hooks.json") });
  if (isSound && !isCarried) return "needs a pass";
  const checkouts = Object.keys(repository.workTrees).sort();
  const isCurrent = async (): Promise<boolean> =>
    JSON.stringify([known?.checkouts, known?.given.settings]) ===
    JSON.stringify([checkouts, (await tools.host("readGiven")).settings]);
  if (isSound && known.settled?.host === stamps.host && (await isCurrent())) return {};

  const keepIn =
    !isCarried && entryAt(join(privateDirectory, "objects")) ? join(directory, `kept-${Date.now()}`) : undefined;
  const previous = known?.isBroken ? undefined : known;
  const seeded = await seed({ ...tools, privateDirectory, alternates: alternatesOf(repository), previous, keepIn });
  const { notices = [], suggestions = [], toldSuggestions = [], salvaged } = known ?? {};
  const settled = { host: stamps.host, agent: repositoryStamp(privateDirectory) };
  agreed.save(
    { ...seeded, notices, suggestions, toldSuggestions, salvaged, settled, identity, privateDirectory, checkouts },
    false,
  );
  return { keptIn: keepIn };
}

/** A submodule that the user has since removed would otherwise pass for one that is only not checked out. */
export function removeDeparted(repositories: PrivateRepository[], store: string, inUse: string[]): void {
  const present = new Set(repositories.map(({ directory }) => directory));
  for (const directory of filesIn(join(store, "git")).map((name) => join(store, "git", name))) {
    const { privateDirectory = "", settled } = (!present.has(directory) && new AgreedFile(directory).summary()) || {};
    const isInFreeParent = repositories.some(({ top }) => isWithin(privateDirectory, top) && !inUse.includes(top));
    const isReused = repositories.some((other) => isWithin(other.privateDirectory, privateDirectory));
    if (!isInFreeParent || isReused || realPath(privateDirectory) !== privateDirectory) continue;
    if (settled?.agent === repositoryStamp(privateDirectory))
      for (const path of [privateDirectory, directory]) removeTree(path);
  }
}

/** The user may have removed it. Whatever has taken its path since could be the agent's. */
export const isStillThere = ({ commonDirectory, identity }: Repository): boolean =>
  lastingIdentity(commonDirectory) === identity && realPath(commonDirectory) === commonDirectory;
