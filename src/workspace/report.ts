// What ags says about the working files and git when a run has ended.
import { dirname, join, relative } from "node:path";
import { quote } from "shlex";
import { listSome, printable } from "../handoff/text.ts";
import { isWithin } from "../host/locations.ts";
import { say } from "../host/terminal.ts";
import { fromBytes } from "./bytes.ts";
import { AgreedFile } from "./git/mirror/agreed.ts";
import type { Hold } from "./git/mirror/changes.ts";
import type { Outcome } from "./git/mirror/pass.ts";
import type { PrivateRepository } from "./git/private-repository.ts";
import { KEPT_REFS } from "./git/state.ts";
import { type PrivateCopy, untoldChanges } from "./private-copies.ts";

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

export function reportCopies(copies: PrivateCopy[], workspace: string): void {
  for (const subject of copies) {
    const changes = untoldChanges(subject);
    if (!changes) continue;
    const { written, removed } = changes;
    const { source, copy } = subject;
    const onHost = (path: string): string => placeName(join(source, path), workspace);
    const copying = written.includes(".")
      ? `cp -- ${quote(copy)} ${quote(source)}`
      : `mkdir -p ${quote(source)} && (cd ${quote(copy)} && cp -a --parents --remove-destination -- ${written.map(quote).join(" ")} ${quote(source)})`;
    const removing = `rm -- ${removed.map((path) => quote(join(source, path))).join(" ")}`;
    sayList(`the agent changed its own copy of ${onHost(".")}, which your host runs unasked:`, [
      ...written.map(onHost),
      ...removed.map((path) => `${onHost(path)} (removed)`),
    ]);
    const commands = [written.length > 0 && copying, removed.length > 0 && removing].filter(Boolean);
    say(`read them, and to apply them run: ${printable(commands.join(" && "))}`, "yellow");
  }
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
  const { notices = [], addedRemotes = [], toldRemotes = [] } = agreed.summary() ?? {};
  const remotes = addedRemotes.filter(({ url }) => !toldRemotes.includes(url));
  sayList(`${where(repository, workspace)}some of the agent's git changes met yours:`, notices);
  sayList(
    "the agent added remotes, which stay its own; to add them on the host:",
    remotes.map(({ name, url }) => `${gitIn(repository, workspace)} remote add -- ${quote(name)} ${quote(url)}`),
  );
  if (notices.length + remotes.length > 0)
    agreed.amend({ notices: [], toldRemotes: addedRemotes.map(({ url }) => url) });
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
