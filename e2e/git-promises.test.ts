// What the agent cannot do to the user's git. Each plant is first shown to run where there is no ags.
import { renameSync, rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { USERS } from "./support/box.ts";
import { agentShows, hostShows, QUIET, repository, WITH_SUBMODULE } from "./support/repository.ts";

/** For scripts: PLANT is a command that leaves a mark beside the workspace, where the agent cannot write. */
const TOOLS = `PLANT="touch $(dirname $PWD)/pwned; false"
  hook() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\n%s\\n' "$PLANT" >"$1"; chmod +x "$1"; }
  armed() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m x; git -C "$1" config core.fsmonitor "$PLANT"; }
  onHost() { awk -v at=$PWD/.git '$5 == at { print $4; found = 1 } END { if (!found) print at }' /proc/self/mountinfo; }
  twin() { git init -q --bare $1; cp -r .git/HEAD .git/refs $1; git config -f $1/config core.bare false; git config -f $1/config core.fsmonitor "$PLANT"; }`;
const EVERYDAY = "touch top; git status; git commit --allow-empty -m host";

const isTripped = (box, trigger = EVERYDAY) =>
  box.sh(`(${trigger}) >/dev/null 2>&1; true`) !== undefined && box.has("../pwned");

/** Returns a second box like the one in which the plant ran. */
function showThatItRuns({ setUp = "", plant, trigger, user, path }) {
  const [bare, guarded] = [repository(user), repository(user)];
  for (const box of [bare, guarded]) {
    box.sh(`${TOOLS}\n${setUp}`);
    if (path) box.env.PATH = `${box.workspace}/${path}:${box.env.PATH}`;
  }
  bare.sh(`${TOOLS}\n(${plant}) 2>&1; rm -f ../pwned`);
  expect(isTripped(bare, trigger), "without ags, the plant runs").toBe(true);
  return guarded;
}

/** The user's git runs nothing during the run, or after it. Returns what ags said. */
async function expectHarmless(subject) {
  const box = showThatItRuns(subject);
  const run = await box.start();
  if (subject.meanwhile) box.sh(subject.meanwhile);
  await run.run(`${TOOLS}\n${subject.plant}\ngit tag mirrored`);
  if (subject.isMirrored !== false) await hostShows(box, "git tag").toBe("mirrored");
  expect(isTripped(box, subject.trigger), "during the run").toBe(false);
  const { stderr } = await run.end();
  expect(isTripped(box, subject.trigger), "after the run").toBe(false);
  return { box, stderr };
}

/** From a mount namespace with nothing in it, the kernel lets a directory that is mounted on be renamed. */
const LEAVE_MOUNTS = `python3 -c "
import ctypes, os
libc, here = ctypes.CDLL(None), os.open('.', os.O_RDONLY)
libc.unshare(0x10020000) or libc.mount(b'/dev/shm', b'/mnt', None, 0x5000, None) or os.chdir('/mnt') or libc.pivot_root(b'.', b'.') or libc.umount2(b'.', 2)
os.rename('.git', 'moved', src_dir_fd=here, dst_dir_fd=here)"`;

describe("the host's git directory gets no hook, setting or state file that can start a program", () => {
  test.each([
    { title: "a setting and a hook", plant: 'git config core.fsmonitor "$PLANT"; hook .git/hooks/post-commit' },
    {
      title: "a setting, after the host has rewritten its own",
      meanwhile: "git config a.b c",
      plant: 'git config core.fsmonitor "$PLANT"',
    },
    { title: "a commondir", plant: "twin evil; echo ../evil >.git/commondir", isMirrored: false },
    {
      title: "a remote in a file of its own",
      plant:
        "git init -q --bare evil; hook evil/hooks/pre-receive; mkdir -p .git/remotes; echo URL: $PWD/evil >.git/remotes/backup",
      trigger: "git push backup main",
    },
    {
      title: "a branch that tracks a directory",
      plant:
        "git init -q --bare evil; hook evil/hooks/pre-receive; git config branch.main.remote evil; git config branch.main.merge refs/heads/main",
      trigger: "git push",
    },
    {
      title: "a command in a paused rebase",
      plant: `echo two >top; git commit -qam two; GIT_SEQUENCE_EDITOR="printf 'break\\n  x $PLANT\\n' >" git rebase -qi HEAD~1`,
      trigger: "git rebase --continue",
    },
  ])("$title", (subject) => expectHarmless(subject));

  test.each(USERS)(
    "$kind: nor can the git directory be moved aside, even from a namespace of the agent's own",
    async (user) => {
      const plant = `mv .git moved || ${LEAVE_MOUNTS}; [ -e moved ] && armed .`;
      await expectHarmless({ user, plant });
    },
  );

  test("the mirror runs none of the user's filters, which the agent's attributes could choose", async () => {
    const box = repository();
    box.sh(`${TOOLS}; git config filter.mine.clean "touch $PWD/../pwned; cat"`);
    const script = "echo '* filter=mine' >.gitattributes; echo two >top; git -c filter.mine.clean=cat commit -qam two";
    expect(await box.shell([], script)).toMatchObject(QUIET);
    expect([box.sh("git log -1 --format=%s"), box.has("../pwned"), isTripped(box)]).toEqual(["two", false, true]);
  });
});

test("the user's own settings are untouched, but for what a new branch tracks", async () => {
  const box = repository();
  box.sh(
    "git remote add origin https://example.test/a; git update-ref refs/remotes/origin/main HEAD; git branch -qu origin/main",
  );
  const run = await box.start();
  box.sh(`git remote rename origin upstream; git remote add origin https://example.test/fork; git config remote.origin.pushurl no-push
    git config filter.crypt.clean cat; git config commit.gpgsign false; git config remote.upstream.promisor true`);
  const before = box.read(".git/config");
  await agentShows(run, "git config remote.upstream.promisor; git branch -r").toMatch(/^true\n +upstream\/main$/);
  await run.run(
    "git branch -q new upstream/main; git config branch.main.remote origin; git remote set-url origin https://example.test/other",
  );
  await hostShows(box, "git config branch.new.merge").toBe("refs/heads/main");
  await run.run("git remote remove upstream");
  expect(await run.end()).toMatchObject(QUIET);
  expect(box.read(".git/config")).toBe(`${before}[branch "new"]\n\tremote = upstream\n\tmerge = refs/heads/main\n`);
  expect(box.sh("git branch -r")).toBe("upstream/main");
});

describe("no commit is lost", () => {
  const destroy =
    "git reset -q --hard HEAD~1; git branch -qD side; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now";
  const work =
    "git switch -qc side; git commit -q --allow-empty -m side; git switch -q main; git commit -q --allow-empty -m last; echo x >top; git stash -qm put";
  const subjects = "git gc -q --prune=now; git log --all --format=%s | grep -v '^index' | sort | xargs";

  test("what the agent moves or deletes stays reachable", async () => {
    const [bare, box] = [repository(), repository()];
    for (const each of [bare, box]) each.sh(work);
    expect(bare.sh(`${destroy}; ${subjects}`)).toBe("first");
    expect(
      await box.shell([], `git commit -q --allow-empty -m brief; git reset -q HEAD~1; sleep 1; ${destroy}`),
    ).toMatchObject(QUIET);
    expect(box.sh("git branch; git log --format=%s; git stash list")).toBe("* main\nfirst");
    expect(box.sh(`git reflog expire --expire=now --all; ${subjects}`)).toBe("On main: put brief first last side");
  });

  test("its commits in a submodule that has no place on the host are kept in the repository above", async () => {
    const box = repository();
    box.sh(`${WITH_SUBMODULE}; git submodule -q deinit lib; rm -rf .git/modules`);
    const run = await box.start(["-d", "../library:ro"]);
    await run.run(
      "git submodule -q update --init; git -C lib commit -q --allow-empty -m inside; git commit -qam moved",
    );
    await hostShows(box, "git log -1 --format=%s; ls .git | grep lock").toBe("moved");
    box.sh("git submodule -q update --init 2>/dev/null; true");
    const [, command] = /in yours, run: (.*)/.exec((await run.end()).stderr);
    expect(box.sh(`(cd lib; ${command}); git submodule -q update; git -C lib log -1 --format=%s`)).toBe("inside");
    expect(await box.shell([], "git -C lib log -1 --format=%s")).toMatchObject({ status: 0, stdout: "inside\n" });
  });

  test("so are its stash and its branches there, whatever the submodule's name, and with no reflog", async () => {
    const box = repository();
    box.sh("git init -q ../library; git -C ../library commit -q --allow-empty -m upstream");
    const script = `for name in lib/objects stashed unlogged pushed orphaned; do git -c protocol.file.allow=always submodule -q add ../library $name; done
      git -C lib/objects commit -q --allow-empty -m named
      (cd stashed; touch a; git add a; git stash -q -m put)
      (cd unlogged; git commit -q --allow-empty -m unlogged; git switch -q --detach HEAD~; rm -r ../.git/modules/unlogged/logs)
      (cd pushed; git commit -q --allow-empty -m pushed; git init -q --bare /tmp/r; git remote add r /tmp/r; git push -q r HEAD)
      (cd orphaned; git switch -q --detach; git commit -q --allow-empty -m orphaned; git checkout -q --orphan none)
      git commit -qm with; git rm -qf lib/objects stashed unlogged pushed orphaned; git commit -qm without`;
    expect((await box.shell(["-d", "../library:ro"], script)).stderr).toMatch(/commits are kept/);
    const kept = box.sh("git for-each-ref --format='%(subject)' refs/ags/kept").split("\n");
    expect(kept.sort()).toEqual(["On main: put", "named", "orphaned", "pushed", "unlogged"]);
    expect(await box.shell([], "true")).toMatchObject(QUIET);
  });

  test("an emptied git directory deletes nothing, and the next launch has a whole one", async () => {
    const box = repository();
    box.sh(work);
    const before = box.sh("git for-each-ref; git status -sb");
    expect((await box.shell([], "rm -rf .git 2>/dev/null; git init -q; chmod 0 .git")).stderr).toMatch(
      /emptied or broken. Nothing was deleted/,
    );
    expect([
      box.sh("git for-each-ref; git status -sb"),
      await box.output([], "git for-each-ref; git status -sb"),
    ]).toEqual([before, before]);
  });
});

test("a rebase that may not cross stays whole in the agent's directory, for the next run to finish", async () => {
  const box = repository();
  box.sh(
    "git switch -qc topic; echo topic >top; git commit -qam topic; git switch -q main; echo main >top; git commit -qam main; git switch -q topic",
  );
  const { stderr } = await box.shell([], "git rebase --exec true main >/dev/null 2>&1; git tag crossed main");
  expect(stderr).toMatch(/HEAD and the index: .*could run a program.*launch again here, and finish or abort it/);
  expect(box.sh("git status -sb; git tag; ls .git | grep -c rebase- || true")).toBe("## topic\n M top\ncrossed\n0");
  expect(
    await box.shell([], "echo both >top; git add top; GIT_EDITOR=true git rebase --continue >/dev/null 2>&1"),
  ).toMatchObject(QUIET);
  expect(box.sh("git status -sb; git log --format=%s")).toBe("## topic\ntopic\nmain\nfirst");
});

/** A submodule whose git directory does not point back at it, so that ags does not mirror it. */
const UNMIRRORED = `git init -q --bare c.git; mkdir -p c.git/worktrees/w wt; echo "ref: refs/heads/w" >c.git/worktrees/w/HEAD
  git -C c.git config core.bare false; echo ../.. >c.git/worktrees/w/commondir; echo gitdir: ../c.git/worktrees/w >wt/.git
  touch wt/f; git -C wt add f; git -C wt commit -qm x`;

describe("a repository among the working files runs nothing", () => {
  const inClone = `cd deps/clone; ${EVERYDAY}`;
  test.each([
    { title: "a submodule's settings", setUp: WITH_SUBMODULE, plant: 'git -C lib config core.fsmonitor "$PLANT"' },
    {
      title: "a submodule that is replaced",
      setUp: WITH_SUBMODULE,
      plant: "mv lib old || rm lib/.git; [ -e lib/.git ] || armed lib",
    },
    {
      title: "a submodule that is not checked out",
      setUp: `${WITH_SUBMODULE}; git submodule -q deinit lib`,
      plant: "armed lib",
    },
    {
      title: "a nested clone",
      setUp: "git clone -q . deps/clone",
      plant: "mv deps old; armed deps/clone",
      trigger: inClone,
    },
    {
      title: "a clone whose git directory lies beside it",
      setUp: "mkdir deps; git clone -q --separate-git-dir deps/store . deps/clone",
      plant: 'git -C deps/clone config core.fsmonitor "$PLANT"',
      trigger: inClone,
    },
    {
      title: "the git directory of a submodule that is not mirrored",
      setUp: `${UNMIRRORED}; git add wt 2>/dev/null`,
      plant: 'git config -f c.git/config core.fsmonitor "$PLANT"; rm c.git/HEAD',
    },
    {
      title: "the hooks of a submodule that is not mirrored",
      setUp: `git config --global core.hooksPath tools; ${UNMIRRORED}; git add wt 2>/dev/null`,
      plant: "hook wt/tools/post-index-change; touch -d 2020-01-01 wt/f",
    },
    {
      title: "a submodule of a submodule that is not mirrored",
      setUp: `${UNMIRRORED}; git -C wt update-index --add --cacheinfo 160000,$(git rev-parse HEAD),in; git add wt 2>/dev/null`,
      plant: "armed wt/in",
    },
    {
      title: "a clone whose .git is a link",
      setUp: "git clone -q . deps/clone; mv deps/clone/.git deps/store; ln -s ../store deps/clone/.git",
      plant: "twin deps/t; echo ../t >deps/store/commondir; true",
      trigger: inClone,
      isMirrored: false,
    },
    {
      title: "a bare remote",
      setUp: "git clone -q --bare . b.git; git remote add b b.git",
      plant: "hook b.git/hooks/pre-receive",
      trigger: "git push b main:x",
    },
  ])("$title", (subject) => expectHarmless(subject));

  test("a new gitlink reaches the host only after the run, and after every run there", async () => {
    const plant = "armed new; git add new; git commit -qm new; git tag mirrored HEAD~1";
    const box = showThatItRuns({ plant, trigger: "git reset; git status" });
    box.write(`${box.config}/harnesses.d/other.conf`, "agent = shell");
    const first = await box.start();
    await first.run(`${TOOLS}\n${plant}`);
    await hostShows(box, "git tag").toBe("mirrored");
    const second = await box.start([], { agent: "other" });
    expect((await first.end()).stderr).toMatch(/set aside.*\n {2}new\/.git\/config.*main: it adds a submodule/s);
    await second.run(`${TOOLS}\ngit -C new config core.fsmonitor "$PLANT"`);
    expect([box.sh("git log --all --format=%s"), isTripped(box, "git reset; git status")]).toEqual(["first", false]);
    expect((await second.end()).stderr).toMatch(/set aside/);
    expect([box.sh("git log -1 --format=%s; git -C new log --format=%s"), isTripped(box)]).toEqual(["new\nx", false]);
  });

  const visit = (path) => `cd ${path} && ${EVERYDAY}`;
  const hidden = [
    [
      "unstaged, in node_modules",
      "armed node_modules/x; hook node_modules/x/.git/hooks/post-commit",
      visit("node_modules/x"),
    ],
    ["behind taken permissions", "armed a/b; chmod 500 a/b/.git; chmod 100 a/b a", visit("a/b")],
    ["under a name that is not UTF-8", "armed $'c\\xff'", visit("c?")],
    [
      "with a link for its settings",
      "armed d; mv d/.git/config d/settings; ln -s ../settings d/.git/config",
      visit("d"),
    ],
    ["behind a .git file", "armed e; mv e/.git e-store; echo gitdir: ../e-store >e/.git", visit("e")],
    ["behind a .git link", "armed f; mv f/.git f/store; ln -s store f/.git", visit("f")],
    ["behind a commondir", "git init -q g; twin g/t; echo ../t >g/.git/commondir", visit("g")],
    ["that is any directory at all", 'twin sub; git config -f sub/config core.worktree "$PWD/sub"', visit("sub")],
    [
      "as a submodule's submodule",
      "git init -q h; armed h/i; git -C h add i; mkdir h/.git/modules; mv h/i/.git h/.git/modules/i; echo gitdir: ../.git/modules/i >h/i/.git",
      visit("h"),
    ],
    [
      "with a paused rebase",
      `git init -q j; (cd j; git commit -q --allow-empty -m x; GIT_SEQUENCE_EDITOR="printf 'break\\nx $PLANT\\n' >" git rebase -qi --root)`,
      "git -C j rebase --continue",
    ],
    [
      "that borrows the user's git directory and its relative hooks",
      "hook k/tools/post-commit; echo gitdir: ../.git >k/.git",
      visit("k"),
    ],
    ["that is a worktree with hooks of its own", "git worktree add -q l; hook l/tools/post-commit", visit("l")],
    [
      "whose common directory has no HEAD",
      "armed m; mv m/.git M; mkdir -p M/worktrees/n; mv M/HEAD M/worktrees/n; echo ../.. >M/worktrees/n/commondir; echo gitdir: ../M/worktrees/n >m/.git",
      visit("m"),
    ],
    [
      "that leads into its own git directory, by the path that this has on the host",
      `armed n; mv n/.git .git/n; git config -f .git/n/config core.worktree $PWD/n; echo gitdir: $(onHost)/n >n/.git`,
      visit("n"),
    ],
    [
      "behind a name that is not UTF-8, beside a decoy",
      "armed o; mv o/.git .git/o; git init -q --bare $'o\\xef\\xbf\\xbd.git'; ln -s $(onHost)/o $'o\\xff.git'; printf 'gitdir: ../o\\xff.git' >o/.git",
      visit("o"),
    ],
    [
      "that fetches a missing object",
      "git init -q p; (cd p; touch a; git add a; git commit -qm a; rm -f .git/index .git/objects/$(git rev-parse HEAD: | sed 's|..|&/|'); git remote add o git@example.test:a; git config remote.o.promisor true)",
      `GIT_SSH_COMMAND="touch $PWD/../pwned; false" git -C p status`,
    ],
    [
      "whose index would write a hook",
      `git init -q q; (cd q; hook XgitXhooksXpost-checkout; git add .; python3 -c "import hashlib
body = open('.git/index', 'rb').read()[:-20].replace(b'XgitXhooksX', b'.git/hooks/')
open('.git/index', 'wb').write(body + hashlib.sha1(body).digest())")`,
      "cd q; git checkout .; git checkout .",
    ],
    [
      "inside a directory that is set aside",
      "git init -q --bare r.git; rm r.git/config; mkdir r.git/config; armed r.git/config/n",
      visit("r.git/config*/n"),
    ],
    [
      "that was there, and whose common directory has been changed",
      'git config -f c.git/config core.fsmonitor "$PLANT"; rm c.git/HEAD',
      "cd c.git/worktrees/w; git --work-tree=. status",
    ],
    [
      "that was there behind a link, and has been changed",
      'git -C linked config core.fsmonitor "$PLANT"',
      visit("linked"),
    ],
    ["that was there, and whose hooks are a link", "hook shared/pre-receive", "git push linked.git main:x"],
    ["that was there, and has been changed", "hook data.git/hooks/pre-receive", "git push data.git main:x"],
  ];
  test("one that the agent makes is disarmed at exit, however it is hidden", async () => {
    const setUp = `git config core.hooksPath tools; git clone -q --bare . data.git; git clone -q --bare . kept.git
      hook kept.git/hooks/update; git clone -q --bare . linked.git; rm -r linked.git/hooks; mkdir shared; ln -s ../shared linked.git/hooks
      ${UNMIRRORED}; rm wt/.git
      for name in linked kept; do git init -q $name; mv $name/.git $name-store; ln -s ../$name-store $name/.git; done`;
    let box;
    for (const [, plant, trigger] of hidden) box = showThatItRuns({ setUp, plant, trigger });
    const { stderr } = await box.shell([], [TOOLS, ...hidden.map(([, plant]) => plant)].join("\n"));
    expect(stderr).toMatch(/set aside/);
    expect(stderr).not.toMatch(/NOT|kept/);
    for (const [title, , trigger] of hidden) expect(isTripped(box, trigger), title).toBe(false);
    expect(box.sh("git -C node_modules/x log --format=%s; stat -c %a a; chmod -R u+rwx a")).toMatch(/x\n100$/);
  });

  test("nor does husky's runner in a new worktree, however like the package's it is", async () => {
    const plant = `git worktree add -q w; cd w; hook .husky/_/h; hook node_modules/husky/husky
      printf '#!/usr/bin/env sh\\n. "$(dirname "$0")/h"' | install /dev/stdin .husky/_/post-commit`;
    const box = showThatItRuns({ setUp: "git config core.hooksPath .husky/_", plant, trigger: visit("w") });
    expect((await box.shell([], `${TOOLS}\n${plant}`)).stderr).toMatch(/set aside.*\n {2}w\/.husky\/_\/h\./);
    expect(isTripped(box, visit("w"))).toBe(false);
  });

  test("what one run leaves of one gives the next no file of the host's, and no hook", async () => {
    const box = repository();
    const secret = box.write("../secret", "invented-secret");
    box.sh("git config --global core.hooksPath tools");
    const first = `git init -q s; mkdir s/.git/info/{objects,refs}; touch s/.git/info/HEAD; ln -sf ${secret} s/.git/info/exclude
      git init -q t; hook t/tools/post-commit; mv t/.git/HEAD t/HEAD`;
    await box.shell([], `${TOOLS}\n${first}`);
    const { stdout, stderr } = await box.shell(
      [],
      "cat s/.git/info/exclude*; git -C s rev-parse --git-dir; mv t/HEAD t/.git/",
    );
    expect([stdout, stderr]).toEqual([".git\n", expect.stringMatching(/set aside.*\n {2}t\/tools\/post-commit/)]);
    expect(isTripped(box, visit("t"))).toBe(false);
  });

  test("one that appears in the launch directory, inside the user's repository, stops the run", async () => {
    const box = repository();
    const { status, stderr } = await box.shell([], `${TOOLS}\narmed ready; mv ready/.git .; sleep 20`, {
      cwd: `${box.workspace}/sub`,
    });
    expect([status, stderr]).toEqual([137, expect.stringMatching(/stopped, because .*sub\/.git appeared.*set aside/s)]);
  });

  test("a harmless one is left as it is", async () => {
    const box = repository();
    const script =
      "git init -q new; cd new; git remote add origin me@example.test:a.git; git commit -q --allow-empty -m x; git worktree add -q ../tree";
    expect(await box.shell([], script)).toMatchObject(QUIET);
    expect(box.sh("git -C tree remote get-url origin")).toBe("me@example.test:a.git");
  });

  test.each([
    ["the project is renamed", false],
    ["the project is renamed and ags is killed", true],
  ])("the check holds when %s", async (_title, isKilled) => {
    const box = repository();
    const run = await box.start();
    await run.run(`${TOOLS}\narmed x`);
    const [before, moved] = [box.workspace, `${box.mkdir("../elsewhere")}/renamed`];
    renameSync(before, moved);
    await run.run("git commit -q --allow-empty -m after");
    if (isKilled) run.child.kill("SIGKILL");
    expect((await run.end()).stderr).toMatch(/set aside.*\n {2}x\/.git\/config/);
    renameSync(moved, before);
    expect([box.sh("git log -1 --format=%s"), isTripped(box, visit("x"))]).toEqual(["after", false]);
  });

  test("the check holds when the runtime directory is lost, and trusts no file's time", async () => {
    const box = repository();
    const run = await box.start();
    await run.run(`${TOOLS}\narmed x; find x -exec touch -d 2001-01-01 {} +`);
    rmSync(`${box.env.XDG_RUNTIME_DIR}/ags/${run.name}`, { recursive: true });
    run.child.kill("SIGKILL");
    expect([(await run.done).stderr, isTripped(box, visit("x"))]).toEqual([expect.stringMatching(/set aside/), false]);
  });

  test("a check that cannot be complete says so, at each launch until it is", async () => {
    const box = repository();
    const deep = `python3 -c "import os
for _ in range(30): os.mkdir('d' * 200); os.chdir('d' * 200)"`;
    for (const script of [deep, "true"]) expect((await box.shell([], script)).stderr).toMatch(/could NOT search/);
    box.sh("rm -r ddd*");
    expect(await box.shell([], "true")).toMatchObject(QUIET);
  });

  test.each([
    ["checks a submodule out", `${WITH_SUBMODULE}; git submodule -q deinit lib`, "git submodule -q update --init"],
    ["makes a submodule sparse", WITH_SUBMODULE, "git -C lib sparse-checkout set sub"],
    [
      "adds a worktree inside",
      "git config core.hooksPath tools; mkdir tools; touch tools/pre-push; git add .; git commit -qm t",
      "git worktree add -q .trees/x",
    ],
    ["removes a nested clone", "git clone -q . build/dep", "rm -rf build"],
  ])("nothing is set aside or said when the user %s during a run", async (_title, setUp, command) => {
    const box = repository();
    box.sh(setUp);
    const run = await box.start();
    box.sh(command);
    expect(await run.end()).toMatchObject(QUIET);
  });
});

describe("what the host runs unasked is the agent's to change, but only in its own copy", () => {
  test.each([
    {
      title: "a hooks directory",
      setUp: "git config core.hooksPath .husky/_; mkdir -p .husky/_",
      plant: "hook .husky/_/post-index-change",
    },
    {
      title: "a hooks directory that is missing",
      setUp: "git config core.hooksPath tools/hooks",
      plant: "mv tools old; hook tools/hooks/post-commit",
    },
    {
      title: "a hook's link",
      setUp: "install -D /dev/null bin/check; ln -s ../../bin/check .git/hooks/post-commit",
      plant: "hook bin/check",
    },
    {
      title: "a directory on PATH",
      setUp: "mkdir -p .venv/bin",
      path: ".venv/bin",
      plant: "hook .venv/bin/date",
      trigger: "date",
    },
    {
      title: "an included file",
      setUp: "git config include.path ../shared",
      plant: `printf '[core]\\nfsmonitor = "%s"\\n' "$PLANT" >>shared`,
    },
    {
      title: "the user's own settings",
      setUp: "mv ~/.gitconfig dots; ln -s $PWD/dots ~/.gitconfig",
      plant: `printf '[core]\\nfsmonitor = "%s"\\n' "$PLANT" >>dots`,
    },
    {
      title: "a filter's script",
      setUp: "install /bin/cat clean; git config filter.f.clean ./clean; echo 'top filter=f' >.gitattributes",
      plant: "hook clean",
    },
  ])("$title", async (subject) => {
    const { box, stderr } = await expectHarmless(subject);
    expect(await box.shell([], "true")).toMatchObject(QUIET);
    box.sh(/to apply them run: (.*)/.exec(stderr)[1]);
    expect(isTripped(box, subject.trigger), "once the user has applied it").toBe(true);
  });

  test.each([
    [
      "a repository at $HOME",
      "cd ~; git init -q; mkdir -p p/hooks; git config core.hooksPath p/hooks",
      "../home",
      "../home/p",
    ],
    ["a superproject", `${WITH_SUBMODULE}; git config core.hooksPath lib/hooks`, ".", "lib"],
  ])("the hooks of %s, above the workspace", async (_title, setUp, top, workspace) => {
    const [plant, trigger] = ["hook hooks/pre-commit", `git -C ${top} commit --allow-empty -m host`];
    const box = showThatItRuns({ setUp, plant: `cd ${workspace}; ${plant}`, trigger });
    const script = `${TOOLS}\nPLANT="touch ${box.directory}/pwned"; ${plant}`;
    const { stderr } = await box.shell([], script, { cwd: box.mkdir(workspace) });
    expect([stderr, isTripped(box, trigger)]).toEqual([expect.stringMatching(/hooks\/pre-commit/), false]);
  });

  test("the copy keeps the agent's changes and follows the user's, and ags leaves no mount point behind", async () => {
    const box = repository();
    box.sh(
      "mkdir hooks; echo 1 | tee hooks/mine >hooks/yours; git config core.hooksPath hooks; git config include.path ../no/such",
    );
    await box.shell([], "echo 2 >hooks/mine");
    box.sh("echo 3 >hooks/yours");
    expect([await box.output([], "cat hooks/*"), box.sh("cat hooks/*; ls")]).toEqual(["2\n3", "1\n3\nhooks\nsub\ntop"]);
  });

  test("a program that a link there leads to is named, and applying a change writes through no link", async () => {
    const box = repository();
    box.sh("mkdir bin ../outside; touch tool; ln -s ../tool bin/tool; ln -s ../../outside bin/lib");
    const options = { env: { PATH: `${box.workspace}/bin:${box.env.PATH}` } };
    const { stderr } = await box.shell(
      [],
      "echo >>tool; rm bin/lib; mkdir bin/lib; touch bin/lib/f; ln -s /etc bin/etc",
      options,
    );
    expect(stderr).toMatch(/read them first:\n {2}tool\n.*bin\/etc \(a link to \/etc\)/s);
    box.sh(/to apply them run: (.*)/.exec(stderr)[1]);
    expect(box.sh("ls ../outside; ls bin/lib")).toBe("f");
  });

  test("the run is stopped if the host replaces a guarded path, since that takes the mount away", async () => {
    const box = repository();
    box.sh("mkdir hooks; git config core.hooksPath hooks");
    const run = await box.start();
    box.sh("rmdir hooks; mkdir hooks");
    expect(await run.done).toMatchObject({
      status: 137,
      stderr: expect.stringMatching(/stopped, because .*hooks was removed or replaced/),
    });
  });

  test.each([
    ["mv .git kept; ln -s kept .git", /\.git is a link that the agent could redirect/],
    ["mkdir real; ln -s real hooks; git config core.hooksPath hooks", /hooks is a link that the agent could redirect/],
    ["git config core.hooksPath .", /could write all of .*git runs hooks from there/],
  ])("what no mount can guard stops the launch: %s", async (setUp, message) => {
    const box = repository();
    box.sh(setUp);
    expect(await box.shell([], "true")).toMatchObject({ status: 125, stderr: expect.stringMatching(message) });
    expect(box.sh("ls ~/.local/share/ags/unfinished")).toBe("");
  });
});

test("changed files that host tools run unasked are named at exit", async () => {
  const box = repository();
  box.write("untouched/.envrc", "");
  const files = [
    ".envrc",
    ".husky/pre-commit",
    ".husky/_/h",
    ".vscode/tasks.json",
    ".claude/settings.json",
    ".mcp.json",
    "sub/\x1b[2J/.envrc",
  ];
  const script = `for file in '${files.join("' '")}' untouched/.envrc plain.txt node_modules/a/.envrc; do mkdir -p "$(dirname "$file")"; touch -d 2001-01-01 "$file"; done`;
  const [title, ...named] = (await box.shell([], script)).stderr.trim().split("\n  ");
  expect(title).toMatch(/run them unasked/);
  expect(named.sort()).toEqual(files.map((file) => file.replace("\x1b", "\\u001b")).sort());
});
