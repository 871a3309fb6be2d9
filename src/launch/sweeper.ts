// Cleans up after a launcher that was killed. Its arguments are the run's directory, its record, how many
// directories are held open from descriptor 3 on, and then ROLE:PID for each live child.

import { toFailure } from "../handoff/errors.ts";
import { killTree } from "../host/processes.ts";
import { sayFailure } from "../host/terminal.ts";
import { whereHeld } from "../workspace/held-roots.ts";
import { sweepDeadRun } from "./sweep.ts";

const [, , directory = "", record, heldCount, ...children] = process.argv;
const pidsOf = (role: string): number[] =>
  children.filter((child) => child.startsWith(`${role}:`)).map((child) => Number(child.split(":")[1]));

for (const pid of pidsOf("vault")) killTree(pid);
const places = whereHeld(Array.from({ length: Number(heldCount) }, (_, at) => 3 + at));
sweepDeadRun(directory, { podmanPid: pidsOf("podman")[0], record, places }).catch((error) =>
  sayFailure(toFailure(error)),
);
