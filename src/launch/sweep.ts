import { rmSync } from "node:fs";
import { removeContainer } from "../podman/remove.ts";
import { finishRun } from "../workspace/finish.ts";
import { readRun } from "./runs.ts";

/** What the reaper knows of a run, which holds even if the runtime directory is gone. */
interface Known {
  podmanPid?: number;
  record?: string;
  /** Where its writable directories are now. */
  places?: string[];
}

/** Cleans up in the place of a launcher that was killed. */
export async function sweepDeadRun(directory: string, known: Known = {}): Promise<void> {
  const run = readRun(directory);
  if (run) await removeContainer(run.podman, run.container, known.podmanPid);
  const record = known.record ?? run?.record;
  if (record) await finishRun(record, known.places ?? []);
  // A new run may have taken the name by now.
  if (readRun(directory)?.container === run?.container) rmSync(directory, { recursive: true, force: true });
}
