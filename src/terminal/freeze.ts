// Stops every process of a run. `podman pause` would do, but it refuses a rootless container on cgroups v1.
import { childrenOf, descendantsOf, signalProcess, stateOf } from "../host/processes.ts";

const MOST_ROUNDS = 20;

/** Returns the processes that had been stopped already, such as a shell's own stopped jobs. */
export function freeze(root: number): Set<number> {
  const [seen, wereStopped] = [new Set<number>(), new Set<number>()];
  // Parents go first, or a shell would see its job stop. A process may fork just as it is signalled, hence the rounds.
  const visit = (pid: number): void => {
    if (!seen.has(pid) && stateOf(pid) === "T") wereStopped.add(pid);
    else signalProcess(pid, "SIGSTOP");
    seen.add(pid);
    for (const child of childrenOf(pid)) visit(child);
  };
  for (let round = 0, before = -1; round < MOST_ROUNDS && seen.size > before; round++) {
    before = seen.size;
    visit(root);
  }
  return wereStopped;
}

/** Children go first, for the same reason. */
export function thaw(root: number, except: Set<number>): void {
  for (const pid of [root, ...descendantsOf(root)].reverse()) if (!except.has(pid)) signalProcess(pid, "SIGCONT");
}
