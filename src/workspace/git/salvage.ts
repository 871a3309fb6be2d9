// The agent can make commits in a submodule that then has no place on the host: it has switched to a branch without
// it, or the user has checked it out too. Those commits are kept in the repository above, so that none is lost.
import { basename, dirname, join, relative } from "node:path";
import { quote } from "shlex";
import { isWithinAny } from "../../host/locations.ts";
import { exactlyFromBytes } from "../bytes.ts";
import { plainBytes } from "../hostile-files.ts";
import { AgreedFile } from "./mirror/agreed.ts";
import { abandonedAmong, keep, keptName } from "./mirror/keep.ts";
import { failing, fetchObjects } from "./mirror/objects.ts";
import type { Mirror } from "./mirror/sides.ts";
import type { PrivateRepository } from "./private-repository.ts";
import { commitsMadeIn } from "./side/read.ts";
import { treeOf } from "./stamps.ts";

export interface Stranded {
  gitDirectory: string;
  commits: string[];
}

/** `mirrored` are the private directories that have a counterpart on the host. */
export function strandedIn(
  { privateDirectory, directory, workTrees }: PrivateRepository,
  mirrored: string[],
): Stranded[] {
  const modules = [".", ...Object.keys(workTrees)].map((checkout) => join(privateDirectory, checkout, "modules"));
  const inner = mirrored.filter((path) => isWithinAny(path, modules));
  const reflogs = treeOf([...new Set(modules)], /\/(objects|refs)$/)
    .files.flatMap((path) => (path.endsWith("/logs/HEAD") ? (exactlyFromBytes(path) ?? []) : []))
    .filter((path) => !isWithinAny(path, inner));
  const { salvaged = [] } = (reflogs.length > 0 && new AgreedFile(directory).summary()) || {};
  return reflogs
    .map((path) => ({
      gitDirectory: dirname(dirname(path)),
      commits: commitsMadeIn([plainBytes(path) ?? ""]).filter((id) => !salvaged.includes(id)),
    }))
    .filter(({ commits }) => commits.length > 0);
}

/** The agent's side of `mirror` is the submodule's git directory, and the host's is the repository above it. */
export async function salvage(
  mirror: Mirror,
  { gitDirectory, commits }: Stranded,
  privateDirectory: string,
): Promise<void> {
  const name = basename(gitDirectory);
  const lacking = await failing(commits, (some) => fetchObjects(mirror, some, []));
  const tips = await abandonedAmong(
    commits.filter((id) => !lacking.has(id)),
    [],
    mirror.host,
  );
  const named = tips.map(({ id }) => ({ name: `refs/submodule-${name}`, id }));
  await keep(mirror.host, named);
  const { notices = [], salvaged = [] } = mirror.agreed.summary() ?? {};
  const fetching = named.map(
    (tip) =>
      `in its submodule ${name}, commits are kept; in yours, run: git fetch "$(git rev-parse --show-superproject-working-tree)" ${quote(keptName(tip))}`,
  );
  const staying =
    lacking.size > 0
      ? [
          `commits in its submodule ${name} could not be kept, and are only in its ${join(".git", relative(privateDirectory, gitDirectory))}`,
        ]
      : [];
  mirror.agreed.amend({ notices: [...notices, ...fetching, ...staying], salvaged: [...salvaged, ...commits] });
}
