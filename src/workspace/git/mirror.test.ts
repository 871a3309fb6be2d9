// The mirror with no container, when both sides act at once, when a pass is killed, and when the agent is hostile.
import { existsSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { killedPass } from "../../../e2e/support/git-model.ts";
import { seededRig } from "../../../e2e/support/mirror.ts";

const kinds = (outcome) => Object.fromEntries([...outcome.left].map(([item, { kind }]) => [item, kind]));
const CONFLICT = "git switch -q other; echo other >>a; git commit -qam other";

describe("both sides at once", () => {
  test("if both move one branch, the host's stands, and the agent's gets another name", async () => {
    const rig = await seededRig();
    const agents = rig.agent("echo agent >b; git commit -qam agent; git rev-parse --short=7 HEAD");
    rig.host("echo host >c; git commit -qm host c");
    await rig.settle();
    expect(rig.host(`git log -1 --format=%s; git log -1 --format=%s main-agent-${agents}; git status -s`)).toBe(
      "host\nagent\nM  b",
    );
    expect([rig.notices, rig.view("agent")]).toEqual([
      [`your main stands; the agent's is kept as main-agent-${agents}`],
      rig.view("host"),
    ]);
  });

  test("a branch that one side switches to is not deleted by the other", async () => {
    for (const [switcher, deleter, head] of [
      ["host", "agent", "other"],
      ["agent", "host", "main"],
    ]) {
      const rig = await seededRig("git branch -f other");
      rig.run(switcher, "git switch -q other");
      rig.run(deleter, "git branch -qD other");
      await rig.settle();
      expect([rig.host("git log -1 --format=%s; git branch --show-current"), rig.view("agent")]).toEqual([
        `second\n${head}`,
        rig.view("host"),
      ]);
    }
  });

  test("while the host's index is locked, neither HEAD nor its branch moves, but other refs do", async () => {
    const rig = await seededRig();
    rig.host("touch .git/index.lock");
    rig.agent("echo x >b; git commit -qam third; git tag v1");
    expect(kinds(await rig.end())).toEqual({ ".": "busy", "refs/heads/main": "busy" });
    expect(rig.host("git log -1 --format=%s; git tag; git log -1 --format=%s --glob=refs/ags/kept")).toBe(
      "second\nv1\nthird",
    );
    rig.host("rm .git/index.lock");
    await rig.settle();
    expect(rig.host("git log -1 --format=%s; git status -s")).toBe("third");
  });
});

test.each([
  [
    "agent",
    "echo x >b; git stash -q; git switch -qc z; echo y >c; git commit -qam c; git branch -m z/q; git branch -qD other; git tag v",
  ],
  ["agent", `${CONFLICT}; git rebase -q main || true`],
  ["host", `${CONFLICT}; git tag v; git merge -q main || true`],
])(
  "a pass that is killed at any step is finished by the next, whatever follows: %s: %s",
  { timeout: 180_000 },
  async (side, command) => {
    const next = "git add -A; git rebase --continue || git commit -q --allow-empty -m next";
    const plain = await seededRig();
    plain.host(`${command}; ${next}`);
    let step = 0;
    // Odd steps come just after a git has run. The even one that follows would leave the same state.
    for (let wasKilled = true; wasKilled; step += 2) {
      const rig = await seededRig();
      rig.run(side, command);
      wasKilled = await killedPass(rig, step + 1);
      // A pass that was killed with the other side's lock has left that side as it is, so this side can go on.
      rig.run(side, next);
      await rig.settle();
      expect([rig.view("host"), rig.view("agent"), rig.notices], `step ${step}`).toEqual([
        plain.view("host"),
        plain.view("host"),
        [],
      ]);
      expect(rig.host("ls .git | grep -c 'lock$' || true")).toBe("0");
    }
    expect(step).toBeGreaterThan(12);
  },
);

describe("less usual work", () => {
  test.each([
    ["merging an annotated tag", `${CONFLICT}; git tag -m v1 v1 main`, "git merge v1 || true", "git merge --abort"],
    [
      "bisecting",
      "git commit -q --allow-empty -m 3; git commit -q --allow-empty -m 4",
      "git bisect start HEAD HEAD~3",
      "git bisect bad",
    ],
    ["undoing the first commit", "", "git update-ref -d HEAD; echo x >b; git add b", "git commit -qm again"],
  ])("%s crosses, and the user can go on from there", async (_name, setUp, command, next) => {
    const rig = await seededRig(setUp);
    rig.agent(command);
    expect([await rig.settle(), rig.view("host")]).toEqual([{ left: new Map(), hasWritten: false }, rig.view("agent")]);
    rig.host(next);
    await rig.settle();
    expect(rig.view("agent")).toBe(rig.view("host"));
  });

  test.each(["is held at the end", "is overruled"])(
    "work that a rebase put aside is kept if the rebase %s",
    async (how) => {
      const rig = await seededRig(`${CONFLICT}; echo precious >b`);
      rig.agent("git rebase -q --autostash --exec true main || true");
      await rig.settle();
      if (how === "is overruled") rig.host("git commit -q --allow-empty -m meanwhile");
      await (how === "is overruled" ? rig.settle() : rig.end());
      rig.host(`git reset -q --hard; ${/run: (.*)/.exec(rig.notices.join("\n"))[1]}`);
      expect(rig.host("cat b")).toBe("precious");
    },
  );

  test("a commit on the branch that the agent has just left is named", async () => {
    const rig = await seededRig();
    rig.agent("git switch -q other");
    rig.host("git commit -qam user");
    await rig.settle();
    expect(rig.notices).toEqual([expect.stringMatching(/^main moved on the host after the agent had switched away/)]);
  });

  test("a deleted branch loses its tracking, and other changes to tracking are only suggested", async () => {
    const rig = await seededRig(`git remote add origin https://example.test/a; for name in main other; do
      git update-ref refs/remotes/origin/$name $name; git branch -qu origin/$name $name; done`);
    rig.agent("git branch -m other renamed; git branch -qu origin/other main");
    await rig.settle();
    expect([rig.host("git config --get-regexp merge$"), rig.mirror.agreed.summary().suggestions]).toEqual([
      "branch.main.merge refs/heads/main\nbranch.renamed.merge refs/heads/other",
      ["branch --set-upstream-to=origin/other -- main"],
    ]);
  });
});

test("what was kept goes after 30 days, and not before", async () => {
  const rig = await seededRig();
  rig.agent("git reset -q --hard HEAD~1");
  const kept = [];
  for (const days of [0, 30, 2]) {
    vi.useFakeTimers({ now: Date.now() + days * 86_400_000, toFake: ["Date"], shouldAdvanceTime: true });
    await rig.end();
    kept.push(rig.host("git for-each-ref --format='%(subject)' refs/ags"));
  }
  vi.useRealTimers();
  expect(kept).toEqual(["second", "second", ""]);
});

describe("a hostile private directory", () => {
  const everything = "git for-each-ref refs/heads refs/tags refs/stash; git symbolic-ref HEAD; git ls-files -s";

  test.each([
    "rm -rf $GIT_DIR/*",
    "rm -rf $GIT_DIR/*; git init -q; git commit -q --allow-empty -m new",
    "rm $GIT_DIR/packed-refs",
    ": >$GIT_DIR/packed-refs",
    "git pack-refs; git branch -f other main; rm -r $GIT_DIR/refs/heads/* $GIT_DIR/packed-refs; touch $GIT_DIR/packed-refs",
    "rm -rf $GIT_DIR/objects/*",
    "rm $GIT_DIR/index",
    "echo junk >$GIT_DIR/index",
    "rm $GIT_DIR/index; mkfifo $GIT_DIR/index",
    "echo 'ref: refs/../../config' >$GIT_DIR/HEAD",
    "echo 'ref: refs/tags/v1' >$GIT_DIR/HEAD",
  ])("deletes nothing on the host: %s", async (damage) => {
    const rig = await seededRig("git tag v1; echo x >b; git stash -q");
    const before = rig.host(everything);
    rig.agent(damage);
    await rig.end();
    expect(rig.host(everything)).toBe(before);
  });

  const tree = (name) => `$(printf '100644 blob %s\\t${name}\\n' $(git rev-parse :a) | git mktree)`;
  test.each([
    ["a tree with .git in it", `git branch bad $(git commit-tree -m x ${tree(".git")})`],
    ["a tree with .. in it", `git branch bad $(git commit-tree -m x ${tree("..")})`],
    ["a malformed commit", "echo junk | git hash-object -w --literally -t commit --stdin >$GIT_DIR/refs/heads/bad"],
    ["a missing object", `echo ${"1".repeat(40)} >$GIT_DIR/refs/heads/bad`],
    ["a blob for a branch", "git rev-parse :a >$GIT_DIR/refs/heads/bad"],
    [
      "an alternate of its own",
      `git branch good; (unset GIT_DIR GIT_WORK_TREE; git init -q ../secret; git -C ../secret commit -q --allow-empty -m s)
      echo $PWD/../secret/.git/objects >>$GIT_DIR/objects/info/alternates; git branch bad $(cat ../secret/.git/refs/heads/main)`,
    ],
  ])("%s holds up only its own ref", async (_name, plant) => {
    const rig = await seededRig();
    rig.agent(`echo x >b; git commit -qam good; ${plant}`);
    expect(kinds(await rig.end())).toEqual({ "refs/heads/bad": "objects" });
    expect(rig.host("git log -1 --format=%s; git branch --list bad; git fsck --no-dangling 2>&1")).toBe("good");
  });

  test("links in it lead the next launch nowhere", async () => {
    const rig = await seededRig();
    const names = "config info logs objects refs index HEAD worktrees packed-refs";
    rig.agent(`mkdir -p ../mine/heads; echo '[alias] secret = x' >../mine/file
      for name in ${names}; do rm -rf $GIT_DIR/$name; ln -s $PWD/../mine $GIT_DIR/$name; done; ln -sfn $PWD/../mine/file $GIT_DIR/config`);
    await rig.seed();
    expect(rig.agent("find ../mine | sort | xargs; cat ../mine/file; git config alias.secret || true")).toBe(
      "../mine ../mine/file ../mine/heads\n[alias] secret = x",
    );
    expect(rig.view("agent")).toBe(rig.view("host"));
  });

  test("a mark that would hide its edit, a replacement and an unfinished LFS file do not cross", async () => {
    const rig = await seededRig();
    const id = "a".repeat(64);
    rig.agent(`echo staged >b; git add b; git update-index --skip-worktree b; echo hidden >b; git replace HEAD HEAD~1
      mkdir -p $GIT_DIR/lfs/objects/aa/aa; echo lie >$GIT_DIR/lfs/objects/aa/aa/${id}`);
    await rig.end();
    expect(rig.host("git status -s; git replace -l; find .git/lfs -type f")).toBe("MM b");
    expect(rig.agent("git ls-files -t b")).toBe("S b");
  });

  const lies = {
    "a ref with a command in its name": (reply) => ({
      ...reply,
      refs: { ...reply.refs, "refs/heads/x\ndelete refs/heads/other": reply.refs["refs/heads/main"] },
    }),
    "a ref outside refs/": (reply) => ({ ...reply, refs: { ...reply.refs, config: reply.refs["refs/heads/main"] } }),
    "an option for an ID": (reply) => ({ ...reply, refs: { ...reply.refs, "refs/heads/x": "--all" } }),
    "one of ags's own refs": (reply) => ({
      ...reply,
      refs: { ...reply.refs, "refs/ags/kept/x": reply.refs["refs/heads/main"] },
    }),
    "a state file that is a hook": (reply) => withStateFiles(reply, { "sequencer/../hooks/post-commit": "x" }),
    "a strategy": (reply) => withStateFiles(reply, { "rebase-merge/strategy": "evil\n" }),
    "a newline in disguise": (reply) => withStateFiles(reply, { "sequencer/todo": "#\u010aexec evil\n" }),
    "no sense at all": () => 7,
  };
  const withStateFiles = (reply, stateFiles) => ({
    ...reply,
    checkouts: { ".": { ...reply.checkouts["."], stateFiles } },
  });
  const files = "find .git -type f ! -path '*/objects/*' ! -name index | sort | xargs cat | cksum";

  test.each(Object.keys(lies))("a lying reply changes nothing on the host: %s", async (name) => {
    const rig = await seededRig();
    const before = rig.host(files);
    rig.tamper = (operation, reply) => (operation === "read" ? lies[name](reply) : reply);
    const { damaged, left } = await rig.end();
    expect([damaged ?? left.get(".")?.kind, rig.host(files)]).toEqual([
      expect.stringMatching(/agent|operation/),
      before,
    ]);
  });

  test("an index entry inside .git, or outside the work tree, never reaches the host's", async () => {
    const rig = await seededRig();
    const entries = [".git/hooks/post-commit", "../escape", "zz"].map(
      (path) => `100755 ${rig.host("git rev-parse :a")} 0\t${path}\0`,
    );
    rig.tamper = (operation, reply) =>
      operation === "readIndex" ? { ...reply, index: reply.index + entries.join("") } : reply;
    await rig.pass();
    expect(rig.host("git ls-files | xargs")).toBe("a b c d/e zz");
  });

  test("a pack that it claims to have made, or that is a link, is not believed", async () => {
    const rig = await seededRig();
    rig.agent("git commit -q --allow-empty -m third");
    rig.tamper = (operation, reply, argument) => {
      if (operation !== "exportPack") return reply;
      rig.host(`cd ../exchange; mv ${argument.file} ../real.pack; ln -s ../real.pack ${argument.file}`);
      return true;
    };
    expect(kinds(await rig.end())["refs/heads/main"]).toBe("objects");
    expect([existsSync(`${rig.directory}/real.pack`), rig.host("git log --all --format=%s")]).toEqual([
      true,
      "second\nfirst",
    ]);
  });

  test("a record that a power cut has left short deletes nothing", async () => {
    const rig = await seededRig();
    const before = rig.host(everything);
    rig.host("truncate -s 0 ../agreed/text-*");
    expect([(await rig.end()).damaged, rig.host(everything)]).toEqual(["agent", before]);
  });
});

test.each([
  ["staged", "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub"],
  [
    "only in history",
    "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit -qm in; git rm -q --cached sub; git commit -qm out",
  ],
  ["in an old commit that a branch is moved back to", "git reset -q --soft old"],
])("a gitlink waits for the run's end: %s", async (_name, command) => {
  const rig = await seededRig(
    "git switch -qc old; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit -qm old; git switch -q main; rmdir sub || true",
  );
  const before = rig.view("host");
  rig.agent(command);
  expect([kinds(await rig.settle())["."] ?? "gitlink", rig.view("host")]).toEqual(["gitlink", before]);
  expect([(await rig.end()).left.size, rig.view("host")]).toEqual([0, rig.view("agent")]);
  expect(rig.view("host")).not.toBe(before);
});
