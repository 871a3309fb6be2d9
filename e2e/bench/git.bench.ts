import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { test } from "vitest";
import { descendantsOf, procFile } from "../../src/host/processes.ts";
import { suite } from "../support/box.ts";
import { giveImages, sh } from "../support/machine.ts";
import { repository } from "../support/repository.ts";
import { inTurns, report, timed } from "./measure.ts";

/** The last commit in which the agent shared the host's git directory. `make bench` builds it. */
function sharedGitBuild() {
  const copy = `${suite.directory}/shared-git`;
  if (!existsSync(copy)) {
    sh(
      `mkdir ${copy} && cp -a .tools/shared-git/dist ${copy}/ && cp -a ${suite.directory}/prefix/lib/node_modules/ags/node_modules ${copy}/`,
    );
    giveImages(suite.rootless, ["tools"], `${copy}/dist/ags.cjs`);
  }
  return `${copy}/dist/ags.cjs`;
}

const LARGE = `for outer in $(seq 50); do for inner in $(seq 100); do mkdir -p d$outer/$inner
    for file in $(seq 20); do echo $outer $inner $file >d$outer/$inner/file-$file.txt; done; done; done; : >empty
  git -c core.fsync=none add .; git -c gc.auto=0 commit -qm large
  seq 10000 | sed "s|.*|create refs/remotes/origin/branch-& $(git rev-parse HEAD)|" | git update-ref --stdin; git gc -q; git status -s`;

test.each([
  ["small repository", "true", (before) => ["1.1x", 1.1 * before]],
  ["100,000 files, 10,000 refs", LARGE, (before) => ["150 ms more", before + 150]],
])("git, %s", async (title, setUp, limitFor) => {
  const box = repository();
  box.sh(`rm ${box.config}/policy.json; ${setUp}`);
  box.env.NODE_EXTRA_CA_CERTS = undefined;
  const launch = (program, script = "true") => timed([program, "shell", "--", "-c", script], box.options());
  const after = (command) => () => box.sh(command) !== undefined && launch(suite.ags);
  const older = sharedGitBuild();
  const ms = await inTurns(15, {
    before: () => launch(older),
    unchanged: () => launch(suite.ags),
    changed: after("date +%N >top; git -c gc.auto=0 commit -qam host; sync"),
    first: after("rm -rf ~/.local/share/ags/workspaces; sync"),
  });
  const [limit, most] = limitFor(ms.before);
  const launches = {
    unchanged: "as the last run left it",
    changed: "after a commit on the host",
    first: "first launch there",
  };
  for (const [name, text] of Object.entries(launches))
    report(`${title}: ${text}`, ms[name], "ms", { "shared git": ms.before }, [limit, ms[name] <= most]);

  const branch = `${box.workspace}/.git/refs/heads/main`;
  const isIdle = () => !box.has(".git/index.lock");
  const cross = async (run) => {
    const before = box.read(branch);
    await run.run("date +%N >top; git -c gc.auto=0 commit -qam agent");
    const started = performance.now();
    while (box.read(branch) === before || !isIdle()) await sleep(2);
    const taken = performance.now() - started;
    await sleep(1500);
    return taken;
  };
  const { first } = await inTurns(5, {
    async first() {
      const run = await box.start();
      return cross(run).finally(run.end);
    },
  });
  const run = await box.start();
  const { later } = await inTurns(5, { later: () => cross(run) });
  const within = setUp === LARGE ? 1500 : 1000;
  report(`${title}: a run's first commit crosses`, first, "ms", {}, [`${within} ms`, first <= within]);
  report(`${title}: a later commit crosses`, later, "ms", {}, [`${within} ms`, later <= within]);

  // The launcher and all that it started, and the program in git's container, which is conmon's child.
  const helper = sh("pgrep --full '[b]ootstrap.cjs$'").split("\n").map(Number);
  const processes = [...new Set([run.child.pid, ...descendantsOf(run.child.pid), ...helper])];
  const ticks = () =>
    processes
      .flatMap((pid) =>
        procFile(pid, "stat")
          .replace(/^.*\) /s, "")
          .split(" ")
          .slice(11, 13),
      )
      .reduce((sum, field) => sum + Number(field), 0);
  // V8 tidies its heap once, some seconds after the last work.
  await sleep(30_000);
  const before = ticks();
  await sleep(20_000);
  const used = (ticks() - before) * 10;
  report(`${title}: processor time in 20 idle seconds`, used, "ms", {}, ["20 ms", used <= 20]);
});
