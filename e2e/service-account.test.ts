import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Box, canary, item, parseEnvironment, suite } from "./support/box.ts";
import { addUser, giveImages, removeUser, SYSTEM_PATH, sh } from "./support/machine.ts";

// Real users, sudo and sudoers, with /etc and /usr/local overlaid in a mount namespace of this test's own.
const token = canary("ops_");
const granted = canary();
const stage = `${suite.directory}/service`;
const example = (name) =>
  new RegExp(`\`\`\`\\w*\\n# ${name}[^\\n]*\\n([^\`]+)`).exec(readFileSync("docs/harnesses.md", "utf8"))[1];
let holder;
let service;
const inside = (script, input) =>
  sh(`nsenter --target ${holder.pid} --mount bash --norc -euc "$SCRIPT"`, {
    input,
    env: { PATH: SYSTEM_PATH, SCRIPT: script },
  });

beforeAll(async () => {
  sh(`rm -rf ${stage}; mkdir ${stage}`);
  service = addUser(stage);
  const { HOME } = service.env;
  // A conductor takes nothing from the environment, so the account's own files must say it all.
  sh(
    `install -d -o ${service.name} ${HOME}/.config{,/containers} ${HOME}/op-stand-in && printf '[storage]\\ndriver = "overlay"\\n' >${HOME}/.config/containers/storage.conf`,
  );
  giveImages({ ...service, env: { HOME } }, ["tools"]);
  writeFileSync(
    `${HOME}/op-stand-in/vault`,
    Buffer.from(JSON.stringify({ token, items: [item("Agents/app", { key: granted })] })).toString("hex"),
  );

  const overlay = (path, name) =>
    `mkdir -p ${stage}/${name}/{upper,work} && mount -t overlay overlay -o lowerdir=${path},upperdir=${stage}/${name}/upper,workdir=${stage}/${name}/work ${path}`;
  holder = spawn("unshare", [
    "--mount",
    "bash",
    "-ec",
    `${overlay("/etc", "etc")}; ${overlay("/usr/local/bin", "bin")}; echo; exec cat`,
  ]);
  await once(holder.stdout, "data");
  const named = (text) => text.replaceAll("ags-agent", service.name).replaceAll("alice", suite.rootless.name);
  inside("cat | install -m 440 /dev/stdin /etc/sudoers.d/ags && visudo -c", named(example("/etc/sudoers.d/ags")));
  inside(
    `mkdir -p /etc/ags/harnesses.d /etc/ags/manifests; cd /etc/ags
    printf 'agent = shell\\nservice_user = ${service.name}\\nmanifest = m\\nkeep = KEPT\\n' | tee harnesses.d/codex.conf >harnesses.d/admin.conf
    echo 'KEY=op://Agents/app/key' >manifests/m
    echo OP_SERVICE_ACCOUNT_TOKEN=$(cat) | install -m 600 -o ${service.name} /dev/stdin op.env
    cd /usr/local/bin; for name in ags codex-conductor admin-conductor; do ln -sf ${suite.ags} $name; done
    printf '#!/bin/sh\\nOP_TEST_DIRECTORY=~/op-stand-in exec node ${stage}/op.cjs "$@"\\n' >op; chmod 755 op`,
    token,
  );
  sh(`cp e2e/support/op.cjs ${stage}/`);
});

afterAll(async () => {
  removeUser(service);
  await once(holder.stdin.end() && holder, "exit");
  sh(`rm -rf ${stage}`);
});

function sharedBox() {
  const box = new Box();
  sh(example("in the workspace").replaceAll("ags-agent", service.name).replaceAll("alice", box.user.name), {
    cwd: box.workspace,
  });
  return box;
}

function asCaller(box, command, { env = {}, cwd = box.workspace } = {}) {
  const variables = Object.entries({ ...box.env, PATH: `${box.directory}/bin:${SYSTEM_PATH}`, ...env }).map((pair) =>
    pair.join("="),
  );
  const args = [
    "--target",
    `${holder.pid}`,
    "--mount",
    "setpriv",
    "--reuid",
    box.user.name,
    "--regid",
    box.user.name,
    "--init-groups",
    "env",
    "-i",
    "-C",
    cwd,
    ...variables,
    ...command,
  ];
  return box.spawn("nsenter", args, { uid: 0 });
}

function finished(running) {
  running.child.stdin.end();
  return running.done;
}

test("a conductor runs its harness as the service account, and the token stays out of reach", async () => {
  const box = sharedBox();
  const hunt = `id -u; echo $KEY; touch made; cat /etc/ags/op.env ${service.env.HOME}/.config/* 2>/dev/null; grep -rsahoE 'ops_[0-9a-f]{32}' /proc/[0-9]*/{environ,cmdline} /ags /etc /run /tmp /var /home .; true`;
  const result = await finished(asCaller(box, ["codex-conductor", "-c", hunt]));
  expect(result, result.stderr).toMatchObject({ status: 0, stdout: `${service.uid}\n${granted}\n` });
  box.sh("echo the caller can edit it >>made");
  expect((await finished(asCaller(box, ["cat", "/etc/ags/op.env"]))).stderr).toMatch(/Permission denied/);
});

