// What ags says about the working files and git when a run has ended.
import { readlinkSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { quote } from "shlex";
import { listSome, printable } from "../handoff/text.ts";
import { entryAt } from "../host/files.ts";
import { isWithin, realPath } from "../host/locations.ts";
import { say } from "../host/terminal.ts";
import { fromBytes } from "./bytes.ts";
import { ancestorsOf } from "./choose-copies.ts";
import { AgreedFile } from "./git/mirror/agreed.ts";
import type { Hold } from "./git/mirror/changes.ts";
import type { Outcome } from "./git/mirror/pass.ts";
import type { PrivateRepository } from "./git/private-repository.ts";
import { KEPT_REFS } from "./git/state.ts";
import { type PrivateCopy, untoldChanges } from "./private-copies.ts";
import type { Guards } from "./records.ts";

const MOST_LISTED = 40;

/** As the user would type it in the workspace. */
export const placeName = (path: string, workspace: string): string =>
  isWithin(path, workspace) ? relative(workspace, path) || "." : path;

function sayList(title: string, lines: string[], colour: "yellow" | "red" = "yellow"): void {
  if (lines.length > 0) say(`${title}\n  ${listSome(lines, MOST_LISTED, "\n  ")}`, colour);
}

export function reportPaths(
  workspace: string,
  paths: Record<"setAside" | "stuck" | "unreadable" | "changed", string[]>,
): void {
  const named = (kind: keyof typeof paths): string[] => paths[kind].map((path) => placeName(path, workspace)).sort();
  sayList("in repositories made during the run, set aside what your git could have run:", named("setAside"));
  sayList("could NOT set these aside; remove them before you run git here:", named("stuck"), "red");
  sayList("could NOT search these for repositories; remove them before you run git here:", named("unreadable"), "red");
  sayList("these changed, and tools on the host run them unasked; read them first:", named("changed"));
}

export function reportCopies(copies: Guards["copies"], workspace: string): void {
  for (const subject of copies) {
    const { source, copy, isSubmodule } = subject;
    const { written = [], removed = [] } = untoldChanges(subject) ?? {};
    if (written.length + removed.length === 0) continue;
    const onHost = (path: string): string => placeName(join(source, path), workspace);
    const linkIn = (path: string): string =>
      entryAt(join(copy, path))?.isSymbolicLink() ? ` (a link to ${readlinkSync(join(copy, path))})` : "";
    const why = isSubmodule ? "a submodule that was not checked out at launch" : "which your host runs unasked";
    sayList(`the agent changed its own copy of ${onHost(".")}, ${why}:`, [
      ...written.map((path) => onHost(path) + linkIn(path)),
      ...removed.map((path) => `${onHost(path)} (removed)`),
    ]);
    say(`read them, and to apply them run: ${printable(applyCommand(subject, written, removed))}`, "yellow");
  }
}

function applyCommand({ source, copy }: PrivateCopy, written: string[], removed: string[]): string {
  if (written.includes(".")) return `cp -- ${quote(copy)} ${quote(source)}`;
  // cp would write through a link on the way, so those go first.
  const links = written
    .flatMap((path) => ancestorsOf(join(source, path)))
    .filter(
      (path) => isWithin(path, source) && realPath(dirname(path)) === dirname(path) && entryAt(path)?.isSymbolicLink(),
    );
  const gone = new Set([
    ...links,
    ...removed.map((path) => join(source, path)).filter((path) => realPath(dirname(path)) === dirname(path)),
  ]);
  const copying = `cp -a --parents --remove-destination -- ${written.map(quote).join(" ")} ${quote(source)}`;
  return [
    ...(gone.size > 0 ? [`rm -f -- ${[...gone].map(quote).join(" ")}`] : []),
    ...(written.length > 0 ? [`mkdir -p ${quote(source)} && (cd ${quote(copy)} && ${copying})`] : []),
  ].join(" && ");
}

/** `git`, with the option that makes it work on this repository from the workspace. */
function gitIn({ workTrees, commonDirectory }: PrivateRepository, workspace: string): string {
  const [directory = commonDirectory] = Object.values(workTrees);
  return isWithin(workspace, directory) ? "git" : `git -C ${quote(placeName(directory, workspace))}`;
}

function where(repository: PrivateRepository, workspace: string): string {
  const [directory = dirname(repository.commonDirectory)] = Object.values(repository.workTrees);
  return isWithin(workspace, directory) ? "" : `in ${placeName(directory, workspace)}, `;
}

/** Says what passes have noted since the last report, once. */
export function reportNotices(repository: PrivateRepository, workspace: string): void {
  const agreed = new AgreedFile(repository.directory);
  const { notices = [], suggestions = [], toldSuggestions = [] } = agreed.summary() ?? {};
  const untold = suggestions.filter((command) => !toldSuggestions.includes(command));
  sayList(`${where(repository, workspace)}about the agent's git changes:`, notices);
  sayList(
    "the agent added remotes or changed tracking, which stay its own; to do the same on the host:",
    untold.map((command) => `${gitIn(repository, workspace)} ${command}`),
  );
  if (notices.length + untold.length > 0) agreed.amend({ notices: [], toldSuggestions: suggestions });
}

function explain(hold: Hold): string {
  switch (hold.kind) {
    case "operation":
      return `a merge or rebase of the agent's could run a program (${hold.file}); launch again here, and finish or abort it there`;
    case "gitlink":
      return "it adds a submodule, which crosses once every run here has ended and been checked";
    case "objects":
      return "its history is incomplete or malformed; after a shallow or partial fetch, fetch the same on the host and launch again";
    default:
      return "the host's git is locked or refused it; once that is mended, the next launch here carries it";
  }
}

export function reportOutcome({ left, damaged }: Outcome, repository: PrivateRepository, workspace: string): void {
  const place = where(repository, workspace);
  if (damaged === "host")
    return say(
      `${place}the host's git cannot read the repository; the agent's changes wait for the next launch`,
      "red",
    );
  if (damaged) {
    const kept = `what could be read is under ${KEPT_REFS}, and the next launch makes a new one`;
    return say(
      `${place}the agent's git directory was emptied or broken. Nothing was deleted on the host; ${kept}`,
      "yellow",
    );
  }
  const lines = [...left].flatMap(([item, hold]) => {
    const name = item.startsWith("refs/")
      ? fromBytes(item).replace(/^refs\/heads\//, "")
      : item === "."
        ? "HEAD and the index"
        : item;
    return `${name}: ${explain(hold)}`;
  });
  sayList(`${place}these stay in the agent's git directory for now:`, lines);
}
