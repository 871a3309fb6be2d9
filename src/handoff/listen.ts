import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";
import type { Handle } from "./channel.ts";
import { AgsError, errorCode } from "./errors.ts";

export interface Listener {
  address: string;
  port: number;
  udp?: boolean;
}

/** Binds in this process's network namespace, which the socket keeps wherever it is sent. */
export async function listen({ address, port, udp }: Listener): Promise<Handle> {
  const socket = udp
    ? createSocket("udp4").bind({ port, address, exclusive: true })
    : createServer().listen({ port, host: address, exclusive: true });
  try {
    await once(socket, "listening");
    return socket;
  } catch (error) {
    throw new AgsError(
      `cannot listen on port ${port} (${errorCode(error)})`,
      errorCode(error) === "EACCES"
        ? `only root may; publish it as 8080:${port}`
        : "stop what uses that port, or pick another",
    );
  }
}
