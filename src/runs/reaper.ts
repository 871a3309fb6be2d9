import { spawn } from "node:child_process";
import { builtFile } from "../host/locations.ts";
import { identify, type KnownProcess } from "../host/processes.ts";
import { isOnTerminal } from "../terminal/streams.ts";

/** A `tree` is a process to kill with all that it started. `modes` are those that the terminal had before it was made raw. */
export type NoteKind = "tree" | "podman" | "modes";

export interface Reaper {
  process: KnownProcess;
  /** Something to see to if this process dies. Returns a function that takes it back. */
  note(kind: NoteKind, value: number | string): () => void;
  /** As `note`, for a process, until it has ended. */
  watch(kind: NoteKind, pid: number, ended: Promise<unknown>): void;
  /** This process has cleaned up by itself, except that Podman may still be removing the container in `removing`. */
  dismiss(removing?: string): void;
}

/** The files that describe a run. `ags exec` has none. */
export interface RunFiles {
  entry: string;
  record: string;
}

export const TERMINAL_FD = 3;
export const FIRST_HELD_FD = 4;

// Each line replaces the last. The end of input is the one sign of a SIGKILL that nothing can suppress.
// While it waits for a removal, the shell lets go of the caller's descriptors, whose readers are waiting for them to close.
// Node speaks through a pipe, or at its exit it would put a terminal back as it found it: raw.
const SCRIPT = `while read -r line; do last=$line; done
case $last in
done) exit;;
/*) exec 2>/dev/null ${TERMINAL_FD}<&-; tries=60
  while [ -e "$last" ] && [ $((tries -= 1)) -gt 0 ]; do sleep 0.05; done
  [ -e "$last" ] || exec rm -f "$3"
  last=;;
esac
"$@" $last 2>&1 | while IFS= read -r line; do printf '%s\\n' "$line"; done >&2`;

/** A waiting shell costs a millisecond, where a second Node would cost twenty-five. It keeps `held` open for the sweeper. */
export function startReaper(run?: RunFiles, held: number[] = []): Reaper {
  const sweeper = [
    process.execPath,
    builtFile("sweeper.cjs"),
    run?.entry ?? "",
    run?.record ?? "",
    String(held.length),
  ];
  const shell = spawn("/bin/sh", ["-c", SCRIPT, "ags-reaper", ...sweeper], {
    stdio: ["pipe", "ignore", "inherit", isOnTerminal() ? 0 : "ignore", ...held],
    env: { PATH: "/usr/bin:/bin" },
    cwd: "/",
    detached: true,
  });
  shell.on("error", () => {}).stdin?.on("error", () => {});
  const notes = new Set<string>();
  const tell = (): unknown => shell.stdin?.writable && shell.stdin.write(`${[...notes].join(" ")}\n`);
  const note: Reaper["note"] = (kind, value) => {
    notes.add(`${kind}:${value}`);
    tell();
    return () => void (notes.delete(`${kind}:${value}`) && tell());
  };
  return {
    process: identify(shell.pid ?? 0),
    note,
    watch(kind, pid, ended) {
      const forget = note(kind, pid);
      ended.then(forget, forget);
    },
    dismiss: (removing = "done") => void shell.stdin?.end(`${removing}\n`),
  };
}
