import { spawn } from "node:child_process";
import { builtFile } from "../host/locations.ts";
import type { Run } from "./runs.ts";

export interface Reaper {
  /** Until `ended`, this process is to be stopped if the launcher dies. */
  watch(role: "vault" | "podman", pid: number, ended: Promise<unknown>): void;
  /** The launcher has cleaned up by itself. */
  dismiss(): void;
}

// Each line replaces the last. The end of input is the one sign of a SIGKILL that nothing can suppress.
// Node speaks through a pipe, or at its exit it would put a terminal back as it found it: raw.
const SCRIPT = `while read -r line; do last=$line; done
[ "$last" = done ] || "$@" $last 2>&1 | while IFS= read -r line; do printf '%s\\n' "$line"; done >&2`;

/** A waiting shell costs a millisecond, where a second Node would cost twenty-five. It keeps `held` open for the sweeper. */
export function startReaper(run: Run, held: number[]): Reaper {
  const args = [
    "-c",
    SCRIPT,
    "ags-reaper",
    process.execPath,
    builtFile("sweeper.cjs"),
    run.directory,
    run.record,
    String(held.length),
  ];
  const shell = spawn("/bin/sh", args, {
    stdio: ["pipe", "ignore", "inherit", ...held],
    env: {},
    cwd: "/",
    detached: true,
  });
  shell.on("error", () => {}).stdin?.on("error", () => {});
  const watched = new Set<string>();
  const tell = (): unknown => shell.stdin?.writable && shell.stdin.write(`${[...watched].join(" ")}\n`);
  return {
    watch(role, pid, ended) {
      const forget = (): unknown => watched.delete(`${role}:${pid}`) && tell();
      watched.add(`${role}:${pid}`);
      tell();
      ended.then(forget, forget);
    },
    dismiss: () => void shell.stdin?.end("done\n"),
  };
}
