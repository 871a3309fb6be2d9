import { existsSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { RUN_FILES } from "../broker/protocol.ts";
import { AgsError, errorCode, usageError } from "../handoff/errors.ts";
import { quoted } from "../handoff/text.ts";
import { writeWhole } from "../host/files.ts";
import { assertPrivate, makePrivateDirectory, runtimeDirectory } from "../host/locations.ts";
import { startTimeOf } from "../host/processes.ts";
import type { Podman } from "../podman/podman.ts";

/** What other commands, and the sweeper, know of a run. It holds no value. */
export interface Run {
  name: string;
  /** The agent or harness. */
  agent: string;
  workspace: string;
  network: "closed" | "open";
  started: string;
  directory: string;
  container: string;
  /** The file that says what is still to be done in its workspace. */
  record: string;
  /** What `ags state` must not remove while it runs. */
  store: string;
  home?: string;
  podman: Podman;
  launcher: { pid: number; startTime: string | undefined };
}

const RECORD = "run.json";
const MAX_SOCKET_PATH = 107;
/** How long a launcher may take between making a run's directory and writing its record. */
const CLAIM_MS = 5000;

export const runDirectory = (name: string): string => join(runtimeDirectory(), name);
export const controlSocket = (run: Pick<Run, "directory">): string => join(run.directory, RUN_FILES.control);
export const initPidFile = (run: Run): string => join(run.directory, "init.pid");
export const isLive = ({ launcher }: Run): boolean => startTimeOf(launcher.pid) === launcher.startTime;

export function readRun(directory: string): Run | undefined {
  try {
    return JSON.parse(readFileSync(join(directory, RECORD), "utf8"));
  } catch {
    return undefined;
  }
}

export function writeRun(run: Run): void {
  writeWhole(join(run.directory, RECORD), JSON.stringify(run));
}

/** Making the directory is what takes the name. False if a dead run's leftovers are in the way. */
export function claimDirectory(name: string): boolean {
  assertPrivate(makePrivateDirectory(runtimeDirectory()));
  const directory = runDirectory(name);
  if (Buffer.byteLength(controlSocket({ directory })) > MAX_SOCKET_PATH) {
    throw new AgsError(`${directory} is too long a path for a socket`, "use a shorter --name or XDG_RUNTIME_DIR");
  }
  try {
    mkdirSync(directory, { mode: 0o700 });
    return true;
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw error;
  }
  const holder = readRun(directory);
  if (holder ? !isLive(holder) : Date.now() - statSync(directory).mtimeMs > CLAIM_MS) return false;
  throw new AgsError(`a run named ${name} is already going`, `choose another --name, or run: ags stop ${name}`);
}

/** Oldest first, dead ones included. */
export function recordedRuns(): Run[] {
  const base = runtimeDirectory();
  if (!existsSync(base)) return [];
  assertPrivate(base);
  const runs = readdirSync(base).flatMap((name) => readRun(join(base, name)) ?? []);
  return runs.sort((one, other) => (one.started < other.started ? -1 : 1));
}

/** Without a name: the only run, or the only one in this directory. */
export function chooseRun(name: string | undefined): Run {
  const runs = recordedRuns().filter(isLive);
  const named = runs.filter((run) => name === undefined || run.name === name);
  const [run, ...others] = named.length > 1 ? named.filter(({ workspace }) => workspace === process.cwd()) : named;
  if (run && others.length === 0) return run;
  const hint = runs.length > 0 ? `name one of: ${runs.map((live) => live.name).join(", ")}` : "`ags ps` lists runs";
  if (named.length > 1) throw usageError("several runs are going", hint);
  throw new AgsError(name === undefined ? "no run is going" : `no run named ${quoted(name)} is going`, hint, 1);
}
