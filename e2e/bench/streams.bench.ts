import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "vitest";
import { Box, suite } from "../support/box.ts";
import { olderBuild } from "../support/older-build.ts";
import { inTurns, median, onTerminal, report, timed } from "./measure.ts";

const GIB = `head -c ${2 ** 30} /dev/zero`;
const SINK = "cat >/dev/null";

test("1 GiB through a pipe", async () => {
  const box = new Box();
  const time = (script) => () => timed(["bash", "-o", "pipefail", "-c", script], box.options());
  const ms = await inTurns(5, {
    bare: time(`${GIB} | ${SINK}`),
    launch: time("ags shell -- -c true"),
    stdout: time(`ags shell -- -c '${GIB}' | ${SINK}`),
    stdin: time(`${GIB} | ags shell -- -c '${SINK}'`),
  });
  for (const name of ["stdout", "stdin"]) {
    const beside = { "no container": ms.bare };
    report(`1 GiB through ${name}, with the launch`, ms[name], "ms", beside, ["1.5x", ms[name] <= 1.5 * ms.bare]);
    report(`1 GiB through ${name}, less an empty launch`, ms[name] - ms.launch, "ms", beside);
  }
});

test("keystroke echo", async () => {
  const box = new Box();
  const older = olderBuild(box.user);
  const script = "stty raw -echo; printf ready; exec dd bs=1 count=500 status=none";
  const microseconds = (command) => async () => {
    const [program, ...args] = onTerminal(command);
    const child = spawn(program, args, box.options());
    for (let shown = ""; !shown.includes("ready"); ) shown += (await once(child.stdout, "data"))[0];
    const samples = [];
    while (samples.length < 500) {
      // A person's keys find every process asleep.
      await new Promise((resolve) => setTimeout(resolve, 2));
      const started = performance.now();
      child.stdin.write("x");
      await once(child.stdout, "data");
      samples.push(1000 * (performance.now() - started));
    }
    child.stdout.resume();
    await once(child, "exit");
    return median(samples);
  };
  const us = await inTurns(5, {
    bare: microseconds(["bash", "-c", script]),
    before: microseconds([older, "shell", "--", "-c", script]),
    now: microseconds([suite.ags, "shell", "--", "-c", script]),
  });
  const beside = { "through Podman": us.before, "no container": us.bare };
  report("keystroke echo", us.now, "µs", beside, ["no slower than through Podman", us.now <= us.before]);
});

test("ags exec", async () => {
  const box = new Box();
  await box.start();
  const [{ container }] = JSON.parse(box.sh("ags ps --json"));
  const ms = await inTurns(11, {
    bare: () => timed(["podman", "exec", container, "/bin/true"], box.options()),
    exec: () => timed([suite.ags, "exec", "--", "true"], box.options()),
  });
  report("ags exec", ms.exec, "ms", { "podman exec": ms.bare });
});
