import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  chmodSync,
  chownSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, resolve } from "node:path";
import { expect, inject, onTestFinished, vi } from "vitest";
import { descriptorsHolding, filesHolding, processesHolding } from "../../src/demo/search.ts";
import { SYSTEM_PATH, sh, unique } from "./machine.ts";

export const suite = inject("suite");
export const USERS = [suite.rootless, suite.root];
export const TEST_CA = `${suite.directory}/tls/ca.pem`;
export const canary = (prefix = "canary-") => prefix + randomBytes(16).toString("hex");

/** An item in op's own shape. `fields` is an object of labels and values, or a list of whole fields. */
export function item(name, fields, more = {}) {
  const [vault, title] = name.split(/\/(.*)/s);
  const listed = Array.isArray(fields)
    ? fields
    : Object.entries(fields).map(([label, value]) => ({ id: unique("f"), type: "CONCEALED", label, value }));
  const text = listed.some((field) => field.purpose === "NOTES")
    ? []
    : [{ id: "notesPlain", type: "STRING", purpose: "NOTES", label: "notesPlain" }];
  return {
    id: randomBytes(13).toString("hex"),
    title,
    vault: { id: `id-of-${vault}`, name: vault },
    category: "SECURE_NOTE",
    fields: [...text, ...listed],
    ...more,
  };
}

/** One test's own home, workspace and vault, removed when the test ends. */
export class Box {
  #children = [];

