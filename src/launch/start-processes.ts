// A run's second phase: the vault, the container and the broker start side by side.
import { prepareHome } from "../agents/home.ts";
import { prepareToReceiveSockets } from "../handoff/channel.ts";
import { type Attachment, type GivenSetUp, GRANTS_FD, INSIDE } from "../handoff/container.ts";
import { AgsError } from "../handoff/errors.ts";
import { logDirectory } from "../host/locations.ts";
import { type KnownProcess, signalKnown } from "../host/processes.ts";
import { say } from "../host/terminal.ts";
import type { Bind } from "../podman/run-arguments.ts";
import { writeSeccompProfile } from "../podman/seccomp.ts";
import { withShortSources } from "../podman/short-sources.ts";
import { StartFailure } from "../podman/start-failure.ts";
import { closeAtEnd } from "../runs/attach.ts";
import type { Lifetime } from "../runs/lifetime.ts";
import { initPidFile, writeRun } from "../runs/registry.ts";
import { Secrets } from "../vault/secrets.ts";
import type { Prepared } from "../workspace/guard.ts";
import { bindsFor } from "../workspace/mounts.ts";
import { prepareBinds } from "./agent-files.ts";
import { BrokerProcess } from "./broker-process.ts";
import { Container } from "./container.ts";
import { reportTraffic } from "./exit-report.ts";
import { openHome, readSetUp } from "./home-set-up.ts";
import type { Registered } from "./register.ts";
import type { Launch } from "./run.ts";
import { approveForCaller } from "./service-user.ts";

interface StartedContainer {
  container: Container;
  init: KnownProcess;
  attachment: Attachment;
}

export interface Processes extends StartedContainer {
  /** Fetched and sealed. */
  secrets: Secrets;
  broker: BrokerProcess;
  prepared: Prepared;
  setUp: GivenSetUp | undefined;
}

const SLOW_START_MS = 3000;

export async function startProcesses(launch: Launch, registered: Registered, lifetime: Lifetime): Promise<Processes> {
  const { plan, given, calls, agent } = launch;
  const { run, reaper, guard, clipboard, outcome } = registered;
  const homeAdvice = await prepareHome(plan.name, plan.home);
  if (homeAdvice && !plan.isLogin) say(homeAdvice);
  const secrets = lifetime.own(
    () => new Secrets(plan, given, calls),
    (made) => made.destroy(),
  );
  const ownBinds = prepareBinds(plan, agent, run, guard.scratch, clipboard);

  const fetched = secrets.fetch({ signal: lifetime.ending, watch: (pid, ended) => reaper.watch("tree", pid, ended) });
  // A spawn blocks for milliseconds, so the slowest, the vault's, go first.
  const vaultStarted = new Promise((resolve) => process.nextTick(resolve));
  const guarding = vaultStarted.then(() => guard.begin((outside) => approveForCaller(plan, outside)));
  const preparing = guarding.then((steps) => steps.mounts);
  const containerUp: Promise<StartedContainer> = preparing.then((mounts) =>
    startContainer(launch, registered, lifetime, [...bindsFor(mounts), ...ownBinds], secrets),
  );
  // Podman takes longer than the broker, so it goes first.
  const brokerUp = preparing.then(() => startBroker(launch, registered, lifetime, secrets.brokeredFd, containerUp));
  const attached = Promise.all([brokerUp, containerUp]).then(([broker, { init }]) => broker.call("attach", init));
  // Read while the container starts.
  const usersSetUp = preparing.then(() => new Promise(setImmediate)).then(() => readSetUp(plan, agent));
  const homeOpened = Promise.all([containerUp, usersSetUp]).then(([{ container }, setUp]) =>
    openHome(container, agent, setUp),
  );
  setImmediate(prepareToReceiveSockets);

  const endedEarly = containerUp
    .then(({ container }) => container.podmanExited)
    .then(() => {
      throw new AgsError("the container ended before the agent started", "try again; `ags doctor` checks the set-up");
    });
  const guarded = guarding.then(async ({ filled }) => {
    const prepared = await filled;
    lifetime.ending.throwIfAborted();
    guard.watch((reason) => {
      signalKnown(run.init, "SIGKILL");
      outcome.stoppedBy ??= reason;
    });
    return prepared;
  });
  const all = Promise.all([containerUp, brokerUp, guarded, homeOpened, fetched, attached]);
  const [started, broker, prepared, setUp] = await Promise.race([all, endedEarly]);
  return { ...started, secrets, broker, prepared, setUp };
}

async function startContainer(
  { plan, podman, images, network }: Launch,
  { run, reaper, streams, outcome }: Registered,
  lifetime: Lifetime,
  allBinds: Bind[],
  secrets: Secrets,
): Promise<StartedContainer> {
  closeAtEnd(lifetime, streams);
  const binds = withShortSources(allBinds, run.directory);
  const seccompProfile = writeSeccompProfile(podman, run.directory);
  const payloadFds = [secrets.directFd, ...secrets.setFds];
  const fds = [...payloadFds, ...streams.containerFds];
  const container = lifetime.own(
    () =>
      new Container(podman, {
        name: run.container,
        pidFile: initPidFile(run),
        images,
        binds,
        network,
        seccompProfile,
        fds,
      }),
    async (made) => {
      outcome.removing = await made.end();
    },
  );
  if (container.pid) reaper.watch("podman", container.pid, container.podmanExited);
  streams.handedOver();
  const notice = setTimeout(say, SLOW_START_MS, "waiting for Podman; the first start of an image can take a minute");
  const init = await container
    .ready((output) => new StartFailure(output, plan.image))
    .finally(() => clearTimeout(notice));
  lifetime.ending.throwIfAborted();
  writeRun(Object.assign(run, { init }));
  const places = streams.open(init.pid, GRANTS_FD + payloadFds.length);
  const runtime = images.project ? INSIDE.runtime : "";
  return { container, init, attachment: { streams: places, runtime, signalsGroup: streams.signalsGroup } };
}

async function startBroker(
  { plan, podman }: Launch,
  { run, outcome }: Registered,
  lifetime: Lifetime,
  brokeredFd: number,
  containerUp: Promise<StartedContainer>,
): Promise<BrokerProcess> {
  const broker = lifetime.own(
    () =>
      new BrokerProcess(brokeredFd, {
        listen: async (listener) => (await containerUp).container.call("listen", listener),
      }),
    async (made) => {
      const summary = await made.finish();
      if (outcome.started) reportTraffic(plan, summary);
    },
  );
  const { policy, logins, writable } = plan;
  const files = { directory: run.directory, logDirectory: logDirectory() };
  await broker.call("start", { run: run.name, ...files, policy, logins, podman, writable, plan });
  return broker;
}
