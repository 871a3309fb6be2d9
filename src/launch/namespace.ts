import { type ChildProcess, execFile, spawn } from "node:child_process";
import { type Call, connect, type Handle } from "../handoff/channel.ts";
import { AgsError } from "../handoff/errors.ts";
import { type Listener, listen } from "../handoff/listen.ts";
import { builtFile, uid } from "../host/locations.ts";
import { signalChild } from "../host/processes.ts";
import { requireProgram } from "../host/programs.ts";
import type { Plan } from "../plan/plan.ts";
import type { Podman } from "../podman/podman.ts";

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
  readonly #initPid: () => number | undefined;
  readonly #reserved: [port: number, server: Handle][] = [];
  #helper: Call<HelperMethods> | undefined;
  #child: ChildProcess | undefined;

  constructor(podman: Podman, writable: string[], initPid: () => number | undefined) {
    this.#podman = podman;
    this.#writable = writable;
    this.#initPid = initPid;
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

  /** Takes the host's ports first, so that one in use stops the launch before any vault is asked. */
  async reserve(ports: Plan["publish"]): Promise<void> {
    for (const { hostPort, port } of ports)
      this.#reserved.push([port, await listen({ address: "127.0.0.1", port: hostPort })]);
  }

  async publish(): Promise<void> {
    for (const [port, server] of this.#reserved.splice(0)) await this.helper()("publish", port, server);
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
    for (const [, server] of this.#reserved) server.close();
  }

  #entry(): string[] {
    return [
      requireProgram("nsenter", this.#writable, "install util-linux"),
      "--target",
      String(this.#initPid()),
      "--net",
    ];
  }
}
