// One run's hold on its working files: it chooses the mounts, fills the agent's git directories, keeps them in step
// with the host's while the run goes, and finishes the work when the agent has gone.
import { closeSync } from "node:fs";
import type { AgsError } from "../handoff/errors.ts";
import { makePrivateDirectory } from "../host/locations.ts";
import { identify } from "../host/processes.ts";
import { say } from "../host/terminal.ts";
import { finishLeftovers, finishRun } from "./finish.ts";
import { type HomeSettings, homeSettings } from "./git/home-settings.ts";
import { LiveMirror } from "./git/live.ts";
import type { Mirrors } from "./git/mirrors.ts";
import { bringUpToDate, type PrivateRepository } from "./git/private-repository.ts";
import { makeReadOnlyCopy } from "./git/read-only-copy.ts";
import type { Place } from "./git/side/place.ts";
import { localSide } from "./git/side/side.ts";
import { holdOpen, whereHeld } from "./held-roots.ts";
import { lastingIdentity } from "./hostile-files.ts";
import { type Mount, mountOf } from "./mounts.ts";
import { describeGuards, inUseBy, makeMountPoints, makeMounts } from "./prepare.ts";
import type { WorkingFiles } from "./reach.ts";
import { neighboursOf, type RunRecord, recordFileOf, relocated, saveRecord } from "./records.ts";
import { placeName } from "./report.ts";
import { exchangeOf, ownerOf, scratchOf } from "./scratch.ts";
import { makeStore, storeFor, withStoreLock } from "./store.ts";
import { findGit, type Survey, survey } from "./survey.ts";
import { watchGuards } from "./tripwire.ts";

export interface Prepared {
  mounts: Mount[];
  git: HomeSettings;
}

export class WorkspaceGuard {
  readonly #files: WorkingFiles;
  /** The writable directories, held open. */
  readonly held: number[];
  #record: RunRecord;
  #places = new Map<string, Place>();
  #mirrors: Promise<Mirrors> | undefined;
  #preparing: Promise<unknown> = Promise.resolve();
  #live: LiveMirror | undefined;
  #stopWatching = (): void => {};

