// The agent's git is ordinary, behaves like the user's, and stays in step with the host's.
import { describe, expect, test } from "vitest";
import { canary, USERS } from "./support/box.ts";
import { agentShows, hostShows, QUIET, RETRYING_GIT, repository, WITH_SUBMODULE } from "./support/repository.ts";

describe("the agent's git is ordinary", () => {
  test.each(USERS)(
    "$kind: everyday commands work with no complaint, and all is carried when ags returns",
    async (user) => {
      const box = repository(user);
      box.sh(
        "git clone -q --bare . origin.git && echo origin.git >.git/info/exclude && git -C origin.git branch theirs",
      );
      box.sh("git remote add origin $PWD/origin.git && git fetch -q");
      const script = `set -e; git config pull.ff only; git switch -q theirs; git pull -q; git switch -qc draft; echo two >top
      git commit -qam topic; git branch -m topic; git switch -q main; echo two >sub/file; git stash -q; git stash pop -q
      git commit -qam second; git switch -q topic; git rebase -q main; git push -q; git push -qu origin topic; git branch spare; git branch -qd spare
      git tag -m v1 v1; echo three >top; git stash -q -m later; git gc -q; git fsck --no-dangling; git switch -q -`;
      expect(await box.shell([], script)).toMatchObject(QUIET);
      expect(box.sh("git log --format='%s %an <%ae>' origin/topic -2")).toBe(
        'topic Ada "Test" L <ada@example.test>\nsecond Ada "Test" L <ada@example.test>',
      );
      expect(
        box.sh(
          "git branch --format='%(HEAD)%(refname:short) %(upstream:short)'; git tag; git stash list; git status -s",
        ),
      ).toBe("*main \n theirs origin/theirs\n topic origin/topic\nv1\nstash@{0}: On topic: later");
      expect(
        box.sh("git -C origin.git log -1 --format=%s topic; git fsck --no-dangling; git config pull.ff || true"),
      ).toBe("topic");
    },
  );

  test("the repository's hooks run, and the settings and hooks that it adds last and stay its own", async () => {
    const box = repository();
    box.write(".git/hooks/commit-msg", '#!/bin/sh\necho users-hook >>"$1"\n', 0o755);
    const install = `git config alias.mine 'log -1 --format=%B'; git remote add fork https://example.test/fork.git
      printf '#!/bin/sh\\necho agents-hook\\n' >.git/hooks/post-commit; chmod +x .git/hooks/post-commit`;
    expect((await box.shell([], install)).stderr).toMatch(
      /^ags: the agent added remotes.*\n {2}git remote add -- fork https:\/\/example.test\/fork.git\n$/,
    );
    box.sh("git config alias.yours status; git commit -q --allow-empty -m host");
    expect(
      await box.shell([], "git commit -q --allow-empty -m x; git mine; git config alias.yours; git remote"),
    ).toMatchObject({
      stdout: "x\nusers-hook\n\nstatus\nfork\n",
      stderr: "agents-hook\n",
    });
    expect(box.sh("git remote; git config alias.mine; git commit -q --allow-empty -m y 2>&1")).toBe("");
    box.write(`${box.config}/harnesses.d/other.conf`, "agent = shell");
    expect(await box.output([], "git remote; ls .git/hooks", { agent: "other" })).toBe("commit-msg");
  });

  test("husky's hooks run for its commits, and its sixteen files are not named", async () => {
    const box = repository();
    box.sh(`mkdir -p node_modules .husky && cp -r ${import.meta.dirname}/../node_modules/husky node_modules/`, {
      uid: 0,
    });
    box.sh(`chown -R ${box.user.uid} node_modules .husky`, { uid: 0 });
    box.write(".husky/pre-commit", "echo checked");
    const script = "node node_modules/husky/bin.js && git commit -q --allow-empty -m x 2>&1";
    expect(await box.shell([], script)).toMatchObject({ ...QUIET, stdout: "checked\n" });
    expect(box.sh("ls .husky/_ | wc -l; git config core.hooksPath || true")).toBe("16");
    box.sh("node node_modules/husky/bin.js");
    expect(await box.shell([], script)).toMatchObject({ ...QUIET, stdout: "checked\n" });
  });

  test("a worktree and a submodule that it makes work on the host afterwards", async () => {
    const box = repository();
    box.sh(
      "git clone -q . ../library; echo .trees >.git/info/exclude; git config --global url.$PWD/../library.insteadOf work:lib",
    );
    const script = `set -e; git worktree add -q .trees/x -b x; (cd .trees/x; echo two >top; git commit -qam inside; echo >new; git add new)
      git submodule -q add work:lib lib; git -C lib commit -q --allow-empty -m deeper; git commit -qam lib`;
    expect(await box.shell(["-d", "../library:ro"], script)).toMatchObject(QUIET);
    expect(
      box.sh("git -C .trees/x status -sb; git log -1 --format=%s x; git -C lib log -1 --format=%s; git status -s"),
    ).toBe("## x\nA  new\ninside\ndeeper");
    expect(
      await box.shell([], "git -C .trees/x commit -qm again && git -C lib commit -q --allow-empty -m again"),
    ).toMatchObject(QUIET);
    expect(box.sh("git log -1 --format=%s x; git -C lib log -1 --format=%s")).toBe("again\nagain");
  });

  test("it checks out a submodule, whose files and commits are on the host afterwards", async () => {
    const box = repository();
    box.sh(`${WITH_SUBMODULE}; git config -f .gitmodules submodule.lib.url work:lib; git commit -qam url`);
    box.sh("git config --global url.$PWD/../library.insteadOf work:lib; git submodule -q deinit -f lib");
    const script =
      "git submodule -q update --init && git -C lib commit -q --allow-empty -m inside && git commit -qam moved";
    expect(await box.shell(["-d", "../library:ro"], script)).toMatchObject(QUIET);
    expect(box.sh("cat lib/top; git -C lib log -1 --format=%s; git status -s; git log -1 --format=%s")).toBe(
      "one\ninside\nmoved",
    );
  });

  test("a clone that it makes of the repository has its own objects afterwards", async () => {
    const box = repository();
    expect(await box.shell([], "git clone -q . copy; git clone -q --bare . backup.git")).toMatchObject(QUIET);
    expect(
      box.sh("rm -rf .git; for path in copy backup.git; do git -C $path fsck 2>&1; git -C $path log --format=%s; done"),
    ).toBe("first\nfirst");
  });

  test("an LFS file is stored as a pointer, with every version of it on the host", async () => {
    const box = repository();
    box.sh("git lfs install; git lfs track '*.bin'; echo zero >a.bin; git add .; git commit -qm lfs");
    const script =
      "rm a.bin; git checkout -q a.bin; cat a.bin; for n in 1 2; do echo $n >a.bin; git commit -qam $n; done";
    expect(await box.shell([], script)).toMatchObject({ ...QUIET, stdout: "zero\n" });
    expect(box.sh("git show HEAD:a.bin")).toMatch(/^version https:\/\/git-lfs/);
    expect(box.sh("git status -s; git checkout -q HEAD~1; cat a.bin; git checkout -q main; cat a.bin")).toBe("1\n2");
  });
});

