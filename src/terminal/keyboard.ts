// The user's terminal, for as long as a run has it.
import { once } from "node:events";
import { constants } from "node:fs";
import type { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { ReadStream } from "node:tty";
import { fcntl } from "../host/libc.ts";
import { isSuspendKey } from "./keys.ts";
import type { StreamTools } from "./streams.ts";
import { isReadable, type Modes, modesOf, rawFrom, readLine, readsLines, restoreIfRaw, setModes } from "./tty.ts";

export interface KeyboardEvents {
  /** May return a promise of other bytes to send in the place of these. */
  typed(keys: Buffer): Promise<Buffer> | undefined;
  failed(): void;
}

const CTRL_D = Buffer.from([4]);
/** What is typed this soon after Ctrl-Z waits, since it is for the host's shell if the program stops. */
const SUSPEND_MS = 200;
const MOST_LINES_AHEAD = 4096;
const F_GETFL = 3;
const F_SETFL = 4;

export class Keyboard {
  readonly #program: Writable;
  readonly #note: StreamTools["note"];
  readonly #events: KeyboardEvents;
  readonly #reader: ReadStream;
  #held: { modes: Modes; forget(): void } | undefined;
  #isReading = false;
  #isWaiting = false;

  constructor(program: Writable, note: StreamTools["note"], events: KeyboardEvents) {
    this.#program = program;
    this.#note = note;
    this.#events = events;
    const buffer = Buffer.allocUnsafe(64 * 1024);
    // Only with `onread` does a paused stream really stop reading.
    const onread = { buffer, callback: (length: number) => this.#pass(Buffer.from(buffer.subarray(0, length))) };
    this.#reader = new ReadStream(0, { onread } as object).on("error", events.failed).on("end", events.failed);
    // Where Node cannot open the terminal afresh, as under sudo, it has just made the output's relay non-blocking too.
    fcntl(1, F_SETFL, fcntl(1, F_GETFL, 0) & ~constants.O_NONBLOCK);
  }

  /** Makes the terminal raw, and reads it. Only for a run in the foreground. */
  take(): void {
    const modes = this.#held?.modes ?? modesOf(0);
    if (!modes) return;
    this.#held ??= { modes, forget: this.#note("modes", modes.toString("hex")) };
    // Once the terminal is raw, a Ctrl-D that was typed ahead would turn into a NUL.
    for (let lines = 0; lines < MOST_LINES_AHEAD && readsLines(0) && isReadable(0); lines++) {
      const line = readLine(0);
      this.#program.write(line.length > 0 ? line : CTRL_D);
    }
    setModes(0, rawFrom(modes));
    this.#isReading = true;
    if (!this.#isWaiting) this.#reader.resume();
  }

  stopReading(): void {
    this.#isReading = false;
    this.#reader.pause();
  }

  /** In the background, the modes are the shell's to set, though not every shell does. */
  release(isInForeground: boolean): void {
    this.stopReading();
    if (this.#held) (isInForeground ? setModes : restoreIfRaw)(0, this.#held.modes);
    this.#held?.forget();
    this.#held = undefined;
  }

  /** Returns whether to read on. Keys stay in order, and a paste waits in the terminal while the program is slow. */
  #pass(keys: Buffer): boolean {
    const replaced = this.#events.typed(keys);
    const hasRoom = !replaced && this.#program.write(keys);
    const maySuspend = isSuspendKey(keys);
    if (hasRoom && !maySuspend) return true;
    this.#isWaiting = true;
    void this.#passSlowly(replaced, maySuspend).catch(() => {});
    return false;
  }

  async #passSlowly(replaced: Promise<Buffer> | undefined, maySuspend: boolean): Promise<void> {
    if (maySuspend) await sleep(SUSPEND_MS);
    if (replaced) this.#program.write(await replaced);
    if (this.#program.writableNeedDrain) await once(this.#program, "drain");
    this.#isWaiting = false;
    if (this.#isReading) this.#reader.resume();
  }
}
