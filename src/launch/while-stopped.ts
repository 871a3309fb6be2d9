import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../handoff/channel.ts";
import { type KnownProcess, signalChild } from "../host/processes.ts";
import { spawnOwn } from "../host/programs.ts";
import type { WardenMethods } from "../runs/warden.ts";
import type { WorkspaceGuard } from "../workspace/guard.ts";

const MOST_MIRROR_WAIT_MS = 3000;

/**
 * Gets ready for the launcher to stop. The user is about to look at the agent's commits, and must not meet a lock of
 * the mirror's. Returns what to do before the agent goes on, which should see the user's commits in turn.
 */
export async function guardWhileStopped(
  guard: WorkspaceGuard,
  init: KnownProcess,
  record: string,
): Promise<() => Promise<void>> {
  const mirrored = (): Promise<void> => Promise.race([guard.mirrored(), sleep(MOST_MIRROR_WAIT_MS)]);
  const warden = spawnOwn("warden", guard.held);
  const gone = once(warden, "exit").catch(() => {});
  connect<WardenMethods>(warden, "warden")("watch", { init, record, heldCount: guard.held.length }).catch(() => {});
  await mirrored();
  return async () => {
    signalChild(warden, "SIGKILL");
    await Promise.all([gone, mirrored()]);
  };
}
