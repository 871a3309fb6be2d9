// The agent can make commits in a submodule that then has no place on the host: it has switched to a branch without
// it, or the user has checked it out too. Those commits are kept in the repository above, so that none is lost.
import { basename, join, relative } from "node:path";
import { quote } from "shlex";
import { entryAt, filesIn } from "../../host/files.ts";
import { plainBytes } from "../hostile-files.ts";
import { AgreedFile } from "./mirror/agreed.ts";
import { abandonedAmong, keep, keptName } from "./mirror/keep.ts";
import { failing, fetchObjects } from "./mirror/objects.ts";
import type { Mirror } from "./mirror/sides.ts";
import type { PrivateRepository } from "./private-repository.ts";
import { linesOf } from "./run-git.ts";
import { commitsMadeIn } from "./side/read.ts";
import type { Side } from "./side/side.ts";
import { repositoryStamp } from "./stamps.ts";
import { OBJECT_ID } from "./state.ts";

const MOST_DIRECTORIES = 20_000;

/** The submodules' git directories that have changed since they were last salvaged. Those in `mirrored` need none. */
export function strandedIn({ privateDirectory, directory }: PrivateRepository, mirrored: string[]): string[] {
  const inside = (path: string): string[] =>
    (entryAt(path)?.isDirectory() ? filesIn(path) : []).map((name) => join(path, name));
  const modulesOf = (gitDirectory: string): string[] =>
    [gitDirectory, ...inside(join(gitDirectory, "worktrees"))].flatMap((checkout) =>
      entryAt(checkout)?.isDirectory() ? inside(join(checkout, "modules")) : [],
    );
  const found: string[] = [];
  // A submodule's name can have slashes, so its git directory can be at any depth.
  const queue = modulesOf(privateDirectory);
  for (const path of queue) {
    if (mirrored.includes(path) || !entryAt(path)?.isDirectory()) continue;
    const isGitDirectory = entryAt(join(path, "HEAD"))?.isFile();
    if (isGitDirectory) found.push(path);
    if (queue.length < MOST_DIRECTORIES)
      queue.push(...(isGitDirectory ? modulesOf(path) : inside(path)).slice(0, MOST_DIRECTORIES));
  }
  const { salvaged = [] } = (found.length > 0 && new AgreedFile(directory).summary()) || {};
  return found.filter((path) => !salvaged.includes(repositoryStamp(path)));
}

/** What was committed or stashed there, and its branches that no remote has. Undefined if git cannot tell. */
async function workIn(gitDirectory: string, agent: Side): Promise<string[] | undefined> {
  const log = ["log", "--walk-reflogs", "--no-show-signature", "--ignore-missing", "--format=%H %H %x09%gs"];
  const listed = await agent("ask", { args: [...log, "--branches", "HEAD", "refs/stash"] });
  // Git does not list the reflog of a HEAD that is on a branch with no commit yet.
  const reflogs = `${listed ?? ""}${plainBytes(join(gitDirectory, "logs/HEAD")) ?? ""}`;
  // Without a reflog, nothing tells a detached HEAD that was checked out from one that was committed on.
  const tips = ["--branches", ...(reflogs ? [] : ["HEAD", "refs/stash"])];
  const unpushed = await agent("ask", { args: ["rev-list", "--ignore-missing", ...tips, "--not", "--remotes"] });
  const made = commitsMadeIn([reflogs.replace(/^.*: Fast-forward$/gm, "")]);
  return unpushed === undefined
    ? undefined
    : [...new Set([...made, ...linesOf(unpushed).filter((id) => OBJECT_ID.test(id))])];
}

/** The agent's side of `mirror` is the submodule's git directory, and the host's is the repository above it. */
export async function salvage(mirror: Mirror, gitDirectory: string, privateDirectory: string): Promise<void> {
  const { notices = [], salvaged = [] } = mirror.agreed.summary() ?? {};
  const stamp = repositoryStamp(gitDirectory);
  const work = await workIn(gitDirectory, mirror.agent);
  const commits = (work ?? []).filter((id) => !salvaged.includes(id));
  const name = basename(gitDirectory);
  const lacking = await failing(commits, (some) => fetchObjects(mirror, some, []));
  const tips = await abandonedAmong(
    commits.filter((id) => !lacking.has(id)),
    [],
    mirror.host,
  );
  const named = tips.map(({ id }) => ({ name: `refs/submodule-${name}`, id }));
  await keep(mirror.host, named);
  const fetching = named.map(
    (tip) =>
      `in its submodule ${name}, commits are kept; in yours, run: git fetch "$(git rev-parse --show-superproject-working-tree)" ${quote(keptName(tip))}`,
  );
  const staying =
    lacking.size > 0 || !work
      ? [
          `commits in its submodule ${name} could not be kept, and are only in its ${join(".git", relative(privateDirectory, gitDirectory))}`,
        ]
      : [];
  mirror.agreed.amend({ notices: [...notices, ...fetching, ...staying], salvaged: [...salvaged, ...commits, stamp] });
}
