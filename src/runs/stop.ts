import { setTimeout as sleep } from "node:timers/promises";
import { AgsError } from "../handoff/errors.ts";
import { descendantsOf, isRunning, signalProcess } from "../host/processes.ts";
import { isLive, type Run } from "./registry.ts";

const GRACE_MS = 3000;
const LAUNCHER_GRACE_MS = 12_000;

async function comesTrue(isTrue: () => boolean, withinMs: number): Promise<boolean> {
  const deadline = Date.now() + withinMs;
  while (!isTrue() && Date.now() < deadline) await sleep(20);
  return isTrue();
}

export async function stopRun(run: Run): Promise<void> {
  const init = (): number[] => (run.init && isRunning(run.init) ? [run.init.pid] : []);
  const signal = (pids: number[], name: NodeJS.Signals): void => {
    for (const target of pids) signalProcess(target, name);
  };
  const inside = (): number[] => init().flatMap(descendantsOf);
  const isOver = (): boolean => !isLive(run);

  // The init is held. It would leave with the agent, and take along a git that has yet to remove its lock.
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => {});
  signal(init(), "SIGSTOP");
  // The launcher's signal ends a launch that is still starting. After Ctrl-Z, none is acted on until SIGCONT.
  for (const name of ["SIGTERM", "SIGCONT"] as const) signal([run.launcher.pid, ...inside()], name);
  await comesTrue(() => inside().length === 0, GRACE_MS);
  signal(inside(), "SIGKILL");
  signal(init(), "SIGCONT");
  if (await comesTrue(isOver, LAUNCHER_GRACE_MS)) return;
  signal([...init(), run.launcher.pid], "SIGKILL");
  if (await comesTrue(isOver, GRACE_MS)) return;
  throw new AgsError(`${run.name} does not end, even on SIGKILL`, "a disk or a network share may be hanging", 1);
}
