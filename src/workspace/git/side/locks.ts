import { rmSync, writeFileSync } from "node:fs";
import { errorCode } from "../../../handoff/errors.ts";
import { filesIn } from "../../../host/files.ts";
import { plainBytes } from "../../hostile-files.ts";
import { treeOf } from "../stamps.ts";
import type { Place } from "./place.ts";

const lockText = (place: Place): string => `held by ags, for the mirror ${place.spec.owner}\n`;

/** Takes git's own lock on a checkout's index, which keeps git commands out of it. False if one is at work there. */
export function lockCheckout(place: Place, checkout: string): boolean {
  try {
    writeFileSync(place.path(checkout, "index.lock"), lockText(place), { flag: "wx" });
    return true;
  } catch (error) {
    if (errorCode(error) === "EEXIST") return false;
    throw error;
  }
}

/** Only one pass of a mirror runs at a time, so at the start of one, such a lock is what a killed pass left. */
export function removeOwnLock(place: Place, checkout: string): void {
  const lock = place.path(checkout, "index.lock");
  if (plainBytes(lock) === lockText(place)) rmSync(lock);
}

/** For the agent's directory once no agent uses it: a git that was killed leaves its locks behind. */
export function removeEveryLock(place: Place): void {
  const inCheckouts = [".", ...Object.keys(place.spec.workTrees)].flatMap((checkout) =>
    filesIn(place.path(checkout)).map((name) => Buffer.from(place.path(checkout, name))),
  );
  const ofRefs = treeOf([place.path("refs")]).files.map((path) => Buffer.from(path, "latin1"));
  for (const path of [...inCheckouts, ...ofRefs])
    if (path.toString().endsWith(".lock")) rmSync(path, { force: true, recursive: true });
}
