import fc from "fast-check";
import pLimit from "p-limit";
import { expect, onTestFinished, test } from "vitest";
import { Box, canary, item, suite, USERS } from "../support/box.ts";
import { sh } from "../support/machine.ts";
import { openTerminal } from "../support/terminal.ts";
import { expectNothingLeft } from "./canaries.ts";

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

test("200 launches, 20 at a time, each see only their own set", async () => {
  const secret = canary();
  const indexes = Array.from({ length: 200 }, (_, index) => index);
  const box = new Box().vault(indexes.map((index) => item(`V/i${index}`, { [`OWN_${index}`]: `${secret}-${index}` })));
  const limit = pLimit(20);
  const seen = await Promise.all(
    indexes.map((index) =>
      limit(() =>
        box.output(["-1", `V/i${index}`], "cat /proc/*/environ 2>/dev/null | tr '\\0' '\\n' | grep ^OWN_ | sort -u"),
      ),
    ),
  );
  expect(seen).toEqual(indexes.map((index) => `OWN_${index}=${secret}-${index}`));
  await expectNothingLeft(box, secret);
});

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"];
const TARGETS = {
  launcher: undefined,
  op: "bin/op",
  resolver: "resolver.cjs",
  broker: "broker.cjs",
  podman: "preserve-fds",
};
const FLAGS = ["shell", "-1", "V/direct", "-0", "V/brokered", "--", "-c", "sleep 0.3"];

function signalledBox(user, secret) {
  return new Box(user).vault([item("V/direct", { A: secret }), item("V/brokered", { GH_TOKEN: secret })], {
    delayMs: 100,
  });
}

/** Only ever the launcher that the test started, or a child of it. False if there was none just then. */
function strike(launcher, target, signal) {
  const pid = TARGETS[target]
    ? Number.parseInt(sh(`pgrep --parent ${launcher} --full '${TARGETS[target]}' || true`), 10)
    : launcher;
  try {
    return Boolean(pid) && process.kill(pid, signal);
  } catch {
    return false;
  }
}

test.each(USERS)(
  "$kind: a signal to any process at any moment leaves nothing, and the next launch works",
  async (user) => {
    const secret = canary();
    const box = signalledBox(user, secret);
    const moments = fc.sample(fc.noBias(fc.nat(1000)), { seed: 2027, numRuns: 120 });
    const struck = new Set();
    for (const [target, signal] of Object.keys(TARGETS).flatMap((name) => SIGNALS.map((kind) => [name, kind]))) {
      for (const moment of moments.splice(0, 6)) {
        const { child, done } = box.spawn(suite.ags, FLAGS);
        await sleep(Math.round(moment * (target === "op" || target === "resolver" ? 0.4 : 0.9)));
        if (child.exitCode === null && strike(child.pid, target, signal)) struck.add(target);
        const what = `${signal} to ${target} at ${moment}`;
        const ended = await Promise.race([done, sleep(20_000)]);
        expect(ended, `the launch did not end after ${what}`).toBeDefined();
        expect(ended.stderr, what).toMatch(
          // Podman, when it is the one that was signalled, may have its own say.
          target === "podman" ? /^(?!.*\n +at )/s : /^(ags: .*\n( {2}.*\n)*)*$/,
        );
        await expect.poll(() => box.leftovers(), { timeout: 8000, message: what }).toBe("");
      }
    }
    expect([...struck]).toEqual(Object.keys(TARGETS));
    expect(await box.output(["-1", "V/direct"], "echo $A")).toBe(secret);
    await expectNothingLeft(box, secret);
  },
);

test("no signal leaves the terminal raw", async () => {
  const secret = canary();
  const box = signalledBox(suite.rootless, secret);
  const terminal = openTerminal(box);
  // Run by sh, because bash would mend the terminal by itself.
  const script = box.write(
    "watch",
    `before=$(stty -g); ags shell -1 V/direct -- -c "echo up $1; sleep 2"; sleep 2; [ "$(stty -g)" = "$before" ] && echo "restored $1"`,
  );
  for (const [target, signal] of ["launcher", "podman"].flatMap((name) => SIGNALS.map((kind) => [name, kind]))) {
    terminal.enter(`clear; sh ${script} ${target}-${signal}`);
    await terminal.shows(`up ${target}-${signal}`);
    expect(strike(JSON.parse(box.sh("ags ps --json"))[0].pid, target, signal)).toBe(true);
    await terminal.shows(`restored ${target}-${signal}`);
  }
  await expectNothingLeft(box, secret);
});

test("a full disk and a low descriptor limit give a clear error", async () => {
  const secret = canary();
  const box = signalledBox(suite.root, secret);
  const full = box.mkdir(`${box.directory}/full`);
  sh(`mount -t tmpfs -o size=64k,nr_inodes=32 tmpfs ${full}`);
  onTestFinished(() => void sh(`umount ${full}`));
  const clear = (cause) => ({
    status: 125,
    stderr: expect.stringMatching(new RegExp(`^ags: .*${cause}.*\n  hint: .*\n$`, "i")),
  });
  expect(await box.ags(FLAGS, { env: { XDG_RUNTIME_DIR: full } })).toMatchObject(clear("no space left"));
  expect(sh(`ls ${full}/ags; for n in $(seq 40); do touch ${full}/$n 2>/dev/null; done; true`)).toBe("");
  for (const name of ["XDG_STATE_HOME", "XDG_DATA_HOME"])
    expect(await box.ags(FLAGS, { env: { [name]: full } })).toMatchObject(clear("no space left"));

  const outcomes = new Set();
  for (let limit = 20; limit <= 76; limit++) {
    const result = await box.ags([`--nofile=${limit}:${limit}`, suite.ags, ...FLAGS], { program: "prlimit" });
    outcomes.add(result.status);
    if (result.status !== 0) expect(result, `limit ${limit}`).toMatchObject(clear("too many open files"));
  }
  expect(outcomes).toEqual(new Set([125, 0]));
  await expectNothingLeft(box, secret);
});
