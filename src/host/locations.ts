import { closeSync, existsSync, lstatSync, mkdirSync, openSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { AgsError } from "../handoff/errors.ts";

export const SYSTEM_CONFIG = "/etc/ags";
export const uid: number = process.getuid?.() ?? 0;

/** A file that was built with ags. Every bundle lies in the same directory. */
export function builtFile(name: string): string {
  return join(__dirname, name);
}

const XDG_DEFAULTS = { CONFIG: ".config", DATA: ".local/share", STATE: ".local/state" };

export function xdgHome(kind: keyof typeof XDG_DEFAULTS): string {
  const chosen = process.env[`XDG_${kind}_HOME`] ?? "";
  return isAbsolute(chosen) ? chosen : defaultXdgHome(kind);
}

export function defaultXdgHome(kind: keyof typeof XDG_DEFAULTS): string {
  return join(homedir(), XDG_DEFAULTS[kind]);
}

export const userConfig = (): string => join(xdgHome("CONFIG"), "ags");
export const dataDirectory = (): string => join(xdgHome("DATA"), "ags");
export const stateDirectory = (): string => join(xdgHome("STATE"), "ags");
export const logDirectory = (): string => join(stateDirectory(), "logs");

/** cron, sudo and system services have no XDG_RUNTIME_DIR. */
export function runtimeDirectory(): string {
  const base = [process.env.XDG_RUNTIME_DIR ?? "", uid === 0 ? "/run" : `/run/user/${uid}`].find(
    (path) => isAbsolute(path) && existsSync(path) && lstatSync(realPath(path)).uid === uid,
  );
  return base ? join(base, "ags") : `/tmp/ags-${uid}`;
}

/** Under /tmp, another user could have made the directory first. */
export function assertPrivate(directory: string): void {
  const stats = lstatSync(directory);
  if (!stats.isDirectory() || stats.uid !== uid || stats.mode & 0o077) {
    throw new AgsError(`${directory} is not a private directory of yours`, "remove it, or set XDG_RUNTIME_DIR");
  }
}

export function makePrivateDirectory(directory: string): string {
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  return directory;
}

export function resolveWithHome(base: string, path: string): string {
  return resolve(
    base,
    path.replace(/^~(?=\/)/, () => homedir()),
  );
}

/** The real path of something that may not exist yet. */
export function realPath(path: string): string {
  try {
    if (existsSync(path)) return realpathSync.native(path);
  } catch {
    // Unreadable: its parent decides.
  }
  return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path));
}

/** Opens a path only to name it, which needs no right to read it. */
export const O_PATH = 0o10000000;

/**
 * Holds `path` open while `use` runs, and gives it a name that no rename or link can redirect.
 * Undefined if the path is gone or has a link in it.
 */
export function atRealPath<Result>(path: string | Buffer, use: (held: string) => Result): Result | undefined {
  if (!existsSync(path)) return undefined;
  const fd = openSync(path, O_PATH);
  try {
    const held = `/proc/self/fd/${fd}`;
    return readlinkSync(held, "buffer").equals(Buffer.from(path)) ? use(held) : undefined;
  } finally {
    closeSync(fd);
  }
}

export function isWithin(path: string, directory: string): boolean {
  return path === directory || path.startsWith(directory === "/" ? "/" : `${directory}/`);
}

export function isWithinAny(path: string, directories: string[]): boolean {
  return directories.some((directory) => isWithin(path, directory));
}
