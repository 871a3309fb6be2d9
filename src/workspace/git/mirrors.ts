// Connects each of a run's repositories to the mirror.
import { dirname, join } from "node:path";
import { entryAt } from "../../host/files.ts";
import { isWithinAny, makePrivateDirectory } from "../../host/locations.ts";
import { fromBytes } from "../bytes.ts";
import { mountOf } from "../mounts.ts";
import { overlaps, type RunRecord, recordsIn, rootsOf } from "../records.ts";
import { exchangeOf, gitContainersOf, ownerOf } from "../scratch.ts";
import { GitContainer } from "./container/git-container.ts";
import { AgreedFile } from "./mirror/agreed.ts";
import { passUntilDone } from "./mirror/last-pass.ts";
import { type Outcome, pass } from "./mirror/pass.ts";
import type { Mirror } from "./mirror/sides.ts";
import { isStillThere, objectMounts, type PrivateRepository, stampsOf } from "./private-repository.ts";
import type { Git } from "./run-git.ts";
import { salvage } from "./salvage.ts";
import { Place } from "./side/place.ts";
import { localSide } from "./side/side.ts";

export class Mirrors {
  readonly #current: () => RunRecord;
  readonly #places: Map<string, Place>;
  readonly #mirrors = new Map<string, Mirror>();
  readonly #agents: GitContainer;
  readonly #foreign: GitContainer;

  /** `current` returns the run's record, whose paths change if the project is renamed. */
  constructor(current: () => RunRecord, places = new Map<string, Place>()) {
    this.#current = current;
    this.#places = places;
    const record = current();
    const [agents, hosts] = gitContainersOf(record);
    const common = { podman: record.podman, image: record.image, scratch: record.runDirectory };
    const exchange = mountOf(makePrivateDirectory(exchangeOf(record)), true);
    const present = (): PrivateRepository[] =>
      (current().guards?.repositories ?? []).filter(
        (repository) => !repository.unsupported && isStillThere(repository),
      );
    this.#agents = new GitContainer({
      ...common,
      name: agents,
      mounts: () => [
        exchange,
        ...[...new Set(present().map(({ top }) => top))].map((top) => mountOf(top, true)),
        ...objectMounts(present(), record.store),
      ],
    });
    this.#foreign = new GitContainer({
      ...common,
      name: hosts,
      mounts() {
        const foreign = present().filter(({ isForeign }) => isForeign);
        const trees = foreign.flatMap(({ workTrees }) => Object.values(workTrees)).filter((path) => entryAt(path));
        const gitDirectories = foreign.map(({ commonDirectory, isWritable }) => mountOf(commonDirectory, isWritable));
        return [exchange, ...[...new Set(trees)].map((path) => mountOf(path, false)), ...gitDirectories];
      },
    });
  }

  of(repository: PrivateRepository): Mirror {
    const { commonDirectory, privateDirectory, workTrees, isForeign, isWritable, directory } = repository;
    const key = JSON.stringify([commonDirectory, workTrees]);
    const known = this.#mirrors.get(key);
    if (known) return known;
    const record = this.#current();
    const [exchange, owner] = [exchangeOf(record), ownerOf(record)];
    const spec = { git: record.git as Git, commonDirectory, workTrees, exchange, owner };
    const surveyed = this.#places.get(commonDirectory);
    const isSurveyed = surveyed && JSON.stringify(surveyed.spec.workTrees) === JSON.stringify(workTrees);
    // The agent's side needs no working files, so any directory will do as a work tree.
    const standIns = Object.fromEntries(Object.keys(workTrees).map((name) => [name, "/mnt"]));
    const mirror: Mirror = {
      host: isForeign ? this.#foreign.side(spec) : localSide(isSurveyed ? surveyed : new Place(spec)),
      agent: this.#agents.side({ commonDirectory: privateDirectory, workTrees: standIns, exchange, owner }),
      agreed: new AgreedFile(directory),
      exchange,
      isWritable,
      gitlinkRule: () => gitlinkRule(workTrees, recordsIn(dirname(record.file))),
    };
    this.#mirrors.set(key, mirror);
    return mirror;
  }

  pass(repository: PrivateRepository): Promise<Outcome> {
    return pass(this.of(repository), stampsOf(repository), false);
  }

  finish(repository: PrivateRepository, isAlone: boolean): Promise<Outcome> {
    return passUntilDone(this.of(repository), () => stampsOf(repository), isAlone);
  }

  salvage(repository: PrivateRepository, gitDirectory: string): Promise<void> {
    const mirror = this.of(repository);
    const agent = this.#agents.side({
      commonDirectory: gitDirectory,
      workTrees: {},
      exchange: mirror.exchange,
      owner: "",
    });
    return salvage({ ...mirror, agent }, gitDirectory, repository.privateDirectory);
  }

  async close(): Promise<void> {
    await Promise.all([this.#agents.close(), this.#foreign.close()]);
  }
}

/** A gitlink may cross only where every run that can write there, and has not been checked yet, guards a submodule. */
function gitlinkRule(workTrees: Record<string, string>, records: RunRecord[]): ReturnType<Mirror["gitlinkRule"]> {
  const unchecked = records.filter(
    (record) => record.phase !== "checked" && !record.isLost && overlaps(rootsOf(record), Object.values(workTrees)),
  );
  if (unchecked.length === 0) return undefined;
  return (checkout, name) => {
    const path = join(workTrees[checkout] as string, fromBytes(name));
    return unchecked.every((record) => !isWithinAny(path, rootsOf(record)) || record.guards?.gitlinks.includes(path));
  };
}
