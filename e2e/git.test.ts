import { describe, expect, test } from "vitest";
import { Box, USERS } from "./support/box.ts";

function repository(user) {
  const box = new Box(user);
  box.write(
    `${box.home}/.gitconfig`,
    '[user]\nname = "Ada \\"Test\\" L"\nemail = ada@example.test\n[protocol "file"]\nallow = always\n[init]\ndefaultBranch = main\n',
  );
  box.write("sub/file", "one\n");
  box.write("top", "one\n");
  box.sh("git init -q && git add . && git commit -qm first");
  return box;
}

/** What a planted setting would run, and a way for host git to run it. */
const payload = (box) => `touch ${box.directory}/pwned; false`;
const useHostGit = (box, cwd) =>
  box.sh("git status; git commit -q --allow-empty -m host", { cwd }) !== undefined && box.has(`${box.directory}/pwned`);

test.each(USERS)("$kind: commit, branch, rebase, stash and push work, under the user's name", async (user) => {
  const box = repository(user);
  box.sh("git init -q --bare .git/origin.git && git remote add origin .git/origin.git");
  const script = `set -e; git checkout -qb topic; echo two >top; git commit -qam topic; git checkout -q main; echo two >sub/file; git stash -q; git stash pop -q
    git commit -qam second; git checkout -q topic; git rebase -q main; git push -q; git push -qu origin topic 2>/dev/null; git branch spare; git branch -qD spare 2>/dev/null; git checkout -qb other origin/topic; git gc -q`;
  expect(await box.shell([], script)).toMatchObject({ status: 0, stderr: "" });
  expect(box.sh("git log --format='%s %an <%ae>' origin/topic -2")).toBe(
    'topic Ada "Test" L <ada@example.test>\nsecond Ada "Test" L <ada@example.test>',
  );
});

test("a renamed branch keeps its new name, though git cannot record it in the configuration", async () => {
  const box = repository();
  const { status, stderr } = await box.shell([], "git branch -m renamed");
  expect([status, stderr]).toEqual([128, expect.stringMatching(/branch is renamed, but/i)]);
  expect(box.sh("git branch --show-current")).toBe("renamed");
});

test("from a subdirectory, git sees the whole tree and the agent writes only its part", async () => {
  const box = repository();
  const cwd = `${box.workspace}/sub`;
  const { stdout, stderr } = await box.shell(
    [],
    `echo two | tee file ../top; git commit -qam inner; git init -q . && git config core.fsmonitor '${payload(box)}'`,
    { cwd },
  );
  expect(stdout + stderr).toMatch(/top: Read-only.*undid changes.*\n {2}\.git\.ags-undone/s);
  expect(box.sh("git show --stat --format=%s")).toMatch(/^inner\n\n sub\/file .*\n 1 file changed/);
  expect(useHostGit(box, cwd)).toBe(false);
});

test("a linked worktree works, and its siblings survive gc and prune", async () => {
  const box = repository();
  const [mine, sibling] = ["mine", "sibling"].map((name) => `${box.directory}/${name}`);
  box.sh(`git worktree add -q ${mine} && git worktree add -q ${sibling}`);
  const script = `echo two >top; git commit -qam linked; git -c gc.worktreePruneExpire=now gc -q; git worktree prune; ls -A ${box.workspace} ${sibling}; echo x >.git`;
  const { stdout, stderr } = await box.shell([], script, { cwd: mine });
  expect([stdout, stderr]).toEqual([
    `${box.workspace}:\n.git\n\n${sibling}:\n.git\n`,
    expect.stringMatching(/^.*\.git: Read-only file system\n$/),
  ]);
  expect(await box.shell([], "git gc -q")).toMatchObject({ status: 0, stderr: "" });
  expect([box.sh("git log -1 --format=%s mine"), box.sh("git status -sb", { cwd: sibling })]).toEqual([
    "linked",
    "## sibling",
  ]);
});