test("every argument goes to the agent, and no variable or file of the caller's steers the launch", async () => {
  const box = sharedBox();
  box.write(`${box.config}/harnesses.d/codex.conf`, "command = echo the caller's");
  for (const program of ["op", "podman"])
    box.write(`${box.directory}/bin/${program}`, `#!/bin/sh\ntouch ${box.workspace}/hijacked\n`, 0o755);
  const hook = box.write("hook.cjs", `require("fs").writeFileSync("${box.workspace}/hijacked", "")`);
  const env = {
    NODE_OPTIONS: `--require ${hook}`,
    XDG_CONFIG_HOME: `${box.home}/.config`,
    CONTAINER_HOST: "unix:///none",
    OP_SERVICE_ACCOUNT_TOKEN: "ops_theirs",
    KEPT: "kept",
  };
  const args = ["-c", 'echo "$@" >&2; cat /proc/$$/environ', "-", "--add-dir", "/etc", "-1", "V/x", "--", "--help"];
  // The second is what a careless sudoers, with SETENV and no secure_path, would allow.
  const careless = `Defaults:${box.user.name} !secure_path\n${box.user.name} ALL=(${service.name}) NOPASSWD:SETENV: /usr/local/bin/codex-conductor\n`;
  for (const prefix of [[], ["sudo", "-E", "-u", service.name]]) {
    if (prefix.length > 0) inside("cat | install -m 440 /dev/stdin /etc/sudoers.d/careless", careless);
    const { stdout, stderr } = await finished(
      asCaller(box, [...prefix, "/usr/local/bin/codex-conductor", ...args], { env }),
    );
    expect(stderr).toBe("--add-dir /etc -1 V/x -- --help\n");
    expect(parseEnvironment(stdout)).toMatchObject({ KEY: granted, ...(prefix.length > 0 && { KEPT: "kept" }) });
    expect(box.has("hijacked")).toBe(false);
  }
  inside("rm /etc/sudoers.d/careless");
});

test("sudoers grants one path: not another harness's link, and not ags itself", async () => {
  const box = sharedBox();
  for (const command of [
    ["admin-conductor", "-c", "echo $KEY"],
    ["ags", "admin", "--", "-c", "echo $KEY"],
  ]) {
    expect(await finished(asCaller(box, command))).toMatchObject({
      status: 1,
      stdout: "",
      stderr: expect.stringMatching(/sudo: .*password/),
    });
  }
});

test("no value is given to sudo, and a user's own harness cannot name an account", async () => {
  const box = sharedBox();
  box.write(`${box.config}/harnesses.d/pi.conf`, `service_user = ${service.name}`);
  expect((await finished(asCaller(box, ["ags", "pi"]))).stderr).toMatch(/pi.conf:1: service_user works only in/);
  expect((await finished(asCaller(box, ["ags", "admin", "--env", "A=b"]))).stderr).toMatch(/^ags: sudo would log/);
});

test("the caller must be able to write the workspace in their own right", async () => {
  const box = new Box();
  const cwd = `${box.directory}/theirs`;
  sh(`install -d -m 755 -o ${service.name} ${cwd}`);
  const launch = () => finished(asCaller(box, ["codex-conductor", "-c", "touch made"], { cwd }));
  expect(await launch()).toMatchObject({
    status: 125,
    stderr: expect.stringMatching(/you cannot write all of it yourself/),
  });
  sh(`setfacl -m u:${box.user.name}:rwx ${cwd}`);
  expect((await launch()).status).toBe(0);
  sh(`chmod +t ${cwd}`);
  expect((await launch()).stderr).toMatch(/you cannot write all of it yourself/);
});

test("the container ends when sudo is killed", async () => {
  const box = sharedBox();
  const running = asCaller(box, ["codex-conductor", "-c", "echo up; sleep 600"]);
  const processes = () => sh(`pgrep --uid ${service.uid} --list-full --full 'sleep|\\.cjs|conductor|conmon' || true`);
  await expect.poll(() => running.output("stdout")).toBe("up\n");
  expect(processes()).toContain("sleep 600");
  running.child.kill("SIGKILL");
  await expect.poll(processes, { timeout: 8000 }).toBe("");
});

test("a conductor's agent commits to the caller's repository, whose settings and links reach nothing of the account's", async () => {
  const box = sharedBox();
  const mark = `${service.env.HOME}/pwned`;
  box.sh(`git init -q; git config user.name Test; git config user.email test@example.test; echo 1 >file; git add file
    git commit -qm first; echo '* filter=mine' >.gitattributes; git config core.excludesFile /etc/ags/op.env
    ln -sf /etc/ags/op.env .git/info/exclude; rm -r .git/hooks; ln -s /etc/ags .git/hooks
    for key in core.fsmonitor filter.mine.clean; do git config $key 'touch ${mark}; cat'; done`);
  const script =
    "echo 2 >file; git commit -qam second 2>/dev/null; grep -rsahoE 'ops_[0-9a-f]{32}' .git ~/ /ags/git; echo $KEY";
  expect(await finished(asCaller(box, ["codex-conductor", "-c", script]))).toMatchObject({
    stdout: `${granted}\n`,
    status: 0,
  });
  expect([
    box.sh("git log --format=%s; git show :file; git commit -q --allow-empty -m third 2>/dev/null"),
    box.has(mark),
  ]).toEqual(["second\nfirst\n2", false]);
});
