import type { ChildProcess } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { filesIn, smallFile } from "./files.ts";

/** The fields of /proc/PID/stat that follow the name. */
const statOf = (pid: number): string[] =>
  procFile(pid, "stat")
    .replace(/^.*\) /s, "")
    .split(" ");

/** One letter, such as S for sleeping and T for stopped. Empty once it has gone. */
export const stateOf = (pid: number): string => statOf(pid)[0] ?? "";
export const parentOf = (pid: number): number => Number(statOf(pid)[1]);
export const groupOf = (pid: number): number => Number(statOf(pid)[2]);

/** Tells a process from a later one with the same ID. Undefined once it has ended. */
export function startTimeOf(pid: number): string | undefined {
  const fields = statOf(pid);
  // The first thread shows as a zombie if it ends before the others.
  return fields[0] === "Z" && fields[17] === "1" ? undefined : fields[19];
}

/** One process, which no later one can pass for, even after a restart of the machine. */
export interface KnownProcess {
  pid: number;
  startTime: string | undefined;
  boot: string;
}

let thisBoot: string | undefined;
function bootId(): string {
  thisBoot ??= smallFile("/proc/sys/kernel/random/boot_id");
  return thisBoot;
}

export const identify = (pid: number): KnownProcess => ({ pid, startTime: startTimeOf(pid), boot: bootId() });
export const isRunning = ({ pid, startTime, boot }: KnownProcess): boolean =>
  startTime !== undefined && boot === bootId() && startTimeOf(pid) === startTime;

/** Oldest first. */
export function childrenOf(pid: number): number[] {
  const lists = filesIn(`/proc/${pid}/task`).map((thread) => procFile(pid, `task/${thread}/children`));
  return (lists.join(" ").match(/\d+/g) ?? []).map(Number);
}

/** Those that have not ended. */
export function descendantsOf(pid: number): number[] {
  return childrenOf(pid).flatMap((child) => (startTimeOf(child) ? [child, ...descendantsOf(child)] : []));
}

export function killTree(pid: number): void {
  // Stopped first, so that it starts nothing new meanwhile.
  signalProcess(pid, "SIGSTOP");
  for (const child of childrenOf(pid)) killTree(child);
  signalProcess(pid, "SIGKILL");
}

export function signalProcess(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has ended already.
  }
}

/** Never signals a later process that has been given the same ID. */
export function signalKnown(known: KnownProcess | undefined, signal: NodeJS.Signals): void {
  if (known && isRunning(known)) signalProcess(known.pid, signal);
}

/** Just after a failed spawn, Node's own `kill` would signal process 0: this whole process group. */
export function signalChild(child: ChildProcess | undefined, signal: NodeJS.Signals): void {
  if (child?.pid) child.kill(signal);
}

export function everyProcess(): number[] {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map(Number);
}

/** Empty once the process has ended, or where it is another user's. */
export function procFile(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return "";
  }
}
