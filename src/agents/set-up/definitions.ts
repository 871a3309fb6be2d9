// A subagent or a skill is mostly instructions, but its file can also define hooks, MCP servers and credentials.
import { basename, dirname, join } from "node:path";
import { atRealPath } from "../../host/locations.ts";
import { plainBytes } from "../../workspace/hostile-files.ts";

/** The first key in a definition that could run a command or hold a credential. `name` is its path under the home. */
export function riskyKeyIn(name: string, text: string): string | undefined {
  if (name.endsWith(".toml"))
    return /^[ \t[]*["']?(mcp_servers|hooks|notify|model_providers|shell_environment_policy|otel)["']?\s*[.=\]]/m.exec(
      text,
    )?.[1];
  const [, head = ""] = /^(?:\xef\xbb\xbf)?\s*---.*([\s\S]*?)\n---/.exec(text) ?? [];
  // A list of servers' names is harmless. A server that is defined here has a command or an address.
  const definesServer = /\b(command|url|http_?url)["']?\s*:/i.test(head);
  const servers = definesServer ? /^[ \t-]*["']?(mcp_?servers)["']?\s*:/im.exec(head) : undefined;
  return (servers ?? /^[ \t-]*["']?(hooks|auth|headers|apiKey)["']?\s*:/m.exec(head))?.[1];
}

/** A skill's other files are only read when the model asks for them. */
const DEFINITION = /\/SKILL\.md$|^(?!.*\/skills?\/).*\/(agents?\/.*\.(md|toml)|commands?\/.*\.md)$/;

export function riskyKeyOf(path: string, inHome: string): string | undefined {
  if (!DEFINITION.test(inHome.replace(/^\.pi\/agent\//, ".pi/"))) return undefined;
  return riskyKeyIn(inHome, atRealPath(dirname(path), (held) => plainBytes(join(held, basename(path)))) ?? "");
}
