// After a run, looks for its direct secrets in the files that it wrote. In the stored state's text files they are
// overwritten with as many stars, so that a session still resumes. Any other file is only named.
import { closeSync, constants, openSync, readlinkSync, readSync, writeSync } from "node:fs";
import { ANCHOR_BYTES, anchorAt, anchorOf, anchorOffset, hashOf, type SecretMark } from "../handoff/secret-marks.ts";
import { entryAt } from "../host/files.ts";
import { asPath, fromBytes } from "../workspace/bytes.ts";
import { treeOf } from "../workspace/git/stamps.ts";

export interface LeftSecrets {
  /** The variables that were overwritten somewhere. */
  overwritten: string[];
  /** The files that still hold one, each with the variables' names. */
  named: [path: string, names: string[]][];
  /** The largest files, if there was no time to search them whole. */
  skipped: string[];
}

const CHUNK_BYTES = 1024 * 1024;
/** A build can write gigabytes, and a sparse file of any size costs the agent nothing. */
const MOST_MS = { state: 10_000, others: 2000 };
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
  // The four bytes at each place are kept as one number, which is several times as fast as reading them anew.
  let word = 0;
  for (let end = from; end < bytes.length; end++) {
    word = (word >>> 8) | ((bytes[end] as number) << 24);
    if (isAnchor[anchorOf(word)] && end - from >= ANCHOR_BYTES - 1) return end - (ANCHOR_BYTES - 1);
  }
  return -1;
}

/** `since` is when the run began. Each group of `others` has its own time, so that a full cache cannot take the workspace's. */
export function findLeftSecrets(
  marks: SecretMark[],
  since: number,
  state: string | undefined,
  others: string[][],
  mostMs = MOST_MS,
): LeftSecrets {
  const left: LeftSecrets = { overwritten: [], named: [], skipped: [] };
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES + Math.max(...marks.map(({ length }) => length)));
  const search = (roots: string[], mayWrite: boolean, mostMs: number): void => {
    const changed = [...new Set(treeOf(roots, NOT_SEARCHED).files)].flatMap((path) => {
      const stats = entryAt(asPath(path));
      return stats?.isFile() && stats.ctimeMs >= since ? { path, size: stats.size } : [];
    });
    const deadline = Date.now() + mostMs;
    for (const { path } of changed.sort((one, other) => one.size - other.size)) {
      const { names, isOverwritten } =
        Date.now() < deadline ? searchFile(path, marks, buffer, mayWrite, deadline) : NOTHING;
      if (isOverwritten) left.overwritten = [...new Set([...left.overwritten, ...names])];
      else if (names.length > 0) left.named.push([fromBytes(path), names]);
      if (Date.now() >= deadline) left.skipped.push(fromBytes(path));
    }
  };
  search(state ? [state] : [], true, mostMs.state);
  for (const roots of others) search(roots, false, mostMs.others);
  return left;
}

const NOTHING = { names: [], isOverwritten: false };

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
  deadline: number,
): { names: string[]; isOverwritten: boolean } {
  const writable = mayWrite ? openExactly(path, constants.O_RDWR) : undefined;
  const fd = writable ?? openExactly(path, constants.O_RDONLY);
  if (fd === undefined) return NOTHING;
  try {
    const found: [number, SecretMark][] = [];
    let isText = true;
    // Each read overlaps the next by the longest secret.
    for (
      let position = 0, length = buffer.length;
      length > CHUNK_BYTES && Date.now() < deadline;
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
