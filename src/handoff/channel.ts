import type { SendHandle, Serializable } from "node:child_process";
import type { Socket as UdpSocket } from "node:dgram";
import type { EventEmitter } from "node:events";
import { Server } from "node:net";
import { AgsError, type Failure, fromFailure, toFailure } from "./errors.ts";

/** A bound socket. Sending one moves it: the sender's copy is closed. */
export type Handle = Server | UdpSocket;

/** A child process, or `process` in the child. */
interface Peer extends EventEmitter {
  send?(message: Serializable, handle: SendHandle, callback: (error: Error | null) => void): boolean;
}

// biome-ignore lint/suspicious/noExplicitAny: each interface that extends this one names its own types
type Methods = Record<string, (argument: any, handle?: any) => unknown>;

export type Call<Remote extends Methods> = <Name extends keyof Remote & string>(
  method: Name,
  ...parameters: Parameters<Remote[Name]>
) => Promise<Awaited<ReturnType<Remote[Name]>>>;

interface Message {
  id: number;
  method?: string;
  argument?: unknown;
  result?: unknown;
  failure?: Failure;
}

/** Calls in both directions over Node's IPC channel. Calls fail once the other side, `name`, is gone. */
export function connect<Remote extends Methods>(peer: Peer, name: string, local: Methods = {}): Call<Remote> {
  const waiting = new Map<number, { resolve(result: never): void; reject(error: Error): void }>();
  let nextId = 0;
  let hasExited = false;

  const failWaiting = (cause?: Error): void => {
    const isSpawnFailure = (cause as NodeJS.ErrnoException | undefined)?.syscall?.startsWith("spawn");
    const error = isSpawnFailure
      ? (cause as Error)
      : new AgsError(`the ${name} stopped unexpectedly`, "try again; `ags doctor` checks the set-up");
    for (const { reject } of waiting.values()) reject(error);
    waiting.clear();
  };
  const send = (message: Message, handle?: Handle): void => {
    const sent = (error: Error | null): void => {
      handle?.close();
      if (error) failWaiting();
    };
    if (peer.send && !hasExited) peer.send(message, handle, sent);
    // A child that could not be spawned reports why in a moment.
    else setImmediate(failWaiting);
  };
  const answer = async ({ id, method = "", argument }: Message, handle?: Handle): Promise<void> => {
    try {
      const result = await local[method]?.(argument, handle);
      if (isHandle(result)) send({ id }, result);
      else send({ id, result });
    } catch (error) {
      send({ id, failure: toFailure(error) });
    }
  };

  peer.on("disconnect", failWaiting);
  peer.on("error", failWaiting);
  // There is no "disconnect" while a socket is unacknowledged, nor while a child's own children hold the channel.
  peer.on("exit", () => {
    hasExited = true;
    failWaiting();
  });
  peer.on("message", (message: Message, handle?: Handle) => {
    if (message.method) return void answer(message, handle);
    const caller = waiting.get(message.id);
    waiting.delete(message.id);
    if (message.failure) caller?.reject(fromFailure(message.failure));
    else caller?.resolve((handle ?? message.result) as never);
  });

  return (method, ...[argument, handle]) =>
    new Promise((resolve, reject) => {
      waiting.set(nextId, { resolve, reject });
      send({ id: nextId++, method, argument }, handle);
    });
}

/** Node loads this on the first socket that it receives. Loading it while waiting takes that off a launch's path. */
export function prepareToReceiveSockets(): void {
  require("node:cluster");
}

function isHandle(value: unknown): value is Handle {
  return value instanceof Server || typeof (value as UdpSocket | undefined)?.addMembership === "function";
}
