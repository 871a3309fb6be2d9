// Which runs there are. Each has a directory of its name in the runtime directory, and an entry on disk, which is
// still there when a logout has removed the first.
import { existsSync, mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { RUN_FILES } from "../broker/protocol.ts";
import { AgsError, errorCode, usageError } from "../handoff/errors.ts";
import { quoted } from "../handoff/text.ts";
import { filesIn, writeWhole } from "../host/files.ts";
import { assertPrivate, isWithin, makePrivateDirectory, runtimeDirectory, stateDirectory } from "../host/locations.ts";
import { isRunning, type KnownProcess } from "../host/processes.ts";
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
  launcher: KnownProcess;
  reaper?: KnownProcess;
  /** The container's first process, once there is one. */
  init?: KnownProcess;
}

const VERSION = 1;
const MAX_SOCKET_PATH = 107;
/** How long a launcher may take between making a run's directory and describing the run in it. */
const CLAIM_MS = 5000;

const entriesDirectory = (): string => join(stateDirectory(), "runs");
const descriptionIn = (directory: string): string => join(directory, "run.json");

export const runDirectory = (name: string): string => join(runtimeDirectory(), name);
export const entryOf = (container: string): string => join(entriesDirectory(), `${container}.json`);
export const controlSocket = (run: Pick<Run, "directory">): string => join(run.directory, RUN_FILES.control);
export const initPidFile = (run: Run): string => join(run.directory, "init.pid");
export const isLive = ({ launcher }: Run): boolean => isRunning(launcher);

export function readRun(file: string): Run | undefined {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch {
    return undefined;
  }
}

export function writeRun(run: Run): void {
  const text = JSON.stringify({ version: VERSION, ...run });
  writeWhole(descriptionIn(run.directory), text);
  makePrivateDirectory(entriesDirectory());
  writeWhole(entryOf(run.container), text);
}

export const removeEntry = (run: Run): void => rmSync(entryOf(run.container), { force: true });

/** Making the directory is what takes the name. Returns the dead run whose leftovers are in the way, if there is one. */
export function claimName({ name, directory }: Run): Run | undefined {
  assertPrivate(makePrivateDirectory(runtimeDirectory()));
  if (Buffer.byteLength(controlSocket({ directory })) > MAX_SOCKET_PATH)
    throw new AgsError(`${directory} is too long a path for a socket`, "use a shorter --name or XDG_RUNTIME_DIR");
  const taken = new AgsError(`a run named ${name} is already going`, `choose another --name, or run: ags stop ${name}`);
  if (entries().some((other) => other.name === name && isLive(other))) throw taken;
  try {
    return void mkdirSync(directory, { mode: 0o700 });
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw error;
  }
  const holder = readRun(descriptionIn(directory));
  if (holder && !isLive(holder)) return holder;
  if (holder || Date.now() - statSync(directory).mtimeMs < CLAIM_MS) throw taken;
  rmSync(directory, { recursive: true, force: true });
  return void mkdirSync(directory, { mode: 0o700 });
}

/** Leaves alone a new run that has taken the name since. */
export function releaseName({ directory, container, launcher }: Run): void {
  const holder = readRun(descriptionIn(directory));
  if (holder ? holder.container === container : launcher.pid === process.pid)
    rmSync(directory, { recursive: true, force: true });
}

const entries = (): Run[] =>
  filesIn(entriesDirectory()).flatMap(
    (name) => (name.endsWith(".json") && readRun(join(entriesDirectory(), name))) || [],
  );

/** Those that nothing is left to clean up after, as when the machine lost power, or a service manager killed all. */
export const abandonedRuns = (): Run[] =>
  entries().filter((run) => !isLive(run) && !(run.reaper && isRunning(run.reaper)));

/** Oldest first, dead ones included. */
export function recordedRuns(): Run[] {
  const base = runtimeDirectory();
  if (existsSync(base)) assertPrivate(base);
  const named = filesIn(base).flatMap((name) => readRun(descriptionIn(join(base, name))) ?? []);
  const runs = new Map([...named, ...entries()].map((run) => [run.container, run]));
  return [...runs.values()].sort((one, other) => (one.started < other.started ? -1 : 1));
}

/** A killed launcher's container counts for as long as it is still running. */
export function isOnlyRunOfItsAgent({ agent, container }: Run): boolean {
  const others = recordedRuns().filter((other) => other.agent === agent && other.container !== container);
  return !others.some((other) => isLive(other) || (other.init && isRunning(other.init)));
}

/** Without a name: the only run, or the only one whose workspace this directory is in. */
export function chooseRun(name: string | undefined): Run {
  const runs = recordedRuns().filter(isLive);
  const named = runs.filter((run) => name === undefined || run.name === name);
  const [run, ...others] =
    named.length > 1 ? named.filter(({ workspace }) => isWithin(process.cwd(), workspace)) : named;
  if (run && others.length === 0) return run;
  const hint = runs.length > 0 ? `name one of: ${runs.map((live) => live.name).join(", ")}` : "`ags ps` lists runs";
  if (named.length > 1) throw usageError("several runs are going", hint);
  throw new AgsError(name === undefined ? "no run is going" : `no run named ${quoted(name)} is going`, hint, 1);
}
