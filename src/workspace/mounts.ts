import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { identityOf } from "../handoff/container.ts";
import { AgsError, usageError } from "../handoff/errors.ts";
import { quoted } from "../handoff/text.ts";
import { entryAt } from "../host/files.ts";
import { koffiHome } from "../host/libc.ts";
import { atRealPath, builtFile, isWithin, isWithinAny, realPath } from "../host/locations.ts";
import type { Bind } from "../podman/run-arguments.ts";

export interface Mount {
  /** Where it is in the container. */
  path: string;
  /** What is mounted there, if not the same path on the host. */
  source?: string;
  writable: boolean;
  /** Device and inode when the source was checked. */
  identity: string;
}

/** A file that the plan was read from. */
export interface InputFile {
  path: string;
  /** Whether it lies where the agent can write. */
  hostile: boolean;
}

export function mountOf(path: string, writable: boolean): Mount {
  const identity = atRealPath(path, (held) => identityOf(statSync(held, { bigint: true })));
  if (!identity) throw new AgsError(`${path} changed during the launch`, "try again");
  return { path, writable, identity };
}

/** Reads DIR[:ro]. A directory whose own name ends in :ro is written DIR:ro:rw. */
export function addedDirectory(text: string): Mount {
  const [, directory = "", mode] = /^(.*?)(?::(ro|rw))?$/s.exec(text) ?? [];
  if (!directory || !statSync(directory, { throwIfNoEntry: false })?.isDirectory()) {
    throw usageError(`--add-dir ${quoted(directory)} is not a directory`, "write --add-dir DIR or --add-dir DIR:ro");
  }
  return mountOf(realpathSync.native(directory), mode !== "ro");
}

/** A read-only bind mount leaves the file systems below it writable, so each gets a mount of its own. */
export function withMountsBelow(mount: Mount): Mount[] {
  if (mount.writable) return [mount];
  const points = readFileSync("/proc/self/mountinfo", "utf8")
    .split("\n")
    .map((line) =>
      (line.split(" ")[4] ?? "").replace(/\\(\d{3})/g, (_, octal: string) =>
        String.fromCharCode(Number.parseInt(octal, 8)),
      ),
    );
  const below = points.filter((point) => point !== mount.path && isWithin(point, mount.path) && existsSync(point));
  return [...below.map((point) => mountOf(point, false)), mount];
}

export function inputFile(named: string, writable: string[]): InputFile {
  const path = resolve(named);
  const real = realPath(path);
  const isHostile = (file: string): boolean => isWithinAny(file, writable);
  for (let part = path; part !== "/"; part = dirname(part)) {
    if (isHostile(realPath(dirname(part))) && entryAt(part)?.isSymbolicLink()) {
      throw new AgsError(`${part} is a link that the agent could redirect`, `name the file itself: ${real}`);
    }
  }
  return isHostile(real) ? { path: real, hostile: true } : { path, hostile: false };
}

/** What the next `ags` will execute. */
export function ownFiles(): string[] {
  const built = builtFile("");
  const koffi = realPath(join(koffiHome(), "koffi"));
  // Where koffi is installed above this package, a nearer copy could be planted inside it.
  const top = isWithin(koffi, dirname(built)) ? built : dirname(built);
  return [top, koffi, join(koffi, "../@koromix"), process.execPath].filter(existsSync).map(realPath);
}

export const bindsFor = (mounts: Mount[]): Bind[] =>
  mounts.map(({ path, source = path, writable }) => ({ source, target: path, writable }));
