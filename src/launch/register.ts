// A run's first phase: it takes its name and its ports, and makes what must be there to clean up after it.
import { join } from "node:path";
import { tidyOwnLogin } from "../agents/home.ts";
import type { Handle } from "../handoff/channel.ts";
import type { AgsError } from "../handoff/errors.ts";
import { listen } from "../handoff/listen.ts";
import type { SecretMark } from "../handoff/secret-marks.ts";
import { identify } from "../host/processes.ts";
import { say, sayFailure } from "../host/terminal.ts";
import type { Plan } from "../plan/plan.ts";
import { makeStreams } from "../runs/attach.ts";
import { type Lifetime, signalStatus } from "../runs/lifetime.ts";
import { type Reaper, startReaper } from "../runs/reaper.ts";
import {
  claimName,
  entryOf,
  isOnlyRunOfItsAgent,
  type Run,
  releaseName,
  removeEntry,
  runDirectory,
  writeRun,
} from "../runs/registry.ts";
import { removeAbandonedContainers, sweepDeadRun } from "../runs/sweep.ts";
import { hasDesktop, imagePaster } from "../terminal/paste.ts";
import { isOnTerminal, type Streams } from "../terminal/streams.ts";
import { WorkspaceGuard } from "../workspace/guard.ts";
import { recordFileOf } from "../workspace/records.ts";
import { storeFor } from "../workspace/store.ts";
import { reportLeftSecrets } from "./exit-report.ts";
import type { Launch } from "./run.ts";

/** What later phases learn, and the clean-ups need. */
export interface Outcome {
  /** Set once the agent has started. Its direct secrets can be found by the marks. */
  started?: { marks: SecretMark[] };
  /** Why ags itself ended the agent. */
  stoppedBy?: AgsError;
  /** Where the container is, if Podman is still removing it. */
  removing?: string;
}

export interface Registered {
  run: Run;
  reaper: Reaper;
  guard: WorkspaceGuard;
  streams: Streams;
  /** Where pasted images go, if any can be pasted. */
  clipboard: string | undefined;
  ports: (Plan["publish"][number] & { server: Handle })[];
  outcome: Outcome;
}

const SLOW_FINISH_MS = 8000;

export async function register(launch: Launch, lifetime: Lifetime): Promise<Registered> {
  const { plan, podman, agent, images } = launch;
  const run = describeRun(launch);
  const outcome: Outcome = {};
  for (let dead = claimName(run); dead; dead = claimName(run)) {
    await sweepDeadRun(dead);
    lifetime.ending.throwIfAborted();
  }
  const guard = new WorkspaceGuard(plan, {
    podman,
    container: run.container,
    runDirectory: run.directory,
    image: images.tools,
  });
  const reaper = lifetime.own(
    () => startReaper({ entry: entryOf(run.container), record: run.record }, guard.held),
    ({ dismiss }) => {
      releaseName(run);
      // Otherwise the reaper removes it, when the container has gone.
      if (!outcome.removing) removeEntry(run);
      dismiss(outcome.removing);
    },
  );
  run.reaper = reaper.process;
  writeRun(run);

  const clipboard = agent.package && isOnTerminal() && hasDesktop() ? join(run.directory, "clipboard") : undefined;
  const streams = makeStreams(
    lifetime,
    reaper,
    plan.writable,
    clipboard ? imagePaster(clipboard, plan.writable) : undefined,
  );
  lifetime.atEnd(() => removeAbandonedContainers(podman));
  lifetime.atEnd(() => finishWorkspace(guard));
  const tidyIfAlone = (): unknown => plan.home.ownLogin && isOnlyRunOfItsAgent(run) && tidyOwnLogin(plan.home, agent);
  lifetime.own(tidyIfAlone, tidyIfAlone);
  lifetime.atEnd(() => {
    if (outcome.stoppedBy) sayFailure(outcome.stoppedBy);
    if (outcome.started) reportLeftSecrets(plan, outcome.started.marks, Date.parse(run.started));
  });

  // A port that is in use stops the launch before any vault is asked.
  const ports: Registered["ports"] = [];
  for (const wanted of plan.publish) {
    const server = await listen({ address: "127.0.0.1", port: wanted.hostPort });
    lifetime.atEnd(() => server.close());
    ports.push({ ...wanted, server });
  }
  return { run, reaper, guard, streams, clipboard, ports, outcome };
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
    launcher: identify(process.pid),
  };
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
