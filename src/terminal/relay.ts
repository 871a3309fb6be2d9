import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { procFile, signalChild, stateOf } from "../host/processes.ts";
import type { StreamTools } from "./streams.ts";
import { bytesWaiting, isWritable } from "./tty.ts";

const LOOK_EVERY_MS = 20;
const IDLE_LOOKS = 5;
/** A terminal holds more than it reports. */
const MOST_UNCOUNTED_BYTES = 256 * 1024;

/**
 * Copies one stream with `cat`. That is as fast as a pipe, takes any kind of descriptor, and goes on while the
 * launcher is busy with git, as the launcher does while a reader is slow.
 */
export class Relay {
  readonly child: ChildProcess;
  /** Resolves with the system's words for why it failed, if it did. A reader that leaves is no failure. */
  readonly ended: Promise<string | undefined>;
  #hasEnded = false;

  constructor({ cat, note }: StreamTools, from: number | "pipe", to: number) {
    // In a session of its own, it outlasts Ctrl-C, and so carries the program's last words.
    this.child = spawn(cat, [], { stdio: [from, to, "pipe"], env: {}, cwd: "/", detached: true });
    const forget = note("tree", this.child.pid ?? "");
    let complaint = "";
    this.child.stdin?.on("error", () => {});
    this.child.stderr?.on("data", (text) => {
      complaint += text;
    });
    this.child.once("exit", () => {
      this.#hasEnded = true;
      forget();
    });
    this.ended = once(this.child, "close").then(
      ([status]) => (status ? complaint.trim().replace(/.*: /s, "") : undefined),
      () => "cat could not be started",
    );
  }

  signal(signal: NodeJS.Signals): void {
    signalChild(this.child, signal);
  }

  /** Ends once all is carried. A process that the program left behind may keep the stream open, so that is not awaited. */
  async finish(from: number, to: number): Promise<string | undefined> {
    const isIdle = (): boolean => stateOf(this.child.pid ?? 0) === "S" && bytesWaiting(from) === 0 && isWritable(to);
    const bytes = (kind: "rchar" | "wchar"): number =>
      Number(new RegExp(`${kind}: (\\d+)`).exec(procFile(this.child.pid ?? 0, "io"))?.[1]);
    // Past this, all that the relay carries was written after the program ended.
    const last = this.#hasEnded ? 0 : bytesWaiting(from) + MOST_UNCOUNTED_BYTES + bytes("rchar");
    const isDone = (): boolean => this.#hasEnded || bytes("wchar") > last;
    for (let idleLooks = 0; this.child.pid && !isDone() && idleLooks < IDLE_LOOKS; ) {
      await Promise.race([this.ended, sleep(LOOK_EVERY_MS)]);
      idleLooks = !this.#hasEnded && isIdle() ? idleLooks + 1 : 0;
    }
    this.signal("SIGKILL");
    return this.ended;
  }
}
