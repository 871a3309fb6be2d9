import type { Held } from "../agents/logins/agent-files.ts";
import type { LoginPlan } from "../agents/logins/providers.ts";
import type { Handle } from "../handoff/channel.ts";
import type { Endpoint } from "../handoff/endpoint.ts";
import type { Listener } from "../handoff/listen.ts";
import type { Variables } from "../handoff/payload.ts";
import type { GrantedName, Policy } from "../handoff/policy.ts";
import type { KnownProcess } from "../host/processes.ts";
import type { Podman } from "../podman/podman.ts";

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
  podman: Podman;
  /** What the agent can write, and so where no program may come from. */
  writable: string[];
  /** Kept for `ags proxy reload`, and never looked into. */
  plan: unknown;
}

export interface Summary {
  /** As `--allow` would take them. */
  refused: string[];
  unused: string[];
  logFailed: boolean;
}

/** A host port of 0 stands for any free one. */
export interface Published {
  hostPort: number;
  port: number;
}

/** What `ags exec` needs. It holds placeholders, and no value. */
export interface Session {
  environment: Record<string, string>;
  runtime: string;
  writable: string[];
}

/** What the launcher asks of the broker, in this order. */
export type BrokerMethods = {
  start(options: BrokerStart): Promise<void>;
  /** The container is up: take its DNS, proxy and HTTPS ports. */
  attach(init: KnownProcess): Promise<void>;
  /** The brokered values are sealed. Answers with what the agent holds instead, and the hosts git can sign in to. */
  grant(names: GrantedName[]): Promise<{ variables: Variables; signedInHosts: string[]; logins: Held }>;
  /** The agent is about to start. `databases` are those that its direct sets name. */
  ready(start: Omit<Session, "writable"> & { databases: Endpoint[] }): Promise<void>;
  publish(ports: Published, reserved?: Handle): Promise<number>;
  finish(argument: null): Summary;
};

/** What the broker asks of the launcher, which can ask the bootstrap until the agent starts. */
export type LauncherMethods = {
  listen(listener: Listener): Promise<Handle>;
};

export interface Status extends Summary {
  open: boolean;
  lockdown: boolean;
  hosts: { host: string; access: string; names: string[] }[];
  names: GrantedName[];
}

/** What other commands ask over the control socket. */
export type ControlMethods = {
  status(argument: null): Status;
  plan(argument: null): unknown;
  session(argument: null): Session;
  /** Returns the host's port. */
  publish(ports: Published): Promise<number>;
  /** False if its port is in use inside the container, so that only the proxy port leads there. */
  allow(host: string): Promise<boolean>;
  reload(update: { policy: Policy; values: Variables }): Promise<string[]>;
};
