import type { Settings } from "../handoff/settings.ts";
import type { LoginFile } from "./logins/agent-files.ts";
import type { SetUpList } from "./set-up/lists.ts";

/** What is known just before the agent starts. */
export interface AgentContext {
  workspace: string;
  /** Whether the agent's environment has this variable. */
  has(name: string): boolean;
  /** The names that it was granted. */
  granted: string[];
  /** Whether it has a login of its own, or is about to make one. */
  hasOwnLogin: boolean;
  isLockedDown: boolean;
  /** The caller's gateways, by the name of their `*_BASE_URL` variable. */
  baseUrls: Record<string, string>;
}

export interface Agent {
  name: string;
  /** `NAME@VERSION` on npm. Without one, the program comes from the image. */
  package?: string;
  command: string[];
  /** The provider keys that are taken from the caller's environment. */
  keys: string[];
  /** The model APIs, which are all that `--lockdown` allows. */
  hosts: string[];
  /** What a subscription's login and token refresh need. */
  loginHosts: string[];
  /** Where it reads its list of models. */
  readOnlyHosts?: string[];
  login?: {
    /** The arguments that start its own flow. */
    args: string[];
    /** For logins that ags holds on the host. */
    held?: LoginFile;
    /** For one that stays the agent's own: its usual file, the variable that moves it, and what a refresh needs. */
    own?: { inHome: string; variable?: string; refreshHosts: string[] };
  };
  setUp?: SetUpList;
  /** Changes the user's settings so that its MCP servers get the grants. By path under the home. */
  fitSettings?(settings: Record<string, Settings>, context: AgentContext): void;
  /** Directories under the home that survive between runs. */
  state: string[];
  yolo: string[];
  /** Those that take the `yolo` flags after them. */
  subcommands?: string[];
  environment?(context: AgentContext): Record<string, string>;
  /** Throwaway files, by path under the home. */
  files?(context: AgentContext): Record<string, string>;
  /** Arguments that go before the user's. */
  args?(context: AgentContext): string[];
  /** Settings that skip onboarding, by JSON file under the home. The agent's own settings win. */
  defaults?(context: AgentContext): Record<string, Settings>;
}
