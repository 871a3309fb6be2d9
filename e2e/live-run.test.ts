// `ags exec`, `ags publish`, `ags ps` and `ags stop`.
import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { Box, canary, item, parseEnvironment, suite, USERS } from "./support/box.ts";
import { freePort, sh } from "./support/machine.ts";
import { openTerminal } from "./support/terminal.ts";

const exec = (box, script, options) => box.ags(["exec", "--", "bash", "-c", script], options);

describe.each(USERS)("$kind: ags exec", (user) => {
  test("has the agent's confinement, environment and placeholders, but no direct value", async () => {
    const [direct, brokered] = [canary(), canary("ghp_")];
    const box = new Box(user).vault([item("V/direct", { DIRECT: direct }), item("V/brokered", { GH_TOKEN: brokered })]);
    const run = await box.start(["-1", "V/direct", "-0", "V/brokered"]);
    const confinement = `grep -E '^(Cap|NoNewPrivs|Seccomp|[UG]id|Umask|SigBlk)' /proc/self/status; ulimit -c
      readlink /proc/self/ns/{net,mnt,pid,user,ipc}; unshare -U true 2>&1; pwd; ls /proc/self/fd`;
    expect((await exec(box, confinement)).stdout.trim()).toBe(await run.run(confinement));
    const show = "cat /proc/$$/environ; true";
    const { DIRECT, ...rest } = parseEnvironment(await run.run(show));
    expect([DIRECT, rest.GH_TOKEN]).toEqual([direct, expect.stringMatching(/NotKey/)]);
    expect(parseEnvironment((await exec(box, show)).stdout)).toEqual(rest);
  });

  test("passes pipes, signals and the status as a launch does", async () => {
    const box = new Box(user);
    const run = await box.start();
    const input = randomBytes(3_000_000);
    const result = await exec(box, "cat; echo oops >&2; sleep 600 & exit 42", { input });
    expect([result.status, result.stderr, result.bytes.equals(input)]).toEqual([42, "oops\n", true]);
    expect(await box.ags(["exec", run.name, "--", "absent"])).toMatchObject({
      status: 127,
      stderr: expect.stringMatching(/^ags: the image has no command "absent"/),
    });

    expect(
      box.sh(
        "set -o pipefail; ags exec -- sh -c 'yes & sleep .3' | { while [ $(head -c 100000 | wc -c) != 0 ]; do :; done; }; echo ended",
      ),
    ).toBe("ended");

    const waiting = async () => {
      const script = "trap 'exit 9' TERM; echo ready; sleep 601 & wait";
      const started = box.spawn(suite.ags, ["exec", "--", "bash", "-c", script]);
      await expect.poll(() => started.output("stdout")).toBe("ready\n");
      return started;
    };
    const killed = await waiting();
    killed.child.kill("SIGKILL");
    await expect.poll(() => run.run("pgrep -fc 'sleep 60[1]'")).toBe("0");
    const [signalled, outlived] = [await waiting(), await waiting()];
    signalled.child.kill("SIGTERM");
    expect((await signalled.done).status).toBe(9);
    await run.end();
    expect((await outlived.done).status).toBe(137);
    await expect.poll(() => box.leftovers()).toBe("");
  });

  test("opens a shell on a terminal, which can be stopped while the agent goes on", async () => {
    const box = new Box(user);
    const run = await box.start();
    const terminal = openTerminal(box);
    terminal.enter(`cd ${box.mkdir("sub")}; ags exec`);
    await terminal.shows(/@ags:.*[$#]$/);
    terminal.enter("clear; echo $(stty size) $AGS_RUN $(basename $PWD); suspend");
    await terminal.shows(new RegExp(`^40 120 ${run.name} sub\\n.*Stopped.*host\\$$`, "s"));
    expect(await run.run("echo going")).toBe("going");
    terminal.enter("clear; fg; echo status-$?");
    await terminal.shows(/@ags:.*[$#]$/);
    terminal.enter("sleep 600 & disown; exit 5");
    await terminal.shows(/status-5/);
  });
});

test("ags publish opens a port during a run, and 0 picks a free one", async () => {
  const box = new Box();
  const run = await box.start(["--publish", "0:3000"]);
  await run.run(`node -e 'require("http").createServer((_, out) => out.end("page")).listen(3000)' >/dev/null &`);
  const port = await freePort();
  const addresses = [box.sh(`ags publish ${port}:3000`), box.sh(`ags publish 0:3000 ${run.name}`)];
  addresses.push(/port 3000 is at (\S+)/.exec(run.output("stderr"))[1]);
  expect([addresses[0], new Set(addresses).size]).toEqual([`127.0.0.1:${port}`, 3]);
  for (const address of addresses)
    await expect.poll(() => fetch(`http://${address}/`).then((response) => response.text())).toBe("page");
  expect((await box.ags(["publish", `${port}:3001`])).stderr).toMatch(`cannot listen on port ${port}`);

  const locked = await box.start(["--lockdown"]);
  expect((await box.ags(["publish", "0:3000", locked.name])).stderr).toMatch(/in lockdown/);
});

test("a run whose runtime directory was removed is still found, keeps its name, and can be stopped", async () => {
  const box = new Box();
  const run = await box.start();
  rmSync(`${box.env.XDG_RUNTIME_DIR}/ags`, { recursive: true });
  expect(JSON.parse(box.sh("ags ps --json"))).toMatchObject([{ name: run.name }]);
  expect((await box.shell(["--name", run.name], "true")).stderr).toMatch(/already going/);
  box.sh(`ags stop ${run.name}`);
  expect((await run.done).status).toBe(143);
  await expect.poll(() => box.leftovers()).toBe("");
});

test("no control command waits for ever on a broker that does not answer", async () => {
  const box = new Box();
  const run = await box.start();
  process.kill(run.helper("broker.cjs"), "SIGSTOP");
  const commands = ["proxy status", "proxy reload", "proxy allow a.example.test", "publish 0:80", "exec"];
  for (const result of await Promise.all(commands.map((command) => box.ags(command.split(" ")))))
    expect(result).toMatchObject({ status: 125, stderr: expect.stringMatching(/broker is not answering/) });
  box.sh(`ags stop ${run.name}`);
  await expect.poll(() => box.leftovers()).toBe("");
});

describe("something always finishes a container's removal", () => {
  /** A Podman that leaves each of ags's containers in place. */
  function withoutRemoval() {
    const box = new Box();
    const script = `for argument; do shift; [ "$argument" = --rm ] || set -- "$@" "$argument"; done`;
    box.write(`${box.directory}/bin/podman`, `#!/bin/sh\n${script}\nexec ${box.sh("command -v podman")} "$@"\n`, 0o755);
    return box;
  }

  test("the reaper, if Podman does not", async () => {
    const box = withoutRemoval();
    await box.output([], "true");
    expect(box.podman("ps --all --quiet")).not.toBe("");
    await expect.poll(() => box.leftovers()).toBe("");
  });

  test("the next launch, if the reaper is killed too", async () => {
    const box = withoutRemoval();
    const run = await box.start();
    const reaper = run.helper("ags-reaper");
    await run.end();
    process.kill(reaper, "SIGKILL");
    await expect.poll(() => sh(`ps -o stat= -p ${reaper}; true`)).toMatch(/^(Z.*)?$/);
    rmSync(`${box.directory}/bin/podman`);
    expect(box.podman("ps --all --quiet")).not.toBe("");
    await box.output([], "true", { cwd: box.mkdir("../elsewhere") });
    await expect.poll(() => box.leftovers()).toBe("");
  });
});
