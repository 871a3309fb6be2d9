import { createHash } from "node:crypto";
import { readdirSync, readlinkSync } from "node:fs";
import { entryAt } from "../host/files.ts";
import { asPath } from "./bytes.ts";
import { plainBytes, stampOf } from "./hostile-files.ts";

/**
 * Stands for what is at a Latin-1 path: a file's content, a link's target, or all that is in a directory. It goes by
 * content, so that no clock is trusted. Empty if nothing is there.
 */
export function fingerprintOf(path: string): string {
  const stats = entryAt(asPath(path));
  if (!stats) return "";
  const kind = `${stats.mode >> 12} ${stats.isFile() && (stats.mode & 0o111) !== 0} `;
  return createHash("sha256").update(kind).update(contentOf(path), "latin1").digest("base64url");
}

function contentOf(path: string): string {
  const stats = entryAt(asPath(path));
  try {
    if (stats?.isSymbolicLink()) return readlinkSync(asPath(path), "latin1");
    if (!stats?.isDirectory()) return plainBytes(asPath(path)) ?? stampOf(asPath(path));
    const names = readdirSync(asPath(path), "latin1").sort();
    return names.map((name) => `${name}/${fingerprintOf(`${path}/${name}`)}`).join("\0");
  } catch {
    // What cannot be read cannot be shown to be unchanged.
    return String(Math.random());
  }
}

export const fingerprintsOf = (paths: string[]): Record<string, string> =>
  Object.fromEntries(paths.map((path) => [path, fingerprintOf(path)]));
