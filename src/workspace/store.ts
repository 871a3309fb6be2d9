// Where the agent's git directories and private copies are kept, for one harness and workspace.
import { createHash } from "node:crypto";
import { closeSync, existsSync, openSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errorCode } from "../handoff/errors.ts";
import { writeWhole } from "../host/files.ts";
import { libc } from "../host/libc.ts";
import { dataDirectory, makePrivateDirectory } from "../host/locations.ts";

/** Short, since every mount's path counts towards a limit. It starts with the last name, for people to recognise. */
export function nameFor(path: string, ...more: string[]): string {
  const label = basename(path.replace(/\/\.git$/, ""))
    .replace(/[^\w-]/g, "")
    .slice(0, 16);
  return `${label || "x"}-${createHash("sha256")
    .update([path, ...more].join("\0"))
    .digest("hex")
    .slice(0, 16)}`;
}

export const storesOf = (harness: string): string => join(dataDirectory(), "workspaces", harness);
export const storeFor = (harness: string, workspace: string): string => join(storesOf(harness), nameFor(workspace));

export function makeStore(store: string, workspace: string): void {
  const label = join(makePrivateDirectory(store), "workspace.json");
  if (!existsSync(label)) writeWhole(label, JSON.stringify({ version: 1, workspace }));
}

const EXCLUSIVE_WITHOUT_WAITING = 2 | 4;

/** Runs that share a store take turns in it. The kernel lets go of the lock if its holder is killed. */
export async function withStoreLock<Result>(store: string, work: () => Promise<Result>): Promise<Result> {
  const fd = openSync(join(makePrivateDirectory(store), "lock"), "a");
  try {
    while (!tryLock(fd)) await sleep(15);
    return await work();
  } finally {
    closeSync(fd);
  }
}

function tryLock(fd: number): boolean {
  try {
    return libc("int flock(int fd, int operation)", fd, EXCLUSIVE_WITHOUT_WAITING) === 0;
  } catch (error) {
    if (errorCode(error) === "EAGAIN") return false;
    throw error;
  }
}
