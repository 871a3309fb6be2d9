import type { Socket } from "node:net";
import { Writer } from "pg-protocol/dist/buffer-writer.js";
import { errorWithCode } from "../../handoff/errors.ts";

export const PROTOCOL_3 = 3 << 16;
export const CANCEL_REQUEST = 80_877_102;
export const SSL_REQUEST = 80_877_103;
export const GSS_REQUEST = 80_877_104;

/** PostgreSQL's own limit for a startup packet, and ample for any other message before the first query. */
const MAX_MESSAGE_BYTES = 10_000;

/** Reaches the client as a PostgreSQL error. */
export class PostgresFailure extends Error {
  readonly sqlState: string;

  constructor(sqlState: string, message: string) {
    super(message);
    this.sqlState = sqlState;
  }
}

/** Takes no more than `length`, so that whatever follows stays in the socket for the relay. */
export async function readExactly(socket: Socket, length: number): Promise<Buffer> {
  let bytes = Buffer.alloc(0);
  for (;;) {
    // A part that was left in the socket would end each wait at once, and starve the event loop.
    const part: Buffer | null = socket.read(Math.min(length - bytes.length, socket.readableLength));
    if (part) bytes = Buffer.concat([bytes, part]);
    if (bytes.length === length) return bytes;
    if (socket.destroyed || socket.readableEnded) throw errorWithCode("ECONNRESET");
    await new Promise<void>((resolve) => {
      const wake = (): void => {
        socket.off("readable", wake).off("end", wake).off("close", wake);
        resolve();
      };
      socket.on("readable", wake).on("end", wake).on("close", wake);
    });
  }
}

/** A length and that many bytes, which is all there is to a startup packet. */
export async function readPacket(socket: Socket): Promise<Buffer> {
  const length = (await readExactly(socket, 4)).readInt32BE() - 4;
  if (length < 0 || length > MAX_MESSAGE_BYTES) throw new PostgresFailure("08P01", "a message has an invalid length");
  return readExactly(socket, length);
}

export async function readMessage(socket: Socket): Promise<{ type: string; body: Buffer }> {
  return { type: (await readExactly(socket, 1)).toString("latin1"), body: await readPacket(socket) };
}

export function packet(body: Buffer): Buffer {
  return new Writer()
    .addInt32(body.length + 4)
    .add(body)
    .flush();
}

export function message(type: string, body: Buffer): Buffer {
  return new Writer().add(body).flush(type.charCodeAt(0));
}

export function errorMessage({ sqlState, message: text }: PostgresFailure): Buffer {
  return message("E", Buffer.from(`SFATAL\0VFATAL\0C${sqlState}\0Mags: ${text}\0\0`));
}

/** Latin-1 both ways keeps every byte, whatever the client's encoding. */
export function parseStartup(body: Buffer): Map<string, string> {
  const text = body.toString("latin1", 4);
  if (!/^(?:[^\0]+\0[^\0]*\0)*\0$/.test(text)) throw new PostgresFailure("08P01", "the startup message is malformed");
  return new Map([...text.matchAll(/([^\0]+)\0([^\0]*)\0/g)].map(([, key = "", value = ""]) => [key, value]));
}

/** pg-protocol's own would force client_encoding. */
export function startupPacket(parameters: Map<string, string>): Buffer {
  const text = `${[...parameters].flat().join("\0")}\0\0`;
  return packet(new Writer().addInt32(PROTOCOL_3).add(Buffer.from(text, "latin1")).flush());
}
