import { once } from "node:events";
import { cpSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import WebSocket from "ws";
import { Box, canary, item, suite, USERS } from "./support/box.ts";
import { addUser, freePort, removeUser, sh, unique } from "./support/machine.ts";
import { serve } from "./support/mock.ts";
import { openTerminal } from "./support/terminal.ts";

describe.each(USERS)("$kind", (user) => {
  test("the demo's claims all hold, from the installed tarball", async () => {
    const box = new Box(user);
    const { status, stdout, stderr } = await box.ags(["demo"]);
    expect([status, stdout.match(/^ {2}true /gm)?.length], stdout + stderr).toEqual([0, 18]);
    await expect.poll(() => box.leftovers()).toBe("");
  });

  test("--publish shows a dev server and its WebSockets on the host's loopback alone", async () => {
    const box = new Box(user);
    cpSync("node_modules/ws", `${box.workspace}/node_modules/ws`, { recursive: true });
    box.write(
      "dev.js",
      `const server = require("http").createServer((_, response) => response.end("page")).listen(3000, "::1");
      new (require("ws").Server)({ server }).on("connection", (socket) => socket.on("message", (data) => socket.send("echo " + data)));`,
    );
    const port = await freePort();
    const run = await box.start(["--publish", `${port}:3000`]);
    await run.run("node dev.js >/dev/null &");
    await expect.poll(() => fetch(`http://127.0.0.1:${port}/`).then((response) => response.text())).toBe("page");
    const socket = new WebSocket(`ws://127.0.0.1:${port}/`);
    socket.on("open", () => socket.send("hello"));
    expect(`${await once(socket, "message").then(([data]) => data)}`).toBe("echo hello");
    expect(sh(`ss -Hltn sport = :${port} | awk '{print $4}'`)).toBe(`127.0.0.1:${port}`);
    await Promise.all([run.end(), once(socket, "close")]);
    await expect.poll(() => box.leftovers()).toBe("");
  });
});

test("the demo fails when a secret does reach the disk", async () => {
  const box = new Box(suite.root);
  const real = box.sh("command -v podman");
  const leak = `for last; do :; done; cat /proc/$(${real} inspect --format '{{.State.Pid}}' $last)/root/proc/*/environ >$XDG_RUNTIME_DIR/ags/leak`;
  box.write(
    `${box.directory}/bin/podman`,
    `#!/bin/sh\ncase "$*" in *inspect*) ${leak};; esac\nexec ${real} "$@"\n`,
    0o755,
  );
  const { status, stdout } = await box.ags(["demo"]);
  expect([status, stdout.match(/^ {2}FALSE .*/gm)]).toEqual([1, [expect.stringContaining("on disk")]]);
});

test("a published port that is taken stops the launch", async () => {
  const port = await serve(createServer());
  expect(await new Box().shell(["--publish", `${port}`], "true")).toMatchObject({
    status: 125,
    stderr: expect.stringContaining(`cannot listen on port ${port}`),
  });
});

test("a port that only root may publish gets another suggested", async () => {
  const box = new Box();
  const asUser = ["setpriv", "--reuid", `${box.user.uid}`, "--regid", `${box.user.gid}`, "--clear-groups"];
  // Rootless Podman starts first, in the machine's own network; a new one has the usual floor of 1024.
  await box.output([], "true");
  const args = ["--net", ...asUser, suite.ags, "shell", "--publish", "80"];
  expect(await box.ags(args, { program: "unshare", uid: 0 })).toMatchObject({
    status: 125,
    stderr: expect.stringMatching(/cannot listen on port 80 .*publish it as 8080:80/s),
  });
});

describe("--image", () => {
  /** An image made from a few of the host's own programs, with no Node in it. */
  function projectImage(box, programs, changes = "") {
    const name = `localhost/${unique("project-")}`;
    const root = box.mkdir(`${box.directory}/rootfs`);
    const files = `${programs} $(ldd ${programs} /dev/null 2>/dev/null | grep -oE '/lib\\S+' | sort -u)`;
    box.sh(
      `mkdir -p ${root}/etc ${root}/opt && echo /planted.so >${root}/etc/ld.so.preload && for file in ${files}; do cp -L --parents $file ${root}; done`,
    );
    box.sh(`tar -C ${root} -c . | podman import --quiet ${changes} - ${name}`);
    // The last container may still be there.
    onTestFinished(() => vi.waitFor(() => void box.podman(`rmi ${name}`), { timeout: 5000 }));
    return name;
  }
  const GLIBC = "$(ls /lib/*/lib{dl.so.2,m.so.6,pthread.so.0,rt.so.1,stdc++.so.6,gcc_s.so.1})";

  test.each(USERS)("$kind: ags brings Node along, and the image cannot load code into the bootstrap", async (user) => {
    const secret = canary();
    const box = new Box(user).vault([item("V/db", { SECRET: secret })]);
    const settings =
      "--change 'ENV TOOLCHAIN=1.2' --change 'ENV OPENSSL_CONF=/planted' --change 'ENTRYPOINT [\"/planted\"]' --change 'USER 99'";
    const image = projectImage(
      box,
      `/bin/bash /usr/bin/env ${GLIBC}`,
      `${settings} --change 'ENV NODE_OPTIONS=--require=/planted'`,
    );
    const result = await box.shell(
      ["--image", image, "-1", "V/db"],
      "echo $SECRET $TOOLCHAIN $UID; type git; NODE_OPTIONS= node --version",
    );
    expect(result).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(`^${secret} 1.2 ${user.uid}\nv24`),
      stderr: expect.stringMatching(/^[^\n]*git: not found\n$/),
    });
  });

  test("the image key brings the agent along too", async () => {
    const box = new Box(suite.root);
    box.write(`${box.config}/harnesses.d/pi.conf`, `image = ${projectImage(box, `/bin/bash ${GLIBC}`)}`);
    expect(await box.ags(["pi", "--", "--version"])).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^\d+\.\d+/),
    });
  });

  test("one without glibc, or one that is not there, is refused with the reason", async () => {
    const box = new Box();
    expect(await box.shell(["--image", projectImage(box, "/etc/hostname")], "true")).toMatchObject({
      status: 125,
      stderr: expect.stringMatching(/cannot run ags's Node: it has no glibc/),
    });
    expect(await box.shell(["--image", "localhost/absent"], "true")).toMatchObject({
      status: 125,
      stderr: expect.stringMatching(/localhost\/absent is not here/),
    });
  });
});

