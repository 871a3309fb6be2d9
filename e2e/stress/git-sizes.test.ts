import { expect, test } from "vitest";
import { QUIET, repository } from "../support/repository.ts";

test.each([
  [
    "250 submodules",
    `git clone -q . ../library; for n in $(seq 250); do git clone -q --separate-git-dir ../m$n ../library vendor/module-$n; mkdir -p .git/modules
      mv ../m$n .git/modules/; echo "gitdir: ../../.git/modules/m$n" >vendor/module-$n/.git
      git config -f .git/modules/m$n/config core.worktree ../../../vendor/module-$n; done; git add vendor 2>/dev/null; git commit -qm all`,
    "vendor/module-250",
  ],
  ["400 worktrees beside it", "for n in $(seq 400); do git worktree add -q ../trees/$n; done", "."],
  [
    "400 worktrees inside it",
    "echo trees >.git/info/exclude; for n in $(seq 400); do git worktree add -q trees/$n; done",
    "trees/400",
  ],
  [
    "2,000,000 index entries",
    `seq 2000000 | sed -E "s|(.*)(...)$|\\1/\\2|; s|.*|100644 $(git rev-parse :top) 0\\tmany/&.txt|" | LC_ALL=C sort -k4 | git update-index --index-info; git write-tree`,
    ".",
  ],
])("a repository with %s launches, and a commit in it crosses", async (title, setUp, path) => {
  const box = repository();
  box.sh(setUp);
  const started = Date.now();
  expect(await box.shell([], `git -C ${path} commit -q --allow-empty -m crossed`)).toMatchObject(QUIET);
  process.stdout.write(`${title}: ${Date.now() - started} ms\n`);
  expect(box.sh(`git -C ${path} log -1 --format=%s`)).toBe("crossed");
});
