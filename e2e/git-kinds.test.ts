// The mirror in each kind of repository, and from each place in one.
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { suite } from "./support/box.ts";
import { sh } from "./support/machine.ts";
import { NEW_GIT } from "./support/mirror.ts";
import { agentShows, hostShows, QUIET, repository, WITH_SUBMODULE } from "./support/repository.ts";

const COMMIT =
  "set -e; git switch -qc topic; echo two >top; git commit -qam second; echo new >new; git add new; GIT_ADVICE=0 git gc -q";
const STATE = "git status -sb; git log -1 --format=%s; git fsck --no-dangling --no-progress 2>&1";
const clone = (options) => `git config uploadpack.allowFilter true; git commit -q --allow-empty -m more; cd ..
  mv project source; git clone -q ${options} file://$PWD/source project`;

test.each([
  ["shallow", "", clone("--depth 1")],
  ["partial and sparse", "", clone("--filter=blob:none --sparse")],
  ["borrowing", "", clone("--reference source")],
  ["sparse-index", "", "git sparse-checkout set --cone --sparse-index other"],
  ["split-index", "", "git config core.splitIndex true; git update-index --split-index"],
  ["SHA-256", "--object-format=sha256", "true"],
])("a %s repository is mirrored", async (_kind, init, setUp) => {
  const box = repository(undefined, { init });
  box.sh(setUp);
  expect(await box.shell([], COMMIT)).toMatchObject(QUIET);
  expect(box.sh(STATE)).toBe("## topic\nA  new\nsecond");
  box.sh("git commit -qm third");
  expect(await box.output([], "git status -sb; git log -1 --format=%s")).toBe("## topic\nthird");
});

test("a reftable repository is mirrored, and hooks that are settings do not run for ags", async () => {
  const prefix = `${suite.directory}/new-git`;
  sh(`[ -d ${prefix} ] || cp -a ${dirname(dirname(NEW_GIT))} ${prefix}`);
  const box = repository();
  box.sh(`ln -s ${prefix}/bin/git ../bin/git; git refs migrate --ref-format=reftable; git config gc.auto 0`);
  box.sh(`git config hook.a.event reference-transaction; git config hook.a.command 'touch ${box.directory}/hooked'`);
  expect(await box.shell([], COMMIT)).toMatchObject(QUIET);
  expect([box.sh("git status -sb; git log -1 --format=%s"), box.has("../hooked")]).toEqual([
    "## topic\nA  new\nsecond",
    false,
  ]);
  expect(box.sh("git branch x; ls .git/reftable/tables.list ../hooked | wc -l")).toBe("2");
});

test("a kind that cannot be mirrored gets read-only git, and the reason", async () => {
  const box = repository();
  box.sh("git remote add origin https://secret@example.test/a; git config extensions.unheardOf true");
  const { stdout, stderr } = await box.shell(
    [],
    "git log --format=%s; git remote get-url origin; git commit --allow-empty -m x",
  );
  expect(stdout).toBe("first\nhttps://example.test/a\n");
  expect(stderr).toMatch(/git is read-only in \.git.*extensions\.unheardof.*Read-only file system/s);
});

test("from a subdirectory, the agent writes only its part, and a switch is whole or fails", async () => {
  const box = repository();
  const cwd = `${box.workspace}/sub`;
  box.sh(`git switch -qc wide; echo wide | tee top >sub/file; touch added; git add .; git commit -qm wide
    git switch -qc narrow main; echo narrow >sub/file; git commit -qam narrow; git switch -q main`);
  const failed = await box.shell([], "git switch -q wide", { cwd });
  expect(failed).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/switch would change read-only files, so it was undone/),
  });
  expect(box.sh("git status -sb; cat top sub/file")).toBe("## main\none\none");

  const { stderr } = await box.shell([], "git switch -q narrow; echo two | tee file ../top; git commit -qam inner", {
    cwd,
  });
  expect(stderr).toMatch(/^tee: \.\.\/top: Read-only file system\n$/);
  expect(box.sh("git status -sb; git show --stat --format=%s")).toMatch(
    /^## narrow\ninner\n\n sub\/file .*\n 1 file changed/,
  );
});

