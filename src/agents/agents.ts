import { INSIDE } from "../handoff/container.ts";
import { PLACEHOLDER_SUFFIX } from "../handoff/placeholder.ts";
import type { Agent } from "./agent.ts";
import { CODEX_LOGIN, GROK_LOGIN, loginsByProvider } from "./logins/agent-files.ts";
import { ANY_PROVIDER, gatewaysByProvider } from "./providers.ts";
import { CLAUDE_SET_UP, CODEX_SET_UP, GEMINI_SET_UP, GROK_SET_UP, OPENCODE_SET_UP, PI_SET_UP } from "./set-up/lists.ts";
import {
  forwardToCodexServers,
  forwardToGeminiServers,
  GEMINI_SERVER_WRAPPER,
  variablesForServers,
} from "./set-up/mcp.ts";

const pi: Agent = {
  name: "pi",
  package: "@earendil-works/pi-coding-agent@1.11.0",
  command: ["pi"],
  ...ANY_PROVIDER,
  keys: [...ANY_PROVIDER.keys, "ANTHROPIC_OAUTH_TOKEN"],
  login: {
    args: ["auth", "login", "openai-codex"],
    held: loginsByProvider(".pi/agent/auth.json", { openai: "openai-codex", "openai-apps": "openai", xai: "xai" }),
  },
  readOnlyHosts: ["pi.dev"],
  setUp: PI_SET_UP,
  state: [".pi"],
  yolo: ["--approve"],
  // Offline, it skips a project's packages without a word. Under lockdown it could not fetch them anyway.
  environment: ({ isLockedDown }) => ({ PI_SKIP_VERSION_CHECK: "1", ...(isLockedDown && { PI_OFFLINE: "1" }) }),
  // An extension, because pi's own settings would outlast the gateway.
  files: ({ baseUrls }) => ({
    "gateways.js": `export default (pi) => ${JSON.stringify(gatewaysByProvider(baseUrls, ""))}.forEach(([name, baseUrl]) => pi.registerProvider(name, { baseUrl }));`,
  }),
  args: ({ baseUrls }) => (Object.keys(baseUrls).length > 0 ? ["--extension", `${INSIDE.home}/gateways.js`] : []),
  defaults: () => ({ ".pi/agent/settings.json": { defaultProjectTrust: "always" } }),
};

const claude: Agent = {
  name: "claude",
  package: "@anthropic-ai/claude-code@2.1.358",
  command: ["claude"],
  keys: ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
  hosts: ["api.anthropic.com"],
  loginHosts: ["claude.ai", "claude.com", "platform.claude.com"],
  login: {
    args: ["auth", "login"],
    // The variable moves the lock too, so that two projects at once do not both spend the refresh token.
    own: {
      inHome: ".claude/.credentials.json",
      variable: "CLAUDE_SECURESTORAGE_CONFIG_DIR",
      refreshHosts: ["platform.claude.com"],
    },
  },
  setUp: CLAUDE_SET_UP,
  state: [".claude"],
  yolo: ["--dangerously-skip-permissions"],
  environment: () => ({
    // Moves .claude.json into the stored directory.
    CLAUDE_CONFIG_DIR: `${INSIDE.home}/.claude`,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1",
    // Without it, the skip flag is refused as root.
    IS_SANDBOX: "1",
  }),
  defaults: ({ workspace }) => ({
    ".claude/.claude.json": {
      hasCompletedOnboarding: true,
      projects: { [workspace]: { hasTrustDialogAccepted: true } },
      customApiKeyResponses: { approved: [PLACEHOLDER_SUFFIX] },
    },
    ".claude/settings.json": { skipDangerousModePermissionPrompt: true },
  }),
};

const codex: Agent = {
  name: "codex",
  package: "@openai/codex@0.177.4",
  command: ["codex"],
  keys: ["OPENAI_API_KEY", "CODEX_API_KEY"],
  hosts: ["api.openai.com", "chatgpt.com"],
  loginHosts: ["auth.openai.com"],
  login: { args: ["login"], held: CODEX_LOGIN },
  setUp: CODEX_SET_UP,
  fitSettings: forwardToCodexServers,
  state: [".codex"],
  yolo: ["--dangerously-bypass-approvals-and-sandbox"],
  subcommands: ["exec", "resume"],
  args: ({ has, workspace, baseUrls }) => {
    const key = ["CODEX_API_KEY", "OPENAI_API_KEY"].find(has);
    const url = JSON.stringify(baseUrls.OPENAI_BASE_URL ?? "https://api.openai.com/v1");
    // The built-in provider reads no key from the environment when interactive.
    const provider = `model_providers.ags={name="OpenAI",base_url=${url},env_key="${key}",wire_api="responses"}`;
    return [
      `projects={${JSON.stringify(workspace)}={trust_level="trusted"}}`,
      "check_for_update_on_startup=false",
      "analytics.enabled=false",
      // Its own sandbox needs a user namespace, which the container refuses, so no command would run.
      'sandbox_mode="danger-full-access"',
      // It warns at each start that these settings rule out its background server.
      "features.daemon_auto_start=false",
      // A snapshot is a file in its home with every variable in it, direct secrets included.
      "features.shell_snapshot=false",
      ...(key ? ['model_provider="ags"', provider] : []),
    ].flatMap((setting) => ["-c", setting]);
  },
};

