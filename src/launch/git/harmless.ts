import { writeFileSync } from "node:fs";
import { askGit } from "./settings.ts";

/** What everyday commands write, none of which can start a program. Each entry is KEY, a newline and VALUE. */
const HARMLESS = [
  /^core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|precomposeunicode|autocrlf)\n/,
  /^(core\.sparsecheckout(cone)?|index\.sparse|extensions\.(objectformat|refstorage|worktreeconfig))\n/,
  /^(user\.(name|email)|pull\.(rebase|ff)|remote\..+\.(fetch|gh-resolved)|submodule\.(.+\.)?active)\n/,
  /^branch\..+\.(remote|pushremote|merge|rebase|description|vscode-merge-base|gh-merge-base)\n/,
  /^(remote|submodule)\..+\.url\n(https:\/\/|ssh:\/\/\w|(\w[\w.-]*@)?\w[\w.-]*:(?!:|\/\/))/,
];

const keyOf = (entry: string): string => entry.split("\n", 1)[0] as string;

function asText(entry: string): string {
  const [, section, subsection, name, value] = /^([^.]+)\.(?:([^\n]*)\.)?([^.\n]+)(?:\n(.*))?$/s.exec(entry) ?? [];
  const header = subsection === undefined ? section : `${section} ${configString(subsection)}`;
  return `[${header}]\n\t${name}${value === undefined ? "" : ` = ${configString(value)}`}\n`;
}

export const configString = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;

/**
 * The configuration `now` with each harmful addition put back as it was `before`, or undefined if there is none.
 * All three are Latin-1. `decides` has the first word on each addition.
 */
export async function withoutHarm(
  texts: { now: string; before: string },
  scratch: string,
  writable: string[],
  decides: (entry: string) => boolean | undefined,
): Promise<string | undefined> {
  const entriesOf = async (text: string): Promise<string[] | undefined> => {
    writeFileSync(scratch, text, "latin1");
    return (await askGit(writable, ["config", "--file", scratch, "--list", "--null"]))?.split("\0").slice(0, -1);
  };
  const [before = [], now] = [await entriesOf(texts.before), await entriesOf(texts.now)];
  if (!now) return texts.before;
  // Pointing a remote elsewhere is not harmless.
  const remotes = new Set(before.map(keyOf).filter((key) => key.endsWith(".url")));
  const isKept = (entry: string): boolean =>
    before.includes(entry) ||
    (decides(entry) ?? (HARMLESS.some((pattern) => pattern.test(entry)) && !remotes.has(keyOf(entry))));
  const harmed = new Set(now.filter((entry) => !isKept(entry)).map(keyOf));
  // Git takes a name that no remote has for a directory, and a push would run the hooks there.
  for (const entry of now) {
    const tracked = /^branch\..+\.(?:push)?remote\n(?!\.$)(.*)$/s.exec(entry)?.[1];
    const url = `remote.${tracked}.url`;
    if (tracked === undefined || (!harmed.has(url) && now.some((other) => keyOf(other) === url))) continue;
    if (remotes.has(url)) harmed.add(url);
    else if (!before.includes(entry)) harmed.add(keyOf(entry));
  }
  if (harmed.size === 0) return undefined;
  const kept = [
    ...now.filter((entry) => !harmed.has(keyOf(entry))),
    ...before.filter((entry) => harmed.has(keyOf(entry))),
  ];
  return Buffer.from(kept.map(asText).join("")).toString("latin1");
}
