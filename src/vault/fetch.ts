import { spawn } from "node:child_process";
import { once, setMaxListeners } from "node:events";
import { closeSync, fstatSync, openSync } from "node:fs";
import { isatty } from "node:tty";
import pLimit from "p-limit";
import { AgsError, toFailure } from "../handoff/errors.ts";
import { killTree } from "../host/processes.ts";
import type { VaultCall } from "./calls.ts";
import { seal } from "./memfd.ts";

const MAX_PAYLOAD_BYTES = 4 * 1024 * 1024;
const MAX_PARALLEL_CALLS = 16;

export interface Supervision {
  signal: AbortSignal;
  /** Told of each vault program, with a promise of its end. */
  watch?(pid: number, ended: Promise<unknown>): void;
}

/**
 * Runs each call with its stdout on its descriptor, and seals it. Nothing here reads one.
 * Answers with the failures of those that name something which the vault lacks, by key.
 */
export async function fetchAll(
  calls: [VaultCall, fd: number][],
  supervision: Supervision,
): Promise<Map<string, AgsError>> {
  const terminal = calls.some(([call]) => call.mayPrompt) ? openTerminal() : undefined;
  const stop = new AbortController();
  const shared = { ...supervision, signal: AbortSignal.any([supervision.signal, stop.signal]) };
  setMaxListeners(MAX_PARALLEL_CALLS, shared.signal);
  const missing = new Map<string, AgsError>();
  const run = async (call: VaultCall, fd: number, input?: number): Promise<void> => {
    try {
      await fetchOne(call, fd, input, shared);
    } catch (error) {
      // Wrong names are worth listing together. Anything else would fail, or prompt, again.
      if (/no such (item|vault|field)|more than one/.test(toFailure(error).message))
        missing.set(call.key, error as AgsError);
      else throw error;
    }
  };

  // One call unlocks op for the rest. Other programs may each prompt, so a terminal takes them in turn.
  const unlockers = [true, false].map((isOp) => calls.find(([call]) => call.mayPrompt && call.isOp === isOp));
  const alone = calls.filter((entry) => unlockers.includes(entry) || (!entry[0].isOp && terminal !== undefined));
  try {
    for (const [call, fd] of alone) await run(call, fd, terminal);
    const rest = calls.filter((entry) => !alone.includes(entry));
    const limit = pLimit(MAX_PARALLEL_CALLS);
    await Promise.all(rest.map(([call, fd]) => limit(run, call, fd)));
  } finally {
    stop.abort();
    if (terminal) closeSync(terminal);
  }
  return missing;
}

/** Stdin is lent only if it is a terminal: piped input belongs to the agent. */
function openTerminal(): number | undefined {
  try {
    return isatty(0) ? 0 : openSync("/dev/tty", "r+");
  } catch {
    return undefined;
  }
}

async function fetchOne(
  call: VaultCall,
  fd: number,
  terminal: number | undefined,
  { signal, watch }: Supervision,
): Promise<void> {
  signal.throwIfAborted();
  const { program, args, env, cwd } = call;
  const child = spawn(program, args, { env, cwd, stdio: [terminal ?? "ignore", fd, call.isOp ? "pipe" : "inherit"] });
  const exited = once(child, "exit");
  if (child.pid) watch?.(child.pid, exited);

  let stderr = "";
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-16_384);
    // A prompt must be seen; errors are put in ags's words.
    if (terminal !== undefined && !stderr.includes("[ERROR]")) process.stderr.write(text);
  });
  const isTooLarge = (): boolean => fstatSync(fd).size > MAX_PAYLOAD_BYTES;
  const kill = (): void => {
    clearInterval(sizeCheck);
    if (child.pid) killTree(child.pid);
  };
  const sizeCheck = setInterval(() => isTooLarge() && kill(), 10);
  signal.addEventListener("abort", kill);
  try {
    const [status, signalName] = await exited;
    signal.throwIfAborted();
    if (isTooLarge())
      throw new AgsError(`${call.title} is over the limit of 4 MiB`, "move large content to another item");
    if (status !== 0 || fstatSync(fd).size === 0) {
      // A daemon that op started can hold the pipe open.
      if (child.stderr?.readable) await once(child.stderr, "end", { signal: AbortSignal.timeout(200) }).catch(() => {});
      // Some versions of op exit with 0 after a server's error.
      if (status !== 0 || stderr.includes("[ERROR]")) {
        throw call.failure(stderr, signalName ? `was ended by ${signalName}` : `failed with status ${status}`);
      }
    }
    seal(fd);
  } finally {
    clearInterval(sizeCheck);
    signal.removeEventListener("abort", kill);
    child.stderr?.destroy();
  }
}
