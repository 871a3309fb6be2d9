// Working files that shells, editors, hook managers and agents on the host act on without being asked to.
import { createHash } from "node:crypto";
import { asPath } from "./bytes.ts";
import { plainBytes } from "./hostile-files.ts";

const anyOf = (patterns: RegExp[]): string => patterns.map(({ source }) => source).join("|");

const NAMES = anyOf([
  /\.envrc|\.?mise(\.local)?\.toml|\.n?vim\.lua|\.exrc|\.dir-locals\.el|\.devcontainer\.json/,
  /\.pre-commit-config\.yaml|\.?lefthook(-local)?\.(ya?ml|toml|json)|\.mcp\.json|opencode\.jsonc?/,
]);

export const TOOL_DIRECTORIES: ReadonlySet<string> = new Set(
  ".husky .githooks .devcontainer .idea .vscode .zed .cursor .claude .codex .gemini .grok .opencode .pi".split(" "),
);

const IN_TOOL_DIRECTORIES = anyOf([
  /(\.husky|\.githooks|\.devcontainer|\.idea\/runConfigurations)\/.+|\.idea\/(workspace|watcherTasks|startup)\.xml/,
  /\.vscode\/(tasks|settings|launch|mcp)\.json|\.zed\/(tasks|settings)\.json|\.cursor\/(mcp|hooks)\.json/,
  /\.(claude|codex|gemini|grok|opencode|pi)\/((settings(\.local)?|hooks|mcp)\.json|config\.toml|(hooks|plugins?|extensions|tools?)\/.+)/,
]);

const RUN_UNASKED = new RegExp(`/(${NAMES}|[^/]+\\.code-workspace|${IN_TOOL_DIRECTORIES})$`, "s");

/** A quick first look at a name, since every working file gets one. */
export const mayBeRunUnasked = (name: string): boolean =>
  /^(\.|mise\.|lefthook|opencode\.)/.test(name) || name.endsWith(".code-workspace");

export const isRunUnasked = (path: string): boolean => RUN_UNASKED.test(path);

const HUSKY_STUB = /^#!\/usr\/bin\/env sh\n\. "(\$\(dirname "\$0"\)|\$\{0%\/\*\})\/h"\n?$/;

/** The hooks that husky makes a stub for. `git status` runs none of them. */
const HUSKY_HOOKS =
  /^((pre|post)-(commit|applypatch)|pre-(merge-commit|rebase|push|auto-gc)|post-(rewrite|checkout|merge)|(prepare-commit|commit|applypatch)-msg)$/;
/** The SHA-256 of the script that the stubs run, in husky 9.1.7. */
const HUSKY_RUNNER = "70200b200ca709b0622784f93839a5b2872333a917a09afddefd7dc2d8cdc680";

/** `npm install` makes husky write sixteen files. Each is judged by its own content, since the agent can write the package too. */
export function isHuskysOwn(path: string): boolean {
  const [, name] = /\/\.husky\/_\/([^/]+)$/.exec(path) ?? [];
  const bytes = name && plainBytes(asPath(path));
  if (!bytes) return false;
  if (name === "h") return createHash("sha256").update(bytes, "latin1").digest("hex") === HUSKY_RUNNER;
  if (name === "husky.sh") return /^echo "husky - DEPRECATED(\\[\s\S]|\$0|[^"`$\\])*"\n?$/.test(bytes);
  return name === ".gitignore" || (HUSKY_HOOKS.test(name) && HUSKY_STUB.test(bytes));
}
