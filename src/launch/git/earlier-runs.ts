import { entryAt } from "../../host/files.ts";
import { isWithinAny } from "../../host/locations.ts";
import type { GitLayout } from "../../plan/plan.ts";
import { isLive, recordedRuns } from "../runs.ts";
import type { Entry } from "./inspect.ts";
import { type Embedded, readSnapshot } from "./snapshot-file.ts";

interface Earlier {
  entries: Map<string, Entry | null>;
  embedded: Map<string, Embedded>;
  /** Whether it has appeared where an earlier agent can write. It is then checked at exit as if it were new. */
  isSuspect(path: string): boolean;
}

/** The agent of a run that is going may have planted something, which must not pass for the user's. */
export function knownToEarlierRuns(repositories: GitLayout[]): Earlier {
  const snapshots = recordedRuns()
    .filter(isLive)
    .flatMap((other) => readSnapshot(other) ?? []);
  const entries = new Map(snapshots.flatMap((other) => other.entries));
  const embedded = new Map(snapshots.flatMap((other) => other.embedded));
  const innermostFirst = repositories.toSorted((one, other) => other.root.length - one.root.length);
  const isSuspect = (path: string): boolean => {
    if (entries.has(path) || embedded.has(path) || !entryAt(path)) return false;
    // A run that does not guard this repository has recorded nothing of it.
    const holder = innermostFirst.find(({ root, commonDirectory }) => isWithinAny(path, [root, commonDirectory]));
    const isSame = ({ commonDirectory }: GitLayout): boolean => commonDirectory === holder?.commonDirectory;
    return snapshots.some((other) => other.repositories.some(isSame) && isWithinAny(path, other.writable));
  };
  return { entries, embedded, isSuspect };
}
