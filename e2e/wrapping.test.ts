import { randomBytes } from "node:crypto";
import { statSync, symlinkSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { Box, canary, item, suite, USERS } from "./support/box.ts";
import { freePort, sh } from "./support/machine.ts";
import { openTerminal } from "./support/terminal.ts";

test("a killed launcher leaves the terminal as it was", async () => {
  const box = new Box();
  const terminal = openTerminal(box);
  // Run by sh, because bash would mend the terminal by itself.
  const script = `before=$(stty -g); ags shell -- -c 'echo up; sleep 60'; while [ ! -e over ]; do sleep 0.1; done; [ "$(stty -g)" = "$before" ] && echo restored`;
  terminal.enter(`clear; sh ${box.write("watch", script)}`);
  await terminal.shows(/^up/);
  process.kill(JSON.parse(box.sh("ags ps --json"))[0].pid, "SIGKILL");
  await expect.poll(() => box.leftovers()).toBe("");
  box.write("over", "");
  await terminal.shows("restored");
});

test("a removal that fails is tried again", async () => {
  const box = new Box();
  const [real, made, failed] = [box.sh("command -v podman"), `${box.directory}/made`, `${box.directory}/failed`];
  const cases = `*--name=ags-*) ${real} create --name $(echo "$*" | grep -oP -- '--name=\\K\\S+') $(echo "$*" | grep -oP 'localhost/ags-tools\\S+') true >${made}; exit 125;;
    *" rm "*|rm*) [ -e ${failed} ] || { touch ${failed}; exit 125; };;`;
  box.write(`${box.directory}/bin/podman`, `#!/bin/sh\ncase "$*" in ${cases} esac\nexec ${real} "$@"\n`, 0o755);
  const { status } = await box.shell([], "true");
  expect([status, box.read(made), box.has(failed)]).toEqual([125, expect.stringMatching(/^\w{64}\n$/), true]);
  await expect.poll(() => box.leftovers(), { timeout: 5000 }).toBe("");
});

describe.each(USERS)("$kind", (user) => {
  test("pipes are binary-safe and apart, and the status passes through", async () => {
    const input = Buffer.concat([randomBytes(3_000_000), Buffer.from("\x10\x11\r\n\0")]);
    const result = await new Box(user).shell([], "cat; echo oops >&2; exit 42", { input });
    expect(result).toMatchObject({ status: 42, stderr: "oops\n" });
    expect(result.bytes.equals(input)).toBe(true);
  });

  test("the agent is confined, under an init, with default signal dispositions", async () => {
    const script =
      "grep -hE '^(Cap(Eff|Bnd)|NoNewPrivs|Sig(Ign|Blk))' /proc/self/status; cat /proc/1/comm; yes | head -1; tail -n +3 /proc/net/dev | cut -d: -f1";
    const { stdout, stderr } = await new Box(user).shell([], script);
    // Signals 32 and 33 are the C library's own. Its posix_spawn, which make uses, leaves them ignored.
    expect(stdout).toMatch(
      /^SigBlk:\t0+\nSigIgn:\t0{7}[01][08]0{7}\nCapEff:\t0+\nCapBnd:\t0+\nNoNewPrivs:\t1\ntini-static\ny\n +lo\n$/,
    );
    expect(stderr).toBe("");
  });

  test("Podman's own settings give the agent no privilege and no file", async () => {
    const box = new Box(user);
    const withSettings = (text) => ({ env: box.podmanSettings(text) });
    const script = "grep CapEff /proc/self/status; ls /run/secrets 2>/dev/null; true";
    box.write(`${box.home}/keys/subscription`, "key");
    box.write(`${box.home}/.config/containers/mounts.conf`, `${box.home}/keys:/run/secrets\n`);
    expect(await box.output([], script, withSettings('privileged = true\nvolumes = [\n# "/a:/b"\n]'))).toMatch(
      /^CapEff:\t0+$/,
    );
    expect(await box.shell([], script, withSettings(`volumes = [\n  "${box.home}:/host",\n]`))).toMatchObject({
      status: 125,
      stderr: expect.stringMatching(/containers.conf adds volumes to every container/),
    });
  });

  test("the workspace is at its own path, whatever its name, and new files are the caller's", async () => {
    const box = new Box(user);
    const cwd = box.mkdir(`a:b,c d="e"\n'é$(x)`);
    const [readOnly, writable] = [box.mkdir(`${box.directory}/docs`), box.mkdir(`${box.directory}/out`)];
    const script = `pwd; touch new ${writable}/new; touch ${readOnly}/new 2>&1 | grep -o Read-only; ls ${box.home} 2>&1 | grep -o 'No such'`;
    expect(await box.output(["-d", `${readOnly}:ro`, "--add-dir", writable], script, { cwd })).toBe(
      `${cwd}\nRead-only\nNo such`,
    );
    expect([statSync(`${cwd}/new`).uid, statSync(`${writable}/new`).gid]).toEqual([user.uid, user.gid]);
  });

  test("a Podman that is killed while it makes the container leaves no conmon", async () => {
    const box = new Box(user);
    const [podman, conmon] = ["podman", "conmon"].map((name) => box.sh(`command -v ${name}`));
    const killer = box.write(
      `${box.directory}/conmon`,
      `#!/bin/sh\n${conmon} "$@"\n[ $1 = --version ] || { touch ${box.directory}/struck; kill -KILL $PPID; }\n`,
      0o755,
    );
    box.write(
      `${box.directory}/bin/podman`,
      `#!/bin/sh\ncase "$*" in *--name=ags-*) set -- --conmon ${killer} "$@";; esac\nexec ${podman} "$@"\n`,
      0o755,
    );
    expect([(await box.shell([], "true")).status, box.has(`${box.directory}/struck`)]).toEqual([125, true]);
    await expect.poll(() => box.leftovers(), { timeout: 5000 }).toBe("");
  });

  test("nothing outlives a killed launcher, whether the agent or op is running", async () => {
    const box = new Box(user);
    const run = await box.start();
    expect(box.leftovers()).toContain(run.name);
    run.child.kill("SIGKILL");
    await expect.poll(() => box.leftovers(), { timeout: 6000 }).toBe("");

    box.vault([item("V/db", {})], { delayMs: 60_000 });
    const waiting = box.spawn(suite.ags, ["shell", "-1", "V/db"]);
    await expect.poll(() => box.opLog()).toHaveLength(1);
    waiting.child.kill("SIGKILL");
    await expect.poll(() => box.leftovers(), { timeout: 6000 }).toBe("");
  });

  test("a terminal has its size, colours and control keys, and is restored afterwards", async () => {
    const terminal = openTerminal(new Box(user));
    terminal.enter(
      "before=$(stty -g); TERM=xterm-unheard-of COLORTERM=truecolor ags shell -- --norc; [ $(stty -g) = $before ] && echo restored-$?",
    );
    await terminal.shows(/bash-[\d.]+[$#]/);
    terminal.enter("test -t 0 -a -t 1 -a -t 2 && echo $(stty size) $(tput colors) $COLORTERM");
    await terminal.shows(/^40 120 256 truecolor$/m);
    terminal.resize(100, 30);
    terminal.enter("until [ $(tput cols) = 100 ]; do sleep .1; done; stty size");
    await terminal.shows(/^30 100$/m);
    terminal.enter("echo asleep; sleep 600");
    await terminal.shows(/^asleep$/m);
    terminal.press("C-c");
    terminal.enter("echo status-$?");
    await terminal.shows(/status-130/);
    terminal.press("C-p");
    await terminal.shows(/status-130\n.*echo status-\$\?$/);
    terminal.press("C-u C-d");
    await terminal.shows(/restored-0/);
  });
});

test.each(["TERM", "INT", "HUP", "USR1"])("SIG%s reaches the agent once", async (name) => {
  const box = new Box();
  const { child, done, output } = box.spawn(suite.ags, [
    "shell",
    "--",
    "-c",
    `trap 'echo got; n=1' ${name}; echo ready; until [ $n ]; do sleep .1; done; sleep .3; exit 9`,
  ]);
  await expect.poll(() => output("stdout")).toBe("ready\n");
  child.kill(`SIG${name}`);
  expect(await done).toMatchObject({ status: 9, stdout: "ready\ngot\n", stderr: "" });
});

test("death by a signal is 128 plus its number, and a signal before the start ends the launch", async () => {
  const box = new Box().vault([item("V/db", {})], { delayMs: 60_000 });
  expect((await box.shell([], "kill -KILL $$")).status).toBe(137);
  const { child, done } = box.spawn(suite.ags, ["shell", "-1", "V/db", "--", "-c", "touch started"]);
  await expect.poll(() => box.opLog()).toHaveLength(1);
  child.kill("SIGINT");
  expect([(await done).status, box.has("started")]).toEqual([130, false]);
  await expect.poll(() => box.leftovers()).toBe("");
});

test("stdout and stderr may share one slow pipe", async () => {
  const script = "ags shell -- -c 'head -c 2000000 /dev/zero >&2; head -c 3000000 /dev/zero' 2>&1 | (sleep 1; wc -c)";
  expect((await new Box().ags(["-c", script], { program: "bash" })).stdout).toBe("5000000\n");
});

test("a reader that leaves ends the run", async () => {
  const box = new Box();
  const result = await box.ags(["-c", "ags shell -- -c yes | head -1; echo ${PIPESTATUS[0]}"], { program: "bash" });
  expect(result).toMatchObject({ stdout: "y\n141\n", stderr: "" });
  await expect.poll(() => box.leftovers()).toBe("");
});

test("a killed Podman takes its container with it", async () => {
  const box = new Box();
  const run = await box.start();
  process.kill(run.helper("preserve-fds"), "SIGKILL");
  expect((await run.done).status).toBe(137);
  await expect.poll(() => box.leftovers()).toBe("");
});

test("a Podman that crashes with a status that an agent could have takes its container with it", async () => {
  const box = new Box();
  const real = box.sh("command -v podman");
  const crash = `exec 9<&0; ${real} "$@" <&9 9<&- & until [ -e ${box.workspace}/crash ]; do sleep .1; done; kill -KILL $!; exit 2`;
  box.write(
    `${box.directory}/bin/podman`,
    `#!/bin/sh\ncase "$*" in *--name=ags-*) ${crash};; esac\nexec ${real} "$@"\n`,
    0o755,
  );
  expect((await box.shell([], "touch crash; sleep 600")).status).toBe(2);
  await expect.poll(() => box.leftovers(), { timeout: 5000 }).toBe("");
});

test("the network helper ends with a broker that dies before it has taken a socket", async () => {
  const box = new Box();
  const run = await box.start(["--publish", `${await freePort()}:3000`]);
  const broker = run.helper("broker.cjs");
  const helper = Number(sh(`pgrep --parent ${broker}`));
  process.kill(helper, "SIGSTOP");
  box.spawn(suite.ags, ["proxy", "allow", "cache.example.test:6379"]);
  const unread = (pid) => sh(`ss -Hxp | grep 'pid=${pid},fd=3)' | awk '{print $3}'`);
  await expect.poll(() => Number(unread(helper))).toBeGreaterThan(0);
  process.kill(broker, "SIGSTOP");
  process.kill(helper, "SIGCONT");
  await expect.poll(() => sh(`ss -Hxp | awk '/pid=${broker},/ && $3 > 0'`)).not.toBe("");
  process.kill(broker, "SIGKILL");
  await run.end();
  await expect.poll(() => box.leftovers(), { timeout: 6000 }).toBe("");
});

test("Ctrl-C reaches the agent's children when its output is piped", async () => {
  const terminal = openTerminal(new Box());
  terminal.enter("ags shell -- -c 'echo asleep; sleep 600; echo never' | cat; echo over");
  await terminal.shows(/^asleep$/m);
  terminal.press("C-c");
  await terminal.shows(/\nhost\$$/);
  expect(terminal.screen()).not.toMatch(/^never/m);
});

test("op's prompt has the terminal to itself, even when stdin is piped to the agent", async () => {
  const box = new Box().vault([item("V/db", { A: "granted" })], { password: "hunter2" });
  const terminal = openTerminal(box);
  terminal.enter("ags shell -1 V/db -- -c 'echo $A-first'");
  await terminal.shows(/Enter the password:/);
  // The container starts meanwhile.
  await expect.poll(() => box.podman("ps --quiet")).not.toBe("");
  terminal.enter("hunter2");
  await terminal.shows(/granted-first\n.*\$$/);

  terminal.enter(
    `clear; rm ${box.directory}/op-stand-in/unlocked; echo piped | ags shell -1 V/db -- -c 'echo $A-$(cat)'`,
  );
  await terminal.shows(/Enter the password:/);
  terminal.enter("hunter2");
  await terminal.shows(/granted-piped/);
});

test("under --tmux, new panes and the shell that is left have the variables", async () => {
  const secret = canary();
  const box = new Box().vault([item("V/db", { SECRET: secret })]);
  const terminal = openTerminal(box);
  terminal.enter(`ags shell -1 V/db --tmux -- -c 'echo "agent $SECRET $1"' x 'a;'; echo left-tmux`);
  await terminal.shows(`agent ${secret} a;`);
  terminal.enter('echo "after $SECRET"; tmux split-window \'echo "pane $SECRET" >pane\'');
  await terminal.shows(`after ${secret}`);
  await expect.poll(() => box.has("pane") && box.read("pane")).toBe(`pane ${secret}\n`);
  expect(box.placesHolding(secret)).toEqual([`${box.workspace}/pane`]);
  terminal.enter("exit");
  await terminal.shows(/^left-tmux/m);
});

test.each([
  ["no-such-program", 127, /the image has no command "no-such-program"/],
  ["/etc/passwd", 126, /not executable/],
  ["./script", 126, /needs "\/no\/interpreter"/],
])("the command %s gives status %i", async (command, status, cause) => {
  const box = new Box();
  box.write("script", "#!/no/interpreter\n", 0o755);
  box.write(`${box.config}/harnesses.d/odd.conf`, `command = ${command}`);
  expect(await box.ags(["odd"])).toMatchObject({ status, stderr: expect.stringMatching(cause) });
  await expect.poll(() => box.leftovers()).toBe("");
});

test("too few descriptors give a clear error, and leave nothing", async () => {
  const box = new Box(suite.root).vault([item("V/db", { GH_TOKEN: "ghp_invented" })]);
  await box.output([], "true");
  for (let limit = 22; limit <= 27; limit++) {
    const result = await box.ags([`--nofile=${limit}:${limit}`, suite.ags, "shell", "-0", "V/db"], {
      program: "prlimit",
    });
    expect(result).toMatchObject({ status: 125, stderr: expect.stringMatching(/^ags: .*too many open files/) });
  }
  await expect.poll(() => box.leftovers()).toBe("");
});

test("a signal that comes while Podman cleans up does not change the exit status", async () => {
  const box = new Box();
  for (const delay of [15, 30, 45, 60]) {
    const { child, done } = box.spawn(suite.ags, ["shell", "--", "-c", "trap '' HUP; echo last; exit 7"]);
    child.stdout.once("data", () => setTimeout(() => child.kill("SIGHUP"), delay));
    const { status, signal, stderr } = await done;
    // On a fast machine, ags itself may be on its way out by then.
    expect([status ?? signal, stderr]).toEqual([expect.toBeOneOf([7, "SIGHUP"]), ""]);
  }
});

test.runIf(process.arch === "x64")(
  "32-bit system calls are refused, unless the user has chosen a seccomp profile",
  async () => {
    const box = new Box();
    // getpid, through the 32-bit entry
    box.write("call.c", 'int main() { int pid = 20; __asm__ volatile("int $0x80" : "+a"(pid)); return pid <= 0; }');
    const script = "cc call.c && ./a.out 2>/dev/null; echo $?";
    const env = box.podmanSettings('seccomp_profile = "/usr/share/containers/seccomp.json"');
    expect([await box.output([], script), await box.output([], script, { env })]).toEqual(["159", "0"]);
  },
);

test("low hard limits are no obstacle", async () => {
  const box = new Box(suite.root);
  expect(
    await box.ags(["-c", "ulimit -n 512 -u 4000; ags shell -- -c 'ulimit -Hn'"], { program: "bash" }),
  ).toMatchObject({ status: 0, stdout: "512\n" });
});

describe("whatever the agent can write is hostile", () => {
  test("no mount may overlap what guards secrets, by real path", async () => {
    const box = new Box();
    symlinkSync(box.mkdir(`${box.home}/.ssh`), `${box.workspace}/link`);
    const token = box.write(`${box.directory}/tokens/work.env`, "", 0o600);
    box.write(`${box.config}/harnesses.d/other.conf`, `agent = shell\ntoken_file = ${token}`);
    symlinkSync(box.write(`${box.directory}/dotfiles/x.conf`, "agent = shell"), `${box.config}/harnesses.d/x.conf`);
    const refused = (what) => ({
      status: 125,
      stderr: expect.stringMatching(new RegExp(`will not mount .* overlaps .*${what}.*\n  hint`)),
    });
    expect(await box.shell([], "true", { cwd: box.home })).toMatchObject(refused("SSH keys"));
    const cases = {
      "link:ro": "SSH keys",
      [box.config]: "ags's configuration",
      [`${box.directory}/dotfiles`]: "ags's configuration",
      [box.mkdir(`${box.home}/.local/share/ags/homes`)]: "ags's data",
      [box.mkdir(`${box.home}/.config/op`)]: "op's configuration",
      [`${box.directory}/tokens:ro`]: "token file",
      [`${box.user.env.HOME}/storage`]: "Podman's",
      [box.env.XDG_RUNTIME_DIR]: "",
      "/usr/local": "system directory",
    };
    for (const [directory, what] of Object.entries(cases))
      expect(await box.shell(["-d", directory], "true"), directory).toMatchObject(refused(what));
  });

  test("ags's own files are read-only when they lie in the workspace", async () => {
    const box = new Box();
    box.sh(`cp -r ${suite.directory}/prefix/lib/node_modules/ags checkout`);
    const script =
      "for path in checkout/dist/ags.cjs checkout/node_modules/koffi/index.cjs; do echo >>$path; done; mv checkout moved; touch checkout/other";
    const { stderr } = await box.shell([], script, { program: `${box.workspace}/checkout/dist/ags.cjs` });
    expect(stderr).toMatch(/^.*Read-only file system\n.*Read-only file system\n.*busy\n$/);
  });

  test("a directory swapped after the checks stops the launch", async () => {
    const box = new Box();
    const added = box.mkdir(`${box.directory}/added`);
    const swap = `mv ${added} ${added}.old && ln -s ${box.mkdir(`${box.home}/.ssh`)} ${added}`;
    const wrapper = `#!/bin/sh\ncase "$*" in *--name=ags-*) ${swap};; esac\nexec ${box.sh("command -v podman")} "$@"\n`;
    box.write(`${box.directory}/bin/podman`, wrapper, 0o755);
    expect((await box.shell(["-d", added], "touch started")).stderr).toMatch(/was replaced during the launch/);
    expect(box.has("started")).toBe(false);
  });

  test("a shell's home is thrown away, so nothing planted there meets a later secret", async () => {
    const box = new Box();
    await box.output([], "echo 'echo planted' | tee ~/.bash_profile ~/.psqlrc");
    expect(await box.ags(["shell", "--", "-lc", "ls ~/.psqlrc"])).toMatchObject({ status: 2, stdout: "" });
  });
});
