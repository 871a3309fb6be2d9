import { constants, lstatSync, readFileSync, readlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { entryAt } from "../../host/files.ts";
import { atRealPath, isWithinAny } from "../../host/locations.ts";

export interface Entry {
  /** Inode numbers are reused at once, so the birth time is part of this. */
  identity: string;
  mode: number;
  link?: string;
  /** Latin-1, which keeps every byte. */
  text?: string;
}

/** Follows no link, in the path or at its end. What cannot be read has no text. */
export function inspect(path: string): Entry | undefined {
  return atRealPath(dirname(path), (directory) => {
    const held = join(directory, basename(path));
    if (!entryAt(held)) return undefined;
    const stats = lstatSync(held, { bigint: true });
    const entry = { identity: `${stats.ino}:${stats.birthtimeNs}`, mode: Number(stats.mode) & 0o777 };
    if (stats.isSymbolicLink()) return { ...entry, link: readlinkSync(held) };
    if (!stats.isFile() || stats.size > 2 ** 20) return entry;
    try {
      const flag = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
      return { ...entry, text: readFileSync(held, { encoding: "latin1", flag: flag as unknown as string }) };
    } catch {
      return entry;
    }
  });
}

/** `path` and the directories above it, as far as the agent can write them. Outermost first. */
export function stepsTo(path: string, writable: string[]): string[] {
  return isWithinAny(path, writable) ? [...stepsTo(dirname(path), writable), path] : [];
}

export const isLink = (path: string): boolean => entryAt(path)?.isSymbolicLink() === true;
