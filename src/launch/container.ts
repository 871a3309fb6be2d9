import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type Call, connect } from "../handoff/channel.ts";
import type { BootstrapMethods } from "../handoff/container.ts";
import type { AgsError } from "../handoff/errors.ts";
import { identify, isRunning, type KnownProcess } from "../host/processes.ts";
import { monitorOf } from "../podman/monitor.ts";
import type { Podman } from "../podman/podman.ts";
import { removeContainer } from "../podman/remove.ts";
import { type ContainerSpec, runArguments } from "../podman/run-arguments.ts";
import { signalStatus } from "../runs/lifetime.ts";

/** One `podman run`, and the channel to the bootstrap inside it. */
export class Container {
  readonly #podman: Podman;
  readonly #spec: ContainerSpec;
  readonly #child: ChildProcess;
  readonly call: Call<BootstrapMethods>;
  /** Podman's exit status, which is the agent's if all went well. */
  readonly podmanExited: Promise<number>;
  /** What Podman said. It is shown only to explain a failure to start. */
  #output = "";
  #init: KnownProcess | undefined;
  /** Where Podman keeps the container's files, once the agent has started. */
  #storage: string | undefined;

  constructor(podman: Podman, spec: ContainerSpec) {
    this.#podman = podman;
    this.#spec = spec;
    // In its own session, Podman gets none of the terminal's signals.
    this.#child = spawn(podman.program, [...podman.options, ...runArguments(spec)], {
      // Podman starts sooner when it collects its garbage less often.
      env: { ...podman.env, GOGC: "400" },
      cwd: "/",
      detached: true,
      // --preserve-fds counts upward from 3, so leave no gaps.
      stdio: ["ignore", "ignore", "pipe", "ipc", ...spec.fds],
    });
    const { stderr } = this.#child;
    stderr?.on("data", (text) => {
      this.#output = (this.#output + text).slice(-8192);
    });
    this.call = connect(this.#child, "container");
    const drained = stderr && once(stderr, "close");
    this.podmanExited = once(this.#child, "exit").then(async ([status, signal]) => {
      // A killed Podman's helpers may still hold the pipe.
      if (signal) return signalStatus(signal);
      await drained;
      return status;
    });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** Returns the container's first process: the bootstrap, and later the init that it becomes. */
  async ready(explain: (podmanOutput: string) => AgsError): Promise<KnownProcess> {
    await this.call("hello", null).catch(async () => {
      await this.podmanExited;
      throw explain(this.#output);
    });
    this.#init = identify(Number(readFileSync(this.#spec.pidFile, "latin1")));
    return this.#init;
  }

  /** After this there is no channel. `exited` gives the agent's exit status. */
  async startAgent(until: AbortSignal): Promise<{ exited: Promise<number> }> {
    const monitor = monitorOf(this.#init?.pid ?? 0, until);
    await this.call("commit", null);
    this.#hangUp();
    this.#storage = monitor?.storage;
    return { exited: Promise.race([this.podmanExited, ...(monitor ? [monitor.exited] : [])]) };
  }

  /** Afterwards no process is left in it. Returns a directory that is there until Podman has finished removing it. */
  async end(): Promise<string | undefined> {
    this.#hangUp();
    if (this.#storage && this.#init && !isRunning(this.#init)) return this.#storage;
    await removeContainer(this.#podman, this.#spec.name, this.pid);
    return undefined;
  }

  /** A bootstrap that has not been told to commit ends when its channel closes. */
  #hangUp(): void {
    if (this.#child.connected) this.#child.disconnect();
  }
}
