import { rmSync } from "node:fs";
import { startTimeOf } from "../host/processes.ts";
import { say, sayFailure } from "../host/terminal.ts";
import type { Plan } from "../plan/plan.ts";
import { removeContainer } from "../podman/remove.ts";
import { WorkspaceGuard } from "../workspace/guard.ts";
import { recordFileOf } from "../workspace/records.ts";
import { storeFor } from "../workspace/store.ts";
import { signalStatus } from "./container.ts";
import { reportLeftSecrets, reportTraffic } from "./exit-report.ts";
import { Namespace } from "./namespace.ts";
import { startReaper } from "./reaper.ts";
import { claimDirectory, type Run, runDirectory, writeRun } from "./runs.ts";
import { type Launch, type Parts, startRun } from "./start-run.ts";
import { sweepDeadRun } from "./sweep.ts";

const PASSED_SIGNALS: NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"];
const SLOW_FINISH_MS = 8000;

/** One try at a launch. It owns every process, descriptor and file of the run, and leaves none behind. */
export async function attempt(launch: Launch): Promise<number> {
  const { plan, podman } = launch;
  const run = describeRun(launch);
  let parts: Parts | undefined;
  let interrupt: (status: number) => void = () => {};
  const interrupted = new Promise<number>((resolve) => {
    interrupt = resolve;
  });
  const onSignal = (signal: NodeJS.Signals): void =>
    parts?.hasStarted ? parts.container?.signal(signal) : interrupt(signalStatus(signal));
  for (const signal of PASSED_SIGNALS) process.on(signal, onSignal);
  if (launch.terminal) process.on("SIGWINCH", () => parts?.hasStarted && parts.container?.resize());

  while (!claimDirectory(run.name)) await sweepDeadRun(run.directory);
  const stop = new AbortController();
  const namespace = new Namespace(podman, plan.writable, () => parts?.container?.initPid);
  const { container, directory: runDirectory } = run;
  const guard = new WorkspaceGuard(plan, { podman, container, runDirectory, image: launch.images.tools });
  parts = { run, reaper: startReaper(run, guard.held), namespace, guard, signal: stop.signal };
  try {
    writeRun(run);
    return await Promise.race([startRun(launch, parts), interrupted]);
  } finally {
    stop.abort();
    await cleanUp(plan, parts);
    for (const signal of PASSED_SIGNALS) process.off(signal, onSignal);
  }
}

function describeRun({ plan, podman, runName }: Launch): Run {
  const id = Math.random().toString(36).slice(2, 8);
  const name = runName ?? `${plan.name}-${id}`;
  const container = runName ? `ags-${name}-${id}` : `ags-${name}`;
  return {
    name,
    agent: plan.name,
    workspace: plan.workspace,
    network: plan.policy.open ? "open" : "closed",
    started: new Date().toISOString(),
    directory: runDirectory(name),
    container,
    record: recordFileOf(container),
    store: storeFor(plan.name, plan.workspace),
    home: plan.home.state,
    podman,
    launcher: { pid: process.pid, startTime: startTimeOf(process.pid) },
  };
}

async function cleanUp(plan: Plan, parts: Parts): Promise<void> {
  const { run, container } = parts;
  parts.secrets?.destroy();
  parts.namespace.close();
  container?.hangUp();
  const summary = parts.broker?.finish();
  if (container && !(container.isRemoved && parts.hasStarted))
    await removeContainer(run.podman, run.container, container.pid);
  if (parts.stoppedBy) sayFailure(parts.stoppedBy);
  await finishWorkspace(parts.guard);
  if (parts.hasStarted) reportLeftSecrets(plan, parts.marks ?? [], Date.parse(run.started));
  const traffic = await summary;
  if (parts.hasStarted) reportTraffic(plan, traffic);
  rmSync(run.directory, { recursive: true, force: true });
  parts.reaper.dismiss();
}

/** Carrying a large fetch can take a while. If the user will not wait, the sweeper goes on with it. */
async function finishWorkspace(guard: WorkspaceGuard): Promise<void> {
  const leave = (): never => process.exit(signalStatus("SIGINT"));
  const notice = setTimeout(() => {
    say("still checking the working files and carrying git's changes; Ctrl-C leaves that to go on in the background");
    process.on("SIGINT", leave);
  }, SLOW_FINISH_MS);
  await guard.finish().finally(() => clearTimeout(notice));
  process.off("SIGINT", leave);
}
