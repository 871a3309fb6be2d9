import type { Writable } from "node:stream";
import { echoesLines, isReadable, readLine, watchStanding } from "./tty.ts";

const LOOK_EVERY_MS = 40;

/**
 * Passes what is typed to a program whose output is piped. Returns a function that stops it.
 *
 * A pager or a password prompt in the same pipeline may be reading the terminal too. So this never waits in a read,
 * where it would compete: it takes only lines that nobody else has taken, and none while echo is off.
 */
export function relayTypedLines(program: Writable): () => void {
  const standing = watchStanding();
  const hasLine = (): boolean => standing() === "foreground" && isReadable(0) && echoesLines(0);
  let hadLine = false;
  const end = (): void => {
    clearInterval(timer);
    program.end();
  };
  const timer = setInterval(() => {
    if (standing() === "gone") return end();
    while (hadLine && hasLine() && !program.writableNeedDrain) {
      const line = readLine(0);
      if (line.length === 0) return end();
      program.write(line);
    }
    hadLine = hasLine();
  }, LOOK_EVERY_MS);
  return () => clearInterval(timer);
}
