// `podman run` ends only when it has removed the container, which takes a fifth of a short launch. Its monitor, conmon,
// writes the exit status to a file at once. That is Podman's internal layout, so this may find nothing, or miss the file.
import { join } from "node:path";
import { smallFile } from "../host/files.ts";
import { parentOf, procFile } from "../host/processes.ts";
import { toBytes } from "../workspace/bytes.ts";
import { watchDirectories } from "../workspace/watch.ts";

export interface Monitor {
  /** Never resolves if the file was missed. */
  exited: Promise<number>;
  /** A directory that goes when the container has been removed. */
  storage: string;
}

export function monitorOf(initPid: number, until: AbortSignal): Monitor | undefined {
  const args = procFile(parentOf(initPid), "cmdline").split("\0");
  const [id, storage, exits] = ["-c", "-b", "--exit-dir"].map((flag) =>
    args.includes(flag) ? args[args.indexOf(flag) + 1] : undefined,
  );
  if (!id || !exits || !storage?.startsWith("/")) return undefined;
  const exited = new Promise<number>((resolve) => {
    const stop = watchDirectories([toBytes(exits)], () => {
      const status = smallFile(join(exits, id)).trim();
      if (/^\d+$/.test(status)) resolve(Number(status));
    });
    until.addEventListener("abort", stop);
  });
  return { exited, storage };
}
