import { describe, expect, test } from "vitest";
import { Box, canary, item, suite, USERS } from "./support/box.ts";
import { newDatabase } from "./support/database.ts";
import { openDesktop, png } from "./support/desktop.ts";
import { ANSWER, mockModels } from "./support/models.ts";
import { openTerminal } from "./support/terminal.ts";

const anthropic = { key: "ANTHROPIC_API_KEY", header: "x-api-key", scheme: "" };
const bearer = { header: "authorization", scheme: "Bearer " };
const AGENTS = [
  {
    name: "pi",
    ...anthropic,
    ask: ["-p"],
    resume: ["--continue", "-p"],
    ready: /claude|anthropic/i,
    login: "auth.openai.com",
  },
  {
    name: "claude",
    ...anthropic,
    ask: ["-p"],
    resume: ["--continue", "-p"],
    ready: /bypass permissions on/,
    login: "platform.claude.com",
  },
  {
    name: "codex",
    key: "OPENAI_API_KEY",
    ...bearer,
    ask: ["exec"],
    resume: ["exec", "resume", "--last"],
    ready: /gpt-/i,
    login: "auth.openai.com",
  },
  {
    name: "gemini",
    key: "GEMINI_API_KEY",
    header: "x-goog-api-key",
    scheme: "",
    ask: ["-p"],
    resume: ["--resume", "latest", "-p"],
    ready: /Type your message/,
    suspend: "C-z C-z",
    login: "oauth2.googleapis.com",
  },
  {
    name: "opencode",
    ...anthropic,
    ask: ["run"],
    resume: ["run", "--continue"],
    ready: /Ask anything/,
    login: "auth.openai.com",
  },
  {
    name: "grok",
    key: "XAI_API_KEY",
    ...bearer,
    ask: ["-p"],
    resume: ["--continue", "-p"],
    ready: /always-approve/i,
    // It keeps running on Ctrl-Z.
    suspend: "",
    login: "auth.x.ai",
  },
].slice(0, process.env.AGS_E2E_AGENTS === "all" ? undefined : 3);

const GATEWAYS = {
  ANTHROPIC_API_KEY: ["ANTHROPIC_BASE_URL", "/own"],
  OPENAI_API_KEY: ["OPENAI_BASE_URL", "/own/v1"],
  GEMINI_API_KEY: ["GOOGLE_GEMINI_BASE_URL", "/own"],
  XAI_API_KEY: ["GROK_XAI_API_BASE_URL", "/own/v1"],
};

async function withModel(user, command) {
  const model = await mockModels(command);
  const box = new Box(user).policy({ port: model.port });
  // An agent is installed on first use, from the real registry. The policy still routes its host to the mock.
  box.env.npm_config_registry = suite.npmRegistry;
  box.sh("git init -q");
  return { box, model };
}

test("two first launches of one agent at once both succeed", async () => {
  const { box } = await withModel(suite.rootless);
  box.podman("rmi --ignore $(podman images --quiet localhost/ags-agent-pi) localhost/none");
  const results = await Promise.all([1, 2].map(() => box.ags(["pi", "--", "--version"])));
  expect(
    results.map(({ status }) => status),
    results[0].stderr,
  ).toEqual([0, 0]);
  expect(results.filter(({ stderr }) => stderr.includes("installing @earendil-works"))).toHaveLength(1);
});

test.each(USERS)("$kind: pi's shell tool reads stacked sets, while its model key is a placeholder", async (user) => {
  const { box, model } = await withModel(user, 'echo "$GREETING $ANTHROPIC_API_KEY $(psql -Atc "select 6 * 7")"');
  box.vault([
    item("Employee/common env vars", { GREETING: "from-the-set", PGHOST: "outdated" }),
    item("ExampleVault/readonly-database", newDatabase()),
  ]);
  const env = { ANTHROPIC_API_KEY: canary("sk-ant-api03-") };
  const result = await box.ags(
    ["--agent", "pi", "-1", "Employee/common env vars", "-1", "ExampleVault/readonly-database", "--", "-p", "hi"],
    { env },
  );
  expect(result).toMatchObject({
    status: 0,
    stderr: "",
    stdout: expect.stringMatching(/from-the-set sk-ant-api03-\w+NotKey 42/),
  });
  expect(model.prompts.map(({ headers }) => headers["x-api-key"])).toEqual(Array(2).fill(env.ANTHROPIC_API_KEY));
});

