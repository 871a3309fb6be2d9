import { basename, join } from "node:path";
import { closest, distance } from "fastest-levenshtein";
import type { Agent } from "../agents/agent.ts";
import { AGENTS } from "../agents/agents.ts";
import { canonicalPattern, patternProblem } from "../handoff/endpoint.ts";
import { usageError } from "../handoff/errors.ts";
import { quoted } from "../handoff/text.ts";
import { nameProblem } from "../handoff/variables.ts";
import { filesIn } from "../host/files.ts";
import { resolveWithHome, SYSTEM_CONFIG, userConfig } from "../host/locations.ts";
import { parseAssignments } from "./assignments.ts";
import { splitCommand } from "./command-line.ts";
import { readTextFile } from "./text-file.ts";

/** A built-in agent is a harness with no file. */
export interface Harness {
  file?: string;
  directory: string;
  agent: Agent;
  command?: string[];
  manifest?: string;
  policy?: string;
  tokenFile?: string;
  allow: string[];
  keep: string[];
  image?: string;
  network?: "closed" | "open";
  account?: string;
  serviceUser?: string;
}

/** For harnesses and runs: safe as a file name and as a container's name. */
export const SAFE_NAME = /^[A-Za-z0-9][\w.-]{0,39}$/;
export const IMAGE_REFERENCE = /^[a-z0-9][\w.:/@-]*$/i;

export function configDirectories(conductor: boolean): string[] {
  return conductor ? [SYSTEM_CONFIG] : [userConfig(), SYSTEM_CONFIG];
}

/** A dangling link is listed, so it fails as unreadable rather than launching the bare agent. */
function harnessesIn(directory: string): string[] {
  const files = filesIn(join(directory, "harnesses.d")).filter((file) => file.endsWith(".conf"));
  return files.map((file) => basename(file, ".conf")).filter((name) => SAFE_NAME.test(name));
}

export function launchableNames(directories: string[]): string[] {
  return [...new Set([...AGENTS.keys(), ...directories.flatMap(harnessesIn).sort()])];
}

function suggestion(word: string, known: string[]): string | undefined {
  const nearest = closest(word.slice(0, 40), known);
  return distance(word.slice(0, 40), nearest) <= 1 + word.length / 3 ? nearest : undefined;
}

export function findHarness(name: string, directories: string[], problems: string[]): Harness {
  const directory = directories.find((path) => harnessesIn(path).includes(name));
  if (directory) return readHarness(name, directory, problems);
  const agent = AGENTS.get(name);
  if (agent) return { directory: directories[0] as string, agent, allow: [], keep: [] };
  const nearest = suggestion(name, launchableNames(directories));
  throw usageError(
    `there is no agent or harness named ${quoted(name)}`,
    `${nearest ? `did you mean ${nearest}? ` : ""}\`ags list\` shows them all`,
  );
}

export function tokenFileOf({ tokenFile, directory }: Harness): string | undefined {
  return tokenFile ?? (filesIn(directory).includes("op.env") ? join(directory, "op.env") : undefined);
}

/** Other harnesses' too: this agent must not reach theirs. */
export function everyTokenFile(own: Harness): string[] {
  const others = configDirectories(false).flatMap((directory) =>
    harnessesIn(directory).flatMap((name) => {
      try {
        return readHarness(name, directory, []).tokenFile ?? [];
      } catch {
        return [];
      }
    }),
  );
  return [...(own.tokenFile ? [own.tokenFile] : []), ...others];
}

const KEYS = "agent backend command manifest policy allow keep image network account token_file service_user".split(
  " ",
);

function readHarness(name: string, directory: string, problems: string[]): Harness {
  const file = join(directory, "harnesses.d", `${name}.conf`);
  const settings = new Map(parseAssignments(readTextFile(file), file, problems).map((entry) => [entry.name, entry]));
  for (const { name: key, place } of settings.values()) {
    if (KEYS.includes(key)) continue;
    const nearest = suggestion(key.toLowerCase(), KEYS);
    const advice = nearest ? `did you mean ${nearest}?` : `the keys are ${KEYS.join(", ")}`;
    problems.push(`${place}: unknown key ${quoted(key)}; ${advice}`);
  }

  const setting = <Value>(
    key: string,
    parse: (text: string) => Value | undefined,
    expected: string,
  ): Value | undefined => {
    const entry = settings.get(key);
    const value = entry?.value ? parse(entry.value) : undefined;
    if (entry && value === undefined) problems.push(`${entry.place}: ${key} must be ${expected}`);
    return value;
  };
  const matching = (key: string, pattern: RegExp, expected: string): string | undefined =>
    setting(key, (text) => pattern.exec(text)?.[0], expected);
  const path = (key: string, base: string): string | undefined =>
    setting(key, (text) => resolveWithHome(base, text), "a path");
  const list = (key: string, problemOf: (word: string) => string | undefined): string[] => {
    const words = settings.get(key)?.value.match(/[^\s,]+/g) ?? [];
    for (const problem of words.map(problemOf)) if (problem) problems.push(`${settings.get(key)?.place}: ${problem}`);
    return words.filter((word) => !problemOf(word));
  };

  matching("backend", /^onepassword$/, "onepassword");
  const command = setting("command", splitCommand, "a command, with plain spaces and every quote closed");
  const program = basename(command?.[0] ?? "");
  const agent =
    setting("agent", (text) => AGENTS.get(text), `one of ${[...AGENTS.keys()].join(", ")}`) ??
    AGENTS.get(name) ??
    AGENTS.get(program) ??
    (AGENTS.get("shell") as Agent);
  if (!AGENTS.has(name) && !settings.has("agent") && !settings.has("command")) {
    problems.push(`${file}: a new harness needs an agent or a command`);
  }
  const serviceUser = matching("service_user", /^[a-z_][\w.-]*$/i, "a user name");
  if (serviceUser && directory !== SYSTEM_CONFIG) {
    problems.push(
      `${settings.get("service_user")?.place}: service_user works only in ${SYSTEM_CONFIG}, which that account can read`,
    );
  }
  const hosts = list("allow", (word) =>
    canonicalPattern(word) ? undefined : `an entry of allow ${patternProblem(word)}`,
  );
  return {
    file,
    directory,
    agent,
    command,
    serviceUser: directory === SYSTEM_CONFIG ? serviceUser : undefined,
    manifest: path(
      "manifest",
      join(directory, settings.get("manifest")?.value.startsWith("manifests/") ? "" : "manifests"),
    ),
    policy: path("policy", directory),
    tokenFile: path("token_file", directory),
    allow: hosts.flatMap((word) => canonicalPattern(word) ?? []),
    keep: list("keep", nameProblem),
    image: matching("image", IMAGE_REFERENCE, "an image reference"),
    network: matching("network", /^(closed|open)$/, "closed or open") as Harness["network"],
    account: matching("account", /^[^-].*$/, "an account's address, shorthand or ID"),
  };
}