test("ps lists a run, its name is taken while it lasts, and stop ends even a stubborn agent", async () => {
  const box = new Box();
  const run = await box.start();
  await run.run("trap '' TERM");
  expect(JSON.parse((await box.ags(["ps", "--json"])).stdout)).toMatchObject([
    { name: run.name, agent: "shell", workspace: box.workspace },
  ]);
  expect((await box.ags(["ps"])).stdout).toMatch(new RegExp(`^RUN .*\n${run.name} +shell +closed +\\d+s`));
  expect((await box.shell(["--name", run.name], "true")).stderr).toMatch(/already going/);
  expect((await box.ags(["stop", run.name])).status).toBe(0);
  expect([(await run.done).status, (await box.ags(["stop", run.name])).status]).toEqual([137, 1]);
  expect(await box.output(["--name", run.name], "echo again")).toBe("again");
});

test.each(USERS)("$kind: stop lets the agent's own processes tidy up, so git leaves no lock", async (user) => {
  const box = new Box(user);
  const run = await box.start();
  await run.run("git init -q && touch file && git add file");
  await run.run("GIT_EDITOR='sleep 600 #' git -c user.name=T -c user.email=t@example.test commit -a &");
  await expect.poll(() => box.has(".git/COMMIT_EDITMSG") && box.has(".git/index.lock")).toBe(true);
  expect((await box.ags(["stop", run.name])).status).toBe(0);
  expect([(await run.done).status, box.has(".git/index.lock")]).toEqual([143, false]);
});

test("as the first use of rootless Podman after a boot, a launch and an image command work and leave nothing", async () => {
  const box = new Box().vault([item("V/db", { A: "granted" })]);
  const reboot = () => {
    const file = `${box.env.XDG_RUNTIME_DIR}/libpod/tmp/pause.pid`;
    process.kill(Number(box.read(file)), "SIGKILL");
    rmSync(file);
  };
  await box.output([], "true");
  reboot();
  expect(await box.shell(["-1", "V/db"], "echo $A; exit 3")).toMatchObject({ status: 3, stdout: "granted\n" });
  reboot();
  expect((await box.ags(["image", "list"])).stdout).toMatch(/ags-tools/);
  await expect.poll(() => sh(`pgrep --uid ${box.user.uid} --list-full --full 'podman.* service' || true`)).toBe("");
});