test.each(USERS)("$kind: Claude Code commits with a set, while the user works in the repository", async (user) => {
  const waitForUser = "until git log -1 --format=%s | grep -q user; do sleep 0.1; done";
  const { box, model } = await withModel(
    user,
    `git commit -q --allow-empty -m "$SUBJECT"; ${waitForUser}; git log --format=%s`,
  );
  box.vault([item("Team/notes", { SUBJECT: "from-the-set" })]);
  box.sh("git config user.name Test; git config user.email test@example.test");
  const running = box.ags(["claude", "--yolo", "-1", "Team/notes", "--", "-p", "hi"], {
    env: { ANTHROPIC_API_KEY: canary() },
  });
  await expect
    .poll(() => box.sh("git log --format=%s 2>&1; ls .git | grep lock; true"), { timeout: 150_000 })
    .toBe("from-the-set");
  box.sh("git commit -q --allow-empty -m user");
  expect(await running).toMatchObject({ status: 0, stdout: expect.stringContaining("user\\nfrom-the-set") });
  expect(model.prompts.length).toBeGreaterThan(1);
});

test.each(USERS)("$kind: Codex runs a command without --yolo", async (user) => {
  const { box } = await withModel(user, "echo $((6 * 7))-was-run");
  const { stdout, stderr } = await box.ags(["codex", "--", "exec", "hi"], { env: { OPENAI_API_KEY: canary() } });
  expect(stdout, stderr).toContain("42-was-run");
});

