// After a run, looks for its direct secrets in the files that it wrote. In the stored state's text files they are
// overwritten with as many stars, so that a session still resumes. Any other file is only named.
import { closeSync, constants, openSync, readlinkSync, readSync, writeSync } from "node:fs";
import { ANCHOR_BYTES, anchorAt, anchorOffset, hashOf, type SecretMark } from "../handoff/secret-marks.ts";
import { entryAt } from "../host/files.ts";
import { asPath, fromBytes } from "../workspace/bytes.ts";
import { treeOf } from "../workspace/git/stamps.ts";

export interface LeftSecrets {
  /** The variables that were overwritten somewhere. */
  overwritten: string[];
  /** The files that still hold one, each with the variables' names. */
  named: [path: string, names: string[]][];
}

const CHUNK_BYTES = 1024 * 1024;
/** A sparse file can be any size at no cost to the agent. Past this much, a file is not searched. */
const MOST_BYTES = 1024 * CHUNK_BYTES;
/** Package managers write these by the thousand, and git compresses what it stores. */
const NOT_SEARCHED = /\/(node_modules|\.git)$/;

export function* findMarks(bytes: Buffer, marks: SecretMark[]): Generator<[start: number, mark: SecretMark]> {
  const isAnchor = new Uint8Array(2 ** 16);
  for (const { anchor } of marks) isAnchor[anchor] = 1;
  for (let at = nextAnchor(bytes, 0, isAnchor); at >= 0; at = nextAnchor(bytes, at + 1, isAnchor)) {
    for (const mark of marks.filter(({ anchor }) => anchor === anchorAt(bytes, at))) {
      const start = at - anchorOffset(mark.length);
      const fits = start >= 0 && start + mark.length <= bytes.length;
      if (fits && hashOf(bytes.subarray(start, start + mark.length)) === mark.hash) yield [start, mark];
    }
  }
}

function nextAnchor(bytes: Buffer, from: number, isAnchor: Uint8Array): number {
  for (let at = from; at + ANCHOR_BYTES <= bytes.length; at++) if (isAnchor[anchorAt(bytes, at)]) return at;
  return -1;
}

/** `since` is when the run began. */
export function findLeftSecrets(
  marks: SecretMark[],
  since: number,
  state: string | undefined,
  others: string[],
): LeftSecrets {
  const [overwritten, named] = [new Set<string>(), [] as LeftSecrets["named"]];
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES + Math.max(...marks.map(({ length }) => length)));
  const search = (roots: string[], mayWrite: boolean): void => {
    for (const path of new Set(treeOf(roots, NOT_SEARCHED).files)) {
      const stats = entryAt(asPath(path));
      if (!stats?.isFile() || stats.ctimeMs < since) continue;
      const { names, isOverwritten } = searchFile(path, marks, buffer, mayWrite);
      if (isOverwritten) for (const name of names) overwritten.add(name);
      else if (names.length > 0) named.push([fromBytes(path), names]);
    }
  };
  search(state ? [state] : [], true);
  search(others, false);
  return { overwritten: [...overwritten], named };
}

/** Another run's agent may be swapping links in, so the open file must prove to be the one at `path`. */
function openExactly(path: string, access: number): number | undefined {
  try {
    const fd = openSync(asPath(path), access | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    if (readlinkSync(`/proc/self/fd/${fd}`, "latin1") === path) return fd;
    closeSync(fd);
  } catch {
    // It is gone, or the agent has taken the right away.
  }
  return undefined;
}

function searchFile(
  path: string,
  marks: SecretMark[],
  buffer: Buffer,
  mayWrite: boolean,
): { names: string[]; isOverwritten: boolean } {
  const writable = mayWrite ? openExactly(path, constants.O_RDWR) : undefined;
  const fd = writable ?? openExactly(path, constants.O_RDONLY);
  if (fd === undefined) return { names: [], isOverwritten: false };
  try {
    const found: [number, SecretMark][] = [];
    let isText = true;
    // Each read overlaps the next by the longest secret.
    for (
      let position = 0, length = buffer.length;
      length > CHUNK_BYTES && position < MOST_BYTES;
      position += CHUNK_BYTES
    ) {
      length = readSync(fd, buffer, 0, buffer.length, position);
      const bytes = buffer.subarray(0, length);
      isText &&= !bytes.includes(0);
      for (const [start, mark] of findMarks(bytes, marks)) found.push([position + start, mark]);
    }
    // A database may keep checksums, which stars would break.
    const isOverwritten = isText && writable !== undefined;
    if (isOverwritten) for (const [start, { length }] of found) writeSync(fd, "*".repeat(length), start);
    return { names: [...new Set(found.map(([, { name }]) => name))], isOverwritten };
  } finally {
    closeSync(fd);
  }
}
