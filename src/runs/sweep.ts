import { signalKnown } from "../host/processes.ts";
import type { Podman } from "../podman/podman.ts";
import { removeContainer } from "../podman/remove.ts";
import { finishRun } from "../workspace/finish.ts";
import { abandonedRuns, type Run, releaseName, removeEntry } from "./registry.ts";

/** What the reaper knows of a run, which holds even if its files are gone. */
interface Known {
  podmanPid?: number;
  record?: string;
  /** Where its writable directories are now. */
  places?: string[];
}

/** Cleans up in the place of a launcher that was killed. */
export async function sweepDeadRun(run: Run | undefined, known: Known = {}): Promise<void> {
  // Podman cannot do this if its own runtime directory has been removed.
  signalKnown(run?.init, "SIGKILL");
  if (run) await removeContainer(run.podman, run.container, known.podmanPid);
  const record = known.record ?? run?.record;
  if (record) await finishRun(record, known.places ?? []);
  if (run) forget(run);
}

/** Their working files are left for the next launch there, which knows where they are. */
export async function removeAbandonedContainers({ program }: Podman): Promise<void> {
  // The Podman that such a run had may have been replaced since.
  for (const run of abandonedRuns()) await sweepDeadRun({ ...run, podman: { ...run.podman, program } }, { record: "" });
}

function forget(run: Run): void {
  releaseName(run);
  removeEntry(run);
}