  constructor(files: WorkingFiles, run: Pick<RunRecord, "podman" | "container" | "image" | "runDirectory">) {
    this.#files = files;
    this.held = holdOpen(files.writable);
    this.#record = {
      ...run,
      file: recordFileOf(run.container),
      phase: "starting",
      launcher: identify(process.pid),
      git: findGit(files.writable),
      store: storeFor(files.name, files.workspace),
      workspace: files.workspace,
      roots: files.writable.map((path) => ({ path, identity: lastingIdentity(path) })),
    };
  }

  /** A directory on disk that is removed when the run is finished. */
  get scratch(): string {
    return scratchOf(this.#record);
  }

  /**
   * The container can start once `mounts` resolves, and the agent once `filled` does. `approve` may refuse the
   * directories that would be lent from outside the mounts.
   */
  begin(approve: (outside: Mount[]) => Promise<void>): { mounts: Promise<Mount[]>; filled: Promise<Prepared> } {
    let announce: (mounts: Mount[]) => void = () => {};
    const announced = new Promise<Mount[]>((resolve) => {
      announce = resolve;
    });
    const filled = this.#prepare(approve, announce);
    this.#preparing = filled.catch(() => {});
    return { mounts: Promise.race([announced, filled.then(() => announced)]), filled };
  }

  async #prepare(approve: (outside: Mount[]) => Promise<void>, announce: (mounts: Mount[]) => void): Promise<Prepared> {
    const [files, record] = [this.#files, this.#record];
    // What an earlier agent left must be checked before it can pass for the user's. The second time catches a run
    // that began to end before this one's record was there for it to see.
    const finished = await finishLeftovers(record);
    saveRecord(record);
    await finishLeftovers(record, finished);
    const others = (): RunRecord[] => neighboursOf(record);
    const found = await survey(files, {
      git: record.git,
      exchange: exchangeOf(record),
      owner: ownerOf(record),
      others,
    });
    this.#places = found.places;
    makeStore(record.store, files.workspace);

    return withStoreLock(record.store, async () => {
      const inUse = inUseBy(others());
      // Whichever run ends last removes them.
      const placeholders = others().flatMap(({ guards }) => guards?.placeholders ?? []);
      makeMountPoints(found, placeholders);
      const guards = { ...describeGuards(files, found, record.store, inUse), placeholders };
      record.guards = guards;
      if (placeholders.length > 0) saveRecord(record);
      const outside = guards.repositories.filter(
        ({ commonDirectory }) => !found.reach.isInWritableMount(commonDirectory),
      );
      await approve(outside.map(({ commonDirectory, isWritable }) => mountOf(commonDirectory, isWritable)));
      const mounts = makeMounts(files, found, guards, record.store, inUse);
      announce(mounts);
      // Lets the container start first, since it takes longest.
      await new Promise(setImmediate);
      await this.#fill(guards.repositories, found, inUse);
      record.phase = "running";
      saveRecord(record, true);
      return { mounts, git: homeSettings(found) };
    });
  }

  async #fill(repositories: PrivateRepository[], found: Survey, inUse: string[]): Promise<void> {
    const { git, workspace } = this.#record;
    const exchange = makePrivateDirectory(exchangeOf(this.#record));
    const needPass = repositories.filter(
      ({ privateDirectory, unsupported }) => !unsupported && inUse.includes(privateDirectory),
    );
    for (const repository of repositories.filter((other) => !needPass.includes(other))) {
      const { commonDirectory, privateDirectory, unsupported, isForeign } = repository;
      const name = placeName(commonDirectory, workspace);
      if (unsupported || !git) {
        say(`git is read-only in ${name}, and as it was at launch: ${unsupported}`, "yellow");
        const settings = found.checkouts.find(
          (checkout) => checkout.repository.commonDirectory === commonDirectory,
        )?.settings;
        if (!inUse.includes(privateDirectory)) makeReadOnlyCopy(repository, settings ?? []);
        continue;
      }
      const host = isForeign
        ? (await this.#loadMirrors()).of(repository).host
        : localSide(found.places.get(commonDirectory) as Place);
      const outcome = await bringUpToDate(repository, { git, host, exchange });
      if (outcome === "needs a pass") needPass.push(repository);
      else if (outcome.keptIn)
        say(`made the agent's git directory for ${name} anew; the old one is in ${outcome.keptIn}`, "yellow");
    }
    // Only now may git's container start, since the host has finished writing where that container can.
    for (const repository of needPass) await (await this.#loadMirrors()).pass(repository);
  }

  /** Most of the mirror's code is loaded only if git is used. */
  #loadMirrors = (): Promise<Mirrors> => {
    this.#mirrors ??= import("./git/mirrors.ts").then(({ Mirrors }) => new Mirrors(this.#current, this.#places));
    return this.#mirrors;
  };

  #current = (): RunRecord => {
    const moved = relocated(this.#record, () => whereHeld(this.held));
    if (moved !== this.#record) saveRecord(moved);
    this.#record = moved;
    return moved;
  };

  /** Call it before the agent starts. `stopAgent` must end every process in the container at once. */
  watch(stopAgent: (reason: AgsError) => void): void {
    this.#stopWatching = watchGuards(this.#current, stopAgent);
  }

  /** Call it just before the agent starts. */
  mirror(): void {
    this.#live = new LiveMirror(this.#current, this.#loadMirrors);
  }

  /** Resolves when the mirror has carried the changes that have been made so far. */
  async mirrored(): Promise<void> {
    await this.#live?.caughtUp();
  }

  /** The agent's container must be gone. */
  async finish(): Promise<void> {
    this.#stopWatching();
    await Promise.all([this.#preparing, this.#live?.stop()]);
    const record = this.#current();
    await finishRun(record.file, whereHeld(this.held), await this.#mirrors);
    await finishLeftovers(record);
    for (const fd of this.held) closeSync(fd);
  }
}
