// The files in which git records a merge, rebase, cherry-pick or bisection that is under way. Some can name a program that
// `git rebase --continue` would run, so the agent's reach the host only if each is on this list and has its usual form.
import { isRefName } from "./state.ts";

/** In a reftable repository these are refs, not files. */
export const STATE_REFS = [
  "ORIG_HEAD",
  "CHERRY_PICK_HEAD",
  "REVERT_HEAD",
  "REBASE_HEAD",
  "MERGE_AUTOSTASH",
  "BISECT_EXPECTED_REV",
];
export const STATE_REF_DIRECTORIES = ["refs/rewritten", "refs/bisect"];
export const isStateRef = (path: string): boolean => STATE_REFS.includes(path) || path.startsWith("refs/");

const OF_A_BISECTION = "START TERMS NAMES LOG ANCESTORS_OK FIRST_PARENT".split(" ").map((name) => `BISECT_${name}`);
export const STATE_FILES = [...STATE_REFS, "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", ...OF_A_BISECTION];
export const STATE_DIRECTORIES = ["rebase-merge", "rebase-apply", "sequencer", ...STATE_REF_DIRECTORIES];

/** The agent has no key to sign with, so it could not finish a rebase that was told to sign. */
export const SIGNING_OPTION = "rebase-merge/gpg_sign_opt";

export function isStatePath(path: string): boolean {
  const [, directory = ""] = /^(.+)\/\w[\w.+-]{0,200}$/.exec(path) ?? [];
  return STATE_FILES.includes(path) || STATE_DIRECTORIES.includes(directory);
}

const inRebase = (names: string): string[] => names.split(/\s+/).map((name) => `rebase-merge/${name}`);

/** Git only shows or copies what is in these, or looks at whether they exist. */
const TEXTS = [
  "MERGE_MSG",
  "MERGE_MODE",
  "SQUASH_MSG",
  "BISECT_LOG",
  "BISECT_ANCESTORS_OK",
  "BISECT_FIRST_PARENT",
  ...inRebase(`done git-rebase-todo.backup msgnum end interactive message message-squash message-fixup current-fixups
    patch author-script rewritten-list rewritten-pending quiet verbose signoff drop_redundant_commits dropped
    keep_redundant_commits reschedule-failed-exec no-reschedule-failed-exec cdate_is_adate ignore_date
    allow_rerere_autoupdate`),
];
const COMMIT_LISTS = [
  ...STATE_REFS,
  "MERGE_HEAD",
  "sequencer/head",
  "sequencer/abort-safety",
  ...inRebase("onto orig-head stopped-sha amend autostash squash-onto"),
];
const TODO_LISTS = ["rebase-merge/git-rebase-todo", "sequencer/todo"];

const PICKS_A_COMMIT =
  /^(?:pick|p|reword|r|edit|e|squash|s|(?:fixup|f)(?: -[cC])?|drop|d|revert) ([0-9a-f]{4,64})(?: |$)/;
const LINE_FORMS: Record<string, RegExp> = {
  BISECT_START: /^\w[\w./+@-]*$/,
  BISECT_TERMS: /^[a-z]+$/,
  // Some versions of git hand this one to a shell.
  BISECT_NAMES: /^( '[\w./-]+')*$/,
  "rebase-merge/strategy": /^(ort|recursive)$/,
  "rebase-merge/strategy_opts": /^( ?['"]?(--)?(ours|theirs|patience|ignore-[a-z-]+)['"]?)*$/,
  "sequencer/opts":
    /^(\[options\]|\t(no-commit|edit|allow-[a-z-]+|(keep|drop)-redundant-commits|signoff|record-origin|mainline) = \w+)$/,
};

function isPlainLine(path: string, line: string): boolean {
  if (TODO_LISTS.includes(path)) return PICKS_A_COMMIT.test(line) || /^(#|(noop|break|b)$)/.test(line);
  if (COMMIT_LISTS.includes(path) || isStateRef(path)) return /^[0-9a-f]{40,64}$/.test(line);
  if (path === "rebase-merge/head-name")
    return line === "detached HEAD" || (line.startsWith("refs/heads/") && isRefName(line));
  return LINE_FORMS[path]?.test(line) ?? false;
}

const linesIn = (text = ""): string[] => text.split("\n").filter(Boolean);

/** The first of the agent's files that may not cross. What the user's own operation has in a file may stay there. */
export function unsafeStateFile(agents: Record<string, string>, hosts: Record<string, string>): string | undefined {
  const isSafe = (path: string, text: string): boolean => {
    if (text === hosts[path] || TEXTS.includes(path)) return true;
    const isListed = [...TODO_LISTS, ...COMMIT_LISTS, ...Object.keys(LINE_FORMS), "rebase-merge/head-name"].includes(
      path,
    );
    const users = new Set(TODO_LISTS.includes(path) ? linesIn(hosts[path]) : []);
    return (isListed || isStateRef(path)) && linesIn(text).every((line) => users.has(line) || isPlainLine(path, line));
  };
  return Object.entries(agents).find(([path, text]) => !isSafe(path, text))?.[0];
}

/** The commits that going on with the operation, or giving it up, would use. Some IDs are abbreviated. */
export function commitsIn(files: Record<string, string>): string[] {
  return Object.entries(files).flatMap(([path, text]) => {
    if (TODO_LISTS.includes(path)) return linesIn(text).flatMap((line) => PICKS_A_COMMIT.exec(line)?.[1] ?? []);
    const isList = COMMIT_LISTS.includes(path) || isStateRef(path);
    return isList ? linesIn(text).filter((line) => /^(?!0+$)[0-9a-f]{40,64}$/.test(line)) : [];
  });
}

/** What tells of an operation that is under way. Git leaves the others behind when one has ended. */
export function operationIn(files: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(files).filter(([path]) => !/^(ORIG_HEAD|REBASE_HEAD|\w+_MSG)$/.test(path)));
}

/** The uncommitted work that a merge or rebase has put aside. It is recorded nowhere else. */
export const autostashesIn = (files: Record<string, string> = {}): string[] =>
  commitsIn(Object.fromEntries(Object.entries(files).filter(([path]) => /autostash$/i.test(path))));
