import type { HomePlan } from "../agents/home.ts";
import type { LoginPlan } from "../agents/logins/providers.ts";
import type { SetUpSources } from "../agents/set-up/collect.ts";
import type { Policy } from "../handoff/policy.ts";
import type { InputFile } from "../workspace/mounts.ts";
import type { WorkingFiles } from "../workspace/reach.ts";

/** A launch as the user typed it. */
export interface Request {
  name: string;
  args: string[];
  sets: { item: string; delivery: "direct" | "brokered" }[];
  env: string[];
  addDir: string[];
  publish: string[];
  allow: string[];
  network?: "closed" | "open";
  manifest?: string;
  policy?: string;
  image?: string;
  account?: string;
  runName?: string;
  home?: string;
  /** The run is only for logging in. It gets no grant, and its home is thrown away. */
  login?: boolean;
  tmux?: boolean;
  yolo?: boolean;
  lockdown?: boolean;
  /** Launched through a NAME-conductor link, with the caller's environment set aside here. */
  conductor?: { callerEnvironment: Record<string, string | undefined> };
}

export interface ItemName {
  vault: string;
  item: string;
}

export const itemTitle = ({ vault, item }: ItemName): string => `${vault}/${item}`;
/** op matches names without regard to case. */
export const itemKey = (name: ItemName): string => itemTitle(name).toLowerCase();

export type Source =
  /** One of the caller's variables. */
  | { kind: "caller"; variable: string }
  /** Written in a manifest or on the command line. */
  | { kind: "literal" }
  | ({ kind: "op"; reference: string; section?: string; field: string } & ItemName)
  /** A reference that only `op read` can answer. */
  | { kind: "op-read"; reference: string }
  | { kind: "cmd"; command: string[]; directory: string };

export interface Grant {
  name: string;
  source: Source;
  /** `auto`: brokered where a rule or a database takes it, otherwise direct. */
  delivery: "direct" | "auto";
  origin: "provider key" | "policy" | "keep" | "manifest" | "--env";
  /** FILE:LINE, for a manifest's grant. */
  place?: string;
}

export interface SecretSet extends ItemName {
  delivery: "direct" | "brokered";
}

/** Everything that a launch will do. It holds no value, so `ags explain` may print any of it. */
export interface Plan extends WorkingFiles {
  agent: string;
  harness?: string;
  command: string[];
  args: string[];
  tmux: boolean;
  home: HomePlan;
  logins?: LoginPlan;
  isLogin: boolean;
  /** Absent if the agent gets none of the user's set-up. */
  setUp?: SetUpSources;
  image?: string;
  /** One for each name. Sets come later, and win. */
  grants: Grant[];
  sets: SecretSet[];
  account?: string;
  tokenFile?: string;
  manifest?: InputFile;
  policyFile?: InputFile;
  /** Where a reload looks for a policy.json, if the launch had none. */
  configDirectories: string[];
  /** The part of the policy that does not come from `policyFile`. */
  basePolicy: Policy;
  policy: Policy;
  baseUrls: Record<string, string>;
  npmRegistry?: string;
  publish: { hostPort: number; port: number }[];
}

/** The values of grants from the caller and of literals, by name. */
export type GivenValues = Map<string, string>;
