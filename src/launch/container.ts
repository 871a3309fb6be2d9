import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFile } from "node:fs";
import { constants } from "node:os";
import { type Call, connect } from "../handoff/channel.ts";
import type { BootstrapMethods } from "../handoff/container.ts";
import type { AgsError } from "../handoff/errors.ts";
import { signalChild, signalProcess, startTimeOf } from "../host/processes.ts";
import type { Podman } from "../podman/podman.ts";
import { type ContainerSpec, runArguments } from "../podman/run-arguments.ts";

export const signalStatus = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

const PODMAN_FAILURES = [125, 126, 127];
/** How Podman ends where the agent itself would have died of SIGPIPE. */
const BROKEN_PIPE = /Error: (attaching to container \w+: )?write \/dev\/stdout: broken pipe\n$/;

/** Node makes a pipe non-blocking on first use. After 2>&1 that is Podman's stdout too, and Podman cannot cope. */
function keepStderrBlocking(): void {
  (process.stderr as { _handle?: { setBlocking(on: boolean): void } })._handle?.setBlocking(true);
}

/** One `podman run`, and the channel to the bootstrap inside it. */
export class Container {
  readonly #child: ChildProcess;
  readonly call: Call<BootstrapMethods>;
  /** The exit status, once all output has been passed on. */
  readonly exited: Promise<number>;
  /** What Podman said before the bootstrap answered. It is shown only to explain a failure. */
  #startupOutput = "";
  #relayed: Promise<unknown> = Promise.resolve();
  #readerLeft = false;
  readonly #pidFile: string;
  #init: { pid: number; startTime: string } | undefined;
  readonly #collect = (text: Buffer): void => {
    this.#startupOutput = (this.#startupOutput + text).slice(-8192);
  };

  constructor(podman: Podman, spec: ContainerSpec) {
    this.#pidFile = spec.pidFile;
    keepStderrBlocking();
    // In its own session, Podman does not pass the terminal's signals on a second time.
    this.#child = spawn(podman.program, [...podman.options, ...runArguments(spec)], {
      // Podman starts sooner when it collects its garbage less often.
      env: { ...podman.env, GOGC: "400" },
      cwd: "/",
      detached: true,
      // --preserve-fds counts upward from 3, so leave no gaps.
      stdio: [0, 1, "pipe", "ipc", ...spec.payloadFds],
    });
    const { stderr } = this.#child;
    stderr?.on("data", this.#collect);
    this.call = connect(this.#child, "container");
    const drained = stderr && once(stderr, "close");
    this.exited = once(this.#child, "exit").then(async ([status, signal]) => {
      // A killed Podman's helpers may still hold the pipe.
      if (signal) return signalStatus(signal);
      await drained;
      await this.#relayed;
      return this.#readerLeft ? signalStatus("SIGPIPE") : status;
    });
  }

  /** The host's ID for the container's init, while that runs. */
  get initPid(): number | undefined {
    const init = this.#init;
    return init && startTimeOf(init.pid) === init.startTime ? init.pid : undefined;
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** True if Podman ended along with the agent, in which case it has removed the container. */
  get isRemoved(): boolean {
    const status = this.#child.exitCode;
    return status !== null && !PODMAN_FAILURES.includes(status) && !this.initPid;
  }

  async ready(explain: (podmanOutput: string) => AgsError): Promise<void> {
    await this.call("hello", null).catch(async () => {
      await this.exited;
      throw explain(this.#startupOutput);
    });
    const pid = Number(readFileSync(this.#pidFile, "latin1"));
    const startTime = startTimeOf(pid);
    if (startTime) this.#init = { pid, startTime };
  }

  /** After this there is no channel, and the bootstrap becomes the agent. */
  async startAgent(): Promise<void> {
    await this.call("commit", null);
    this.#child.stderr?.off("data", this.#collect).on("data", (chunk) => this.#relay(chunk));
    this.hangUp();
  }

  /** Writes from the thread pool, so that a slow reader cannot keep signals from the agent. */
  #relay(chunk: Buffer): void {
    const at = chunk.toString("latin1").search(BROKEN_PIPE);
    this.#readerLeft ||= at >= 0;
    this.#child.stderr?.pause();
    const written = (): Promise<unknown> =>
      new Promise((resolve) => writeFile(2, at < 0 ? chunk : chunk.subarray(0, at), resolve));
    this.#relayed = this.#relayed.then(written).then(() => this.#child.stderr?.resume());
  }

  /** A bootstrap that has not been told to commit ends when its channel closes. */
  hangUp(): void {
    if (this.#child.connected) this.#child.disconnect();
  }

  /** Straight to the container's init. Podman, asked while it cleans up, would lose the exit status. */
  signal(signal: NodeJS.Signals): void {
    const pid = this.initPid;
    if (pid) signalProcess(pid, signal);
  }

  resize(): void {
    signalChild(this.#child, "SIGWINCH");
  }
}
