import { type ChildProcess, execFile, spawn } from "node:child_process";
import type { AddressInfo } from "node:net";
import { type Call, connect, type Handle } from "../handoff/channel.ts";
import { AgsError } from "../handoff/errors.ts";
import { type Listener, listen } from "../handoff/listen.ts";
import { builtFile, uid } from "../host/locations.ts";
import { isRunning, type KnownProcess, signalChild } from "../host/processes.ts";
import { requireProgram } from "../host/programs.ts";
import type { Podman } from "../podman/podman.ts";
import type { Published } from "./protocol.ts";

export type HelperMethods = {
  listen(listener: Listener): Promise<Handle>;
  /** Relays each connection that `server` accepts on the host to `port` on the container's loopback. */
  publish(port: number, server: Handle): void;
};

/**
 * Works in the container's network namespace with the host's own programs. `podman exec` would run
 * one from the container's file system, which the agent may have replaced.
 */
export class Namespace {
  readonly #podman: Podman;
  readonly #writable: string[];
  readonly #init: KnownProcess;
  #helper: Call<HelperMethods> | undefined;
  #child: ChildProcess | undefined;

  constructor(podman: Podman, writable: string[], init: KnownProcess) {
    this.#podman = podman;
    this.#writable = writable;
    this.#init = init;
  }

  helper(): Call<HelperMethods> {
    if (this.#helper) return this.#helper;
    const [nsenter = "", ...enter] = this.#entry();
    const asUser = uid === 0 ? [] : ["--user", "--preserve-credentials"];
    const args = [...enter, ...asUser, process.execPath, builtFile("namespace-helper.cjs")];
    this.#child = spawn(nsenter, args, {
      stdio: ["pipe", "ignore", "ignore", "ipc"],
      env: {},
      cwd: "/",
      detached: true,
    });
    this.#helper = connect(this.#child, "network helper");
    return this.#helper;
  }

  /** `reserved` is the host's port, if it is open already. Returns its number. */
  async publish({ hostPort, port }: Published, reserved?: Handle): Promise<number> {
    const server = reserved ?? (await listen({ address: "127.0.0.1", port: hostPort }));
    const { port: chosen } = server.address() as AddressInfo;
    await this.helper()("publish", port, server);
    return chosen;
  }

  /** The address goes by stdin: it may be one of a set's values. */
  async claim(address: string): Promise<void> {
    const podman = this.#podman;
    const ip = requireProgram("ip", this.#writable, "install iproute2, or name the host instead of its address");
    const [program = "", ...args] = [
      ...(uid === 0 ? [] : [podman.program, "unshare"]),
      ...this.#entry(),
      ip,
      "-batch",
      "-",
    ];
    const error = await new Promise((resolve) => {
      execFile(program, args, { env: podman.env, cwd: "/" }, resolve).stdin?.end(
        `address add ${address} dev lo${address.includes(":") ? " nodad" : ""}\n`,
      );
    });
    if (error)
      throw new AgsError("cannot route that address inside the container", "name the host instead of its address");
  }

  close(): void {
    signalChild(this.#child, "SIGKILL");
  }

  #entry(): string[] {
    if (!isRunning(this.#init)) throw new AgsError("that run is ending", "launch it again");
    return [
      requireProgram("nsenter", this.#writable, "install util-linux"),
      "--target",
      String(this.#init.pid),
      "--net",
    ];
  }
}
