// What a launch and `ags exec` have in common: a stack of clean-ups, and signals that end the start or, once the
// program runs, go to it.
import { constants } from "node:os";

const PASSED_SIGNALS: NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"];

export const signalStatus = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

export class Lifetime {
  readonly #cleanUps: (() => unknown)[] = [];
  readonly #end = new AbortController();
  /** Aborted when the clean-up begins. */
  readonly ending: AbortSignal = this.#end.signal;
  /** The exit status, once the work has given one. A clean-up may change it. */
  status: number | undefined;
  /** Whether the status is that of a signal which this process was sent. */
  wasInterrupted = false;
  onSignal: (signal: NodeJS.Signals) => void = () => {};

  /** Makes something, unless the clean-up has begun. Things are cleaned up in the reverse of this order. */
  own<Thing>(make: () => Thing, cleanUp: (thing: Thing) => unknown): Thing {
    this.ending.throwIfAborted();
    const thing = make();
    this.#cleanUps.push(() => cleanUp(thing));
    return thing;
  }

  atEnd(cleanUp: () => unknown): void {
    this.own(() => {}, cleanUp);
  }

  /** If a clean-up fails, the reaper is never dismissed, and so the sweeper does the rest. */
  async run(work: () => Promise<number>): Promise<number> {
    const received = new Set<number>();
    const onSignal = (signal: NodeJS.Signals): void => {
      // Under nohup. See header.sh.
      if (signal === "SIGHUP" && process.env.AGS_IGNORES_HANGUP) return;
      received.add(signalStatus(signal));
      this.onSignal(signal);
    };
    for (const signal of PASSED_SIGNALS) process.on(signal, onSignal);
    try {
      this.status = await Promise.race([this.nextSignal(), work()]);
      this.wasInterrupted = received.has(this.status);
    } finally {
      this.#end.abort();
      for (const cleanUp of this.#cleanUps.reverse()) await cleanUp();
      for (const signal of PASSED_SIGNALS) process.off(signal, onSignal);
    }
    return this.status;
  }

  /** Resolves with the exit status for the next signal, unless `onSignal` has been replaced by then. */
  nextSignal(): Promise<number> {
    return new Promise((resolve) => {
      this.onSignal = (signal) => resolve(signalStatus(signal));
    });
  }
}
