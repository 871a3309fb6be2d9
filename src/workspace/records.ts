// A record of each run whose work on the workspace is unfinished. It is on disk, not in the runtime directory, so that
// the sweeper or the next launch can finish that work after a kill, a logout or a power cut.
import { readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { AgsError } from "../handoff/errors.ts";
import { filesIn, writeWhole } from "../host/files.ts";
import { dataDirectory, isWithin, makePrivateDirectory } from "../host/locations.ts";
import { isRunning, type KnownProcess } from "../host/processes.ts";
import type { Podman } from "../podman/podman.ts";
import { toBytes } from "./bytes.ts";
import type { PrivateRepository } from "./git/private-repository.ts";
import type { Git } from "./git/run-git.ts";
import { lastingIdentity } from "./hostile-files.ts";
import type { PrivateCopy } from "./private-copies.ts";

const VERSION = 1;

/** What a run's mounts keep from its agent, and what else was there before the agent started. */
export interface Guards {
  repositories: PrivateRepository[];
  /** The lasting identity of each path that a mount covers. */
  covered: Record<string, string>;
  /** Those of them that the host would obey without the user going there. */
  critical: string[];
  /** What must not appear: each would make the user's git take a launch directory for a repository of the agent's. */
  forbidden: string[];
  /** The submodules' directories. */
  gitlinks: string[];
  copies: (PrivateCopy & { isSubmodule: boolean })[];
  /** The empty files and directories that ags made to mount on, outermost first. */
  placeholders: string[];
  /** Fingerprints by Latin-1 path: of what git obeys in repositories that no mount covers, and of files that host tools run. */
  gitParts: Record<string, string>;
  hostRunFiles: Record<string, string>;
}

export interface RunRecord {
  file: string;
  /** A `running` agent may have written anything. Once it is gone the run is `ending`, until its files are `checked`. */
  phase: "starting" | "running" | "ending" | "checked";
  /** Its directories are no longer where they were, and could not be found. */
  isLost?: boolean;
  launcher: KnownProcess;
  podman: Podman;
  container: string;
  image: string;
  /** Its place in the runtime directory, which may be gone. */
  runDirectory: string;
  git?: Git;
  store: string;
  workspace: string;
  /** The directories that the agent can write. */
  roots: { path: string; identity: string | undefined }[];
  guards?: Guards;
}

export const recordsDirectory = (): string => join(dataDirectory(), "unfinished");
export const recordFileOf = (container: string): string => join(recordsDirectory(), `${container}.json`);
export const hasLauncher = ({ launcher }: RunRecord): boolean => isRunning(launcher);

export function saveRecord(record: RunRecord, flush = false): void {
  makePrivateDirectory(dirname(record.file));
  writeWhole(record.file, JSON.stringify({ ...record, version: VERSION }), { flush });
}

export const removeRecord = ({ file }: RunRecord): void => rmSync(file, { force: true });

/** Undefined if it is gone, or a power cut caught it before its agent could start. */
export function readRecord(file: string): RunRecord | undefined {
  let record: RunRecord & { version: number };
  try {
    record = JSON.parse(readFileSync(file, "utf8"));
  } catch {
    return undefined;
  }
  if (record.version === VERSION) return { ...record, file };
  throw new AgsError(`a newer ags left ${file}`, "upgrade ags");
}

export function recordsIn(directory: string): RunRecord[] {
  const names = filesIn(directory).filter((name) => name.endsWith(".json"));
  return names.flatMap((name) => readRecord(join(directory, name)) ?? []);
}

export const rootsOf = ({ roots }: RunRecord): string[] => roots.map(({ path }) => path);

export const overlaps = (paths: string[], others: string[]): boolean =>
  paths.some((path) => others.some((other) => isWithin(path, other) || isWithin(other, path)));

/** The other runs that work on some of the same files. */
export function neighboursOf(record: RunRecord): RunRecord[] {
  return recordsIn(dirname(record.file)).filter(
    (other) =>
      other.file !== record.file &&
      !other.isLost &&
      (other.store === record.store || overlaps(rootsOf(record), rootsOf(other))),
  );
}

export const isInPlace = ({ path, identity }: RunRecord["roots"][number]): boolean =>
  lastingIdentity(path) === identity;

/** The record as it would be had the run been launched where its directories are now. They are sought among `places`. */
export function relocated(record: RunRecord, places: () => string[]): RunRecord {
  let moved = record;
  for (const at of record.roots.keys()) {
    const root = moved.roots[at];
    const now = root && !isInPlace(root) && places().find((path) => lastingIdentity(path) === root.identity);
    if (!now) continue;
    const rename = (text: string): string => {
      for (const [from, to] of [
        [root.path, now],
        [toBytes(root.path), toBytes(now)],
      ] as [string, string][])
        if (isWithin(text, from)) return to + text.slice(from.length);
      return text;
    };
    moved = withEveryText(moved, rename) as RunRecord;
  }
  return moved;
}

function withEveryText(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === "string") return change(value);
  if (Array.isArray(value)) return value.map((item) => withEveryText(item, change));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [change(key), withEveryText(item, change)]));
}
