import { basename } from "node:path";
import { isWithinAny } from "../host/locations.ts";
import { toBytes } from "./bytes.ts";
import { ancestorsOf } from "./choose-copies.ts";
import { lastingIdentity } from "./hostile-files.ts";
import { type RunRecord, rootsOf } from "./records.ts";
import { watchDirectories } from "./watch.ts";

/**
 * When the host removes or replaces something, the kernel drops any mount on it, and the agent can write the real path
 * from then on. This calls `lost` with such a path. Returns a function that stops the watch.
 */
export function watchGuards(current: () => RunRecord, lost: (path: string) => void): () => void {
  const record = current();
  const critical = record.guards?.critical ?? [];
  const directories = [...new Set(critical.flatMap(ancestorsOf))].filter((path) => isWithinAny(path, rootsOf(record)));
  const names = new Set([...critical, ...directories].map((path) => basename(path)));
  const check = (name?: string): void => {
    if (name !== undefined && !names.has(name)) return;
    const { covered = {}, critical: paths = [] } = current().guards ?? {};
    const gone = paths.find((path) => lastingIdentity(path) !== covered[path]);
    if (gone) lost(gone);
  };
  const stop = watchDirectories(directories.map(toBytes), check);
  check();
  return stop;
}