describe.each(AGENTS)("$name", ({ name, key, header, scheme, ask, resume, ready, login, suspend = "C-z" }) => {
  const env = { [key]: canary() };

  test("completes a prompt with --yolo as root, resumes it, runs twice at once, and never has the key", async () => {
    const { box, model } = await withModel(suite.root);
    const launch = (...args) => box.ags([name, "--yolo", "--", ...args], { env });
    await launch(...ask, "remember-this-word");
    await launch(...resume, "and now?");
    expect(model.prompts.map(({ body }) => JSON.stringify(body))).toContainEqual(
      expect.stringMatching(/remember-this-word.*and now\?/),
    );
    for (const result of await Promise.all([1, 2].map(() => launch(...ask, "hi")))) {
      expect(result, result.stderr).toMatchObject({ status: 0, stdout: expect.stringContaining(ANSWER) });
    }
    expect(new Set(model.prompts.map(({ headers }) => headers[header]))).toEqual(new Set([scheme + env[key]]));
    expect(box.placesHolding(env[key])).toEqual([]);
  });

  test("sends its prompt and the key to the caller's gateway, for that run alone", async () => {
    const { box, model } = await withModel(suite.root);
    const [variable, path] = GATEWAYS[key];
    await box.ags([name, "--yolo", "--", ...ask, "hi"], {
      env: { ...env, [variable]: `https://gateway.example.test${path}` },
    });
    const seen = model.prompts
      .splice(0)
      .map(({ headers, path }) => `${headers.host}${path.slice(0, 7)} ${headers[header]}`);
    expect(new Set(seen)).toEqual(new Set([`gateway.example.test/own/v1 ${scheme}${env[key]}`]));
    await box.ags([name, "--yolo", "--", ...ask, "hi"], { env });
    expect(model.prompts[0].headers.host).not.toBe("gateway.example.test");
  });

  test.runIf(["pi", "claude", "codex"].includes(name))(
    "stops with its pipeline, waits for fg after &, and ends with its terminal",
    async () => {
      const { box } = await withModel(suite.root, "touch waiting; until [ -e go ]; do sleep 0.1; done; touch went");
      const terminal = openTerminal(box, { env });
      terminal.enter(`set -b; clear; ags ${name} --yolo -- ${ask.join(" ")} hi </dev/null | tee log`);
      await expect.poll(() => box.has("waiting"), { timeout: 60_000 }).toBe(true);
      terminal.press("C-z");
      await terminal.shows(/Stopped.*\nhost\$$/);
      box.write("go", "");
      await new Promise((resolve) => setTimeout(resolve, 700));
      expect(box.has("went")).toBe(false);
      terminal.enter("fg; echo ended-$?");
      await terminal.shows(/ended-0/);
      expect(box.read("log")).toContain(ANSWER);

      terminal.enter(`clear; ags ${name} --yolo &`);
      await terminal.shows(/Stopped/);
      terminal.enter("fg");
      await terminal.shows(ready);
      terminal.close();
      await expect.poll(() => box.leftovers()).toBe("");
    },
  );

  test("may post to its login host, which the shell may not", async () => {
    const { box, model } = await withModel(suite.root);
    box.write(`${box.config}/harnesses.d/poster.conf`, `agent = ${name}\ncommand = bash`);
    for (const agent of ["poster", "shell"])
      await box.output([], `curl -s -d code https://${login}/${agent}`, { agent });
    expect(model.requests.map(({ url }) => url)).toEqual(["/poster"]);
  });

  test("reaches its prompt from a fresh home, rootless, survives Ctrl-Z, takes a pasted image, and answers", async () => {
    const { box, model } = await withModel(suite.rootless);
    const { DISPLAY, copy } = await openDesktop();
    const terminal = openTerminal(box, { env: { ...env, DISPLAY } });
    terminal.enter(`clear; ags ${name} --yolo`);
    await terminal.shows(ready, 150_000);
    await new Promise((resolve) => setTimeout(resolve, 2000));
    expect(terminal.screen()).not.toMatch(/\d warning/);
    const stop = async () => {
      for (const key of suspend.split(" ")) {
        terminal.press(key);
        await new Promise((resolve) => setTimeout(resolve, 300));
      }
    };
    if (suspend) {
      await stop();
      await terminal.shows(/Stopped.*\nhost\$/);
      terminal.enter("clear; set -b; bg");
      await terminal.shows(/&\n.*Stopped/s);
      terminal.enter("clear; echo host-$((6 * 7))");
      await terminal.shows(/^host-42$/m);
      terminal.enter("fg");
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
    await copy("image/png", png());
    terminal.press("C-v");
    await terminal.shows(/image.#?1/i);
    terminal.type(" hi");
    await terminal.shows(/\bhi\b/);
    await new Promise((resolve) => setTimeout(resolve, 500));
    terminal.press("Enter");
    if (name === "gemini") await terminal.shows(/allow this read/).then(() => terminal.press("Enter"));
    await terminal.shows(ANSWER);
    // pi passes on the path, for its model to read. So does Gemini CLI, even for an image in the workspace.
    const image = ["pi", "gemini"].includes(name)
      ? "/ags/clipboard/image-1.png"
      : png().toString("base64").slice(0, 12);
    expect(JSON.stringify(model.prompts.map(({ body }) => body))).toContain(image);

    expect((await box.ags(["proxy", "status"])).stdout.replace(/.*\nRefused/s, "")).toBe("\n  none\n");
    // Gemini CLI takes Ctrl-Z for undo once something has been typed.
    if (suspend === "C-z") {
      await stop();
      await terminal.shows(/Stopped.*\nhost\$\s*$/);
      terminal.enter("kill %1");
    } else await box.ags(["stop", JSON.parse((await box.ags(["ps", "--json"])).stdout)[0].name]);
    await expect.poll(() => box.leftovers()).toBe("");
  });
});

test.each(AGENTS.filter(({ name }) => name === "pi" || name === "opencode"))(
  "$name also works with Google's key, through a gateway",
  async ({ name, ask }) => {
    const { box, model } = await withModel(suite.root);
    const env = { GEMINI_API_KEY: canary(), GOOGLE_GEMINI_BASE_URL: "https://gateway.example.test/own" };
    expect((await box.ags([name, "--", ...ask, "hi"], { env })).stdout).toContain(ANSWER);
    expect(model.prompts[0]).toMatchObject({
      path: expect.stringMatching(/^\/own\/v1beta\/models\//),
      headers: { host: "gateway.example.test", "x-goog-api-key": env.GEMINI_API_KEY },
    });
  },
);

test("package caches persist for one agent and workspace", async () => {
  const box = new Box();
  box.write(`${box.config}/harnesses.d/other.conf`, "agent = shell");
  const look = (options) =>
    box.output([], "ls $(npm config get cache)/kept $PIP_CACHE_DIR/kept 2>/dev/null | wc -l", options);
  await box.output([], "mkdir -p $(npm config get cache)/kept $(pip cache dir)/kept");
  expect([
    await look(),
    await look({ agent: "other" }),
    await look({ cwd: box.mkdir(`${box.directory}/second`) }),
  ]).toEqual(["3", "0", "0"]);
});
