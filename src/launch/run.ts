// One run, phase by phase. Whatever a phase makes belongs to the run's lifetime, which cleans it up in reverse order,
// however far the start came.
import type { Agent } from "../agents/agent.ts";
import { LAUNCH_FAILED } from "../handoff/errors.ts";
import { say } from "../host/terminal.ts";
import type { GivenValues, Plan } from "../plan/plan.ts";
import type { Images } from "../podman/images.ts";
import type { Podman } from "../podman/podman.ts";
import { startJob } from "../runs/attach.ts";
import { Lifetime } from "../runs/lifetime.ts";
import type { VaultCall } from "../vault/calls.ts";
import { publishCallbacks } from "./callback-ports.ts";
import { deliverSecrets } from "./deliver-secrets.ts";
import { type Registered, register } from "./register.ts";
import { type Processes, startProcesses } from "./start-processes.ts";
import { guardWhileStopped } from "./while-stopped.ts";

export interface Launch {
  plan: Plan;
  given: GivenValues;
  runName: string | undefined;
  agent: Agent;
  podman: Podman;
  calls: VaultCall[];
  images: Images;
  network: string;
}

/** Returns the agent's exit status. */
export function runOnce(launch: Launch): Promise<number> {
  const lifetime = new Lifetime();
  return lifetime.run(async () => {
    const registered = await register(launch, lifetime);
    const processes = await startProcesses(launch, registered, lifetime);
    const { advice, marks } = await deliverSecrets(launch, registered.run.name, processes);
    for (const line of advice) say(line, "yellow");
    const { exited } = await startAgent(launch.plan, registered, processes, lifetime);
    registered.outcome.started = { marks };
    return exited;
  });
}

async function startAgent(
  plan: Plan,
  { run, guard, streams, ports, outcome }: Registered,
  { container, init, broker, prepared }: Processes,
  lifetime: Lifetime,
): Promise<{ exited: Promise<number> }> {
  for (const { port, hostPort, server } of ports) {
    const chosen = await broker.call("publish", { port, hostPort }, server);
    if (hostPort === 0) say(`port ${port} is at 127.0.0.1:${chosen}`);
  }
  if (prepared.git.isSigning)
    say("the agent's commits are not signed: your key stays on the host, and ags has no --sign yet");
  lifetime.ending.throwIfAborted();
  if (outcome.stoppedBy) return { exited: Promise.resolve(LAUNCH_FAILED) };
  guard.mirror();
  startJob(lifetime, streams, init, () => guardWhileStopped(guard, init, run.record));
  const started = await container.startAgent(lifetime.ending);
  if (plan.isLogin) publishCallbacks(broker, init.pid, lifetime.ending);
  broker.reportDeath();
  return started;
}
