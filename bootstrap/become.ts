// The last steps of the bootstrap and of `ags exec`: take the streams, and become an init that starts the program.
import { closeSync, constants, openSync } from "node:fs";
import { type Attachment, INSIDE, type StreamPlaces } from "../src/handoff/container.ts";
import { closeInheritable } from "./program.ts";

/**
 * The kernel ignores Ctrl-Z for a process group that has no parent in its session, so the program needs one. Podman's
 * own init will not do: it stays outside the session, and some versions block the stop signals in their child.
 */
export function underInit(command: string[], { runtime, signalsGroup }: Attachment): string[] {
  return [runtime + INSIDE.init, "-s", ...(signalsGroup ? ["-g"] : []), "--", ...command];
}

/** Node has no dup2, but a new descriptor gets the lowest free number. A terminal that is opened so becomes the session's. */
export function takeStreams(places: StreamPlaces): void {
  for (const fd of [0, 1, 2]) {
    closeSync(fd);
    if ("terminal" in places) openSync(places.terminal, constants.O_RDWR);
    else openSync(`/proc/self/fd/${places.pipes[fd]}`, fd === 0 ? constants.O_RDONLY : constants.O_WRONLY);
  }
}

export function become(argv: string[], variables: Record<string, string>): never {
  // Node ignores these two, and exec keeps that. A handled signal goes back to its default instead.
  for (const signal of ["SIGPIPE", "SIGXFSZ"]) process.on(signal, () => {});
  closeInheritable();
  return (process.execve as NonNullable<typeof process.execve>)(argv[0] as string, argv, variables);
}
