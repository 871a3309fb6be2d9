// Runs a pass of the mirror whenever either side of a repository changes, for as long as the run goes.
import { setTimeout as sleep } from "node:timers/promises";
import type { RunRecord } from "../records.ts";
import { withStoreLock } from "../store.ts";
import { watchDirectories } from "../watch.ts";
import { AgreedFile } from "./mirror/agreed.ts";
import type { Mirrors } from "./mirrors.ts";
import { isStillThere, type PrivateRepository, stampsOf } from "./private-repository.ts";
import { stampedDirectories } from "./stamps.ts";

/** One git command changes several files, and this lets it finish. */
const SETTLE_MS = 40;
/** A lock can come and go without a trace, so a pass that met one is tried again, a few times. */
const RETRY_MS = [100, 300, 1000, 3000, 10_000];

interface Watched {
  stop(): void;
  /** The stamps before the last pass. */
  seen?: string;
  retries: number;
  timer?: NodeJS.Timeout;
}

export class LiveMirror {
  readonly #current: () => RunRecord;
  readonly #mirrors: () => Promise<Mirrors>;
  /** Both by the repository's directory in the store. */
  readonly #watched = new Map<string, Watched>();
  readonly #changed = new Set<string>();
  readonly #stopped = new AbortController();
  #working: Promise<void> | undefined;

  constructor(current: () => RunRecord, mirrors: () => Promise<Mirrors>) {
    this.#current = current;
    this.#mirrors = mirrors;
    for (const { directory, unsupported } of current().guards?.repositories ?? [])
      if (!unsupported) this.#note(directory);
  }

  async caughtUp(): Promise<void> {
    await this.#working;
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    await this.#working;
    for (const { stop, timer } of this.#watched.values()) {
      stop();
      clearTimeout(timer);
    }
  }

  #note(directory: string): void {
    this.#changed.add(directory);
    this.#working ??= this.#work();
  }

  async #work(): Promise<void> {
    const { signal } = this.#stopped;
    do {
      await sleep(SETTLE_MS, undefined, { signal }).catch(() => {});
      for (const directory of [...this.#changed]) {
        this.#changed.delete(directory);
        const repository = this.#current().guards?.repositories.find((other) => other.directory === directory);
        if (repository && !signal.aborted) await this.#look(repository);
      }
    } while (this.#changed.size > 0 && !signal.aborted);
    this.#working = undefined;
  }

  async #look(repository: PrivateRepository): Promise<void> {
    const { directory, commonDirectory, privateDirectory, workTrees } = repository;
    const before = this.#watched.get(directory);
    // Directories come and go, so the watches are made anew. They come before the stamps, so that no change is missed.
    const directories = [commonDirectory, privateDirectory].flatMap((side) =>
      stampedDirectories(side, Object.keys(workTrees)),
    );
    const watched = { retries: 0, ...before, stop: watchDirectories(directories, () => this.#note(directory)) };
    before?.stop();
    this.#watched.set(directory, watched);

    const stamps = JSON.stringify(stampsOf(repository));
    if (stamps === watched.seen || !isStillThere(repository)) return;
    watched.seen = stamps;
    // What goes wrong here is met again, and reported, when the run ends.
    const isDone = await this.#pass(repository, stamps).catch(() => false);
    clearTimeout(watched.timer);
    const delay = isDone ? undefined : RETRY_MS[watched.retries];
    watched.retries = isDone ? 0 : watched.retries + 1;
    if (delay === undefined) return;
    watched.timer = setTimeout(() => {
      const latest = this.#watched.get(directory) as Watched;
      latest.seen = undefined;
      this.#note(directory);
    }, delay);
  }

  #pass(repository: PrivateRepository, stamps: string): Promise<boolean> {
    return withStoreLock(this.#current().store, async () => {
      if (JSON.stringify(new AgreedFile(repository.directory).summary()?.settled) === stamps) return true;
      const { left, hasWritten } = await (await this.#mirrors()).pass(repository);
      return !hasWritten && ![...left.values()].some(({ kind }) => kind === "busy");
    });
  }
}
