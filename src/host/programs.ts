import { type ChildProcess, execFile, type StdioOptions, spawn } from "node:child_process";
import { accessSync, constants, existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import { AgsError } from "../handoff/errors.ts";
import { builtFile, isWithin, isWithinAny, realPath } from "./locations.ts";

export type Environment = Record<string, string | undefined>;

export function pickEnvironment(names: RegExp): Record<string, string> {
  return Object.fromEntries(
    Object.keys(process.env)
      .filter((name) => names.test(name))
      .map((name) => [name, process.env[name] as string]),
  );
}

function isInAny(path: string, directories: string[]): boolean {
  return isWithinAny(path, directories) || isWithinAny(realPath(path), directories);
}

const trustedPaths = new WeakMap<string[], string[]>();

/** PATH less every entry that the agent could put a program in. A launch asks several times. */
export function trustedPath(writable: string[]): string[] {
  const entries = `${process.env.PATH ?? ""}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin`.split(":");
  const trusted =
    trustedPaths.get(writable) ??
    [...new Set(entries)].filter((entry) => isAbsolute(entry) && !isInAny(entry, writable));
  trustedPaths.set(writable, trusted);
  return trusted;
}

export function findProgram(name: string, writable: string[] = []): string | undefined {
  const candidates = isAbsolute(name) ? [name] : trustedPath(writable).map((entry) => join(entry, name));
  return candidates.find((path) => isExecutable(path) && !isInAny(path, writable));
}

export function requireProgram(name: string, writable: string[], hint: string): string {
  const program = findProgram(name, writable);
  if (program) return program;
  if (!findProgram(name)) throw new AgsError(`${name} is not installed, or is not on PATH`, hint);
  throw new AgsError(`${name} lies in a directory that the agent could write`, "install it outside the workspace");
}

function isExecutable(path: string): boolean {
  try {
    if (!existsSync(path)) return false;
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export interface Outcome {
  ok: boolean;
  stdout: string;
  stderr: string;
}

/** Runs a program whose output holds no secret, away from the workspace. */
export function capture(program: string, args: string[], env: Environment, timeout = 0): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { env, timeout, cwd: "/", maxBuffer: 2 ** 28 }, (error, stdout, stderr) => {
      if (typeof error?.code === "string") reject(error);
      else resolve({ ok: !error, stdout, stderr });
    });
    child.stdin?.end();
  });
}

/** Starts one of ags's own programs in its own session, where the terminal's signals do not reach it. */
export function spawnOwn(name: string, fds: number[], env: Environment = {}): ChildProcess {
  const stdio: StdioOptions = ["ignore", "ignore", "ignore", "ipc", ...fds];
  return spawn(process.execPath, [builtFile("helper.cjs"), `${name}.cjs`], {
    stdio,
    env,
    cwd: "/",
    detached: true,
  });
}

/** The first descriptor that `spawnOwn` passes. */
export const FIRST_OWN_FD = 4;

/** For a helper's main file: it ends with its launcher, and SIGUSR1 opens no debugger on it. */
export function endWithLauncher(): void {
  process.on("disconnect", () => process.exit());
  process.on("SIGUSR1", () => {});
}

/** For commands that mount nothing: an earlier agent may have written the current directory. */
export function likelyWritable(): string[] {
  const here = process.cwd();
  // These cannot have been a workspace.
  return [homedir(), "/usr/bin", "/usr/local/bin"].some((path) => isWithin(path, here)) ? [] : [here];
}
