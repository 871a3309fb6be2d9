import { dirname, join, relative } from "node:path";
import { entryAt } from "../../../host/files.ts";
import { isWithin, isWithinAny, realPath } from "../../../host/locations.ts";
import { exactlyFromBytes, fromBytes, toBytes } from "../../bytes.ts";
import { fingerprintOf } from "../../fingerprint.ts";
import { isHuskysOwn } from "../../host-run-files.ts";
import { namedBySettings } from "../../run-unasked.ts";
import { gitDirectoryOf, isGitDirectory } from "../layout.ts";
import { listSettings } from "../settings.ts";
import { treeOf } from "../stamps.ts";
import type { Check } from "./check.ts";
import { isSetAside } from "./set-aside.ts";

/** The user's own settings can name hooks and scripts by a relative path, which in a new work tree is the agent's. */
export async function judgeWorkTree(path: string, { record: { git }, guards, aside }: Check): Promise<void> {
  const dotGit = exactlyFromBytes(path);
  if (!dotGit) return aside.put(path);
  const [gitDirectory, workTree] = [gitDirectoryOf(dotGit), dirname(dotGit)];
  const settings = git && gitDirectory && isGitDirectory(gitDirectory) ? await listSettings(git, gitDirectory) : [];
  // What this git cannot read, a newer one may.
  if (!settings) return aside.put(path);
  const usersTrees = guards.repositories.flatMap(({ workTrees }) => Object.values(workTrees));
  const copied = guards.copies.flatMap(({ source, isSubmodule }) => (isSubmodule ? [] : source));
  const isUsers = (file: string): boolean =>
    usersTrees
      .map((tree) => join(tree, relative(workTree, fromBytes(file))))
      .some((twin) => isWithinAny(twin, copied) && fingerprintOf(toBytes(twin)) === fingerprintOf(file));
  for (const { path: named } of namedBySettings(settings, workTree)) {
    if (!isWithin(named, workTree) || isWithin(named, dotGit) || isWithinAny(named, copied)) continue;
    if (realPath(named) !== named || named === workTree) return aside.put(path);
    const stats = entryAt(named);
    const files = stats?.isDirectory() ? treeOf([named]).files : [toBytes(named)];
    // A directory that cannot be listed may hold anything.
    if (stats?.isDirectory() && (stats.mode & 0o500) !== 0o500) aside.put(toBytes(named));
    for (const file of files) if (!isSetAside(file) && !isUsers(file) && !isHuskysOwn(file)) aside.put(file);
  }
}
