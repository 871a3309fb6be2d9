// The agent's own copy of a file or directory that the host runs programs from. It lasts between runs: each file
// follows the host's until the agent changes it.
import { lstatSync, readFileSync, readlinkSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { entryAt, filesIn, writeWhole } from "../host/files.ts";
import { atRealPath } from "../host/locations.ts";
import { toBytes } from "./bytes.ts";
import { fingerprintOf } from "./fingerprint.ts";
import { copyPlainFile, plainDirectory, removeTree, reopen, stampOf } from "./hostile-files.ts";

export interface PrivateCopy {
  source: string;
  copy: string;
  /** The file, out of the agent's reach, that says what was copied. */
  ledger: string;
}

interface Ledger {
  version: 1;
  /** The stamps that each file had when it was copied, by its path from the top. */
  copied: Record<string, { source: string; copy: string }>;
  /** The stamps of the agent's changes that the user has been told of. */
  told: Record<string, string>;
}

function readLedger({ ledger }: PrivateCopy): Ledger {
  try {
    return JSON.parse(readFileSync(ledger, "utf8"));
  } catch {
    return { version: 1, copied: {}, told: {} };
  }
}

/** The stamp of each file and link at or below `top`, by its path from there. `top` itself is ".". */
function stampsIn(top: string, isSkipped: (name: string) => boolean = () => false): Map<string, string> {
  const stamps = new Map<string, string>();
  const queue = ["."];
  for (const path of queue) {
    const stats = entryAt(join(top, path));
    if (stats?.isFile() || stats?.isSymbolicLink()) stamps.set(path, stampOf(join(top, path)));
    for (const name of stats?.isDirectory() ? filesIn(join(top, path)) : [])
      if (!isSkipped(name)) queue.push(join(path, name));
  }
  return stamps;
}

/** A repository's settings can hold credentials, and git's sample hooks are only clutter. */
const isLeftOut = (name: string): boolean => name === ".git" || name.endsWith(".sample");

/** The paths that the agent has written or removed, and that still differ from the host's. */
function agentsChanges({ source, copy }: PrivateCopy, { copied }: Ledger, stamps: Map<string, string>): string[] {
  const differs = (path: string): boolean =>
    (stamps.has(path) ? fingerprintOf(toBytes(join(copy, path))) : "") !== fingerprintOf(toBytes(join(source, path)));
  const paths = [...new Set([...stamps.keys(), ...Object.keys(copied)])];
  return paths.filter((path) => stamps.get(path) !== copied[path]?.copy && differs(path));
}

/** Only while no agent has the copy mounted. */
export function refreshCopy(subject: PrivateCopy): void {
  const { source, copy } = subject;
  const isDirectory = entryAt(source)?.isDirectory() ?? true;
  const isSameKind = entryAt(copy)?.[isDirectory ? "isDirectory" : "isFile"]() === true;
  if (!isSameKind) removeTree(copy);
  if (isDirectory) reopen(plainDirectory(dirname(copy), basename(copy)));
  const ledger = { ...readLedger(subject), ...(!isSameKind && { copied: {} }) };
  const [sources, copies] = [stampsIn(source, isLeftOut), stampsIn(copy)];
  const own = new Set(agentsChanges(subject, ledger, copies));
  const stale = [...new Set([...sources.keys(), ...Object.keys(ledger.copied)])].filter(
    (path) =>
      !own.has(path) &&
      (sources.get(path) !== ledger.copied[path]?.source || copies.get(path) !== ledger.copied[path]?.copy),
  );
  for (const path of stale) {
    const target = join(copy, path);
    if (path !== ".") plainDirectory(copy, dirname(path));
    removeTree(target);
    delete ledger.copied[path];
    if (sources.has(path) && copyEntry(join(source, path), target))
      ledger.copied[path] = { source: sources.get(path) as string, copy: stampOf(target) };
  }
  if (stale.length > 0) writeWhole(subject.ledger, JSON.stringify(ledger));
}

/** Another run's agent may be able to write the source, and must not make this copy some other file of the user's. */
function copyEntry(from: string, to: string): boolean {
  const copy = (directory: string): boolean => {
    const held = join(directory, basename(from));
    if (!lstatSync(held).isSymbolicLink()) return copyPlainFile(held, to);
    symlinkSync(readlinkSync(held), to);
    return true;
  };
  return atRealPath(dirname(from), copy) ?? false;
}

/** The agent's changes, if any is new since this was last called. */
export function untoldChanges(subject: PrivateCopy): { written: string[]; removed: string[] } | undefined {
  // A repository in the copy is never checked, so it is not offered.
  const [ledger, stamps] = [readLedger(subject), stampsIn(subject.copy, (name) => name.toLowerCase() === ".git")];
  const changes = agentsChanges(subject, ledger, stamps);
  if (changes.every((path) => ledger.told[path] === (stamps.get(path) ?? ""))) return undefined;
  const told = Object.fromEntries(changes.map((path) => [path, stamps.get(path) ?? ""]));
  writeWhole(subject.ledger, JSON.stringify({ ...ledger, told }));
  return { written: changes.filter((path) => stamps.has(path)), removed: changes.filter((path) => !stamps.has(path)) };
}
