import { setTimeout as sleep } from "node:timers/promises";
import { everyProcess, killTree, procFile, startTimeOf } from "../host/processes.ts";
import { askPodman, type Podman } from "./podman.ts";

const PODMAN_GRACE_MS = 3000;
const MOST_REMOVALS = 10;
/** Podman waits for ever on a lock that a stopped Podman holds. */
const MOST_CALL_MS = 20_000;

/** A Podman that is still starting may make the container after the first removal, hence the second. */
export async function removeContainer(podman: Podman, container: string, podmanPid?: number): Promise<void> {
  const remove = (): Promise<unknown> =>
    askPodman(podman, ["rm", "--force", "--ignore", "--time=0", container], MOST_CALL_MS);
  const startTime = podmanPid && startTimeOf(podmanPid);
  if (podmanPid && startTime) {
    const removing = remove();
    const deadline = Date.now() + PODMAN_GRACE_MS;
    while (startTimeOf(podmanPid) === startTime && Date.now() < deadline) await sleep(20);
    if (startTimeOf(podmanPid) === startTime) killTree(podmanPid);
    await removing;
  }
  // A removal can fail while Podman's own cleanup is at work on the container.
  const lastTry = Date.now() + MOST_CALL_MS;
  for (let tries = 0; tries < MOST_REMOVALS && Date.now() < lastTry; tries++) {
    await remove();
    if (!(await askPodman(podman, ["container", "exists", container], MOST_CALL_MS)).ok) break;
    await sleep(200);
  }
  // A Podman that was killed while it made the container leaves a conmon that it never recorded.
  for (const pid of everyProcess()) {
    const args = procFile(pid, "cmdline").split("\0");
    if (args.includes("--exit-command") && args.includes(container)) killTree(pid);
  }
}
