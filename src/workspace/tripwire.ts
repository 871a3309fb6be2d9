import { basename } from "node:path";
import { AgsError } from "../handoff/errors.ts";
import { entryAt } from "../host/files.ts";
import { isWithinAny } from "../host/locations.ts";
import { toBytes } from "./bytes.ts";
import { ancestorsOf } from "./choose-copies.ts";
import { lastingIdentity } from "./hostile-files.ts";
import { type RunRecord, rootsOf } from "./records.ts";
import { watchDirectories } from "./watch.ts";

/** Watches for what no mount can prevent, and calls `stop` with the reason. Returns a function that ends the watch. */
export function watchGuards(current: () => RunRecord, stop: (reason: AgsError) => void): () => void {
  const record = current();
  const watched = [...(record.guards?.critical ?? []), ...(record.guards?.forbidden ?? [])];
  const directories = [...new Set(watched.flatMap(ancestorsOf))].filter((path) => isWithinAny(path, rootsOf(record)));
  const names = new Set([...watched, ...directories].map((path) => basename(path).toLowerCase()));
  const check = (name?: string): void => {
    const reason = (name === undefined || names.has(name.toLowerCase())) && breachIn(current());
    if (reason) stop(reason);
  };
  const end = watchDirectories(directories.map(toBytes), check);
  check();
  return end;
}

function breachIn({ guards }: RunRecord): AgsError | undefined {
  // When the host removes or replaces something, the kernel drops any mount on it.
  const gone = guards?.critical.find((path) => lastingIdentity(path) !== guards.covered[path]);
  if (gone) {
    return new AgsError(
      `the run was stopped, because ${gone} was removed or replaced on the host, which took away its guard`,
      "`git clean`, a switch or a reinstall can do that; check what is there now, and launch again",
    );
  }
  const made = guards?.forbidden.find(entryAt);
  return made
    ? new AgsError(
        `the run was stopped, because ${made} appeared, and your git would take its directory for another repository`,
        "make a new repository in a directory of its own, or before the launch",
      )
    : undefined;
}
