import { EventEmitter } from "node:events";
import type { Duplex } from "node:stream";
import { MOST_OUTPUT_BYTES } from "../run-git.ts";

const NEWLINE = 10;

/**
 * Lines of JSON over a socket, in the shape that `connect` takes. Node's own channel would do, but it buffers a
 * message of any length, and the other end may have been taken over.
 */
export class LinePeer extends EventEmitter {
  readonly #socket: Duplex;
  #parts: Buffer[] = [];
  #length = 0;

  /** The connection is closed on a message that `accepts` does not. */
  constructor(socket: Duplex, accepts: (message: object) => boolean, mostBytes = MOST_OUTPUT_BYTES) {
    super();
    this.#socket = socket;
    socket.on("error", () => {}).on("close", () => this.emit("disconnect"));
    socket.on("data", (chunk: Buffer) => {
      try {
        for (const message of this.#messagesEndingIn(chunk, mostBytes)) {
          if (!accepts(message)) throw new RangeError();
          this.emit("message", message);
        }
      } catch {
        socket.destroy();
      }
    });
  }

  *#messagesEndingIn(chunk: Buffer, mostBytes: number): Generator<object> {
    let rest = chunk;
    for (let end = rest.indexOf(NEWLINE); end >= 0; end = rest.indexOf(NEWLINE)) {
      const line = Buffer.concat([...this.#parts, rest.subarray(0, end)]);
      [this.#parts, this.#length, rest] = [[], 0, rest.subarray(end + 1)];
      yield JSON.parse(line.toString());
    }
    this.#parts.push(rest);
    this.#length += rest.length;
    if (this.#length > mostBytes) throw new RangeError();
  }

  send(message: unknown, _handle: unknown, sent: (error: Error | null) => void): boolean {
    return this.#socket.write(`${JSON.stringify(message)}\n`, (error) => sent(error ?? null));
  }
}
