// Turns a survey into mounts, and makes what is mounted: private git directories, private copies and mount points.
import { mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { entryAt } from "../host/files.ts";
import { atRealPath, isWithin, makePrivateDirectory } from "../host/locations.ts";
import { ancestorsOf } from "./choose-copies.ts";
import { withCovers, withTypedPaths } from "./covers.ts";
import { objectMounts, placeInStore, privateMounts, removeDeparted } from "./git/private-repository.ts";
import { lastingIdentity } from "./hostile-files.ts";
import { type Mount, mountOf } from "./mounts.ts";
import { refreshCopy } from "./private-copies.ts";
import type { WorkingFiles } from "./reach.ts";
import type { Guards, RunRecord } from "./records.ts";
import { nameFor } from "./store.ts";
import type { Survey } from "./survey.ts";

/** The private directories and copies that other runs' agents have mounted, and that the host must not write. */
export function inUseBy(others: RunRecord[]): string[] {
  return others
    .filter(({ phase }) => phase === "running")
    .flatMap(({ guards }) => [
      ...(guards?.repositories.map(({ privateDirectory }) => privateDirectory) ?? []),
      ...(guards?.copies.map(({ copy }) => copy) ?? []),
    ]);
}

/** `placeholders` is added to as each is made, so that it is right however far this comes. */
export function makeMountPoints({ copies }: Survey, placeholders: string[]): void {
  for (const { path, isDirectory } of copies) {
    for (const missing of [...ancestorsOf(path), path].filter((step) => !entryAt(step))) {
      const make = missing === path && !isDirectory ? (at: string) => writeFileSync(at, "", { flag: "wx" }) : mkdirSync;
      atRealPath(dirname(missing), (held) => make(join(held, basename(missing))));
      placeholders.push(missing);
    }
  }
}

export function describeGuards(files: WorkingFiles, found: Survey, store: string, inUse: string[]): Guards {
  const { gitlinks, gitFiles, gitParts, hostRunFiles, reach } = found;
  const copies = found.copies.map(({ path, isSubmodule }) => {
    const directory = join(store, "copies", nameFor(path));
    return {
      source: path,
      copy: join(directory, "copy", basename(path)),
      ledger: join(directory, "ledger.json"),
      isSubmodule,
    };
  });
  const paths = [
    ...gitFiles,
    ...found.repositories.map(({ commonDirectory }) => commonDirectory),
    ...copies.map(({ source }) => source),
  ];
  // Git enters a submodule by itself, and the user's shell is in the workspace. Any other clone waits to be visited.
  const entered = [files.workspace, files.repositoryRoot ?? files.workspace, ...gitlinks];
  const obeyed = [
    ...entered.map((path) => join(path, ".git")),
    ...found.checkouts.flatMap(({ repository, workTree = "" }) =>
      entered.includes(workTree) ? repository.commonDirectory : [],
    ),
    ...copies.map(({ source }) => source),
  ];
  const isInGitDirectory = (path: string): boolean =>
    found.repositories.some(({ commonDirectory }) => isWithin(dirname(path), commonDirectory));
  // Outside any repository, `git init` is an everyday thing for an agent to do.
  const isInRepository = (path: string): boolean =>
    found.checkouts.some(({ workTree }) => workTree && isWithin(path, workTree));
  const forbidden = files.writable
    .filter((path) => !entryAt(join(path, ".git")) && !paths.includes(path))
    .flatMap((path) => [join(path, "HEAD"), ...(isInRepository(path) ? [join(path, ".git")] : [])])
    .filter((path) => !entryAt(path));
  return {
    forbidden,
    repositories: placeInStore(found.repositories, store, inUse),
    covered: Object.fromEntries(paths.map((path) => [path, lastingIdentity(path) ?? ""])),
    critical: paths.filter((path) => obeyed.includes(path) && reach.isInWritableMount(path) && !isInGitDirectory(path)),
    gitlinks,
    copies,
    placeholders: [],
    gitParts,
    hostRunFiles,
  };
}

/** Every mount of working files and git that the agent's container gets. */
export function makeMounts(
  files: WorkingFiles,
  found: Survey,
  guards: Guards,
  store: string,
  inUse: string[],
): Mount[] {
  const { repositories, copies } = guards;
  removeDeparted(repositories, store, inUse);
  for (const subject of copies.filter(({ copy }) => !inUse.includes(copy))) {
    makePrivateDirectory(dirname(subject.copy));
    refreshCopy(subject);
  }
  const covers = [
    ...found.gitFiles.map((path) => mountOf(path, false)),
    ...copies.map(({ source, copy }) => ({ ...mountOf(copy, true), source: copy, path: source })),
    ...privateMounts(repositories, inUse),
  ];
  return [...withTypedPaths(withCovers(files.mounts, covers), files.typedPaths), ...objectMounts(repositories, store)];
}
