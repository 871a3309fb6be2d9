// The streams of a run on a terminal. The program gets a terminal of its own, and the user's is joined to it while the
// run is in the foreground.
import { closeSync, readSync, writeFile } from "node:fs";
import type { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { StreamPlaces } from "../handoff/container.ts";
import { Keyboard } from "./keyboard.ts";
import { Relay } from "./relay.ts";
import type { Streams, StreamTools, TerminalEvents } from "./streams.ts";
import { inputOf } from "./terminal-input.ts";
import {
  bytesWaiting,
  copySize,
  modesOf,
  openTerminalIn,
  readsLines,
  resetScreen,
  sendsSignals,
  setModes,
  watchStanding,
} from "./tty.ts";

const CTRL_C = 3;
const BACKGROUND_LOOK_MS = 40;
const MOST_DRAIN_MS = 1000;

interface Opened {
  master: number;
  /** Held until the end, so that the terminal outlasts whatever the program does with its own descriptors. */
  slave: number;
  input: Writable;
  output: Relay;
}

export class PseudoTerminal implements Streams {
  readonly containerFds = [];
  readonly signalsGroup = false;
  wasInterruptTyped = false;
  readonly #tools: StreamTools;
  readonly #replaceKeys: ((keys: Buffer) => Promise<Buffer> | undefined) | undefined;
  readonly #standing = watchStanding();
  #opened: Opened | undefined;
  #keyboard: Keyboard | undefined;
  #events: TerminalEvents | undefined;
  /** Aborted when the run leaves the background. */
  #background = new AbortController();
  #backgroundOutput: Promise<unknown> = Promise.resolve();

  constructor(tools: StreamTools, replaceKeys?: (keys: Buffer) => Promise<Buffer> | undefined) {
    this.#tools = tools;
    this.#replaceKeys = replaceKeys;
  }

  handedOver(): void {}

  open(initPid: number): StreamPlaces {
    const { master, slave, path } = openTerminalIn(initPid);
    const input = inputOf(master, () => this.#events?.typed());
    this.#opened = { master, slave, input, output: new Relay(this.#tools, master, 1) };
    this.#keyboard = new Keyboard(input, this.#tools.note, {
      typed: (keys) => {
        this.wasInterruptTyped = keys.at(-1) === CTRL_C && sendsSignals(master);
        return this.#replaceKeys?.(keys);
      },
      failed: () => this.#hangUp(),
    });
    return { terminal: path };
  }

  start(events: TerminalEvents): void {
    this.#events = events;
    // In the background, the user's terminal has the modes of the shell's line editor.
    const modes = this.#standing() === "foreground" && modesOf(0);
    if (modes && this.#opened) setModes(this.#opened.master, modes);
    process.on("SIGWINCH", this.#resize);
    this.resume();
  }

  #resize = (): void => {
    if (this.#opened) copySize(1, this.#opened.master);
  };

  holdInput(): void {
    this.#keyboard?.stopReading();
  }

  async pause(): Promise<void> {
    this.#background.abort();
    // A program tidies the screen just before it stops, and that must be shown before the shell's prompt is.
    const deadline = Date.now() + MOST_DRAIN_MS;
    const isShowing = (): boolean => this.#standing() === "foreground" && Date.now() < deadline;
    for (let emptyLooks = 0; emptyLooks < 2 && this.#opened && isShowing(); await sleep(2))
      emptyLooks = bytesWaiting(this.#opened.master) === 0 ? emptyLooks + 1 : 0;
    this.#keyboard?.release(this.#standing() === "foreground");
  }

  resume(): void {
    this.#background.abort();
    const [standing, opened] = [this.#standing(), this.#opened];
    if (!opened || standing === "gone") return this.#hangUp();
    this.#resize();
    if (standing === "foreground") {
      this.#keyboard?.take();
      return void this.#backgroundOutput.then(() => opened.output.signal("SIGCONT"));
    }
    this.#keyboard?.release(false);
    opened.output.signal("SIGSTOP");
    this.#background = new AbortController();
    const { signal } = this.#background;
    this.#backgroundOutput = this.#backgroundOutput.then(() => this.#showInBackground(opened.master, signal));
  }

  /**
   * The kernel would stop a bare program as soon as it made the terminal raw, before it could draw over the shell.
   * To do the same, this looks at the modes before it shows each piece of output, which `cat` cannot.
   */
  async #showInBackground(master: number, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      // `fg` sends no signal to a job that is running.
      if (this.#standing() !== "background") return this.resume();
      const output = Buffer.alloc(bytesWaiting(master));
      if (!readsLines(master) && this.#events?.needsForeground()) return;
      if (output.length === 0) await sleep(BACKGROUND_LOOK_MS, undefined, { signal }).catch(() => {});
      else await new Promise((written) => writeFile(1, output.subarray(0, readSync(master, output)), written));
    }
  }

  /** The user's terminal has been closed, so the program's is too. */
  #hangUp(): void {
    const opened = this.#opened;
    this.#opened = undefined;
    this.#background.abort();
    this.#keyboard?.release(this.#standing() === "foreground");
    opened?.input.destroy();
    opened?.output.signal("SIGKILL");
    for (const fd of opened ? [opened.master, opened.slave] : []) closeSync(fd);
  }

  async close(wasKilled: boolean, giveUp: Promise<unknown>): Promise<void> {
    const opened = this.#opened;
    process.off("SIGWINCH", this.#resize);
    this.#background.abort();
    if (!opened) return;
    this.#opened = undefined;
    this.#keyboard?.stopReading();
    opened.input.destroy();
    await this.#backgroundOutput;
    // With no slave left open, the relay reads what remains and then ends.
    closeSync(opened.slave);
    opened.output.signal("SIGCONT");
    void giveUp.then(() => opened.output.signal("SIGKILL"));
    await opened.output.finish(opened.master, 1);
    closeSync(opened.master);
    const isInForeground = this.#standing() === "foreground";
    if (wasKilled && isInForeground && this.#events) resetScreen(1);
    this.#keyboard?.release(isInForeground);
  }

  async flush(): Promise<undefined> {}
}
