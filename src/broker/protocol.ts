import type { Held } from "../agents/logins/agent-files.ts";
import type { LoginPlan } from "../agents/logins/providers.ts";
import type { Handle } from "../handoff/channel.ts";
import type { Endpoint } from "../handoff/endpoint.ts";
import type { Listener } from "../handoff/listen.ts";
import type { Variables } from "../handoff/payload.ts";
import type { GrantedName, Policy } from "../handoff/policy.ts";

export const PROXY_PORT = 19_770;

/** Files in the run's directory. The first three are mounted into the container. */
export const RUN_FILES = {
  trustBundle: "ca-bundle.pem",
  extraTrust: "extra-ca.pem",
  hosts: "hosts",
  control: "control.sock",
} as const;

export const LOCAL_HOSTS = "127.0.0.1 localhost ags\n::1 localhost\n";

export interface BrokerStart {
  run: string;
  directory: string;
  logDirectory: string;
  policy: Policy;
  logins?: LoginPlan;
  /** Kept for `ags proxy reload`, and never looked into. */
  plan: unknown;
}

export interface Summary {
  /** As `--allow` would take them. */
  refused: string[];
  unused: string[];
  logFailed: boolean;
}

/** What the launcher asks of the broker, in this order. */
export type BrokerMethods = {
  start(options: BrokerStart): Promise<void>;
  /** The container is up: take its DNS, proxy and HTTPS ports. */
  attach(argument: null): Promise<void>;
  /** The brokered values are sealed. Answers with what the agent holds instead, and the hosts git can sign in to. */
  grant(names: GrantedName[]): Promise<{ variables: Variables; signedInHosts: string[]; logins: Held }>;
  openDatabases(databases: Endpoint[]): Promise<void>;
  finish(argument: null): Summary;
};

/** What the broker asks of the launcher, which can reach into the container's network namespace. */
export type LauncherMethods = {
  listen(listener: Listener): Promise<Handle>;
  /** Makes an outside address one of the container's own. */
  claim(address: string): Promise<void>;
};

export interface Status extends Summary {
  open: boolean;
  lockdown: boolean;
  hosts: { host: string; access: string; names: string[] }[];
  names: GrantedName[];
}

/** What `ags proxy` asks over the control socket. */
export type ControlMethods = {
  status(argument: null): Status;
  plan(argument: null): unknown;
  /** False if its port is in use inside the container, so that only the proxy port leads there. */
  allow(host: string): Promise<boolean>;
  reload(update: { policy: Policy; values: Variables }): Promise<string[]>;
};
