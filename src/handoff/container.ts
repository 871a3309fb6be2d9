import { statSync } from "node:fs";
import type { Handle } from "./channel.ts";
import type { Endpoint } from "./endpoint.ts";
import { AgsError } from "./errors.ts";
import type { Listener } from "./listen.ts";
import type { SecretMark } from "./secret-marks.ts";
import type { Settings } from "./settings.ts";

/** Where ags's own things are inside the container. */
export const INSIDE = {
  root: "/ags",
  bootstrap: "/ags/bootstrap.cjs",
  home: "/ags/home",
  state: "/ags/state",
  /** Under lockdown, the named home that the state starts as a copy of. */
  stateToCopy: "/ags/state-to-copy",
  ownLogin: "/ags/login",
  cache: "/ags/cache",
  agent: "/ags/agent",
  /** Programs that stand in for the image's. */
  bin: "/ags/bin",
  /** The host's git objects, read-only, in a directory for each repository. */
  hostObjects: "/ags/git",
  /** ags's image, mounted beside a project's own. */
  runtime: "/ags/runtime",
  init: "/usr/bin/tini-static",
  /** The images that the user has pasted. */
  clipboard: "/ags/clipboard",
  nodeBin: "/opt/ags/node/bin",
  nodeSnapshot: "/opt/ags/node.blob",
  trustBundle: "/etc/ssl/certs/ca-certificates.crt",
  extraTrust: "/ags/extra-ca.pem",
} as const;

/** The broker's own address on the container's loopback. */
export const BROKER_ADDRESS = "127.77.0.1";

/** The bootstrap's descriptors: the IPC channel, the single grants, one for each `-1` set, and then any pipes. */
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

export interface GivenFile {
  base64: string;
  isExecutable: boolean;
}

/** The user's set-up, all by path under the home. */
export interface GivenSetUp {
  agent: string;
  /** A stamp for each file, and the content of those that the home lacks. */
  stamps: Record<string, string>;
  contents: Record<string, GivenFile>;
  settings: Record<string, Settings>;
}

export interface HomeSetup {
  setUp?: GivenSetUp;
  /** The placeholders for the logins that the host holds, in the agent's own form. */
  login?: { path: string; entries: Settings; isSingle?: boolean };
  /** Throwaway files to write, by path under the home. */
  files: Record<string, string>;
  /** JSON settings to add where the agent's own files lack them, by path under the home. */
  defaults: Record<string, Settings>;
}

/** Where the program's stdin, stdout and stderr are: a terminal's path, or three descriptors. */
export type StreamPlaces = { terminal: string } | { pipes: [number, number, number] };

export interface Attachment {
  streams: StreamPlaces;
  /** Where ags's own image is mounted. Empty if it is the container's. */
  runtime: string;
  /** Whether the init passes signals to the program's whole process group, as a terminal would. */
  signalsGroup: boolean;
}

/** What `ags exec` starts. */
export interface Entry {
  command: string[];
  environment: Record<string, string>;
  directory: string;
  umask: number;
  attachment: Attachment;
}

export interface Start {
  command: string[];
  /** What ags sets: no secret. Grants override `environment`; `brokered` overrides grants. */
  environment: Record<string, string>;
  brokered: [string, string][];
  home: HomeSetup;
  /** The direct names whose values are to be looked for after the run. */
  secretNames: string[];
  tmux: boolean;
  attachment: Attachment;
  workspace: string;
  umask: number;
  /** The device and inode that each mount had when it was checked. */
  mounts: [path: string, identity: string][];
}

/** What the launcher asks of the bootstrap, in this order. */
export type BootstrapMethods = {
  hello(argument: null): void;
  listen(listener: Listener): Promise<Handle>;
  /**
   * Links the directories of stored state into the home. `ownLogin` is a file in them that is not to be copied.
   * Returns those of the set-up's files that the home lacks.
   */
  openHome(home: Pick<GivenSetUp, "agent" | "stamps"> & { state: string[]; ownLogin?: string }): string[];
  /** Asked only once the sets are sealed. Answers with the names in each. */
  readSets(titles: string[]): string[][];
  /** Answers with the databases that the sets name, advice for the user, and the secrets' marks. */
  prepare(start: Start): { databases: Endpoint[]; advice: string[]; marks: SecretMark[] };
  /** The bootstrap becomes the agent once the launcher has had this answer and closed the channel. */
  commit(argument: null): void;
};
