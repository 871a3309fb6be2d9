import { setTimeout as sleep } from "node:timers/promises";
import type { Agreed } from "./agreed.ts";
import { expireKept } from "./keep.ts";
import { type Outcome, pass } from "./pass.ts";
import type { Mirror } from "./sides.ts";

/** How long the user's own git commands may keep the last changes waiting. */
const PATIENCE_MS = 3000;
const FEWEST_PASSES = 4;

/** Carries all that can cross, once a run has ended. `isAlone` says that no other agent uses the git directory. */
export async function passUntilDone(
  mirror: Mirror,
  stamps: () => Agreed["settled"],
  isAlone: boolean,
): Promise<Outcome> {
  if (isAlone) await mirror.agent("removeEveryLock");
  const deadline = Date.now() + PATIENCE_MS;
  for (let count = 1; ; count++) {
    const outcome = await pass(mirror, stamps(), false);
    const isBusy = [...outcome.left.values()].some(({ kind }) => kind === "busy");
    if ((!outcome.hasWritten && !isBusy) || (count >= FEWEST_PASSES && Date.now() > deadline)) {
      if (mirror.isWritable) await expireKept(mirror.host);
      return outcome.left.size > 0 ? pass(mirror, stamps(), true) : outcome;
    }
    if (isBusy) await sleep(20);
  }
}