test("a linked worktree works, and the agent cannot touch its siblings, even one added during the run", async () => {
  const box = repository();
  const cwd = `${box.directory}/mine`;
  box.sh("git worktree add -q ../mine && git worktree add -q ../sibling");
  const run = await box.start([], { cwd });
  box.sh("git worktree add -q ../later");
  await run.run("echo two >top; git commit -qam linked; git -c gc.worktreePruneExpire=now gc -q; git worktree prune");
  expect(await run.run(`ls -A ${box.workspace}; git switch sibling; git branch -f main; echo x >.git`)).toMatch(
    /^\.git\n.*already.*\n.*cannot force update.*\n.*Read-only file system$/,
  );
  await hostShows(box, "git log -1 --format=%s mine").toBe("linked");
  await run.run(
    "git update-ref refs/heads/main HEAD; rm -rf $(git rev-parse --git-common-dir)/worktrees/{sibling,later}",
  );
  expect((await run.end()).stderr).toMatch(/your main stands; the agent's is kept as main-agent-\w{7}\n$/);
  expect(
    box.sh("for tree in . ../mine ../sibling ../later; do git -C $tree status -sb; done; git log -1 --format=%s"),
  ).toBe("## main\n## mine\n## sibling\n## later\nfirst");
});

test("worktrees that both sides make or remove during a run keep their own commits and staging", async () => {
  const box = repository();
  box.sh("echo trees >.git/info/exclude; git worktree add -q trees/old");
  const run = await box.start();
  const stage = (path) => `(cd ${path}; echo staged >new; git add new; echo later >new)`;
  await run.run(
    `git worktree add -q -b agents trees/fix; git worktree add -q trees/a+ñ; ${stage("trees/fix")}; ${stage("trees/a+ñ")}`,
  );
  box.sh("git worktree add -q -b users ../fix; git worktree add -q trees/late");
  await agentShows(run, "git worktree list | wc -l").toBe("6");
  expect(await run.run("git -C trees/fix branch --show-current; git -C trees/late status")).toMatch(
    /^agents\nfatal: not a git repository/,
  );
  await run.run("git -C trees/old commit -q --allow-empty -m kept; git worktree remove trees/old");
  expect((await run.end()).stderr).toMatch(/^.*\n {2}it could not finish removing the worktree old.*\n$/);
  expect(
    box.sh("for path in trees/fix trees/a+ñ ../fix; do git -C $path status -sb; done; git log -1 --format=%s old"),
  ).toBe("## agents\nAM new\n## a+ñ\nAM new\n## users\nkept");
});

test("a worktree that the user adds while a rebase waits is there in the next run", async () => {
  const box = repository();
  await box.shell([], "git commit -q --allow-empty -m second; git rebase -q --exec false HEAD~1");
  box.sh("git worktree add -q inner");
  expect(await box.output([], "git -C inner status -sb; git rebase --abort")).toBe("## inner");
});

test("a submodule works from above and from inside, with its own submodule", async () => {
  const box = repository();
  box.sh(`${WITH_SUBMODULE}; git -C lib submodule -q add $PWD/../library deep; git -C lib commit -qm deep`);
  const script = "git -C deep commit -q --allow-empty -m $SUBJECT && git commit -qam $SUBJECT";
  expect(await box.shell(["-e", "SUBJECT=inside"], script, { cwd: `${box.workspace}/lib` })).toMatchObject(QUIET);
  expect(await box.shell(["-e", "SUBJECT=above"], `(cd lib; ${script}) && git commit -qam moved`)).toMatchObject(QUIET);
  expect(box.sh("for path in lib lib/deep .; do git -C $path log -2 --format=%s; done | xargs; git status -s")).toBe(
    "above inside above inside moved lib",
  );
});

test("a folder of repositories, and one given with --add-dir, are each mirrored", async () => {
  const box = repository();
  box.sh("mkdir ../folder; for path in ../folder/a ../folder/deep/b; do git clone -q . $path; done");
  const paths = "a deep/b ../project";
  const options = { cwd: `${box.directory}/folder` };
  const script = `for path in ${paths}; do git -C $path config core.pager x; git -C $path commit -q --allow-empty -m $path; done`;
  expect(await box.shell(["-d", box.workspace], script, options)).toMatchObject(QUIET);
  expect(
    box.sh(
      `for path in ${paths}; do git -C $path config core.pager; git -C $path log -1 --format=%s; done | xargs`,
      options,
    ),
  ).toBe(paths);
});

test("a .git file that points at another repository gets it no mount", async () => {
  const box = repository();
  const cwd = box.mkdir(`${box.directory}/forged`);
  box.write(`${cwd}/worktrees/x/gitdir`, `${cwd}/.git\n`);
  box.write(`${cwd}/worktrees/x/HEAD`, "ref: refs/heads/main\n");
  box.write(`${cwd}/worktrees/x/commondir`, `${box.workspace}/.git\n`);
  for (const target of [`${box.workspace}/.git`, `${cwd}/worktrees/x`]) {
    box.write(`${cwd}/.git`, `gitdir: ${target}\n`);
    expect(await box.output([], `ls ${box.workspace} /ags/git 2>&1 | grep -c 'No such file'`, { cwd })).toBe("2");
  }
});

test("a directory given through a link is at the typed path too", async () => {
  const box = repository();
  box.sh("mkdir ../real; echo here >../real/file; ln -s real ../link");
  expect(
    await box.shell(["-d", `${box.directory}/link:ro`], "cat ../link/file ../real/file; touch ../link/file"),
  ).toMatchObject({
    stdout: "here\nhere\n",
    stderr: expect.stringMatching(/Read-only/),
  });
});
