import { closeSync, existsSync, openSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { AgsError } from "../src/handoff/errors.ts";

function mountIdOf(path: string): string | undefined {
  const fd = openSync(path, "r");
  const id = /^mnt_id:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, "latin1"))?.[1];
  closeSync(fd);
  return id;
}

/** On a share that ignores case, such as /mnt/c, `.GIT` can lead to what a mount on `.git` is meant to hide. */
export function refuseOtherSpellings(mountPoints: string[]): void {
  for (const path of mountPoints) {
    const name = basename(path);
    const otherName = name === name.toUpperCase() ? name.toLowerCase() : name.toUpperCase();
    const other = join(dirname(path), otherName);
    if (!existsSync(other) || readdirSync(dirname(path)).includes(otherName) || mountIdOf(other) === mountIdOf(path))
      continue;
    throw new AgsError(
      `${path} cannot be guarded, because its file system also shows it as ${otherName}`,
      "keep the project on a Linux file system, not on one shared from Windows or macOS",
    );
  }
}
