import { lstatSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { errorCode } from "../../handoff/errors.ts";
import { writeWhole } from "../../host/files.ts";
import type { GitLayout } from "../../plan/plan.ts";
import type { Run } from "../runs.ts";
import type { Entry } from "./inspect.ts";

const SNAPSHOT = "git-guard.json";

export interface Embedded {
  identity?: string;
  config?: Entry;
}

export interface Snapshot {
  writable: string[];
  repositories: GitLayout[];
  /** What a read-only mount covers: any change in place is the user's own. */
  mounted: string[];
  entries: [path: string, before: Entry | null][];
  /** What `readIndex` found in each work tree. */
  indexes: [workTree: string, paths: string[]][];
  /** The `.git` and the git directories of each submodule that no mount guards. */
  embedded: [path: string, Embedded][];
  /** Where the repositories' hooks really are. */
  hooks: string[];
}

/** `since` is the file's own change time, which marks the agent's start on the clock that stamps files. */
export type SavedSnapshot = Snapshot & { since: number };

export function readSnapshot(run: Run): SavedSnapshot | undefined {
  try {
    const file = join(run.directory, SNAPSHOT);
    return { ...JSON.parse(readFileSync(file, "utf8")), since: lstatSync(file).ctimeMs };
  } catch (error) {
    if (errorCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

export function writeSnapshot(run: Run, snapshot: Snapshot): void {
  writeWhole(join(run.directory, SNAPSHOT), JSON.stringify(snapshot));
}

export const guardedPaths = (repositories: GitLayout[]): Set<string> =>
  new Set(repositories.flatMap(({ guarded }) => guarded));
