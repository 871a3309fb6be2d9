// For a repository that cannot be mirrored: the agent gets it as it was at launch, read-only and without credentials.
import { join, relative } from "node:path";
import { entryAt, filesIn } from "../../host/files.ts";
import { atRealPath } from "../../host/locations.ts";
import { exactlyFromBytes, toBytes } from "../bytes.ts";
import { copyPlainFile, plainDirectory, removeTree, replaceFile } from "../hostile-files.ts";
import { plainSettings } from "./plain-settings.ts";
import { alternatesOf, type PrivateRepository } from "./private-repository.ts";
import { asLines } from "./run-git.ts";
import { formatSettings, type Setting, valuesOf } from "./settings.ts";
import { treeOf } from "./stamps.ts";

const COPIED = /^(HEAD|index|sharedindex\.\w+|packed-refs|shallow|commondir|gitdir|refs|reftable|info)$/;

export function makeReadOnlyCopy(repository: PrivateRepository, settings: Setting[]): void {
  const { commonDirectory, privateDirectory, workTrees } = repository;
  for (const checkout of new Set([".", ...Object.keys(workTrees)])) {
    const own = plainDirectory(privateDirectory, checkout);
    for (const name of filesIn(own)) if (COPIED.test(name)) removeTree(join(own, name));
    const from = join(commonDirectory, checkout);
    const tops = filesIn(from).flatMap((name) => (COPIED.test(name) ? join(from, name) : []));
    const below = treeOf(tops).files.flatMap((path) => exactlyFromBytes(path) ?? []);
    for (const path of [...tops, ...below].filter((file) => entryAt(file)?.isFile())) {
      const [directory, name] = [join(path, ".."), relative(join(path, ".."), path)];
      const target = join(plainDirectory(privateDirectory, relative(commonDirectory, directory)), name);
      atRealPath(directory, (held) => copyPlainFile(join(held, name), target));
    }
  }
  plainDirectory(privateDirectory, "refs");
  replaceFile(privateDirectory, "objects/info/alternates", toBytes(asLines(alternatesOf(repository))));
  const local = settings.filter(({ scope }) => scope === "local");
  const formats = valuesOf(local.filter(({ key }) => key.startsWith("extensions.")));
  replaceFile(privateDirectory, "config", toBytes(formatSettings({ ...plainSettings(local, settings), ...formats })));
}