test("a submodule works from inside and from above, with its hooks and config guarded", async () => {
  const box = repository();
  box.sh(
    `git clone -q . ${box.directory}/library && git submodule -q add ${box.directory}/library vendor/lib && git commit -qm vendored`,
  );
  const script =
    "cd ${DIR-.}; git commit -q --allow-empty -m inside; git config core.fsmonitor x; touch $(git rev-parse --git-dir)/hooks/pre-commit; echo >.git";
  for (const result of [
    await box.shell([], script, { cwd: `${box.workspace}/vendor/lib` }),
    await box.shell(["-e", "DIR=vendor/lib"], script),
  ]) {
    expect(result.stderr).toMatch(/^.*could not write config.*\n.*Read-only.*\n.*Read-only.*\n$/);
  }
  expect(box.sh("git -C vendor/lib log -2 --format=%s")).toBe("inside\ninside");
});

test("a repository in a directory named worktrees, or behind a link, is left as it is", async () => {
  const box = repository();
  box.sh(
    "git config alias.st status && mkdir hooks && touch hooks/use.js && cp -a . ../worktrees && mv .git ../kept && ln -s ../kept .git",
  );
  for (const cwd of [box.workspace, `${box.directory}/worktrees`]) {
    expect(await box.shell([], "true", { cwd })).toMatchObject({ status: 0, stderr: "" });
    expect(box.sh("git st --short", { cwd })).toBe("?? hooks/");
  }
});

test("a .git file that points at another repository gets it no mount", async () => {
  const box = repository();
  const cwd = box.mkdir(`${box.directory}/forged`);
  box.write(`${cwd}/worktrees/x/gitdir`, `${cwd}/.git\n`);
  box.write(`${cwd}/worktrees/x/commondir`, `${box.workspace}/.git\n`);
  for (const target of [`${box.workspace}/.git`, `${cwd}/worktrees/x`]) {
    box.write(`${cwd}/.git`, `gitdir: ${target}\n`);
    expect(await box.output([], `ls ${box.workspace} 2>&1; true`, { cwd })).toMatch(/No such file/);
  }
});