const gemini: Agent = {
  name: "gemini",
  package: "@google/gemini-cli@0.72.0",
  command: ["gemini"],
  keys: ["GEMINI_API_KEY"],
  hosts: ["generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com"],
  loginHosts: ["accounts.google.com", "oauth2.googleapis.com", "www.googleapis.com"],
  login: { args: [], own: { inHome: ".gemini/oauth_creds.json", refreshHosts: ["oauth2.googleapis.com"] } },
  setUp: GEMINI_SET_UP,
  fitSettings: forwardToGeminiServers,
  files: () => GEMINI_SERVER_WRAPPER,
  state: [".gemini"],
  yolo: ["--approval-mode=yolo"],
  environment: () => ({ NO_BROWSER: "true", GEMINI_CLI_TRUST_WORKSPACE: "true" }),
  defaults: (context) => ({
    ".gemini/settings.json": {
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
      privacy: { usageStatisticsEnabled: false },
      security: {
        environmentVariableRedaction: { allowed: variablesForServers(context) },
        ...(context.hasOwnLogin && { auth: { selectedType: "oauth-personal" } }),
        ...(context.has("GEMINI_API_KEY") && { auth: { selectedType: "gemini-api-key" } }),
      },
    },
  }),
};

const opencode: Agent = {
  name: "opencode",
  package: "opencode-ai@1.19.5",
  command: ["opencode"],
  keys: [...ANY_PROVIDER.keys, "OPENCODE_API_KEY"],
  hosts: [...ANY_PROVIDER.hosts, "opencode.ai"],
  loginHosts: [...ANY_PROVIDER.loginHosts, "models.opencode.ai"],
  login: {
    args: ["auth", "login"],
    held: loginsByProvider(".local/share/opencode/auth.json", { openai: "openai", xai: "xai" }),
  },
  setUp: OPENCODE_SET_UP,
  state: [".config/opencode", ".local/share/opencode", ".local/state/opencode"],
  yolo: ["--auto"],
  subcommands: ["run"],
  environment: ({ baseUrls, has }) => {
    const provider: Record<string, { options: object }> = {};
    for (const [name, baseURL] of gatewaysByProvider(baseUrls, "/v1")) provider[name] = { options: { baseURL } };
    // It offers Google's models for this key, but reads only another.
    if (has("GEMINI_API_KEY"))
      provider.google = { options: { ...provider.google?.options, apiKey: "{env:GEMINI_API_KEY}" } };
    return { OPENCODE_DISABLE_AUTOUPDATE: "1", OPENCODE_CONFIG_CONTENT: JSON.stringify({ provider }) };
  },
};

const grok: Agent = {
  name: "grok",
  package: "@xai-official/grok@1.0.41",
  command: ["grok"],
  keys: ["XAI_API_KEY"],
  hosts: ["api.x.ai", "cli-chat-proxy.grok.com"],
  loginHosts: ["auth.x.ai", "accounts.x.ai"],
  // Its browser flow checks the ID token's signature, which a placeholder does not have.
  login: { args: ["login", "--device-auth"], held: GROK_LOGIN },
  setUp: GROK_SET_UP,
  state: [".grok"],
  yolo: ["--always-approve"],
  environment: () => ({
    GROK_EXTRA_CA_BUNDLE: INSIDE.extraTrust,
    GROK_FOLDER_TRUST: "0",
    GROK_DISABLE_AUTOUPDATER: "1",
    GROK_CHANGELOG_OFFLINE: "1",
  }),
};

const shell: Agent = { name: "shell", command: ["bash"], keys: [], hosts: [], loginHosts: [], state: [], yolo: [] };

export const AGENTS: ReadonlyMap<string, Agent> = new Map(
  [pi, claude, codex, gemini, opencode, grok, shell].map((agent) => [agent.name, agent]),
);
