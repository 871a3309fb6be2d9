// Cleans up after an ags that was killed. Its arguments are the run's entry in the registry, its record, how many
// directories are held open, and then the reaper's notes, each as KIND:VALUE.

import { toFailure } from "../handoff/errors.ts";
import { killTree } from "../host/processes.ts";
import { sayFailure } from "../host/terminal.ts";
import { resetScreen, restoreIfRaw } from "../terminal/tty.ts";
import { whereHeld } from "../workspace/held-roots.ts";
import { FIRST_HELD_FD, type NoteKind, TERMINAL_FD } from "./reaper.ts";
import { readRun } from "./registry.ts";
import { sweepDeadRun } from "./sweep.ts";

const [, , entry = "", record = "", heldCount, ...notes] = process.argv;
const noted = (kind: NoteKind): string[] => notes.flatMap((note) => new RegExp(`^${kind}:(.+)`).exec(note)?.[1] ?? []);

for (const pid of noted("tree")) killTree(Number(pid));
for (const modes of noted("modes").map((hex) => Buffer.from(hex, "hex"))) {
  restoreIfRaw(TERMINAL_FD, modes);
  resetScreen(TERMINAL_FD);
}
const places = whereHeld(Array.from({ length: Number(heldCount) }, (_, at) => FIRST_HELD_FD + at));
if (record)
  sweepDeadRun(readRun(entry), { podmanPid: noted("podman").map(Number)[0], record, places }).catch((error) =>
    sayFailure(toFailure(error)),
  );
