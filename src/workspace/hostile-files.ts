// Reading and writing where an agent has been: no link is followed, and no pipe is waited for.
import { randomUUID } from "node:crypto";
import {
  chmodSync,
  closeSync,
  constants,
  copyFileSync,
  fstatSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  type Stats,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { entryAt } from "../host/files.ts";

const MOST_TEXT_BYTES = 16 * 1024 * 1024;

/** A descriptor for the regular file at `path`. Undefined if anything else is there. */
export function openPlainFile(path: string | Buffer): number | undefined {
  if (!entryAt(path)?.isFile()) return undefined;
  try {
    const fd = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    if (fstatSync(fd).isFile()) return fd;
    closeSync(fd);
  } catch {
    // It is unreadable, or was replaced just now.
  }
  return undefined;
}

/** `held` names the open file, whatever happens to `path` meanwhile. */
export function withPlainFile<Result>(
  path: string | Buffer,
  use: (held: string, stats: Stats) => Result,
): Result | undefined {
  const fd = openPlainFile(path);
  if (fd === undefined) return undefined;
  try {
    return use(`/proc/self/fd/${fd}`, fstatSync(fd));
  } finally {
    closeSync(fd);
  }
}

/** A regular file's bytes, as Latin-1. Undefined for anything else, and for a file too large to be settings. */
export function plainBytes(path: string | Buffer): string | undefined {
  return withPlainFile(path, (held, { size }) => (size > MOST_TEXT_BYTES ? undefined : readFileSync(held, "latin1")));
}

/** Copies a regular file to a new name, with its modification time. False if there is no such file. */
export function copyPlainFile(from: string, to: string): boolean {
  const copy = (held: string, { mtimeMs }: Stats): true => {
    copyFileSync(held, to, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
    // Rounded down, because git rereads the files that are as new as its index, and must not miss one.
    const seconds = Math.floor(mtimeMs / 1000);
    lutimesSync(to, seconds, seconds);
    return true;
  };
  return withPlainFile(from, copy) ?? false;
}

/** Changes whenever the file does. It is compared for equality, so it does not depend on the clock's direction. */
export function stampOf(path: string | Buffer): string {
  const stats = entryAt(path);
  return stats ? `${stats.ino}:${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}` : "";
}

/** Stays the same across renames and reboots. Inode numbers are reused at once, so the birth time is part of it. */
export function lastingIdentity(path: string | Buffer): string | undefined {
  try {
    const { ino, birthtimeNs } = lstatSync(path, { bigint: true });
    return `${ino}:${birthtimeNs}`;
  } catch {
    return undefined;
  }
}

// The rest change things. Use them only where no agent is running, since it could swap in a link between two steps.

/** Gives the owner back the rights that an agent may have taken from a directory. */
export function reopen(directory: string | Buffer): void {
  const { mode } = statSync(directory);
  if ((mode & 0o700) !== 0o700) chmodSync(directory, mode | 0o700);
}

/** Half of the kernel's limit on a path. */
const LONGEST_PATH = 2048;

export function removeTree(path: string | Buffer): void {
  const top = Buffer.from(path);
  const child = (directory: Buffer, name: Buffer | string): Buffer =>
    Buffer.concat([directory, Buffer.from("/"), Buffer.from(name)]);
  try {
    rmSync(path, { recursive: true, force: true });
  } catch {
    // The agent has taken rights away, or made directories so deep that no path reaches them. Those move to the top.
    const queue: Buffer[] = [top];
    for (const found of queue) {
      if (!entryAt(found)?.isDirectory()) continue;
      reopen(found);
      const directory = found.length > LONGEST_PATH + top.length / 2 ? child(top, randomUUID()) : found;
      if (directory !== found) renameSync(found, directory);
      for (const name of readdirSync(directory, "buffer")) queue.push(child(directory, name));
    }
    rmSync(path, { recursive: true, force: true });
  }
}

/** Makes each step from `base` a real directory, in place of whatever else is there. */
export function plainDirectory(base: string, relative: string): string {
  return relative.split("/").reduce((parent, name) => {
    const path = join(parent, name);
    if (entryAt(path)?.isDirectory()) reopen(path);
    else {
      rmSync(path, { force: true });
      mkdirSync(path);
    }
    return path;
  }, base);
}

/** Puts `bytes` at `relative` in one step, or with none removes what is there. */
export function replaceFile(base: string, relative: string, bytes: string | undefined): void {
  const path = join(base, relative);
  const draft = join(plainDirectory(base, dirname(relative)), `${randomUUID()}.lock`);
  if (bytes === undefined || entryAt(path)?.isDirectory()) removeTree(path);
  if (bytes === undefined) return;
  writeFileSync(draft, bytes, { encoding: "latin1", flag: "wx" });
  renameSync(draft, path);
}
