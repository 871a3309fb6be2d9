import { spawn } from "node:child_process";
import { once } from "node:events";
import { killTree } from "../../host/processes.ts";

/** How to run one machine's git. Plain data, so that the sweeper can use it too. */
export interface Git {
  program: string;
  /** The variables that tell git where the user's own settings are. */
  env: Record<string, string>;
}

export interface GitCall {
  /** Text for stdin, or an open file. */
  input?: string | number;
  /** An open file for stdout. */
  output?: number;
  env?: Record<string, string>;
  cwd?: string;
  /** For work on objects, which takes as long as they are large. */
  isLong?: boolean;
}

export const SHORT_CALL_MS = 30_000;
export const LONG_CALL_MS = 600_000;
/** Room for an index of about two and a half million entries. */
export const MOST_OUTPUT_BYTES = 256 * 1024 * 1024;

/** Whatever the repository's settings say, git starts no hook or monitor for ags. */
const SETTINGS = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=false",
  // Since git 2.55, hooks can be settings as well as files.
  "hook.reference-transaction.enabled=false",
  "hook.post-index-change.enabled=false",
  // What ags records as carried must still be there after a power cut.
  "core.fsync=committed,reference,index",
  "core.fsyncMethod=batch",
].flatMap((setting) => ["-c", setting]);

const ENVIRONMENT = {
  PATH: "/usr/bin:/bin",
  LC_ALL: "C",
  // A partial clone would fetch whichever object the agent names, with the user's credentials.
  GIT_ALLOW_PROTOCOL: "none",
  GIT_NO_LAZY_FETCH: "1",
  GIT_NO_REPLACE_OBJECTS: "1",
  GIT_LITERAL_PATHSPECS: "1",
  // The name in the reflog.
  GIT_COMMITTER_NAME: "ags",
  GIT_COMMITTER_EMAIL: "ags@localhost",
};

/**
 * Returns git's output, or undefined if git failed. Input and output are Latin-1, which keeps every byte,
 * because the names of files and refs need not be UTF-8.
 */
export async function runGit(git: Git, args: string[], call: GitCall = {}): Promise<string | undefined> {
  const { input = "", output = "pipe", cwd = "/" } = call;
  // In its own session, git finishes its step and removes its locks even if ags is interrupted or killed.
  const child = spawn(git.program, [...SETTINGS, ...args], {
    env: { ...ENVIRONMENT, ...git.env, ...call.env },
    cwd,
    detached: true,
    stdio: [typeof input === "number" ? input : input ? "pipe" : "ignore", output, "ignore"],
  });
  const giveUp = (): void => {
    if (child.pid) killTree(child.pid);
    child.stdout?.destroy();
  };
  const timer = setTimeout(giveUp, call.isLong ? LONG_CALL_MS : SHORT_CALL_MS);
  const chunks: Buffer[] = [];
  let length = 0;
  child.stdout?.on("data", (chunk: Buffer) => {
    chunks.push(chunk);
    length += chunk.length;
    if (length > MOST_OUTPUT_BYTES) giveUp();
  });
  child.stdin?.on("error", () => {}).end(input, "latin1");
  const [status] = await once(child, "close").finally(() => clearTimeout(timer));
  return status === 0 && length <= MOST_OUTPUT_BYTES ? Buffer.concat(chunks).toString("latin1") : undefined;
}

export const asLines = (lines: string[]): string => lines.map((line) => `${line}\n`).join("");
export const linesOf = (output = ""): string[] => output.split("\n").slice(0, -1);
