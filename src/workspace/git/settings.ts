// Git's settings as data. Git itself does all the parsing.
import { fromBytes } from "../bytes.ts";
import { type Git, runGit } from "./run-git.ts";

export interface Setting {
  /** In lower case, but for the middle part, as in `remote.Origin.url`. */
  key: string;
  value: string;
  /** system, global, local or worktree. */
  scope: string;
  /** The file that it is written in. */
  file: string;
}

/** Each key's values, in order. */
export type Values = Record<string, string[]>;

const ENTRY = /([^\0]*)\0(?:file:([^\0]*)|[^\0]*)\0([^\n\0]*)(?:\n([^\0]*))?\0/g;
const LIST = ["--list", "--null", "--show-scope", "--show-origin"];

function settingsIn(listing: string): Setting[] {
  // A key with no value at all means true.
  return [...fromBytes(listing).matchAll(ENTRY)].map(([, scope = "", file = "", key = "", value = "true"]) => ({
    key,
    value,
    scope,
    file,
  }));
}

/** Everything that git obeys in this git directory, or outside any repository. Includes are followed. */
export async function listSettings(git: Git, gitDirectory = "/dev/null"): Promise<Setting[] | undefined> {
  // Git would stop if core.worktree named a directory that is not there.
  const listing = await runGit(git, ["config", ...LIST], { env: { GIT_DIR: gitDirectory, GIT_WORK_TREE: "/" } });
  return listing === undefined ? undefined : settingsIn(listing).filter(({ scope }) => scope !== "command");
}

/** Reads a file that may be the agent's, and follows none of its includes. Undefined if it is malformed. */
export async function parseSettings(git: Git, bytes: string): Promise<Setting[] | undefined> {
  const listing = await runGit(git, ["config", "--no-includes", "--file", "-", ...LIST], { input: bytes });
  return listing === undefined ? undefined : settingsIn(listing);
}

export function valuesOf(settings: Pick<Setting, "key" | "value">[]): Values {
  const values = new Map<string, string[]>();
  for (const { key, value } of settings) values.set(key, [...(values.get(key) ?? []), value]);
  return Object.fromEntries(values);
}

export const lastValue = (settings: Setting[], key: string): string | undefined =>
  settings.findLast((setting) => setting.key === key)?.value;

export const isTrue = (value = ""): boolean => /^(true|yes|on|1)$/i.test(value);

export const configString = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;

/** The text of a configuration file. Each section stands once, as git's own renaming and removing expect. */
export function formatSettings(values: Values): string {
  const sections = new Map<string, string>();
  for (const [key, list] of Object.entries(values)) {
    const [, section, subsection, name] = /^([^.]+)\.(?:(.*)\.)?([^.]+)$/s.exec(key) ?? [];
    if (!name) continue;
    const header = subsection === undefined ? `[${section}]\n` : `[${section} ${configString(subsection)}]\n`;
    const lines = list.map((value) => `\t${name} = ${/^[\w./:@+*-]+$/.test(value) ? value : configString(value)}\n`);
    sections.set(header, (sections.get(header) ?? header) + lines.join(""));
  }
  return [...sections.values()].join("");
}