describe("host git runs nothing that the agent planted", () => {
  test("the check itself can fail", () => {
    const box = repository();
    box.sh(`git config core.fsmonitor '${payload(box)}'`);
    expect(useHostGit(box)).toBe(true);
  });

  test("hooks and config cannot be changed, replaced or moved", async () => {
    const box = repository();
    const attempts = [
      "git config core.pager x",
      "echo >>.git/config",
      "rm .git/config",
      "touch .git/hooks/pre-commit",
      "mv .git/hooks .git/h",
      "mv .git moved",
    ];
    expect(
      await box.output(
        [],
        attempts
          .map((attempt) => `(${attempt}) 2>/dev/null && echo '${attempt}';`)
          .join(" ")
          .concat("echo none"),
      ),
    ).toBe("none");
  });

  const elsewhere = (box, directory) =>
    `git init -q --bare ${directory} && cp -r .git/{objects,refs} ${directory} && git config -f ${directory}/config core.bare false && git config -f ${directory}/config core.fsmonitor '${payload(box)}'`;
  test.each([
    ["a commondir", "", (box) => `${elsewhere(box, "evil")} && echo ../evil >.git/commondir`],
    [
      "a commondir behind taken permissions",
      "",
      (box) => `${elsewhere(box, "evil")} && echo ../evil >.git/commondir && chmod 0 .git`,
    ],
    [
      "a missing hooks directory",
      "rm -r .git/hooks",
      (box) =>
        `mkdir .git/hooks && printf '#!/bin/sh\\n${payload(box)}' >.git/hooks/post-commit && chmod +x .git/hooks/*`,
    ],
    [
      "a per-worktree config",
      "git config extensions.worktreeConfig true",
      (box) => `git config --worktree core.fsmonitor '${payload(box)}'`,
    ],
    [
      "an included file",
      "git config include.path ../shared.gitconfig",
      (box) => `git config -f shared.gitconfig core.fsmonitor '${payload(box)}'`,
    ],
    [
      "a new submodule, hidden from a search",
      "",
      (box) =>
        `git init -q node_modules/x && (cd node_modules/x && git commit -q --allow-empty -m x) && git add node_modules 2>/dev/null && git -C node_modules/x config core.fsmonitor '${payload(box)}' && chmod 111 node_modules`,
    ],
  ])("%s is undone at exit", async (_name, setUp, plant) => {
    const box = repository();
    box.sh(setUp);
    expect(await box.shell([], plant(box))).toMatchObject({
      status: 0,
      stderr: expect.stringMatching(/undid changes.*\n.*\.ags-undone-/),
    });
    expect(useHostGit(box)).toBe(false);
  });

  const inner = (box, name) =>
    `git init -q ${name} && (cd ${name} && git commit -q --allow-empty -m x && git config core.fsmonitor '${payload(box)}')`;
  test.each([
    ["a submodule whose name is not UTF-8", "", (box) => `${inner(box, "$'s\\xff'")} && git add s?`],
    [
      "a submodule whose config is a link",
      "",
      (box) =>
        `${inner(box, "s")} && git add s && mkdir s/dev && mv s/.git/config s/dev/null && ln -s /proc/self/cwd/dev/null s/.git/config`,
    ],
    ["a repository that an earlier run left", (box) => inner(box, "node_modules/x"), () => "git add node_modules"],
    [
      "a submodule behind one that cannot be read",
      "",
      (box) =>
        `${inner(box, "a")} && ${inner(box, "m")} && git add a m && git update-index --assume-unchanged a && rm -rf a/.git && install -m 0 /dev/null a/.git`,
    ],
    [
      "a submodule that an earlier run passed off as a stored one's",
      (box) =>
        `${inner(box, "x")} && mkdir -p .git/modules/f && touch .git/modules/f/HEAD && git config -f .git/modules/f/config core.worktree ../../../x`,
      () => "git add x",
    ],
    [
      "a submodule's submodule, in a work tree elsewhere",
      "",
      (box) =>
        `git init -q s && (cd s && ${inner(box, "t")} && git add t && git commit -qm t) && git add s && mkdir other && mv s/t other && git -C s config core.worktree ../../other`,
    ],
    [
      "the user's own configuration, linked from the workspace",
      () => "mv ~/.gitconfig dotfile && ln -s $PWD/dotfile ~/.gitconfig",
      (box) => `git config -f dotfile core.fsmonitor '${payload(box)}'`,
    ],
    [
      "a stored module behind a false one",
      "",
      (box) =>
        `${inner(box, "s")} && mkdir -p .git/modules/a && touch .git/modules/{,a/}HEAD && mv s/.git .git/modules/a/b`,
    ],
    [
      "a file that a submodule's configuration includes",
      () =>
        "git init -q s && git -C s commit -q --allow-empty -m x && git -C s config include.path ../shared && git add s",
      (box) => `git config -f s/shared core.fsmonitor '${payload(box)}'`,
    ],
    [
      "a remote in the user's own configuration",
      () => "mkdir dots && touch dots/config && ln -s $PWD/dots ~/.config/git",
      () => "git config -f dots/config remote.origin.url https://other.example.test/",
    ],
    ["a stored module", "", (box) => `${inner(box, "s")} && mkdir .git/modules && mv s/.git .git/modules/later`],
    [
      "a link above an included file",
      () => "mkdir conf; git config include.path ../conf/git",
      (box) => `mkdir evil; git config -f evil/git core.fsmonitor '${payload(box)}'; rmdir conf; ln -s evil conf`,
    ],
    [
      "a submodule beside index files whose names are not UTF-8",
      "",
      (box) => `${inner(box, "s")} && git add s && touch .git/sharedindex.$'\\xff' .git/sharedindex.$'\\xfe'`,
    ],
    [
      "a submodule that a sparse index hides",
      () =>
        "mkdir o && touch o/f && git add o && git commit -qm o && git checkout -qb t && git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),o/s && git commit -qm s && git checkout -q main && git sparse-checkout set --cone --sparse-index sub && git sparse-checkout reapply",
      (box) => `git checkout -q t && ${inner(box, "o/s")} && chmod 300 o`,
    ],
    [
      "an index that would keep git waiting",
      "",
      () => "git update-index --split-index && for file in .git/sharedindex.*; do rm $file; mkfifo $file; done",
    ],
    [
      "a bare repository in the workspace",
      "",
      (box) => `${elsewhere(box, ".")}; git config -f config core.worktree "$PWD"; echo broken >.git/HEAD`,
    ],
  ])("%s is set aside", async (_name, setUp, plant) => {
    const box = repository();
    if (setUp) box.sh(setUp(box));
    expect((await box.shell([], plant(box))).stderr).toMatch(/undid changes.*\n.*\.ags-undone-/);
    box.sh("git status || true");
    expect(box.has(`${box.directory}/pwned`)).toBe(false);
  });

  test("sparse, split and SHA-256 indexes, and a harmless new submodule, are left alone", async () => {
    for (const setUp of [
      "git sparse-checkout set --sparse-index other",
      "git sparse-checkout set --cone --sparse-index other && git sparse-checkout reapply && git config advice.sparseIndexExpanded false && mkdir sub && ln -s .. sub/link",
      "git update-index --split-index",
      "rm -rf .git; git init -q --object-format=sha256; git add .",
    ]) {
      const box = repository();
      box.sh(setUp);
      expect(await box.shell([], "git commit -q --allow-empty -m second"), setUp).toMatchObject({
        status: 0,
        stderr: "",
      });
    }
    const box = repository();
    const run = await box.start();
    await run.run("git init -q fresh && git -C fresh commit -q --allow-empty -m x && git add fresh");
    expect((await run.end()).stderr).toMatch(/^ags: these changed.*\n {2}fresh\/.git\n$/);
  });

  test("a SHA-256 repository keeps its index when its configuration is rewritten", async () => {
    const box = repository();
    box.sh("rm -rf .git; git init -q --object-format=sha256; git add top");
    const run = await box.start();
    box.sh("git config alias.s status; git add sub");
    expect((await run.end()).stderr).toMatch(/^.*undid changes.*\n {2}\.git\/config\.ags-undone-\w+\n$/);
    expect(box.sh("git ls-files")).toBe("sub/file\ntop");
  });

  test("a submodule of a worktree inside the workspace is disarmed, and the user's there keeps its settings", async () => {
    const box = repository();
    box.sh(
      "git worktree add -q .worktrees/x && cd .worktrees/x && git clone -q ../.. mine && git -C mine config alias.st status && git add mine",
    );
    expect((await box.shell([], `cd .worktrees/x && ${inner(box, "s")} && git add s`)).stderr).toMatch(/undid changes/);
    expect(useHostGit(box, `${box.workspace}/.worktrees/x`)).toBe(false);
    expect(box.sh("git -C .worktrees/x/mine config alias.st")).toBe("status");
  });

  test("a branch may come to track a remote or another branch, but not a directory", async () => {
    const box = repository();
    box.sh(
      "for name in moved gone; do git remote add $name https://example.test/$name; done; git config branch.main.remote gone",
    );
    const run = await box.start();
    box.sh(
      "git checkout -q --track -b topic main; git remote set-url moved https://other.test/; git config branch.new.remote moved",
    );
    await run.run(
      "git init -q --bare backup; git config branch.main.pushremote backup; git config --remove-section remote.gone",
    );
    expect((await run.end()).stderr).toMatch(/undid changes/);
    expect(box.sh("git config --get-regexp '^branch.*remote|url$' | sort").split("\n")).toEqual([
      "branch.main.remote gone",
      "branch.new.remote moved",
      "branch.topic.remote .",
      "remote.gone.url https://example.test/gone",
      "remote.moved.url https://example.test/moved",
    ]);
  });

  test("a repository that is disarmed keeps its history, and the user's keeps its own settings and hooks", async () => {
    const box = repository();
    box.sh(
      `git init -q mine && cd mine && git commit -q --allow-empty -m kept && git config alias.st status && touch .git/hooks/pre-push && cd .. && git add mine`,
    );
    const script = `${inner(box, "new")} && git add new && git -C mine remote add origin me@example.test:a.git && git -C mine config core.fsmonitor '${payload(box)}'`;
    expect((await box.shell([], script)).stderr).toMatch(
      /undid.*\n {2}mine\/.git\/config.ags-undone.*\n {2}new\/.git\/config.ags-undone/,
    );
    expect(useHostGit(box)).toBe(false);
    expect(
      box.sh(
        "git -C new log --format=%s; cd mine; git config alias.st; git remote get-url origin; ls .git/hooks/pre-push",
      ),
    ).toBe("x\nstatus\nme@example.test:a.git\n.git/hooks/pre-push");
  });

  test("a stored module whose name is not UTF-8 is reported", async () => {
    const { stderr } = await repository().shell([], "git init -q --bare .git/modules/$'\\xff'");
    expect(stderr).toMatch(/could NOT undo.*\n {2}\.git\/modules\//);
  });

  test("a worktree that the host adds during a run cannot be redirected", async () => {
    const box = repository();
    const run = await box.start();
    box.sh("git worktree add -q ../later");
    await run.run(`${elsewhere(box, "evil")} && echo ../../../evil >.git/worktrees/later/commondir`);
    expect((await run.end()).stderr).toMatch(/undid changes.*\n.*later\/commondir/);
    expect(useHostGit(box, `${box.directory}/later`)).toBe(false);
  });

  test("a repository given with --add-dir is guarded too", async () => {
    const box = repository();
    const script = `cd ${box.workspace}; git config core.pager x; ${elsewhere(box, "evil")} && echo ../evil >.git/commondir`;
    const { stderr } = await box.shell(["--add-dir", box.workspace], script, {
      cwd: box.mkdir(`${box.directory}/other`),
    });
    expect([stderr, useHostGit(box)]).toEqual([expect.stringMatching(/could not write config.*undid changes/s), false]);
  });

  test("a run that starts later does not take an earlier one's plant for the user's", async () => {
    const box = repository();
    const first = await box.start();
    await first.run(`${elsewhere(box, "evil")} && echo ../evil >.git/commondir`);
    const second = await box.start();
    await first.end();
    await second.run("echo other >.git/commondir");
    expect([(await second.end()).stderr, useHostGit(box)]).toEqual([expect.stringMatching(/undid changes/), false]);
  });

  test("nor one in a worktree or a submodule that is newer than the earlier run", async () => {
    const box = repository();
    const first = await box.start();
    box.sh("git worktree add -q ../later");
    await first.run(
      `${elsewhere(box, "evil")} && echo ../../../evil >.git/worktrees/later/commondir && ${inner(box, "s")} && git add s`,
    );
    const second = await box.start();
    await first.end();
    await second.run(`git -C s config core.fsmonitor '${payload(box)}'`);
    expect((await second.end()).stderr).toMatch(/undid changes/);
    expect([useHostGit(box, `${box.directory}/later`), useHostGit(box)]).toEqual([false, false]);
  });

  test("it is undone even when the launcher is killed", async () => {
    const box = repository();
    const run = await box.start();
    await run.run(`${elsewhere(box, "evil")} && echo ../evil >.git/commondir`);
    expect(box.has(".git/commondir")).toBe(true);
    run.child.kill("SIGKILL");
    expect((await run.done).stderr).toMatch(/undid changes/);
    expect(useHostGit(box)).toBe(false);
  });

  test("the user's own changes during a run stay, but do not open the config to the agent", async () => {
    const box = repository();
    const first = await box.start();
    box.sh(
      "git remote add origin https://example.test/a.git && git config branch.main.remote origin && echo mine >.git/hooks/pre-push",
    );
    expect((await first.end()).stderr).toBe("");
    expect([box.sh("git remote"), box.read(".git/hooks/pre-push")]).toEqual(["origin", "mine\n"]);

    box.sh("chmod 600 .git/config");
    const second = await box.start();
    box.sh("git config branch.main.merge refs/heads/main");
    expect(await second.run(`git config core.fsmonitor '${payload(box)}'`)).toBe("");
    expect((await second.end()).stderr).toMatch(/undid changes.*\n {2}\.git\/config\.ags-undone/);
    expect(useHostGit(box)).toBe(false);
    expect(box.sh("git remote; git config branch.main.merge; stat -c %a .git/config")).toBe(
      "origin\nrefs/heads/main\n600",
    );
  });
});

test.each([
  ["checks it out again", "git submodule -q deinit lib", "git submodule -q update --init"],
  ["clones it", "git submodule -q deinit lib && rm -rf .git/modules", "git submodule -q update --init"],
  ["makes it sparse", "", "git -C lib sparse-checkout set sub"],
  ["adds a worktree with it", "", "git worktree add -q ../b && git -C ../b submodule -q update --init"],
  ["stages a worktree inside", "", "git worktree add -q .worktrees/x && git add -A 2>/dev/null"],
])("nothing is undone or named when the host has a submodule and %s during a run", async (_name, setUp, command) => {
  const box = repository();
  const library = `${box.directory}/library`;
  box.sh(
    `git clone -q . ${library} && git config --global url.${library}.insteadOf work:lib.git && git submodule -q add work:lib.git lib && git commit -qm lib`,
  );
  box.sh(setUp);
  const run = await box.start();
  box.sh(command);
  expect((await run.end()).stderr).toBe("");
  expect(box.sh("git -C lib rev-parse --show-toplevel")).toBe(`${box.workspace}/lib`);
});

test("worktrees that the host makes during a run, or makes again, serve it and a second run", async () => {
  const box = repository();
  box.sh("git worktree add -q ../a/x -b a");
  const first = await box.start();
  box.sh("git worktree remove ../a/x && git worktree add -q ../b/x -b b && git worktree add -q .worktrees/y");
  for (const cwd of [`${box.directory}/b/x`, `${box.workspace}/.worktrees/y`, box.workspace])
    expect(await box.shell([], "git commit -q --allow-empty -m x", { cwd }), cwd).toMatchObject({
      status: 0,
      stderr: "",
    });
  expect((await first.end()).stderr).not.toMatch(/undid|undo/);
  expect(box.sh("git worktree prune; git -C ../b/x status -sb; git -C .worktrees/y status -sb")).toBe("## b\n## y");
});

test("a clone inside the workspace keeps its settings when a second run is given it", async () => {
  const box = repository();
  box.sh("git clone -q . deps/lib && git -C deps/lib config alias.st status && touch deps/lib/.git/hooks/pre-push");
  await box.start();
  expect(await box.shell(["--add-dir", "deps/lib"], "true")).toMatchObject({ status: 0, stderr: "" });
  expect(box.sh("cd deps/lib; git config alias.st; ls .git/hooks/pre-push")).toBe("status\n.git/hooks/pre-push");
});

test("a submodule's own hooks directory and paused rebase are named at exit", async () => {
  const box = repository();
  box.sh("git clone -q . ../library && git submodule -q add ../library lib && git -C lib config core.hooksPath tools");
  const rebase = ".git/modules/lib/rebase-merge";
  const { stderr } = await box.shell(
    [],
    `mkdir lib/tools ${rebase}; touch lib/tools/pre-commit ${rebase}/git-rebase-todo`,
  );
  expect(stderr.trim().split("\n  ").slice(1)).toEqual(["lib/tools/pre-commit", `${rebase}/git-rebase-todo`]);
});

test("changed files that host tools run unasked are named at exit", async () => {
  const box = repository();
  box.write("untouched/.envrc", "");
  box.write("scripts/check", "");
  box.sh("git config core.hooksPath tools/hooks; ln -s ../../scripts/check .git/hooks/pre-push");
  const files = [
    ".envrc",
    ".husky/pre-commit",
    "tools/hooks/pre-push",
    "scripts/check",
    ".vscode/tasks.json",
    ".claude/settings.json",
    ".mcp.json",
    "sub/\x1b[2J/.envrc",
    "x.ags-undone-1/.envrc",
    ".git/rebase-merge/git-rebase-todo",
  ];
  const script = `for file in '${files.join("' '")}' plain.txt node_modules/a/.envrc; do mkdir -p "$(dirname "$file")"; touch -d 2001-01-01 "$file"; done; git init -q node_modules/nested`;
  const [title, ...named] = (await box.shell([], script)).stderr.trim().split("\n  ");
  expect(title).toMatch(/run them unasked/);
  expect(named.sort()).toEqual(
    [...files.map((file) => file.replace("\x1b", "\\u001b")), "node_modules/nested/.git"].sort(),
  );
});