describe("it behaves like the user's git", () => {
  test("ignore and attributes files, aliases and includeIf apply, and signing is named", async () => {
    const box = repository();
    box.write(`${box.home}/.config/git/ignore`, ".env.local\n");
    box.write(`${box.home}/attributes`, "top marked\n");
    box.write(`${box.home}/work`, "[user]\nemail = work@example.test\n[tag]\nsort = version:refname\n");
    box.sh(`git config --global includeIf.gitdir:$PWD/.path ~/work; git config --global core.attributesFile '~/attributes'
      git config --global alias.st 'status -s'; git config --global pull.rebase true; git config --global commit.gpgsign true
      git config --global core.pager missing; git init -q ../other; echo notes >.git/info/exclude; touch .env.local notes`);
    const script = `git add -A; git clean -qfd; git st; ls -A | xargs; git check-attr marked top; git commit -q --allow-empty -m x
      for key in pull.rebase user.email tag.sort core.pager; do echo $(git config $key) / $(git -C ../other config $key); done`;
    const { stdout, stderr } = await box.shell(["-d", "../other"], script);
    expect(stdout.split("\n")).toEqual([
      ".env.local .git notes sub top",
      "top: marked: set",
      "true / true",
      "work@example.test / ada@example.test",
      "version:refname /",
      "/",
      "",
    ]);
    expect(stderr).toMatch(/^ags: the agent's commits are not signed.*--sign.*\n$/);
  });

  test("no credential comes along, from the repository, the user's settings or a read-only directory", async () => {
    const box = repository();
    const secret = canary();
    box.sh(`git clone -q . ../other; for place in --global --local '-f ../other/.git/config'; do
      git config $place remote.up.url https://me:${secret}@example.test/a.git; git config $place http.extraHeader 'X-Key: ${secret}'
      git config $place credential.helper '!echo password=${secret}'; git config $place github.token ${secret}
      git config $place url.https://${secret}@example.test/.insteadOf https://example.test/; done
      GIT_REFLOG_ACTION='pull https://${secret}@example.test/a.git' git commit -q --allow-empty -m pulled`);
    expect(box.sh(`grep -rl ${secret} ~/.gitconfig .git ../other/.git | wc -l`)).toBe("5");
    const run = await box.start(["-d", "../other:ro"]);
    box.sh(`git remote add late https://${secret}@example.test/b.git`);
    await agentShows(run, "git remote get-url late").toBe("https://example.test/b.git");
    expect(await run.run("git -C ../other config remote.up.url")).toBe("https://example.test/a.git");
    expect(await run.run(`grep -rl ${secret} ~ /ags/git . ../other`)).toBe("");
    expect(await run.run("git -C ../other commit --allow-empty -m x")).toMatch(/Read-only/);
  });

  test("where a filter's program is missing, git add fails, even if the user sets the filter during the run", async () => {
    const box = repository();
    const run = await box.start();
    box.write(`${box.directory}/bin/encrypt`, "#!/bin/sh\ntr a-z n-za-m", 0o755);
    box.sh("git config filter.crypt.clean encrypt; echo '*.key filter=crypt' >.gitattributes; echo plain >a.key");
    await agentShows(run, "git config filter.crypt.clean").toBe("encrypt");
    expect(await run.run("git add a.key")).toMatch(/clean filter 'crypt' failed/);
    expect((await run.end()).stderr).toBe("");
    expect(box.sh("git ls-files a.key; git add a.key; git show :a.key")).toBe("cynva");
  });
});

describe("the mirror is live", () => {
  test.each(USERS)("$kind: a commit, switch, stash or staged change on one side shows on the other", async (user) => {
    const box = repository(user);
    const run = await box.start();
    const state =
      "echo $(git log -1 --format=%s; git branch --show-current; git stash list | wc -l; git --no-optional-locks status -s)";
    const steps = [
      ["echo $RANDOM >>top; git add top", "LAST main 0 M top"],
      ["git commit -qm NAME", "NAME main 0"],
      ["git switch -qc NAME", "NAME NAME 0"],
      ["echo x >>top; git stash -q", "NAME NAME 1"],
      ["git stash drop -q; git switch -q -", "NAME main 0"],
    ];
    for (const [command, expected] of steps) {
      await run.run(command.replace("NAME", "agent"));
      await hostShows(box, state).toBe(expected.replaceAll("NAME", "agent").replace("LAST", "first"));
    }
    for (const [command, expected] of steps) {
      box.sh(command.replace("NAME", "host"));
      await agentShows(run, state).toBe(expected.replaceAll("NAME", "host").replace("LAST", "agent"));
    }
    expect(await run.end()).toMatchObject(QUIET);
    await expect.poll(() => box.leftovers()).toBe("");
  });

  test("an editor that polls git status loses nobody's staging", async () => {
    const box = repository();
    const run = await box.start();
    const editor = box.spawn("sh", [
      "-c",
      "until [ -e ../done ]; do touch top; git status >/dev/null; sleep 0.05; done",
    ]);
    const adding = (side) =>
      `${RETRYING_GIT}; for n in $(seq 20); do echo $n >${side}$n; git add ${side}$n 2>/dev/null; sleep 0.05; done`;
    await Promise.all([run.run(adding("agent")), box.spawn("bash", ["-c", adding("host")]).done]);
    await agentShows(run, "git diff --cached --name-only | wc -l").toBe("40");
    expect(await run.end()).toMatchObject(QUIET);
    box.write("../done", "");
    await editor.done;
    expect(box.sh("git diff --cached --name-only | wc -l")).toBe("40");
  });

  test("the agent finishes a rebase that the user began, with the user's own commands in it", async () => {
    const box = repository();
    box.sh(`git switch -qc topic; echo topic >top; git commit -qam topic; git switch -q main; echo main >top; git commit -qam main
      git rebase -q --exec 'touch ran' main topic >/dev/null 2>&1 || true`);
    const script = "echo both >top; git add top; sleep 0.5; GIT_EDITOR=true git rebase --continue >/dev/null 2>&1";
    expect(await box.shell([], script)).toMatchObject(QUIET);
    expect(box.sh("git status -sb; git log --format=%s; ls .git | grep -c rebase- || true")).toBe(
      "## topic\n?? ran\ntopic\nmain\nfirst\n0",
    );
  });

  test("several runs in one checkout see each other's commits", async () => {
    const box = repository();
    box.write(`${box.config}/harnesses.d/other.conf`, "agent = shell");
    const runs = await Promise.all([box.start(), box.start(), box.start([], { agent: "other" })]);
    for (const [at, run] of runs.entries()) {
      await run.run(`echo ${at} >top; git commit -qam run${at}`);
      for (const other of runs) await agentShows(other, "git log -1 --format=%s; git status -s").toBe(`run${at}`);
    }
    for (const result of await Promise.all(runs.map((run) => run.end()))) expect(result).toMatchObject(QUIET);
    expect(box.sh("git log --format=%s | xargs; git status -s; ls ~/.local/share/ags/unfinished")).toBe(
      "run2 run1 run0 first",
    );
  });

  test("after a kill the sweeper carries what is left, and after a power cut the next launch does", async () => {
    const box = repository();
    for (const subject of ["killed", "power cut"]) {
      const run = await box.start();
      // Stopped, the launcher carries nothing.
      run.child.kill("SIGSTOP");
      await run.run(`git commit -q --allow-empty -m '${subject}'`);
      expect(box.sh("git log -1 --format=%s")).not.toBe(subject);
      if (subject === "power cut") process.kill(run.helper("[a]gs-reaper"), "SIGKILL");
      run.child.kill("SIGKILL");
      if (subject === "power cut") expect(await box.shell([], "true")).toMatchObject(QUIET);
      await run.done;
      expect(box.sh("git log -1 --format=%s")).toBe(subject);
      await box.ags(["stop", run.name]);
    }
  });
});
