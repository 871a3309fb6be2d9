// Ties a program's streams and its job control to the lifetime of a launch or of `ags exec`.
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import { libc } from "../host/libc.ts";
import type { KnownProcess } from "../host/processes.ts";
import { requireProgram } from "../host/programs.ts";
import { say } from "../host/terminal.ts";
import { Job, type WhileStopped } from "../terminal/job.ts";
import { Pipes } from "../terminal/pipes.ts";
import { PseudoTerminal } from "../terminal/pseudo-terminal.ts";
import { isOnTerminal, type Streams } from "../terminal/streams.ts";
import { type Lifetime, signalStatus } from "./lifetime.ts";
import type { Reaper } from "./reaper.ts";

/** Call it early, so that the wait for a slow reader comes after all other clean-ups. */
export function makeStreams(
  lifetime: Lifetime,
  { note }: Reaper,
  writable: string[],
  replaceKeys?: (keys: Buffer) => Promise<Buffer> | undefined,
): Streams {
  // The clean-up must go on when the terminal has been closed, or the reader of stderr has left.
  process.stderr.on("error", () => {});
  const tools = { cat: requireProgram("cat", writable, "install coreutils"), note };
  return lifetime.own(
    (): Streams => (isOnTerminal() ? new PseudoTerminal(tools, replaceKeys) : new Pipes(tools)),
    async (streams) => {
      // A bare program that is blocked on its reader still dies of a signal.
      const giveUp = async (): Promise<void> => {
        if (!lifetime.wasInterrupted) lifetime.status = await lifetime.nextSignal();
      };
      const failure = await streams.flush(giveUp());
      const isCtrlC = streams.wasInterruptTyped || (lifetime.wasInterrupted && [0, 1, 2].some(isatty));
      if (isCtrlC && lifetime.status === signalStatus("SIGINT")) dieOfInterrupt(streams.wasInterruptTyped);
      if (!failure) return;
      say(failure, "red");
      lifetime.status ||= 1;
    },
  );
}

/** A shell goes on with its loop or script after Ctrl-C, unless the command really died of that signal. */
function dieOfInterrupt(isForWholeGroup: boolean): void {
  process.prependOnceListener("exit", () => {
    libc("void signal(int signal, void *action)", constants.signals.SIGINT, null);
    // A raw terminal has not told the script that started ags.
    process.kill(isForWholeGroup ? 0 : process.pid, "SIGINT");
  });
}

/** Call it just before Podman starts, so that the terminal is given back as soon as the program has gone. */
export function closeAtEnd(lifetime: Lifetime, streams: Streams): void {
  // A signal ends the wait for a terminal that takes no output, but does not cut short one that is only finishing.
  lifetime.atEnd(async () => {
    let givenUpWith: number | undefined;
    const giveUp = lifetime.nextSignal().then(async (status) => {
      givenUpWith = await sleep(500, status);
    });
    await streams.close((lifetime.status ?? 0) > 128, giveUp);
    lifetime.status = givenUpWith ?? lifetime.status;
  });
}

/** Call it just before the program starts. */
export function startJob(lifetime: Lifetime, streams: Streams, init: KnownProcess, whileStopped?: WhileStopped): void {
  const job = lifetime.own(
    () => new Job(streams, init, whileStopped),
    (started) => started.end(),
  );
  lifetime.onSignal = (signal) => void job.signal(signal);
}
