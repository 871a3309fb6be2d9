// Git must not run on the host in a directory that the agent can write, since the settings there can name programs.
// So it runs in a second container, from ags's own image, which has no network, no grant and no working file.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { type Call, connect } from "../../../handoff/channel.ts";
import { AgsError } from "../../../handoff/errors.ts";
import { type Podman, podmanFailure } from "../../../podman/podman.ts";
import { removeContainer } from "../../../podman/remove.ts";
import { helperArguments } from "../../../podman/run-arguments.ts";
import { withShortSources } from "../../../podman/short-sources.ts";
import { bindsFor, type Mount } from "../../mounts.ts";
import { LONG_CALL_MS, SHORT_CALL_MS } from "../run-git.ts";
import type { PlaceSpec } from "../side/place.ts";
import { checkedSide } from "../side/replies.ts";
import type { Operation, Side } from "../side/side.ts";
import type { HelperMethods } from "./git-helper.ts";
import { LinePeer } from "./line-peer.ts";

export interface GitContainerSpec {
  podman: Podman;
  image: string;
  name: string;
  /** A directory with a short path, which is removed when the run ends. */
  scratch: string;
  mounts(): Mount[];
}

interface Running {
  child: ChildProcess;
  exited: Promise<unknown>;
  ready: Promise<Call<HelperMethods>>;
}

const ITS_GIT = { program: "/usr/bin/git", env: {} };
const TAKES_LONG: Operation[] = ["ask", "exportPack", "importPack", "exportLfs", "importLfs"];
const EXIT_GRACE_MS = 2000;
/** Podman uses a little processor time for as long as it waits for a container. */
const IDLE_MS = 20_000;

/** It starts when it is first needed, and ends when it has been idle for a while. */
export class GitContainer {
  readonly #spec: GitContainerSpec;
  #running: Running | undefined;
  #closing: Promise<void> = Promise.resolve();
  #calls = 0;
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(spec: GitContainerSpec) {
    this.#spec = spec;
  }

  side(place: Omit<PlaceSpec, "git">): Side {
    return checkedSide(async (operation, argument) => {
      await this.#closing;
      clearTimeout(this.#idleTimer);
      this.#running ??= this.#start();
      const { ready, child } = this.#running;
      const limit = TAKES_LONG.includes(operation) ? LONG_CALL_MS : 2 * SHORT_CALL_MS;
      const timer = setTimeout(() => child.stdio[3]?.destroy(), limit);
      this.#calls++;
      try {
        const call = await ready;
        // Its own account of a failure could be the agent's words.
        return await call("work", { spec: { ...place, git: ITS_GIT }, operation, argument }).catch(() => {
          throw new AgsError(`git's container failed at ${operation}`, "is the disk full?");
        });
      } catch (error) {
        await this.close();
        throw error;
      } finally {
        clearTimeout(timer);
        if (--this.#calls === 0) this.#idleTimer = setTimeout(() => this.close(), IDLE_MS).unref();
      }
    });
  }

  #start(): Running {
    const { podman, image, name, scratch } = this.#spec;
    const mounts = this.#spec.mounts();
    const binds = withShortSources(bindsFor(mounts), scratch);
    const args = helperArguments({ name, image, program: "git-helper.cjs", binds });
    const child = spawn(podman.program, [...podman.options, ...args], {
      env: podman.env,
      cwd: "/",
      detached: true,
      stdio: ["ignore", "ignore", "pipe", "pipe"],
    });
    const exited = once(child, "exit").catch(() => {});
    let output = "";
    child.stderr?.on("data", (text) => {
      output = (output + text).slice(-4096);
    });
    const peer = new LinePeer(child.stdio[3] as Duplex, (message) => !("method" in message));
    void exited.then(() => peer.emit("exit"));
    const call = connect<HelperMethods>(peer, "container for git");
    const identities = mounts.map(({ path, identity }): [string, string] => [path, identity]);
    const ready = call("hello", { mounts: identities, umask: process.umask() }).then(
      () => call,
      () => Promise.reject(podmanFailure("git's container did not start", output)),
    );
    return { child, exited, ready };
  }

  /** Once this resolves, nothing of it can touch the git directories any more. */
  close(): Promise<void> {
    const running = this.#running;
    this.#running = undefined;
    if (running) this.#closing = this.#end(running.child, running.exited);
    return this.#closing;
  }

  async #end(child: ChildProcess, exited: Promise<unknown>): Promise<void> {
    child.stdio[3]?.destroy();
    await Promise.race([exited, sleep(EXIT_GRACE_MS, undefined, { ref: false })]);
    if (child.exitCode !== 0) await removeContainer(this.#spec.podman, this.#spec.name, child.pid);
  }
}
