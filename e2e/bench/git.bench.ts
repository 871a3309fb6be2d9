import { setTimeout as sleep } from "node:timers/promises";
import { test } from "vitest";
import { filesIn } from "../../src/host/files.ts";
import { descendantsOf, procFile } from "../../src/host/processes.ts";
import { suite } from "../support/box.ts";
import { olderBuild } from "../support/older-build.ts";
import { repository } from "../support/repository.ts";
import { inTurns, report, timed } from "./measure.ts";

/** What a process and all that it started have used, from the scheduler's count of nanoseconds. */
const processorMs = (launcher) =>
  [launcher, ...descendantsOf(launcher)]
    .flatMap((pid) => filesIn(`/proc/${pid}/task`).map((thread) => procFile(pid, `task/${thread}/schedstat`)))
    .reduce((sum, text) => sum + Number(text.split(" ")[0]) / 1e6, 0);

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
  // In that commit, the agent shared the host's git directory.
  const older = olderBuild(box.user);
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

  // Podman itself uses a little time while it waits for the agent, so the baseline is a run that has no mirror.
  const baseline = box.spawn(older, ["shell"], { cwd: box.mkdir("../elsewhere") });
  // By then git's container has ended, and V8 has tidied its heap.
  await sleep(35_000);
  const launchers = [run.child.pid, baseline.child.pid];
  const before = launchers.map(processorMs);
  await sleep(20_000);
  const [used, usedWithout] = launchers.map((pid, at) => processorMs(pid) - before[at]);
  report(`${title}: processor time in 20 idle seconds`, used, "ms", { "shared git": usedWithout }, [
    "5 ms more",
    used <= usedWithout + 5,
  ]);
});
