import { writeSync } from "node:fs";
import { Writable } from "node:stream";
import { isWritable } from "./tty.ts";

/** A terminal that has any room takes this much at once, since the kernel gives it room in larger steps. */
const PIECE_BYTES = 256;
const RETRY_MS = 2;

/**
 * Writes to a terminal's master without ever waiting for the program to read. The descriptor cannot be made
 * non-blocking, because the output's relay shares it, and a relay here too would slow the echo of each key.
 */
export function inputOf(master: number, written: () => void): Writable {
  const writeAll = (bytes: Buffer, done: () => void): void => {
    let rest = bytes;
    while (rest.length > 0 && !input.destroyed && isWritable(master))
      rest = rest.subarray(writeSync(master, rest.subarray(0, PIECE_BYTES)));
    if (input.destroyed) return;
    if (rest.length > 0) return void setTimeout(writeAll, RETRY_MS, rest, done);
    done();
    written();
  };
  const input = new Writable({ write: (bytes, _encoding, done) => writeAll(bytes, done) });
  return input.on("error", () => {});
}
