import { type FSWatcher, watch } from "node:fs";
import { errorCode } from "../handoff/errors.ts";
import { asPath } from "./bytes.ts";

const MOST_WATCHED = 4000;
const POLL_MS = 250;

/**
 * Calls `changed` when an entry of one of these Latin-1 directories changes, at no cost meanwhile. Where the kernel's
 * limit on watches is reached, it calls it regularly instead. Returns a function that stops it.
 */
export function watchDirectories(directories: string[], changed: (name?: string) => void): () => void {
  const watchers: FSWatcher[] = [];
  let isComplete = directories.length <= MOST_WATCHED;
  for (const directory of directories.slice(0, MOST_WATCHED)) {
    try {
      const watcher = watch(asPath(directory), (_event, name) => changed(name ?? undefined));
      watchers.push(watcher.on("error", () => changed()));
    } catch (error) {
      // Its parent's watch has seen a directory go.
      isComplete &&= errorCode(error) === "ENOENT";
    }
  }
  const timer = isComplete ? undefined : setInterval(changed, POLL_MS);
  return () => {
    clearInterval(timer);
    for (const watcher of watchers) watcher.close();
  };
}
