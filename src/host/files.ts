import {
  accessSync,
  constants,
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  renameSync,
  type Stats,
  writeFileSync,
} from "node:fs";

/** Empty where the directory is missing or unreadable. */
export function filesIn(directory: string): string[] {
  try {
    return existsSync(directory) ? readdirSync(directory) : [];
  } catch {
    return [];
  }
}

/** What is at `path` itself, link or not. Undefined where nothing is, or the way there is blocked. */
export function entryAt(path: string | Buffer): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** Another process sees the old text or the new, never a part. With `flush`, so does one after a power cut. */
export function writeWhole(path: string, text: string | Buffer, { flush = false, mode = 0o666 } = {}): void {
  writeFileSync(`${path}.${process.pid}`, text, { flush, mode });
  renameSync(`${path}.${process.pid}`, path);
}

/** The text of a small regular file. The agent may have left a pipe or a link in its place. */
export function smallFile(path: string): string {
  try {
    const stats = entryAt(path);
    return stats?.isFile() && stats.size < 1024 * 1024 ? readFileSync(path, "utf8") : "";
  } catch {
    return "";
  }
}

export function mayWrite(directory: string | Buffer): boolean {
  try {
    accessSync(directory, constants.W_OK | constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
