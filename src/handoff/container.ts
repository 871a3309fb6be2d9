import { statSync } from "node:fs";
import type { Handle } from "./channel.ts";
import type { Endpoint } from "./endpoint.ts";
import { AgsError } from "./errors.ts";
import type { Listener } from "./listen.ts";

/** Where ags's own things are inside the container. */
export const INSIDE = {
  root: "/ags",
  bootstrap: "/ags/bootstrap.cjs",
  home: "/ags/home",
  state: "/ags/state",
  cache: "/ags/cache",
  agent: "/ags/agent",
  /** Programs that stand in for the image's. */
  bin: "/ags/bin",
  /** The host's git objects, read-only, in a directory for each repository. */
  hostObjects: "/ags/git",
  /** ags's image, mounted beside a project's own. */
  runtime: "/ags/runtime",
  nodeBin: "/opt/ags/node/bin",
  nodeSnapshot: "/opt/ags/node.blob",
  trustBundle: "/etc/ssl/certs/ca-certificates.crt",
  extraTrust: "/ags/extra-ca.pem",
} as const;

/** The broker's own address on the container's loopback. */
export const BROKER_ADDRESS = "127.77.0.1";

/** The bootstrap's descriptors: the IPC channel, the single grants, then one for each `-1` set. */
export const CHANNEL_FD = 3;
export const GRANTS_FD = 4;
export const FIRST_SET_FD = 5;

/** A bind mount keeps its source's device and inode, so the container can tell if it got another. */
export const identityOf = ({ dev, ino }: { dev: bigint; ino: bigint }): string => `${dev}:${ino}`;

export function assertMounted(mounts: Start["mounts"]): void {
  for (const [path, identity] of mounts) {
    if (identityOf(statSync(path, { bigint: true })) !== identity)
      throw new AgsError(`${path} was replaced during the launch`, "try again");
  }
}

export interface HomeSetup {
  /** Paths under the home that live in the agent's stored state. */
  state: string[];
  /** Copy the stored state instead of linking to it. */
  throwaway: boolean;
  /** Throwaway files to write, by path under the home. */
  files: Record<string, string>;
  /** JSON settings to add where the agent's own files lack them, by path under the home. */
  defaults: Record<string, object>;
}

export interface Start {
  command: string[];
  /** What ags sets: no secret. Grants override `environment`; `brokered` overrides grants. */
  environment: Record<string, string>;
  brokered: [string, string][];
  home: HomeSetup;
  tmux: boolean;
  workspace: string;
  umask: number;
  /** The device and inode that each mount had when it was checked. */
  mounts: [path: string, identity: string][];
}

/** What the launcher asks of the bootstrap, in this order. */
export type BootstrapMethods = {
  hello(argument: null): void;
  listen(listener: Listener): Promise<Handle>;
  /** Asked only once the sets are sealed. Answers with the names in each. */
  readSets(titles: string[]): string[][];
  /** Answers with the databases that the sets name, and advice on any that cannot be opened. */
  prepare(start: Start): { databases: Endpoint[]; advice: string[] };
  /** The bootstrap becomes the agent once the launcher has had this answer and closed the channel. */
  commit(argument: null): void;
};
