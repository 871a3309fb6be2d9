// `ags exec`: a second program in a live run. Podman gives it the container's confinement. The agent may have replaced
// any program in there by now, so it gets no direct value, and all that is read from it is one number.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readlinkSync } from "node:fs";
import type { Duplex } from "node:stream";
import { controlClient } from "../broker/control.ts";
import { CHANNEL_FD, type Entry } from "../handoff/container.ts";
import { AgsError } from "../handoff/errors.ts";
import { TERMINAL_AND_LOCALE } from "../handoff/variables.ts";
import { isWithin } from "../host/locations.ts";
import { everyProcess, identify, isRunning, killTree, procFile, signalChild } from "../host/processes.ts";
import { pickEnvironment } from "../host/programs.ts";
import { podmanFailure } from "../podman/podman.ts";
import { execArguments } from "../podman/run-arguments.ts";
import { closeAtEnd, makeStreams, startJob } from "./attach.ts";
import { Lifetime, signalStatus } from "./lifetime.ts";
import { startReaper } from "./reaper.ts";
import { controlSocket, type Run } from "./registry.ts";

const MOST_START_MS = 30_000;
const PODMAN_FAILURES = [125, 255];

export async function execIn(run: Run, command: string[]): Promise<number> {
  const { environment, runtime, writable } = await controlClient(controlSocket(run))("session", null);
  const { init, podman } = run;
  if (!init || !isRunning(init)) throw new AgsError(`${run.name} is starting or ending`, "try again in a moment");
  const lifetime = new Lifetime();
  return lifetime.run(async () => {
    const reaper = lifetime.own(startReaper, ({ dismiss }) => dismiss());
    const streams = makeStreams(lifetime, reaper, writable);
    closeAtEnd(lifetime, streams);
    const args = [...podman.options, ...execArguments(run.container, runtime, 1 + streams.containerFds.length)];
    const child = lifetime.own(
      () =>
        spawn(podman.program, args, {
          env: podman.env,
          cwd: "/",
          detached: true,
          stdio: ["ignore", "ignore", "pipe", "pipe", ...streams.containerFds],
        }),
      (started) => signalChild(started, "SIGKILL"),
    );
    streams.handedOver();
    let complaint = "";
    child.stderr?.on("data", (text) => {
      complaint = (complaint + text).slice(-2000);
    });
    const exited = once(child, "exit").then(([status, signal]): number => (signal ? signalStatus(signal) : status));
    const channel = (child.stdio[CHANNEL_FD] as Duplex).on("error", () => {});
    const places = streams.open(init.pid, CHANNEL_FD + 1);

    const answered = once(channel, "data", { signal: AbortSignal.timeout(MOST_START_MS) }).catch(() => []);
    const [answer] = await Promise.race([answered, exited.then(() => [])]);
    channel.pause();
    const pid = answer && hostPidOf(String(answer), init.pid);
    if (!pid) throw podmanFailure(`could not start a program in ${run.name}`, complaint);
    const program = lifetime.own(
      () => identify(pid),
      (started) => isRunning(started) && killTree(pid),
    );
    reaper.watch("tree", pid, exited);

    startJob(lifetime, streams, program);
    const directory = isWithin(process.cwd(), run.workspace) ? process.cwd() : run.workspace;
    const entry: Entry = {
      command: command.length > 0 ? command : ["bash"],
      environment: { ...environment, ...pickEnvironment(TERMINAL_AND_LOCALE), PWD: directory },
      directory,
      umask: process.umask(),
      attachment: { streams: places, runtime, signalsGroup: streams.signalsGroup },
    };
    channel.end(JSON.stringify(entry));
    const status = await exited;
    // Podman can lose the status when the container is removed from under it.
    return PODMAN_FAILURES.includes(status) && !isRunning(init) ? signalStatus("SIGKILL") : status;
  });
}

/** The host's ID for the process that has this one in the container. */
function hostPidOf(inside: string, initPid: number): number | undefined {
  const namespace = pidNamespaceOf(initPid);
  return everyProcess()
    .reverse()
    .find(
      (pid) =>
        namespace &&
        pidNamespaceOf(pid) === namespace &&
        /^NSpid:.*\t(\d+)$/m.exec(procFile(pid, "status"))?.[1] === inside,
    );
}

function pidNamespaceOf(pid: number): string | undefined {
  try {
    return readlinkSync(`/proc/${pid}/ns/pid`);
  } catch {
    // It has ended, or is another user's.
    return undefined;
  }
}
