import type { Socket as UdpSocket } from "node:dgram";
import { createServer, type Socket } from "node:net";
import type { Handle } from "../handoff/channel.ts";
import { BROKER_ADDRESS } from "../handoff/container.ts";
import { type Endpoint, formatEndpoint } from "../handoff/endpoint.ts";
import { toFailure } from "../handoff/errors.ts";
import type { Listener } from "../handoff/listen.ts";
import type { Context } from "./context.ts";
import { PROXY_PORT } from "./protocol.ts";
import type { State } from "./state.ts";

const MAX_CONNECTIONS = 2048;
const ANY_ADDRESS = "0.0.0.0";

/** The way into the container's network namespace. */
export interface Inside {
  listen(listener: Listener): Promise<Handle>;
  /** Makes an outside address one of the container's own. */
  claim(address: string): Promise<void>;
}

/** The broker's listening sockets, all of which live in the container's network namespace. */
export class Ports {
  readonly #context: Context;
  readonly #inside: Inside;
  /** The hosts whose port could not be opened. */
  readonly busy = new Set<string>();
  readonly #taken = new Set<string>();
  // Most of the broker's code loads with the first connection, so that it costs a launch nothing.
  #traffic: Promise<import("./traffic.ts").Traffic> | undefined;
  #connections = 0;

  constructor(context: Context, inside: Inside) {
    this.#context = context;
    this.#inside = inside;
  }

  async openStandard(): Promise<void> {
    const dns = this.#context.state.inputs.policy.open ? undefined : this.#openDns();
    await Promise.all([dns, this.#open(BROKER_ADDRESS, PROXY_PORT), this.#open(ANY_ADDRESS, 443)]);
  }

  /** Opens whatever `state` needs that is not open yet. */
  async openFor(state: State): Promise<void> {
    const patterns = state.routes.patterns();
    const isWildcard = ({ host }: Endpoint): boolean => host.startsWith("*.");
    for (const pattern of patterns.filter(isWildcard)) await this.#openIfFree(ANY_ADDRESS, pattern);
    for (const pattern of patterns.filter((other) => !isWildcard(other))) {
      const address = this.#context.addresses.addressOf(pattern.host);
      if (!/^(127\.|::1$)/.test(address)) {
        // An open network has its own way there.
        if (state.inputs.policy.open) continue;
        await this.#once(address, () => this.#inside.claim(address));
      }
      const isServed = !address.includes(":") && this.#taken.has(`${ANY_ADDRESS} ${pattern.port}`);
      await this.#openIfFree(isServed ? ANY_ADDRESS : address, pattern);
    }
    for (const { frontPort } of state.fronts) await this.#open(BROKER_ADDRESS, frontPort);
  }

  /** The agent may have a server of its own on that port. The proxy port still leads to the host. */
  async #openIfFree(address: string, pattern: Endpoint): Promise<void> {
    try {
      await this.#open(address, pattern.port);
      this.busy.delete(formatEndpoint(pattern));
    } catch (error) {
      if (!toFailure(error).message.includes("EADDRINUSE")) throw error;
      this.busy.add(formatEndpoint(pattern));
    }
  }

  async #once(key: string, take: () => Promise<void>): Promise<void> {
    if (this.#taken.has(key)) return;
    await take();
    this.#taken.add(key);
  }

  #open(address: string, port: number): Promise<void> {
    return this.#once(`${address} ${port}`, async () => {
      const handle = await this.#inside.listen({ address, port });
      const options = { allowHalfOpen: true, pauseOnConnect: true, noDelay: true };
      createServer(options, (socket) => this.#accept(socket, address, port))
        .on("error", () => {})
        .listen(handle);
    });
  }

  #loadTraffic(): Promise<import("./traffic.ts").Traffic> {
    this.#traffic ??= import("./traffic.ts").then(({ createTraffic }) => createTraffic(this.#context));
    return this.#traffic;
  }

  #accept(socket: Socket, address: string, port: number): void {
    if (this.#connections >= MAX_CONNECTIONS) return void socket.destroy();
    this.#connections++;
    socket.on("error", () => {}).on("close", () => this.#connections--);
    const arrivedAt = address === ANY_ADDRESS ? (socket.localAddress ?? "") : address;
    this.#loadTraffic()
      .then((traffic) => traffic.accept(socket, arrivedAt, port))
      .catch(() => socket.destroy());
  }

  async #openDns(): Promise<void> {
    const socket = (await this.#inside.listen({ address: BROKER_ADDRESS, port: 53, udp: true })) as UdpSocket;
    socket.on("error", () => {});
    socket.on("message", async (query, { address, port }) => {
      const answer = (await this.#loadTraffic()).answerDns(query);
      if (answer && port > 0) socket.send(answer, port, address);
    });
  }
}
