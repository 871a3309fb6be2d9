// One run's broker: the only way out of the container, and the only holder of its brokered values.
import { closeSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect, prepareToReceiveSockets } from "../handoff/channel.ts";
import { formatEndpoint, isAddress } from "../handoff/endpoint.ts";
import { AgsError } from "../handoff/errors.ts";
import { takeVariables, type Variables } from "../handoff/payload.ts";
import { endWithLauncher, FIRST_OWN_FD } from "../host/programs.ts";
import { hostTrust } from "../host/trust.ts";
import { Addresses } from "./addresses.ts";
import { Audit } from "./audit.ts";
import { createAuthority } from "./authority.ts";
import type { Context } from "./context.ts";
import { serveControl } from "./control.ts";
import { pruneLogs } from "./log-files.ts";
import { Keeper } from "./logins/keeper.ts";
import { Namespace } from "./namespace.ts";
import { Ports } from "./ports.ts";
import { frontVariables } from "./postgres/settings.ts";
import {
  type BrokerMethods,
  type BrokerStart,
  type ControlMethods,
  type LauncherMethods,
  LOCAL_HOSTS,
  RUN_FILES,
  type Session,
} from "./protocol.ts";
import { State, type StateChange } from "./state.ts";
import { statusOf, summaryOf } from "./status.ts";

let options: BrokerStart;
let context: Context;
let ports: Ports;
let namespace: Namespace;
/** Set once the agent is about to start. */
let session: Session | undefined;

/** Nothing takes effect until all of it can. */
async function change(update: StateChange): Promise<State> {
  const state = context.state.with(update);
  await ports.openFor(state);
  if (state.inputs.policy.open) {
    // An open network has real DNS, so only these names are drawn to the broker.
    const names = new Set(
      state.routes
        .brokersOwn()
        .map(({ host }) => host)
        .filter((host) => !isAddress(host)),
    );
    const lines = [...names].map((name) => `${context.addresses.addressOf(name)} ${name}\n`);
    writeFileSync(join(options.directory, RUN_FILES.hosts), LOCAL_HOSTS + lines.join(""));
  }
  context.state = state;
  return state;
}

function requireStarted(): Session {
  if (session) return session;
  throw new AgsError("that run is still starting", "try again in a moment");
}

function refuseInLockdown(what: string): void {
  if (context.state.inputs.policy.lockdown)
    throw new AgsError(`${options.run} is in lockdown, which ${what}`, "launch it without --lockdown");
}

const control: ControlMethods = {
  status: () => statusOf(context),
  plan: () => options.plan,
  session: requireStarted,
  publish(wanted) {
    requireStarted();
    refuseInLockdown("opens no port");
    return namespace.publish(wanted);
  },
  async allow(host) {
    requireStarted();
    refuseInLockdown("allows no other host");
    await change({ added: [...context.state.inputs.added, host] });
    context.audit.refused.delete(host);
    return !ports.busy.has(host);
  },
  async reload({ policy, values }) {
    requireStarted();
    const held = context.state.values;
    const changed = values.filter(([name, value]) => held.has(name) && held.get(name) !== value);
    await change({ policy, values: changed });
    return changed.map(([name]) => name);
  },
};

const methods: BrokerMethods = {
  async start(startOptions) {
    options = startOptions;
    const { run, directory, logDirectory, policy } = options;
    const authority = await createAuthority(run);
    const { roots, added } = hostTrust();
    writeFileSync(join(directory, RUN_FILES.trustBundle), [...roots, authority.certificate].join("\n"));
    writeFileSync(join(directory, RUN_FILES.extraTrust), [...added, authority.certificate].join("\n"));
    const state = State.empty(policy);
    const audit = new Audit(logDirectory, run, () => context.state.masker());
    context = { run, state, authority, addresses: new Addresses(), audit };
    if (options.logins) context.logins = new Keeper(context, options.logins);
    ports = new Ports(context, {
      // The bootstrap is quicker than a helper. Later the launcher is not asked, since Ctrl-Z may have stopped it.
      listen: (listener) => (session ? namespace.helper()("listen", listener) : launcher("listen", listener)),
      claim: (address) => namespace.claim(address),
    });
    // Done once now, while the container starts, this code is quick when the launch is waiting for it.
    for (const { host } of state.with({}).routes.patterns()) context.addresses.addressOf(host);
    prepareToReceiveSockets();
    await serveControl(join(directory, RUN_FILES.control), control);
  },
  attach(init) {
    namespace = new Namespace(options.podman, options.writable, init);
    return ports.openStandard();
  },
  async grant(names) {
    const values = takeVariables(FIRST_OWN_FD);
    closeSync(FIRST_OWN_FD);
    const state = await change({ names, values });
    context.audit.hasDirectSecrets = names.some(({ delivery, isSecret }) => delivery === "direct" && isSecret);
    const placeholders: Variables = [...state.inputs.secrets].map(([name, { placeholder }]) => [name, placeholder]);
    return {
      variables: [...placeholders, ...frontVariables(state.fronts, state.values)],
      signedInHosts: state.routes.signedInHosts,
      logins: context.logins?.placeholders() ?? {},
    };
  },
  async ready({ databases, environment, runtime }) {
    if (databases.length > 0) await change({ databases: databases.map(formatEndpoint) });
    session = { environment, runtime, writable: options.writable };
  },
  publish: (wanted, reserved) => namespace.publish(wanted, reserved),
  finish() {
    namespace?.close();
    context.audit.finish();
    return summaryOf(context);
  },
};

endWithLauncher();
process.on("exit", () => {
  if (!context) return;
  methods.finish(null);
  pruneLogs(options.logDirectory);
});
// Whatever one connection's bytes set off costs that connection alone.
process.on("uncaughtException", () => {});
const launcher = connect<LauncherMethods>(process, "launcher", methods);
