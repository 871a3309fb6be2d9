// Job control, and what reaches the agent of the caller's terminal, pipes and clipboard.
import { createHash, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { Box, canary, suite, USERS } from "./support/box.ts";
import { openDesktop, png } from "./support/desktop.ts";
import { repository } from "./support/repository.ts";
import { openTerminal } from "./support/terminal.ts";

const PROMPT = /\nhost\$$/;
/** It counts in a session of its own, where no terminal's signal reaches it. */
const COUNTER = "setsid sh -c 'while :; do echo >>count; sleep .02; done' </dev/null >/dev/null 2>&1 &";

async function isCounting(box) {
  const before = box.read("count").length;
  await sleep(400);
  return box.read("count").length > before;
}

/** A terminal in which ags has been started on `script`, which has said that it is ready. */
async function started(box, script, rest = "", options = {}) {
  const terminal = openTerminal(box, options);
  box.write("script", script);
  terminal.enter(`clear; ags ${options.agent ?? "shell"} -- script ${rest}`);
  await terminal.shows(/ready$/m, 150_000);
  return terminal;
}

describe.each(USERS)("$kind", (user) => {
  test.each(["", "| tee log"])(
    "Ctrl-Z stops all of `ags %s`, the host gets the keys, and fg resumes it",
    async (rest) => {
      const box = new Box(user);
      const terminal = await started(
        box,
        `${COUNTER} sleep .2; echo ready; read -r line; echo "got $line"; exit 7`,
        rest,
      );
      terminal.press("C-z");
      await terminal.shows(/Stopped.*\nhost\$$/);
      expect(await isCounting(box)).toBe(false);
      terminal.enter("echo host-$((6 * 7))");
      await terminal.shows(/^host-42$/m);
      terminal.enter("clear; fg");
      await expect.poll(() => isCounting(box)).toBe(true);
      terminal.enter("typed");
      await terminal.shows(/^got typed$/m);
      await terminal.shows(PROMPT);
    },
  );
});

test.each(["", ">log"])("`ags %s &` leaves the keys to the host, and gets them after fg", async (rest) => {
  const box = new Box();
  const terminal = await started(box, "echo ready >&2; head -1 >read; exit 7", `${rest} &`);
  const password = canary();
  terminal.enter("read -rsp Password: secret; echo host-got-$secret");
  await terminal.shows(/Password:$/);
  terminal.enter(password);
  await terminal.shows(`host-got-${password}`);
  terminal.enter("clear; fg; echo status-$?");
  await terminal.shows(/^ags shell/);
  terminal.enter("for the agent");
  await terminal.shows(/status-7/);
  expect(box.read("read")).toBe("for the agent\n");
});

test("a password prompt in the same pipeline gets its line", async () => {
  const box = new Box();
  const asker = "| { read -r; read -rsp ready secret </dev/tty; echo host-got-$secret; cat; }";
  const terminal = await started(box, "echo; head -1", asker);
  terminal.enter("hunter2");
  await terminal.shows(/host-got-hunter2/);
  terminal.enter("next");
  await terminal.shows(/^next\nnext\nhost\$$/m);
});

test("bg lets it go on, with its output shown, and `kill %1` ends a stopped run", async () => {
  const box = new Box();
  const script = `trap 'echo tidied; exit 3' TERM; ${COUNTER} sleep .2; echo ready
    until [ -e go ]; do sleep .05; done; echo shown; while :; do sleep .05; done`;
  const terminal = await started(box, script);
  terminal.press("C-z");
  await terminal.shows(/Stopped/);
  terminal.enter("bg; touch go");
  await terminal.shows(/shown$/m);
  expect(await isCounting(box)).toBe(true);
  terminal.enter("clear; fg");
  await sleep(500);
  terminal.press("C-z");
  await terminal.shows(/Stopped/);
  terminal.enter("set -b; kill %1");
  await terminal.shows(/tidied.*Exit 3/s);
  await expect.poll(() => box.leftovers()).toBe("");
});

test("a program that makes the terminal raw in the background is stopped before it draws", async () => {
  const box = new Box();
  const script = "echo ready; sleep .3; stty raw -echo; printf drawn; head -c1 >key; stty sane";
  const terminal = await started(box, script, "& set -b");
  await terminal.shows(/Stopped/);
  terminal.enter("clear; bg");
  await terminal.shows(/&\n.*Stopped/s);
  expect(terminal.screen()).not.toMatch(/drawn/);
  terminal.enter("fg");
  await terminal.shows(/drawn/);
  terminal.type("k");
  await terminal.shows(/host\$$/);
  expect(box.read("key")).toBe("k");
});

test("what is typed straight after Ctrl-Z goes to the host, however slowly the run stops", async () => {
  const terminal = await started(new Box(), '(trap "" TSTP; echo ready; sleep 600) & read -r line; echo "got $line"');
  terminal.press("C-z");
  terminal.enter("echo host-$((6 * 7))");
  await terminal.shows(/^host-42$/m);
});

test.each(["", "</dev/null"])("Ctrl-C ends a loop of `ags %s`, in a script too", async (rest) => {
  const box = new Box();
  const terminal = openTerminal(box);
  const loop = `for round in 1 2; do ags shell -- -c "echo round-$round; sleep 600" ${rest}; done`;
  for (const command of [loop, `bash ${box.write("loop", loop)}`]) {
    terminal.enter(`clear; ${command}`);
    await terminal.shows(/^round-1$/m);
    terminal.press("C-c");
    await terminal.shows(PROMPT);
  }
});

test("timeout ends a full-screen run, which it puts in the background", async () => {
  const box = new Box();
  const terminal = openTerminal(box);
  terminal.enter(`sh ${box.write("limited", "timeout 3 ags shell -- -c 'stty raw; sleep 600'; echo status-$?")}`);
  await terminal.shows(/status-124/);
});

test("under nohup, a run outlasts its terminal", async () => {
  const box = new Box();
  const terminal = openTerminal(box);
  terminal.enter("nohup ags shell -- -c 'echo ready; until [ -e go ]; do sleep .1; done; echo survived' >log 2>&1 &");
  await expect.poll(() => box.has("log") && box.read("log")).toMatch(/ready/);
  terminal.close();
  await sleep(1000);
  box.write("go", "");
  await expect.poll(() => box.read("log")).toMatch(/survived/);
});

test("output that was written before a signal reaches a slow reader whole", () => {
  const box = new Box();
  const agent = "head -c 1500000 /dev/zero; touch written; exec sleep 600";
  const stopper = "until [ -e written ]; do sleep .1; done; kill $!; wait; touch ended";
  const reader = "until [ -e ended ]; do sleep .1; done; wc -c";
  expect(box.sh(`{ ags shell -- -c '${agent}' & ${stopper}; } | { ${reader}; }`)).toBe("1500000");
});

test.each(["running", "stopped"])("closing the terminal ends a %s run", async (state) => {
  // Bash sends SIGTERM as well to a job that is stopped.
  const script = "trap 'touch hung-up; exit' HUP TERM; echo ready; while :; do sleep .05; done";
  const box = new Box();
  const terminal = await started(box, script, "2>said");
  if (state === "stopped") terminal.press("C-z");
  if (state === "stopped") await terminal.shows(/Stopped/);
  terminal.close();
  await expect.poll(() => box.leftovers()).toBe("");
  expect([box.has("hung-up"), box.read("said")]).toEqual([true, ""]);
});

test("a shell inside keeps its own jobs, also across a stop of the whole run", async () => {
  const terminal = await started(new Box(), "echo ready; PS1='inside$ ' exec bash --norc");
  terminal.enter("sleep 601 & sh -c 'echo asleep; exec sleep 602'");
  await terminal.shows(/^asleep$/m);
  terminal.press("C-z");
  await terminal.shows(/Stopped.*sleep 602'\ninside\$$/);
  terminal.enter("suspend");
  await terminal.shows(/Stopped +ags.*\nhost\$$/);
  terminal.enter("clear; fg");
  await terminal.shows(/inside\$$/);
  terminal.enter("jobs");
  await terminal.shows(/Running +sleep 601 &\n.*Stopped +sh .*\ninside\$$/);
});

test("under --tmux, Ctrl-Z leads to the pane's shell, and fg leads back", async () => {
  const terminal = await started(new Box(), 'echo ready; read -r line; echo "got $line"', "", {
    agent: "shell --tmux",
  });
  terminal.press("C-z");
  await terminal.shows(/Stopped/);
  terminal.enter("fg");
  await terminal.shows(/fg\n.*script/);
  terminal.enter("typed");
  await terminal.shows(/^got typed$/m);
});

test("while a run is stopped, its commits are there, its ports can be opened, and `ags stop` ends it", async () => {
  const box = repository();
  const terminal = await started(box, "echo ready; git commit -q --allow-empty -m last; kill -TSTP $$; sleep 600");
  await terminal.shows(/Stopped/);
  expect(box.sh("git log -1 --format=%s; ls .git | grep lock; true")).toBe("last");
  expect(box.sh("ags publish 0:3000; ags proxy allow cache.example.test:6379; ags exec -- echo inside")).toMatch(
    /^127\.0\.0\.1:\d+\n.*may now reach cache.example.test:6379\ninside$/,
  );
  box.sh(`ags stop ${JSON.parse(box.sh("ags ps --json"))[0].name}`);
  await expect.poll(() => box.leftovers()).toBe("");
});

test("a stopped run's guards still hold, even if the agent wakes itself", async () => {
  const box = repository();
  box.sh("mkdir hooks; git config core.hooksPath hooks");
  const waker = `python3 -c "
import ctypes, os, signal, struct, time
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
libc.timer_create(1, struct.pack('qii48x', 0, signal.SIGCONT, 0), ctypes.byref(timer))
signal.signal(signal.SIGCONT, lambda *_: None)
while True: libc.timer_settime(timer, 0, struct.pack('4q', 0, 0, 0, 10**8), None); open('count', 'a').write('x'); time.sleep(.01)"`;
  const terminal = await started(box, `setsid ${waker} & until [ -e count ]; do sleep .1; done; echo ready; wait`);
  terminal.press("C-z");
  await terminal.shows(/Stopped/);
  expect(await isCounting(box)).toBe(true);
  box.sh("rm -r hooks");
  await expect.poll(() => isCounting(box)).toBe(false);
  terminal.enter("fg");
  await terminal.shows(/the run was stopped, because .*hooks was removed/);
});

test("the last output is never lost, and a large paste arrives whole", async () => {
  const box = new Box();
  const text = randomBytes(1_000_000).toString("hex");
  const terminal = await started(
    box,
    `stty raw -echo; printf 'ready\\r\\n'; sleep 1; head -c ${text.length} | sha256sum`,
  );
  terminal.paste(box.write("../pasted", text));
  await terminal.shows(createHash("sha256").update(text).digest("hex"));
  for (let round = 0; round < 5; round++)
    expect(box.sh(`script -qec "ags shell -- -c 'seq 50000'" /dev/null | tail -1`)).toBe("50000");
});

test("a killed agent's screen modes are undone", () => {
  const script = (end) =>
    new Box().sh(`script -qc "ags shell -- -c 'printf \\"\\\\e[?1000h\\"; ${end}'" /dev/null | cat -v`);
  expect(script("kill -KILL \\$\\$")).toMatch(/\[\?1000h.*;1000;[\d;]*l/);
  expect(script("exit 1")).toMatch(/\[\?1000h$/);
});

describe("none of the caller's descriptors enters the container", () => {
  const reopen = (script) => `for fd in /proc/[0-9]*/fd/*; do ${script}; done 2>/dev/null; true`;

  test("the files on its stdin and stdout can only be read and appended to", () => {
    const box = new Box();
    box.write("script", `cat; ${reopen("[ -p $fd ] && : >$fd")}; ls -L /proc/self/fd/0/ 2>/dev/null; echo new`);
    box.sh("echo input >../in; echo old >../log; ags shell -- script <../in >>../log");
    expect([box.read("../in"), box.read("../log")]).toEqual(["input\n", "old\ninput\nnew\n"]);
  });

  test("a host shell that reads its script from the same pipe runs nothing of the agent's", () => {
    const box = new Box();
    const plant = "echo 'touch ../pwned' >/proc/self/fd/0";
    const piped = (command) => `{ echo "${command}"; sleep 2; } | bash; ls ..`;
    expect(box.sh(piped(plant))).toMatch(/pwned/);
    box.write("script", `${plant}; echo planted`);
    expect(box.sh(`rm ../pwned; ${piped("ags shell -- script")}`)).toMatch(/^planted(?!.*pwned)/s);
  });
});

test("input or output that cannot be carried fails the run", async () => {
  const box = new Box();
  const run = (redirect) => box.ags(["-c", `ags shell -- -c 'cat; echo out' ${redirect}`], { program: "bash" });
  expect(await run(">/dev/full")).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/write the output: No space/),
  });
  expect(await run("<.")).toMatchObject({ status: 1, stderr: expect.stringMatching(/read the input: Is a directory/) });
  box.sh("ags shell -- -c 'for n in $(seq 500); do echo $n; echo $n >&2; done' >../both 2>&1");
  expect(box.read("../both")).toBe(box.sh("seq 500 | sed p; echo .").slice(0, -1));
});

test("the clipboard reaches the agent only as an image, and only on the paste key", async () => {
  const box = new Box();
  const { DISPLAY, copy } = await openDesktop();
  const [text, image] = [canary(), png()];
  box.write(`${box.config}/harnesses.d/keys.conf`, "agent = pi\ncommand = bash");
  box.env.npm_config_registry = suite.npmRegistry;
  await copy("image/png", image);
  const script = `stty raw -echo; printf 'ready\\r\\n'; exec cat >keys`;
  const terminal = await started(box, script, "", { agent: "keys", env: { DISPLAY } });
  const saved = () => box.sh("ags exec -- sh -c 'cat /ags/clipboard/* 2>/dev/null | base64 -w0; echo $DISPLAY'");
  const sent = (keys) => expect.poll(() => box.has("keys") && box.read("keys")).toBe(keys);

  terminal.paste(box.write("../pasted", "a\x16b"));
  await sent("a\x16b");
  expect(saved()).toBe("");
  // A lie about its type, too.
  for (const [at, type] of ["UTF8_STRING", "image/png"].entries()) {
    await copy(type, text);
    terminal.press("C-v");
    await sent(`a\x16b${"\x16".repeat(at + 1)}`);
  }
  expect(saved()).toBe("");
  await copy("image/png", image);
  terminal.press("C-v");
  await sent("a\x16b\x16\x16\x1b[200~/ags/clipboard/image-1.png\x1b[201~");
  expect(saved()).toBe(image.toString("base64"));
});
