import { isatty } from "node:tty";
import type { Agent } from "../agents/agent.ts";
import { prepareHome } from "../agents/home.ts";
import { prepareToReceiveSockets } from "../handoff/channel.ts";
import { AgsError } from "../handoff/errors.ts";
import type { SecretMark } from "../handoff/secret-marks.ts";
import { logDirectory } from "../host/locations.ts";
import { say } from "../host/terminal.ts";
import type { GivenValues, Plan } from "../plan/plan.ts";
import type { Images } from "../podman/images.ts";
import type { Podman } from "../podman/podman.ts";
import type { Bind } from "../podman/run-arguments.ts";
import { writeSeccompProfile } from "../podman/seccomp.ts";
import { withShortSources } from "../podman/short-sources.ts";
import { StartFailure } from "../podman/start-failure.ts";
import type { VaultCall } from "../vault/calls.ts";
import { Secrets } from "../vault/secrets.ts";
import type { WorkspaceGuard } from "../workspace/guard.ts";
import { bindsFor } from "../workspace/mounts.ts";
import { prepareBinds } from "./agent-files.ts";
import { BrokerProcess } from "./broker-process.ts";
import { publishCallbacks } from "./callback-ports.ts";
import { Container } from "./container.ts";
import { handOver } from "./hand-over.ts";
import { openHome, readSetUp } from "./home-set-up.ts";
import type { Namespace } from "./namespace.ts";
import type { Reaper } from "./reaper.ts";
import { initPidFile, type Run } from "./runs.ts";
import { approveForCaller } from "./service-user.ts";

export interface Launch {
  plan: Plan;
  given: GivenValues;
  runName: string | undefined;
  agent: Agent;
  podman: Podman;
  calls: VaultCall[];
  images: Images;
  terminal: boolean;
  network: string;
}

/** What a run holds. Each part is put here as it is made, so that it is cleaned up however far the start came. */
export interface Parts {
  run: Run;
  reaper: Reaper;
  namespace: Namespace;
  guard: WorkspaceGuard;
  /** Aborted once the clean-up has begun. */
  signal: AbortSignal;
  secrets?: Secrets;
  broker?: BrokerProcess;
  container?: Container;
  hasStarted?: true;
  /** What its direct secrets can be found by. */
  marks?: SecretMark[];
  /** Why ags itself ended the agent. */
  stoppedBy?: AgsError;
}

const SLOW_START_MS = 3000;

/** Starts the agent, and answers with its exit status. */
export async function startRun(launch: Launch, parts: Parts): Promise<number> {
  const { plan, given, calls, agent } = launch;
  const { run, reaper, namespace, guard, signal } = parts;
  await namespace.reserve(plan.publish);
  const homeAdvice = await prepareHome(plan.name, plan.home);
  if (homeAdvice && !plan.isLogin) say(homeAdvice);
  signal.throwIfAborted();
  const ownBinds = prepareBinds(plan, agent, run, guard.scratch);
  const secrets = new Secrets(plan, given, calls);
  parts.secrets = secrets;

  // The vault, the container and the broker start side by side, unless Podman would take a prompt's terminal.
  const fetched = secrets.fetch({ signal, watch: (pid, ended) => reaper.watch("vault", pid, ended) });
  // A spawn blocks for milliseconds, so the slowest, the vault's, go first.
  const vaultStarted = new Promise((resolve) => process.nextTick(resolve));
  const guarding = vaultStarted.then(() => guard.begin((outside) => approveForCaller(plan, outside)));
  const prepared = guarding.then((steps) => steps.prepared);
  const containerUp = Promise.all([prepared, secrets.mayPrompt && isatty(0) && fetched]).then(([{ mounts }]) =>
    startContainer(launch, parts, [...bindsFor(mounts), ...ownBinds], [secrets.directFd, ...secrets.setFds]),
  );
  const brokerUp = vaultStarted.then(() => startBroker(plan, parts, secrets.brokeredFd));
  const attached = Promise.all([brokerUp, containerUp]).then(([broker]) => broker.call("attach", null));
  // Read while the container starts.
  const usersSetUp = prepared.then(() => new Promise(setImmediate)).then(() => readSetUp(plan, agent));
  const homeOpened = Promise.all([containerUp, usersSetUp]).then(([container, setUp]) =>
    openHome(container, agent, setUp),
  );
  setImmediate(prepareToReceiveSockets);
  const ended = containerUp.then((container) => container.exited);
  const endedEarly = ended.then(() => {
    throw new AgsError("the container ended before the agent started", "try again; `ags doctor` checks the set-up");
  });

  const start = async (): Promise<void> => {
    const [container, broker, { mounts, git }, setUp] = await Promise.all([
      containerUp,
      brokerUp,
      prepared,
      homeOpened,
      guarding.then((steps) => steps.filled),
      fetched,
      attached,
    ]);
    const { advice, marks } = await handOver(secrets, container, broker, {
      ...launch,
      run: run.name,
      mounts,
      git,
      setUp,
    });
    parts.marks = marks;
    await namespace.publish();
    signal.throwIfAborted();
    for (const line of advice) say(line, "yellow");
    if (git.isSigning) say("the agent's commits are not signed: your key stays on the host, and ags has no --sign yet");
    guard.watch((reason) => {
      container.signal("SIGKILL");
      parts.stoppedBy ??= reason;
    });
    await container.startAgent();
    parts.hasStarted = true;
    if (plan.isLogin) publishCallbacks(namespace, () => container.initPid, signal);
    broker.reportDeath();
  };
  await Promise.race([start(), endedEarly]);
  return ended;
}

async function startContainer(
  launch: Launch,
  parts: Parts,
  allBinds: Bind[],
  payloadFds: number[],
): Promise<Container> {
  const { plan, podman, images, network, terminal } = launch;
  const { run, reaper, signal } = parts;
  signal.throwIfAborted();
  const signalGroup = !terminal && [0, 1, 2].some(isatty);
  const binds = withShortSources(allBinds, run.directory);
  const seccompProfile = writeSeccompProfile(podman, run.directory);
  const spec = { name: run.container, pidFile: initPidFile(run), images, binds, network, terminal, signalGroup };
  const container = new Container(podman, { ...spec, seccompProfile, payloadFds });
  parts.container = container;
  if (container.pid) reaper.watch("podman", container.pid, container.exited);
  const notice = setTimeout(say, SLOW_START_MS, "waiting for Podman; the first start of an image can take a minute");
  await container.ready((output) => new StartFailure(output, plan.image)).finally(() => clearTimeout(notice));
  return container;
}

async function startBroker(plan: Plan, parts: Parts, brokeredFd: number): Promise<BrokerProcess> {
  const { run, namespace, signal } = parts;
  signal.throwIfAborted();
  const broker = new BrokerProcess(brokeredFd, {
    listen: async (listener) =>
      parts.hasStarted
        ? namespace.helper()("listen", listener)
        : (parts.container as Container).call("listen", listener),
    claim: (address) => namespace.claim(address),
  });
  parts.broker = broker;
  const { name, directory } = run;
  await broker.call("start", {
    run: name,
    directory,
    logDirectory: logDirectory(),
    policy: plan.policy,
    logins: plan.logins,
    plan,
  });
  return broker;
}
