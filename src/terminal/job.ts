// Makes the program in the container and this process one job, as the user's shell sees it: signals go in, and when
// either stops, so does the other.
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { blockInThisThread } from "../host/libc.ts";
import {
  childrenOf,
  descendantsOf,
  groupOf,
  isRunning,
  type KnownProcess,
  signalKnown,
  signalProcess,
  stateOf,
} from "../host/processes.ts";
import { freeze, thaw } from "./freeze.ts";
import { isOnTerminal, type Streams } from "./streams.ts";
import { leaveModesAloneAtExit } from "./tty.ts";

/** Called once the program is frozen. What it returns is called before the program goes on. */
export type WhileStopped = () => Promise<() => Promise<void>>;

const STOP_SIGNALS: NodeJS.Signals[] = ["SIGTSTP", "SIGTTIN", "SIGTTOU"];
const ENDING_SIGNALS: NodeJS.Signals[] = ["SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT"];
/** Nothing tells a process that another's child has stopped, so this looks: soon after a key, and then ever less often. */
const FIRST_LOOK_MS = 10;
const SLOWEST_LOOK_MS = 500;
/** How long a program's helpers get to tidy the screen after the program itself has stopped. */
const GROUP_STOP_MS = 250;
const OWN_GROUP = 0;

export class Job {
  readonly #streams: Streams;
  /** The init, whose first child is the program. */
  readonly #init: KnownProcess;
  readonly #whileStopped: WhileStopped | undefined;
  #timer: NodeJS.Timeout | undefined;
  #delay = 0;
  #stopping: Promise<void> | undefined;
  #wasContinued = false;
  /** False once the run has been told to end, or has turned out to have no shell that could continue it. */
  #waitsForForeground = true;
  #hasEnded = false;

  constructor(streams: Streams, init: KnownProcess, whileStopped?: WhileStopped) {
    this.#streams = streams;
    this.#init = init;
    this.#whileStopped = whileStopped;
    for (const signal of STOP_SIGNALS) process.on(signal, this.#onStopSignal);
    process.on("SIGCONT", this.#onContinue);
    // Otherwise the kernel would signal and retry for ever if this thread touched the terminal from the background.
    blockInThisThread(["SIGTTIN", "SIGTTOU"]);
    leaveModesAloneAtExit();
    streams.start({
      typed: () => this.#lookAfter(FIRST_LOOK_MS),
      needsForeground: () => this.#waitsForForeground && this.#stopForOutput(),
    });
    if (isOnTerminal()) this.#lookAfter(SLOWEST_LOOK_MS);
  }

  async signal(signal: NodeJS.Signals): Promise<void> {
    if (ENDING_SIGNALS.includes(signal)) this.#waitsForForeground = false;
    // Until the init has started the program, it would drop the signal.
    while (isRunning(this.#init) && !this.#program()) await sleep(2);
    signalKnown(this.#init, signal);
  }

  async end(): Promise<void> {
    this.#hasEnded = true;
    clearTimeout(this.#timer);
    await this.#stopping;
    for (const signal of STOP_SIGNALS) process.off(signal, this.#onStopSignal);
    process.off("SIGCONT", this.#onContinue);
  }

  #program(): number | undefined {
    return childrenOf(this.#init.pid)[0];
  }

  #lookAfter(delay: number): void {
    if (this.#hasEnded) return;
    if (delay === this.#delay) return void this.#timer?.refresh();
    clearTimeout(this.#timer);
    this.#delay = delay;
    this.#timer = setTimeout(() => {
      // The whole of this process's group stops, as it would if the terminal had sent the signal.
      if (stateOf(this.#program() ?? 0) === "T") this.#stop(OWN_GROUP);
      this.#lookAfter(Math.min(1.5 * delay, SLOWEST_LOOK_MS));
    }, delay);
  }

  /** Whoever sent it has told the rest of the group already. */
  #onStopSignal = (): void => void this.#stop(process.pid);

  #onContinue = (): void => {
    this.#wasContinued = true;
    // After a SIGSTOP, which no process is told of, the shell may have taken the terminal.
    if (!this.#stopping) this.#streams.resume();
  };

  /** The rest of the group gets the signal that the kernel would send. `timeout`, for one, ignores this one alone. */
  #stopForOutput(): true {
    this.#stop(process.pid);
    process.kill(OWN_GROUP, "SIGTTOU");
    return true;
  }

  #stop(target: number): void {
    this.#stopping ??= this.#stopAndContinue(target);
  }

  async #stopAndContinue(target: number): Promise<void> {
    this.#wasContinued = false;
    this.#streams.holdInput();
    await nextTurn();
    const stoppedGroup = await this.#stoppedGroup();
    if (!isRunning(this.#init)) return;
    const wereStopped = freeze(this.#init.pid);
    await this.#streams.pause();
    const beforeContinuing = await this.#whileStopped?.();
    await nextTurn();
    if (!this.#wasContinued && !this.#hasEnded) {
      process.off("SIGTSTP", this.#onStopSignal);
      // This returns when the job is continued, or at once if there is no shell to do that.
      process.kill(target, "SIGTSTP");
      process.on("SIGTSTP", this.#onStopSignal);
      // Lets the signals be handled that came meanwhile, such as that of `kill %1`.
      await sleep(5);
      this.#waitsForForeground &&= this.#wasContinued;
    }
    await beforeContinuing?.();
    // In the background, the streams may ask for the next stop at once.
    this.#stopping = undefined;
    this.#streams.resume();
    if (!isRunning(this.#init)) return;
    thaw(this.#init.pid, wereStopped);
    if (stoppedGroup) signalProcess(-stoppedGroup, "SIGCONT");
  }

  /** The program's process group, if the program has stopped by itself. */
  async #stoppedGroup(): Promise<number | undefined> {
    const program = this.#program();
    const group = program && stateOf(program) === "T" ? groupOf(program) : undefined;
    const isBusy = (pid: number): boolean => groupOf(pid) === group && stateOf(pid) !== "T";
    const deadline = Date.now() + GROUP_STOP_MS;
    while (group && descendantsOf(this.#init.pid).some(isBusy) && Date.now() < deadline) await sleep(5);
    // The group must be the program's own, since the signal to continue goes to all of it.
    return group === program ? group : undefined;
  }
}
