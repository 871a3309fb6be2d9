// The streams of a run that has no terminal of its own: a pipe for each.
import { closeSync, fstatSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import type { StreamPlaces } from "../handoff/container.ts";
import { fcntl, libc } from "../host/libc.ts";
import { Relay } from "./relay.ts";
import type { Streams, StreamTools } from "./streams.ts";
import { relayTypedLines } from "./typed-lines.ts";

const O_CLOEXEC = 0o2000000;
const F_SETPIPE_SZ = 1031;
const PIPE_BYTES = 1024 * 1024;
/** How long ags's own closing words wait for the program's last output. */
const LAST_OUTPUT_MS = 200;

type Pipe = [read: number, write: number];

function makePipe(): Pipe {
  const ends = new Int32Array(2);
  libc("int pipe2(void *ends, int flags)", ends, O_CLOEXEC);
  const [read = 0, write = 0] = ends;
  enlarge(read);
  return [read, write];
}

/** A relay then wakes a sixteenth as often. */
function enlarge(pipe: number): void {
  try {
    fcntl(pipe, F_SETPIPE_SZ, PIPE_BYTES);
  } catch {
    // It is no pipe, or the user's share of pipe memory is used up, which only makes it slower.
  }
}

/** After 2>&1, one pipe serves both, which keeps their order. */
function hasOneDestination(): boolean {
  const [out, error] = [fstatSync(1, { bigint: true }), fstatSync(2, { bigint: true })];
  return out.dev === error.dev && out.ino === error.ino;
}

const hasNoInput = (): boolean => fstatSync(0).isCharacterDevice() && fstatSync(0).rdev === statSync("/dev/null").rdev;

/** Node makes a pipe non-blocking on first use. A relay shares that setting, and `cat` cannot cope with it. */
function keepStderrBlocking(): void {
  (process.stderr as { _handle?: { setBlocking(on: boolean): void } })._handle?.setBlocking(true);
}

export class Pipes implements Streams {
  readonly #tools: StreamTools;
  readonly #input = makePipe();
  readonly #outputs = hasOneDestination() ? [makePipe()] : [makePipe(), makePipe()];
  readonly containerFds = [this.#input[0], ...this.#outputs.map(([, write]) => write)];
  readonly signalsGroup = [0, 1, 2].some(isatty);
  readonly wasInterruptTyped = false;
  #outputRelays: Relay[] = [];
  #inputRelay: Relay | undefined;
  #stopTypedLines = (): void => {};
  #finished: Promise<(string | undefined)[]> = Promise.resolve([]);

  constructor(tools: StreamTools) {
    this.#tools = tools;
    keepStderrBlocking();
    for (const fd of [0, 1]) enlarge(fd);
  }

  handedOver(): void {
    for (const fd of this.containerFds) closeSync(fd);
    this.#outputRelays = this.#outputs.map(([read], at) => {
      const relay = new Relay(this.#tools, read, at + 1);
      // If the caller's reader has left, the program's next write then gets SIGPIPE.
      relay.child.once("exit", () => closeSync(read));
      return relay;
    });
  }

  open(_initPid: number, firstFd: number): StreamPlaces {
    return { pipes: [firstFd, firstFd + 1, firstFd + this.#outputs.length] };
  }

  start(): void {
    const [, write] = this.#input;
    if (!hasNoInput()) this.#inputRelay = new Relay(this.#tools, isatty(0) ? "pipe" : 0, write);
    closeSync(write);
    const typed = this.#inputRelay?.child.stdin;
    if (typed) this.#stopTypedLines = relayTypedLines(typed);
  }

  holdInput(): void {
    this.#inputRelay?.signal("SIGSTOP");
  }

  async pause(): Promise<void> {}

  resume(): void {
    this.#inputRelay?.signal("SIGCONT");
  }

  async close(): Promise<void> {
    this.#stopTypedLines();
    this.#inputRelay?.signal("SIGKILL");
    this.#finished = Promise.all(
      this.#outputRelays.map((relay, at) => relay.finish((this.#outputs[at] as Pipe)[0], at + 1)),
    );
    await Promise.race([this.#finished, sleep(LAST_OUTPUT_MS)]);
  }

  async flush(giveUp: Promise<unknown>): Promise<string | undefined> {
    const output = (await Promise.race([this.#finished, giveUp.then(() => [])])).find(Boolean);
    const input = await this.#inputRelay?.ended;
    return output ? `could not write the output: ${output}` : input && `could not read the input: ${input}`;
  }
}