  constructor(user = suite.rootless) {
    this.user = user;
    this.directory = `${suite.directory}/boxes/${unique("")}`;
    this.home = `${this.directory}/home`;
    this.workspace = `${this.directory}/project`;
    this.config = `${this.home}/.config/ags`;
    for (const path of [
      this.workspace,
      this.config,
      `${this.directory}/op-stand-in`,
      `${this.directory}/run`,
      `${this.directory}/bin`,
    ])
      this.mkdir(path);
    copyFileSync(`${import.meta.dirname}/op.cjs`, `${this.directory}/bin/op`);
    this.write(`${this.directory}/bin/package.json`, '{ "type": "commonjs" }');
    this.env = {
      XDG_RUNTIME_DIR: `${this.directory}/run`,
      ...user.env,
      HOME: this.home,
      PATH: `${this.directory}/bin:${suite.directory}/prefix/bin:${user.env.PATH ?? SYSTEM_PATH}`,
      LANG: "C.UTF-8",
      NODE_EXTRA_CA_CERTS: TEST_CA,
      npm_config_registry: "https://npm.example.test/",
    };
    this.vault([]);
    this.policy();
    onTestFinished(() => this.#remove());
  }

  mkdir(path) {
    const full = resolve(this.workspace, path);
    if (existsSync(full)) return full;
    this.mkdir(dirname(full));
    mkdirSync(full);
    chownSync(full, this.user.uid, this.user.gid);
    return full;
  }

  write(path, content, mode = 0o644) {
    const full = resolve(this.workspace, path);
    this.mkdir(dirname(full));
    writeFileSync(full, content);
    chownSync(full, this.user.uid, this.user.gid);
    chmodSync(full, mode);
    return full;
  }

  read(path) {
    return readFileSync(resolve(this.workspace, path), "utf8");
  }

  has(path) {
    return existsSync(resolve(this.workspace, path));
  }

  vault(items, behaviour = {}) {
    this.write(
      `${this.directory}/op-stand-in/vault`,
      Buffer.from(JSON.stringify({ items, ...behaviour })).toString("hex"),
    );
    return this;
  }

  /** Every host is dialled at `port` on this machine, so no test can reach a real one. */
  policy({ port = 1, allow = [], rules = [] } = {}) {
    const everywhere = ["com", "org", "io", "ai", "test"].map((domain) => ({
      host: `*.${domain}`,
      upstream: `127.0.0.1:${port}`,
    }));
    this.write(`${this.config}/policy.json`, JSON.stringify({ allow, rules: [...everywhere, ...rules] }, null, 1));
    return this;
  }

  /** An environment in which Podman has these `[containers]` settings too. */
  podmanSettings(text) {
    const base = this.env.CONTAINERS_CONF ? this.read(this.env.CONTAINERS_CONF) : "[containers]";
    return { CONTAINERS_CONF: this.write(`${this.home}/containers.conf`, `${base}\n${text}\n`) };
  }

  opLog(event = "start") {
    const path = `${this.directory}/op-stand-in/log`;
    const entries = existsSync(path)
      ? this.read(path)
          .trim()
          .split("\n")
          .map((line) => JSON.parse(line))
      : [];
    return entries.filter((entry) => entry.event === event);
  }

  options({ env = {}, cwd = this.workspace, uid = this.user.uid } = {}) {
    return { uid, gid: this.user.gid, cwd, env: { ...this.env, ...env } };
  }

  /** A command on the host, as the user. */
  sh(script, options) {
    return sh(script, this.options(options));
  }

  spawn(program, args, options = {}) {
    // In its own session, it has no terminal even when the tests do.
    const child = spawn(program, args, { ...this.options(options), detached: true });
    const chunks = { stdout: [], stderr: [] };
    for (const name of Object.keys(chunks)) child[name].on("data", (chunk) => chunks[name].push(chunk));
    child.stdin.on("error", () => {});
    const output = (name) => Buffer.concat(chunks[name]).toString();
    const done = once(child, "close").then(([status, signal]) => ({
      status,
      signal,
      stdout: output("stdout"),
      stderr: output("stderr"),
      bytes: Buffer.concat(chunks.stdout),
    }));
    this.#children.push({ child, done });
    return { child, done, output };
  }

  ags(args, options = {}) {
    const { child, done } = this.spawn(options.program ?? suite.ags, args, options);
    child.stdin.end(options.input);
    return done;
  }

  shell(flags, script, options) {
    return this.ags([options?.agent ?? "shell", ...flags, "--", "-c", script], options);
  }

  /** The script's output, which must come from a launch that succeeded. */
  async output(flags, script, options) {
    const { status, stdout, stderr } = await this.shell(flags, script, options);
    expect(status, `${stdout}\n${stderr}`).toBe(0);
    return stdout.trim();
  }

  /** The environment that the agent was started with. */
  async variables(flags, options) {
    return parseEnvironment(await this.output(flags, "cat /proc/$$/environ", options));
  }

  /** A shell agent that stays, and runs one script after another. */
  async start(flags = [], options = {}) {
    const name = unique("run-");
    const running = this.spawn(suite.ags, [options.agent ?? "shell", ...flags, "--name", name], options);
    let seen = 0;
    const run = async (script) => {
      const marker = unique("done-");
      running.child.stdin.write(`{ ${script}\n} 2>&1 </dev/null; echo ${marker}\n`);
      const ended = running.done.then(({ stderr }) => Promise.reject(new Error(`the run ended: ${stderr}`)));
      while (!running.output("stdout").includes(marker))
        await Promise.race([once(running.child.stdout, "data"), ended]);
      const text = running.output("stdout");
      const answer = text.slice(seen, text.indexOf(marker));
      seen = text.indexOf(marker) + marker.length;
      return answer.trim();
    };
    await run("true");
    const end = () => running.child.stdin.end() && running.done;
    const helper = (program) => Number(sh(`pgrep --parent ${running.child.pid} --full '${program}'`));
    return { ...running, name, run, end, helper };
  }

  podman(args) {
    return this.sh(`podman ${args}`, { cwd: "/" });
  }

  /** Whatever of ags's is still there: containers, run directories and processes. */
  leftovers() {
    const runs = sh(`ls ${this.env.XDG_RUNTIME_DIR}/ags 2>/dev/null || true`);
    const programs = `${suite.directory}/[p]refix|${this.directory}/[b]in|[c]onmon .* -n ags-|^runc [i]nit`;
    const processes = sh(`pgrep --full --list-full '${programs}' || true`);
    return [this.podman("ps --all --format '{{.Names}}' --filter name=^ags-"), runs, processes]
      .filter(Boolean)
      .join("\n");
  }

  /** Every place outside a process's own memory and environment where `value` can be found. */
  placesHolding(value) {
    const storage = this.env.CONTAINERS_STORAGE_CONF?.replace("/storage.conf", "");
    const [graphRoot, runRoot] = storage
      ? [`${storage}/storage`, `${storage}/run/containers`]
      : ["/var/lib/containers/storage", "/run/containers"];
    expect(existsSync(`${graphRoot}/overlay-containers`) && existsSync(runRoot)).toBe(true);
    const containers = this.podman("ps --all --quiet").split("\n").filter(Boolean);
    const inspected = containers.map((id) => this.podman(`inspect ${id}`));
    const written = inspected.map((json) => JSON.parse(json)[0].GraphDriver.Data.UpperDir);
    const podmanState = ["libpod", "db.sql", "overlay-containers"].map((name) => `${graphRoot}/${name}`);
    return [
      ...processesHolding(value, "cmdline").map((pid) => `argv of ${pid}`),
      ...descriptorsHolding(value),
      ...inspected.filter((json) => json.includes(value)).map(() => "podman inspect"),
      ...filesHolding(value, [
        this.directory,
        this.env.XDG_RUNTIME_DIR,
        runRoot,
        "/run/libpod",
        "/run/runc",
        ...podmanState,
        ...written,
      ]),
    ];
  }

  async #remove() {
    for (const { child, done } of this.#children) {
      child.stdin.end();
      child.kill("SIGHUP");
      const timer = setTimeout(() => child.kill("SIGKILL"), 10_000);
      await done.finally(() => clearTimeout(timer));
    }
    // A run that began in a terminal is no child of the test's, and needs its home to clean up.
    const records = `grep -lsF '"workspace":"${this.directory}/' ${this.env.XDG_RUNTIME_DIR}/ags/*/run.json || true`;
    // So does Podman, which may still be removing a container.
    const reapers = `pgrep --full '[a]gs-reaper .*${this.directory}/' || true`;
    await vi.waitUntil(() => sh(`${records}; ${reapers}`) === "", { timeout: 20_000 });
    await vi.waitFor(() => rmSync(this.directory, { recursive: true, force: true }));
  }
}

export function parseEnvironment(text) {
  return Object.fromEntries(
    text
      .split("\0")
      .filter(Boolean)
      .map((entry) => entry.split(/=(.*)/s, 2)),
  );
}
