// The agent wrote the index and the repositories, so git is never let loose on them: it reads the index
// from an empty repository.
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { entryAt, filesIn, smallFile } from "../../host/files.ts";
import { isWithinAny } from "../../host/locations.ts";
import { findProgram } from "../../host/programs.ts";
import { gitDirectoryOf, worktreeGitFiles } from "../../plan/git-layout.ts";
import type { GitLayout } from "../../plan/plan.ts";
import { changedSince } from "./host-run-files.ts";
import { runGit } from "./settings.ts";

export const MOST_WORK_TREES = 2000;
const MODES = { kind: 0o170000, submodule: 0o160000, directory: 0o040000 };
const SPARSE = ["core.sparseCheckout", "core.sparseCheckoutCone", "index.sparse"].flatMap((key) => ["-c", key]);

/** The repositories' own work trees, and the linked ones that the agent can write. */
export function workTreesOf(repositories: GitLayout[], writable: string[]): string[] {
  const linked = repositories.flatMap(({ commonDirectory }) => worktreeGitFiles(commonDirectory));
  const inside = linked.filter((dotGit) => isWithinAny(dotGit, writable)).map(dirname);
  return [...new Set([...repositories.map(({ root }) => root), ...inside])];
}

const indexFiles = (gitDirectory: string): string[] =>
  filesIn(gitDirectory).filter((name) => /^(index|sharedindex\.[0-9a-f]+)$/.test(name));

export function indexChangedSince(since: number, workTree: string): boolean {
  const directory = gitDirectoryOf(join(workTree, ".git")) ?? workTree;
  return ["index", ...indexFiles(directory)].some((name) => changedSince(since, join(directory, name)));
}

/**
 * The `.git` of each submodule in a work tree's index, and each sparse directory, with a final slash.
 * Undefined if the index cannot be vouched for.
 */
export async function readIndex(
  workTree: string,
  runDirectory: string,
  writable: string[],
): Promise<string[] | undefined> {
  const directory = gitDirectoryOf(join(workTree, ".git"));
  if (!directory || !entryAt(join(directory, "index")) || !findProgram("git", writable)) return [];
  const listing = await listIndex(directory, runDirectory, writable);
  if (listing === undefined) return undefined;
  const found: string[] = [];
  for (const [, mode = "", name = ""] of listing.matchAll(/(?:^|\0)(?!100644 |100755 )(\d+) \S+ \d\t([^\0]+)/g)) {
    const kind = Number.parseInt(mode, 8) & MODES.kind;
    const path = resolve(join(workTree, name));
    if (kind !== MODES.submodule && kind !== MODES.directory) continue;
    // A name that is not UTF-8 cannot be followed.
    if (name.includes("\ufffd")) return undefined;
    if (kind === MODES.directory) found.push(`${path}/`);
    else if (path !== workTree) found.push(join(path, ".git"));
  }
  return found;
}

/** A sparse directory hides its submodules, so each repository in one counts. `visit` precedes each listing. */
export function submodulesIn(index: string[], writable: string[], visit: (path: string) => void = () => {}): string[] {
  const under = (path: string): string[] => {
    if (!entryAt(path)?.isDirectory()) return [];
    if (isWithinAny(path, writable)) visit(path);
    return filesIn(path).flatMap((name) => (/^\.git$|\ufffd/.test(name) ? join(path, name) : under(join(path, name))));
  };
  const dotGits = index.flatMap((path) => (path.endsWith("/") ? under(path.slice(0, -1)) : path));
  return dotGits.filter((dotGit) => isWithinAny(dirname(dotGit), writable));
}

async function listIndex(directory: string, runDirectory: string, writable: string[]): Promise<string | undefined> {
  const files = indexFiles(directory);
  // Git would wait on a pipe.
  if (!files.every((name) => entryAt(join(directory, name))?.isFile())) return undefined;
  const scratch = mkdtempSync(join(runDirectory, "empty.git-"));
  for (const name of ["objects", "refs", "info"]) mkdirSync(join(scratch, name));
  const common = resolve(directory, smallFile(join(directory, "commondir")).trim());
  const format = /^\s*objectformat\s*=\s*"?sha256/im.test(smallFile(join(common, "config"))) ? "sha256" : "sha1";
  writeFileSync(join(scratch, "HEAD"), "ref: refs/heads/none\n");
  writeFileSync(
    join(scratch, "config"),
    `[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = ${format}\n`,
  );
  writeFileSync(join(scratch, "info/sparse-checkout"), "/*\n!/*/\n");
  for (const name of files) symlinkSync(join(directory, name), join(scratch, name));

  const list = async (settings: string[], ...options: string[]): Promise<string | undefined> => {
    const place = ["-C", scratch, "--git-dir=.", "--work-tree=refs"];
    const outcome = await runGit(writable, [...settings, ...place, "ls-files", "--stage", "-z", ...options]);
    // Git leaves out a sparse directory whose tree it lacks, and still succeeds.
    return outcome?.ok && !/could not read/i.test(outcome.stderr) ? outcome.stdout : undefined;
  };
  // The sparse settings would make git write a tree for each directory of a full index.
  const listing = (await list([])) ?? (await list(SPARSE, "--sparse"));
  rmSync(scratch, { recursive: true, force: true });
  return listing;
}