test("a failed or interrupted build leaves the working image, and prune removes only old ones", async () => {
  const box = new Box();
  const tools = /\S+ags-tools\S+/.exec((await box.ags(["image", "list"])).stdout)[0];
  const id = box.podman(`inspect --format '{{.Id}}' ${tools}`);
  box.podman(`tag ${tools} localhost/ags-tools:old localhost/users-own:1`);
  onTestFinished(() => void box.podman("rmi localhost/users-own:1"));
  expect((await box.ags(["image", "list"])).stdout).toMatch(/ags-tools:old .* old/);

  // Every download goes to a proxy that is down, and then to one that never answers.
  const through = (port) => ({
    env: Object.fromEntries(["http_proxy", "https_proxy"].map((name) => [name, `http://127.0.0.1:${port}`])),
  });
  box.podman(`tag ${tools} docker.io/library/node:24-trixie-slim`);
  onTestFinished(() => void box.podman("rmi docker.io/library/node:24-trixie-slim"));
  // An interrupted Podman leaves its scratch directories behind.
  box.env.TMPDIR = box.mkdir(`${box.directory}/tmp`);
  // An earlier test may have installed it for this throwaway user.
  box.podman("rmi --ignore $(podman images --quiet localhost/ags-agent-grok) localhost/none");
  const failed = await box.ags(["image", "build", "grok"], {
    env: { ...through(1).env, npm_config_registry: "https://127.0.0.1:1/" },
  });
  expect(failed).toMatchObject({ status: 125, stderr: expect.stringMatching(/installing .*grok.* failed/) });
  const silent = createServer();
  const updating = box.spawn(suite.ags, ["image", "update"], through(await serve(silent)));
  await once(silent, "connection");
  updating.child.kill("SIGKILL");
  await expect
    .poll(() => sh(`pgrep --uid ${box.user.uid} --list-full --full 'podman.* (service|pull)' || true`))
    .toBe("");

  expect((await box.ags(["image", "prune"])).stdout).toContain("removed localhost/ags-tools:old\n");
  expect(box.podman(`inspect --format '{{.Id}}' ${tools} localhost/users-own:1`)).toBe(`${id}\n${id}`);
  expect(await box.output([], "echo works")).toBe("works");
});

test("prune keeps an old image that a container uses", async () => {
  const box = new Box();
  box.sh("tar -c -T /dev/null | podman import --quiet - localhost/ags-tools:used");
  const container = box.podman("create --network none localhost/ags-tools:used true");
  const whileUsed = await box.ags(["image", "prune"]);
  box.podman(`rm ${container}`);
  expect([whileUsed.stdout, (await box.ags(["image", "prune"])).stdout]).toEqual([
    "kept localhost/ags-tools:used, which is in use\n",
    "removed localhost/ags-tools:used\n",
  ]);
});

test("DOCKER_HOST does not draw ags's images to another daemon", async () => {
  const other = createServer((socket) => socket.destroy());
  const env = { DOCKER_HOST: `tcp://127.0.0.1:${await serve(other)}` };
  expect((await new Box().ags(["image", "list"], { env })).stdout).toMatch(/ags-tools.*current/);
});

test("doctor checks the machine, and gives the fix for each failure", async () => {
  const box = new Box();
  const findings = async (options) => {
    const { status, stdout } = await box.ags(["doctor", "--json"], options);
    return {
      exit: status,
      ...Object.fromEntries(JSON.parse(stdout).map((finding) => [finding.check, finding.fix ?? finding.status])),
    };
  };
  const checks = ["podman", "locality", "runtime", "subuids", "storage", "images", "op", "op sign-in", "configuration"];
  expect(await findings()).toMatchObject({ exit: 0, ...Object.fromEntries(checks.map((check) => [check, "ok"])) });

  box.vault([], { error: "account is not signed in" }).write(`${box.config}/harnesses.d/bad.conf`, "nonsense");
  expect(await findings({ env: { CONTAINER_HOST: "unix:///none" } })).toMatchObject({
    exit: 1,
    locality: expect.stringMatching(/unset CONTAINER_HOST/),
    "op sign-in": expect.stringMatching(/op signin/),
    configuration: "correct those lines",
  });
  rmSync(`${box.directory}/bin/op`);
  expect((await box.ags(["doctor"])).stdout).toMatch(
    /warning op +op is not installed.*\n +fix: install the 1Password CLI/,
  );
});

