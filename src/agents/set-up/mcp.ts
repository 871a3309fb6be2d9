// Codex and Gemini CLI keep most variables from the MCP servers that they start. In the container that protects
// nothing, and a server would lack the broker's CA and the grants.
import { INSIDE } from "../../handoff/container.ts";
import { isSettings, type Settings } from "../../handoff/settings.ts";
import { NO_PROXY_VARIABLES, PROXY_VARIABLES, TRUST_BUNDLE_VARIABLES } from "../../handoff/variables.ts";
import type { AgentContext } from "../agent.ts";

export const variablesForServers = ({ granted }: AgentContext): string[] => [
  ...PROXY_VARIABLES,
  ...NO_PROXY_VARIABLES,
  ...TRUST_BUNDLE_VARIABLES,
  "NODE_EXTRA_CA_CERTS",
  ...granted,
];

const stdioServersIn = (servers: unknown): Settings[] =>
  Object.values(isSettings(servers) ? servers : {})
    .filter(isSettings)
    .filter(({ command }) => typeof command === "string");

const listIn = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

export function forwardToCodexServers(settings: Record<string, Settings>, context: AgentContext): void {
  for (const server of stdioServersIn(settings[".codex/config.toml"]?.mcp_servers))
    server.env_vars = [...new Set([...listIn(server.env_vars), ...variablesForServers(context)])];
}

const WITH_GRANTS = ".with-grants";

/** Gemini CLI withholds a value that looks like a token, whatever its settings say. This takes it from Gemini's own environment. */
export const GEMINI_SERVER_WRAPPER = {
  [WITH_GRANTS]: `while IFS= read -rd '' pair; do [[ -v \${pair%%=*} ]] || export "$pair"; done </proc/$PPID/environ\nexec "$@"\n`,
};

export function forwardToGeminiServers(settings: Record<string, Settings>): void {
  for (const server of stdioServersIn(settings[".gemini/settings.json"]?.mcpServers))
    Object.assign(server, {
      command: "bash",
      args: [`${INSIDE.home}/${WITH_GRANTS}`, server.command, ...listIn(server.args)],
    });
}