test("doctor gives the fix for missing subordinate IDs and for the vfs driver", async () => {
  const user = addUser(suite.directory, suite.rootless.env);
  onTestFinished(() => removeUser(user));
  for (const [file, kind] of [
    ["subuid", "subuids"],
    ["subgid", "subgids"],
  ]) {
    const [, first, count] = sh(`grep ^${user.name}: /etc/${file}`).split(":").map(Number);
    sh(`usermod --del-${kind} ${first}-${first + count - 1} ${user.name}`);
  }
  sh(`sed -i s/overlay/vfs/ ${user.env.CONTAINERS_STORAGE_CONF}`);
  const { status, stdout } = await new Box(user).ags(["doctor"]);
  expect(status).toBe(1);
  expect(stdout).toMatch(/failed +subuids .*\n +fix: .*usermod --add-subuids/);
  expect(stdout).toMatch(/failed +storage .*vfs.*\n +fix: .*driver = "overlay"/);
});

test("bare ags says how to start, help has examples, and colour follows NO_COLOR and the terminal", async () => {
  const box = new Box();
  expect(await box.ags([])).toMatchObject({ status: 0, stdout: expect.stringMatching(/ags demo/) });
  expect(await box.ags(["--help"])).toMatchObject({ status: 0, stdout: expect.stringMatching(/Examples:\n {2}ags /) });
  expect(await box.ags(["help"])).toMatchObject({ status: 0, stdout: expect.stringMatching(/^Usage/) });
  expect((await box.ags(["list"])).stdout).not.toContain("\x1b");
  const terminal = openTerminal(box);
  terminal.enter("clear; ags ps; NO_COLOR=1 ags list; echo over");
  await terminal.shows(/^over/m);
  expect(
    terminal
      .screen("-e")
      .split("\n")
      .slice(0, 2)
      .map((line) => line.includes("\x1b[1m")),
  ).toEqual([true, false]);
});

test.each([
  ["darwin", /Lima/],
  ["win32", /WSL2/],
])("%s is told why Linux is needed", async (platform, way) => {
  const box = new Box();
  const pretend = box.write("pretend.cjs", `Object.defineProperty(process, "platform", { value: "${platform}" });`);
  const { status, stderr } = await box.ags(["--require", pretend, suite.ags, "shell"], { program: "node" });
  expect([status, stderr]).toEqual([125, expect.stringMatching(/needs Linux: .*descriptors/)]);
  expect(stderr).toMatch(way);
});

test.each([
  ["bash --norc", "source <(ags completion bash)"],
  ["zsh -f", "autoload compinit; compinit -uD; source <(ags completion zsh)"],
  ["fish --private", "ags completion fish | source"],
])("%s completes commands, harnesses and options", async (shell, setUp) => {
  const box = new Box();
  box.write(`${box.config}/harnesses.d/reviewer.conf`, "agent = shell");
  // Otherwise fish indexes the manual pages in the background.
  box.mkdir(`${box.home}/.local/share/fish/generated_completions`);
  const terminal = openTerminal(box);
  terminal.enter(`exec ${shell}`);
  terminal.enter(`${setUp}; echo is-''ready`);
  await terminal.shows(/^is-ready/m);
  let line = "ags ";
  terminal.type(line);
  for (const [start, whole] of [
    ["expl", "explain"],
    ["rev", "reviewer"],
    ["--netw", "--network"],
    ["o", "open"],
  ]) {
    terminal.type(`${start}\t`);
    line += `${whole} `;
    await terminal.shows(line.trim());
  }
});

test("installed from a git URL, it launches with a set and passes its demo", async () => {
  const box = new Box(suite.root).vault([item("V/db", { A: "granted" })]);
  const [source, prefix] = [`${box.directory}/source`, `${box.directory}/prefix`];
  sh(
    `mkdir ${source} && git -c safe.directory='*' ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t ${source}`,
  );
  sh("git init -q && git add . && git -c user.name=Test -c user.email=test@example.test commit -qm all", {
    cwd: source,
  });
  sh(`npm install --global --prefix ${prefix} --no-audit --no-fund git+file://${source}`, { cwd: box.workspace });
  rmSync(source, { recursive: true });
  expect(await box.output(["-1", "V/db"], "echo $A", { program: `${prefix}/bin/ags` })).toBe("granted");
  expect((await box.ags(["demo"], { program: `${prefix}/bin/ags` })).stdout).toContain("Every claim held.");
});
