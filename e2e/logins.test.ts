// Subscription logins, with the real agents against a local provider. No real provider is ever asked.
import { existsSync, statSync } from "node:fs";
import { createServer } from "node:net";
import { dirname } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { filesHolding } from "../src/demo/search.ts";
import { Box, suite } from "./support/box.ts";
import { sh } from "./support/machine.ts";
import { ANSWER } from "./support/models.ts";
import { ACCOUNT, Provider } from "./support/oauth.ts";
import { olderBuild } from "./support/older-build.ts";
import { openTerminal } from "./support/terminal.ts";

const ALL = process.env.AGS_E2E_AGENTS === "all";
const CODEX_ASK = ["exec", "--skip-git-repo-check"];

async function withProvider(user = suite.root) {
  const provider = await Provider.start();
  const box = new Box(user).policy({ port: provider.port });
  box.env.npm_config_registry = suite.npmRegistry;
  const data = `${box.home}/.local/share/ags`;
  return { box, provider, data, second: box.mkdir(`${box.directory}/second`) };
}

/** Runs a login command in a terminal, and plays the user and the browser. */
async function logIn(box, provider, command) {
  const terminal = openTerminal(box);
  terminal.resize(1000, 60);
  terminal.enter(`clear; ${command}; echo "status $?"`);
  const [menu, address, ended] = [/◆ +Login method/, /https:\/\/\S+\/(authorize|auth)\?\S+/, /status \d/];
  const showsAny = (...patterns) => terminal.shows(new RegExp(patterns.map(({ source }) => source).join("|")));
  await showsAny(menu, address, ended);
  if (menu.test(terminal.screen())) terminal.press("Enter");
  await showsAny(address, ended);
  if (address.test(terminal.screen())) {
    // A person takes longer to agree than ags takes to publish the port.
    await new Promise((resolve) => setTimeout(resolve, 1000));
    await callBack(provider.authorize(address.exec(terminal.screen())[0]), terminal);
  }
  await showsAny(ended);
  expect(terminal.screen()).toContain("status 0");
  return terminal;
}

/** The browser stays on this machine. Where the provider would show a code, the user pastes it. */
async function callBack(next, terminal) {
  const { code, state } = Object.fromEntries(next.searchParams);
  if (next.host === "platform.claude.com") return terminal.enter(`${code}#${state}`);
  if (next.host === "codeassist.google.com") {
    terminal.enter(code);
    await terminal.shows(/Type your message/);
    terminal.type("/quit");
    await terminal.shows(/Exit the cli/i);
    return terminal.press("Enter");
  }
  expect(next.hostname).toMatch(/^(localhost|127\.0\.0\.1)$/);
  const location = (await fetch(next, { redirect: "manual" })).headers.get("location");
  if (location?.startsWith(`${next.origin}/`)) await fetch(location, { redirect: "manual" });
}

/** Time passes, for the provider and for the host's file. */
function expire(box, provider, file) {
  provider.expire();
  box.write(
    file,
    JSON.stringify({ ...JSON.parse(box.read(file)), issued: Date.now() - 3_600_000, expires: Date.now() - 1 }),
    0o600,
  );
}

async function expectAnswer(running) {
  const { status, stdout, stderr } = await running;
  expect({ status, stdout }, stderr).toMatchObject({ status: 0, stdout: expect.stringContaining(ANSWER) });
  return stderr;
}

const filesWithTokens = (box, provider) => [
  ...new Set(provider.tokens.flatMap((token) => filesHolding(token, [box.directory]))),
];
const homeFile = (data, path) => sh(`ls ${data}/workspaces/*/project-*/home/${path}`);

test("Codex logs in by browser once, for every workspace and for lockdown, refreshes once for eight runs, and logs out", async () => {
  const { box, provider, data, second } = await withProvider();
  const file = `${data}/logins/codex/openai.json`;
  const ask = (flags = [], cwd = box.workspace) => box.ags(["codex", ...flags, "--", ...CODEX_ASK, "hi"], { cwd });
  expect((await logIn(box, provider, "ags login codex")).screen()).toContain("codex is logged in, in every workspace");
  expect(provider.grants.map(({ grant_type }) => grant_type)).toEqual(["authorization_code"]);
  expect(statSync(file).mode & 0o777).toBe(0o600);

  await Promise.all([ask(), ask([], second), ask(["--lockdown"])].map(expectAnswer));
  const sent = () =>
    provider.prompts
      .splice(0)
      .map(({ headers }) => `${headers.host} ${headers["chatgpt-account-id"]} ${headers.authorization}`);
  expect(sent()).toEqual(Array(3).fill(`chatgpt.com ${ACCOUNT} Bearer ${provider.latest.access_token}`));

  expire(box, provider, file);
  // The answer is held back, so that the other runs find the token expired too.
  provider.onRotated = (answer) => new Promise((resolve) => setTimeout(resolve, 3000, answer));
  await Promise.all(Array.from({ length: 8 }, (_, index) => expectAnswer(ask([], index % 2 ? second : box.workspace))));
  expect([provider.refreshes, provider.reuses]).toEqual([1, 0]);
  expect(sent()).toEqual(Array(8).fill(`chatgpt.com ${ACCOUNT} Bearer ${provider.latest.access_token}`));
  expect(filesWithTokens(box, provider)).toEqual([file]);

  const again = box.spawn(suite.ags, ["login", "codex"]);
  await expect.poll(() => again.output("stderr")).toMatch(/authorize/);
  again.child.kill("SIGTERM");
  await again.done;
  expect(filesWithTokens(box, provider), "a login that is given up").toEqual([file]);

  expect((await box.ags(["logout", "codex"])).stdout).toBe("codex is logged out.\n");
  expect(filesWithTokens(box, provider)).toEqual([]);
  expect(await box.ags(["codex", "--", "login", "status"])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("Not logged in"),
  });
  expect((await box.ags(["logout", "codex"])).stdout).toBe("codex was not logged in.\n");
});

test("a login says so if the host's callback port is taken, and one that is given up leaves nothing", async () => {
  const { box, data } = await withProvider();
  // Codex fixes this port.
  const taken = createServer().listen(1455, "127.0.0.1");
  onTestFinished(() => new Promise((resolve) => taken.close(resolve)));
  const terminal = openTerminal(box, { env: { TMPDIR: box.mkdir("tmp") } });
  terminal.enter('ags login codex; echo "status $?"');
  await terminal.shows(/port 1455 is in use on the host/);
  expect(box.sh("ls tmp")).toContain("ags-login-");
  terminal.press("C-c");
  await terminal.shows(/host\$ *$/);
  expect(terminal.screen()).not.toContain("is logged in");
  expect(box.sh(`find tmp ${data} -name 'ags-login-*' -o -name openai.json`)).toBe("");
});

describe("with curl in the place of Codex", () => {
  const agent = "curl";
  const TOKEN = "https://auth.openai.com/oauth/token";
  const curl = (args) => `curl -s -w ' %{http_code}\\n' ${args}`;
  const held = (field) => `$(sed -n 's/.*"${field}": "\\(.*\\)".*/\\1/p' ~/.codex/auth.json)`;
  const api = (path, more = "", token = held("access_token")) =>
    curl(`-H "Authorization: Bearer ${token}" ${more} https://chatgpt.com${path}`);
  const ECHO = api("/backend-api/echo");
  const REFRESH = curl(`-d grant_type=refresh_token -d refresh_token=${held("refresh_token")} ${TOKEN}`);
  const exchange = (provider) =>
    curl(`-d grant_type=authorization_code -d client_id=client -d code=${provider.code()} ${TOKEN}`);

  async function loggedIn(user) {
    const world = await withProvider(user);
    const { box, provider, data } = world;
    box.write(`${box.config}/harnesses.d/${agent}.conf`, "agent = codex\ncommand = bash");
    const { access_token: access, refresh_token: refresh, id_token: id } = provider.issue();
    const login = {
      version: 1,
      access,
      refresh,
      id,
      clientId: "client",
      issued: Date.now() - 60_000,
      expires: Date.now() + 3_600_000,
    };
    return { ...world, file: box.write(`${data}/logins/${agent}/openai.json`, JSON.stringify(login), 0o600) };
  }

  test("rootless: a token that is echoed is masked, and none is in the container, before or after a refresh", async () => {
    const { box, provider, file } = await loggedIn(suite.rootless);
    const run = await box.start([], { agent });
    const seen = [await run.run(ECHO)];
    expire(box, provider, file);
    seen.push(await run.run(ECHO), await run.run(REFRESH));
    for (const answer of seen) expect(answer).toMatch(/ 200$/);
    expect(provider.requests.flatMap(({ headers }) => headers.authorization ?? [])).toEqual(
      provider.issued.map(({ access_token }) => `Bearer ${access_token}`),
    );
    seen.push(await run.run("cat ~/.codex/auth.json /proc/[0-9]*/environ"));
    expect(provider.tokens.filter((token) => seen.join().includes(token.slice(-32)))).toEqual([]);
    expect(box.placesHolding(provider.latest.access_token)).toEqual([file]);
    const mounting = await box.shell(["-d", dirname(file)], "true", { agent });
    expect(mounting).toMatchObject({ status: 125, stderr: expect.stringMatching(/ags's/) });
  });

  test("a failure that passes logs nobody out, and a login that has ended says what to run", async () => {
    const { box, provider, file } = await loggedIn();
    const run = await box.start([], { agent });
    expect(await run.run(ECHO)).toMatch(/ 200$/);
    expire(box, provider, file);
    const before = box.read(file);
    const failures = [
      (response) => response.writeHead(500).end(),
      (response) => response.writeHead(429).end("{}"),
      (response) => response.writeHead(401).end("<html>"),
      (response) => response.destroy(),
    ];
    for (const fail of failures) {
      provider.intercept = async (_request, response) => Boolean(fail(response));
      expect(await run.run(ECHO)).toMatch(/it is kept.*503$/s);
    }
    expect(box.read(file)).toBe(before);
    provider.intercept = async () => false;
    expect(await run.run(ECHO)).toMatch(/ 200$/);

    expire(box, provider, file);
    provider.intercept = async (_request, response) =>
      Boolean(response.writeHead(400).end('{"error":"invalid_grant"}'));
    expect(await run.run(ECHO)).toMatch(/ags login.*401$/s);
  });

  test("a token that the provider ends early is refreshed when the agent asks, once", async () => {
    const { box, provider } = await loggedIn();
    provider.expire();
    const statuses = await box.output([], [ECHO, REFRESH, ECHO, REFRESH].join("\n"), { agent });
    expect(statuses.match(/\d+$/gm)).toEqual(["401", "200", "200", "200"]);
    expect(provider.refreshes).toBe(1);
  });

  test("killing the run and its broker in mid-refresh loses no login", async () => {
    const { box, provider, file } = await loggedIn();
    const run = await box.start([], { agent });
    expire(box, provider, file);
    provider.onRotated = async (answer) => {
      for (const pid of [run.helper("broke[r]"), -run.child.pid]) process.kill(pid, "SIGKILL");
      await new Promise((resolve) => setTimeout(resolve, 500));
      return answer;
    };
    run.child.stdin.write(`${ECHO}\n`);
    expect((await run.done).signal).toBe("SIGKILL");
    expect(await box.output([], ECHO, { agent })).toMatch(/ 200$/);
    expect([provider.refreshes, provider.reuses]).toEqual([1, 0]);
    expect(box.read(file)).toContain(provider.latest.refresh_token);
  });

  test("a login that is made during a refresh is not overwritten by it", async () => {
    const { box, provider, data } = await loggedIn();
    const run = await box.start([], { agent });
    await run.run(exchange(provider));
    const file = sh(`ls ${data}/workspaces/${agent}/*/logins/openai.json`);
    expire(box, provider, file);
    provider.onRotated = async (answer) => {
      await box.output([], exchange(provider), { agent });
      return answer;
    };
    expect(await run.run(ECHO)).toMatch(/ 200$/);
    expect(provider.grants.map(({ grant_type }) => grant_type).slice(1)).toEqual([
      "refresh_token",
      "authorization_code",
    ]);
    expect(box.read(file)).toContain(provider.latest.refresh_token);
  });

  test("calls that mint a key, other grants, and other paths are refused before the provider hears of them", async () => {
    const { box, provider } = await loggedIn();
    const trade = `-d grant_type=urn:ietf:params:oauth:grant-type:token-exchange -d subject_token=${held("id_token")}`;
    const refused = [
      curl(`${trade} ${TOKEN}`),
      curl(`${trade} '${TOKEN}?again'`),
      curl(`-d grant_type=client_credentials ${TOKEN}`),
      api("/backend-api/api_keys", "-d {}"),
      api("/backend-api/api%5Fkeys", "-d {}"),
      api("/api/auth/session"),
    ];
    const statuses = await box.output([], [...refused, ECHO].join("\n"), { agent });
    expect(statuses.match(/ \d+$/gm)).toEqual([...refused.map(() => " 403"), " 200"]);
    expect(provider.requests.map(({ url }) => url)).toEqual(["/backend-api/echo"]);
  });

  test("an answer of an unknown shape reaches neither the agent nor the store, but its refresh token is kept", async () => {
    const { box, provider, file } = await loggedIn();
    const run = await box.start([], { agent });
    provider.intercept = async (_request, response) =>
      Boolean(response.end(JSON.stringify({ session: provider.issue() })));
    for (const script of [exchange(provider), curl("-d x https://auth.openai.com/new/endpoint")])
      expect(await run.run(script)).toMatch(/^\{"error":"server_error".*unknown shape.* 502$/);
    expect(provider.issued).toHaveLength(3);
    expect(filesWithTokens(box, provider)).toEqual([file]);

    provider.intercept = async () => false;
    provider.onRotated = async ({ access_token, refresh_token }) => ({ access: access_token, refresh_token });
    expire(box, provider, file);
    expect(await run.run(ECHO)).toMatch(/ 503$/);
    provider.onRotated = async (answer) => answer;
    expect(await run.run(ECHO)).toMatch(/ 200$/);
    expect(provider.reuses).toBe(0);
  });

  test("a login inside an ordinary run serves that workspace alone, and none can be made under lockdown", async () => {
    const { box, provider, second } = await loggedIn();
    expect(await box.output([], exchange(provider), { agent })).toMatch(/"access_token".* 200$/);
    const [shared, own] = provider.issued.map(({ access_token }) => `Bearer ${access_token}`);
    await box.output([], ECHO, { agent });
    await box.output([], ECHO, { agent, cwd: second });
    expect(await box.output(["--lockdown"], `${exchange(provider)}; ${ECHO}`, { agent })).toMatch(/ 403\n.* 200$/);
    expect(provider.requests.flatMap(({ headers }) => headers.authorization ?? [])).toEqual([own, shared, shared]);
    expect(filesWithTokens(box, provider)).toHaveLength(2);
    expect((await box.ags(["login", agent, "--", "--version"])).stderr).toContain(
      "but for those with a login of their own",
    );
    await box.ags(["logout", agent]);
    expect(filesWithTokens(box, provider)).toEqual([]);
  });
});

/** The keys of a file, at every depth, with the type of each value. */
const shapeOf = (value) =>
  value && typeof value === "object" && !Array.isArray(value)
    ? Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, shapeOf(inner)]))
    : typeof value;

const PI = { name: "pi", path: ".pi/agent/auth.json" };
const OPENCODE = { name: "opencode", path: ".local/share/opencode/auth.json" };
const HELD = [
  { ...PI, held: "openai", args: "", inside: "auth login openai-codex", ask: ["-p"], host: "chatgpt.com" },
  { ...PI, held: "openai-apps", args: "auth login openai", ask: ["-p"], host: "api.openai.com" },
  { ...PI, held: "xai", args: "auth login xai", ask: ["-p"], host: "api.x.ai" },
  { name: "codex", path: ".codex/auth.json", held: "openai", args: "login", ask: CODEX_ASK, host: "chatgpt.com" },
  {
    name: "grok",
    path: ".grok/auth.json",
    held: "xai",
    args: "",
    inside: "login --device-auth",
    ask: ["-p"],
    host: "cli-chat-proxy.grok.com",
  },
  {
    ...OPENCODE,
    held: "openai",
    args: "auth login -p openai -m 'ChatGPT Pro/Plus (browser)'",
    ask: ["run"],
    host: "chatgpt.com",
  },
  { ...OPENCODE, held: "xai", args: "auth login -p xai", ask: ["run", "-m", "xai/grok-4.3"], host: "api.x.ai" },
];

describe.each(HELD.slice(0, ALL ? undefined : 1))(
  "$name with $held",
  ({ name, path, held, args, inside = args, ask, host }) => {
    test("logs in, answers, refreshes and logs out", async () => {
      const { box, provider, data } = await withProvider();
      const file = `${data}/logins/${name}/${held}.json`;
      expect((await logIn(box, provider, `ags login ${name} ${args && `-- ${args}`}`)).screen()).toContain(
        "in every workspace",
      );
      expire(box, provider, file);
      await expectAnswer(box.ags([name, "--", ...ask, "hi"]));
      expect(provider.refreshes).toBe(1);
      expect(provider.prompts.at(-1).headers).toMatchObject({
        host,
        authorization: `Bearer ${provider.latest.access_token}`,
      });
      expect(filesWithTokens(box, provider)).toEqual([file]);
      const written = homeFile(data, path);
      expect(box.read(written)).toContain("NotKey");

      expect((await box.ags(["logout", name])).stdout).toBe(`${name} is logged out.\n`);
      await box.ags([name, "--", "--version"]);
      expect(existsSync(written) ? JSON.parse(box.read(written)) : {}).toEqual({});
      expect(filesWithTokens(box, provider)).toEqual([]);
    });

    test.runIf(ALL)("writes the same fields as ags does, and what it wrote is left alone", async () => {
      const { box, provider, data } = await withProvider();
      await logIn(box, provider, `ags ${name} ${host.match(/x\.ai|grok/) ? "" : "--publish 1455"} -- ${inside}`);
      const written = homeFile(data, path);
      const byAgent = JSON.parse(box.read(written));
      await box.ags([name, "--", "--version"]);
      expect(JSON.parse(box.read(written))).toEqual(byAgent);

      // Codex draws this at random at each login, and works without it.
      delete byAgent.tokens?.login_owner_id;
      box.sh(`rm ${written}`);
      await box.ags([name, "--", "--version"]);
      expect(shapeOf(JSON.parse(box.read(written)))).toEqual(shapeOf(byAgent));
    });
  },
);

/** What the two agents that keep their own login would have written for these tokens. */
const OWN = {
  claude: {
    file: ({ access_token: accessToken, refresh_token: refreshToken }, expiresAt) =>
      JSON.stringify({
        claudeAiOauth: {
          accessToken,
          refreshToken,
          expiresAt,
          scopes: ["user:inference", "user:profile"],
          subscriptionType: "max",
        },
      }),
  },
  gemini: {
    file: (tokens, expiry_date) => JSON.stringify({ ...tokens, expiry_date }),
  },
};

test.runIf(ALL)("rootless: Codex logs in by browser, opens its prompt from a fresh home, and answers", async () => {
  const { box, provider } = await withProvider(suite.rootless);
  const terminal = await logIn(box, provider, "ags login codex");
  terminal.resize(120, 40);
  terminal.enter("clear; ags codex");
  await terminal.shows(/gpt-/i);
  await new Promise((resolve) => setTimeout(resolve, 2000));
  terminal.type("hi");
  await new Promise((resolve) => setTimeout(resolve, 500));
  terminal.press("Enter");
  await terminal.shows(ANSWER);
  await box.ags(["stop", JSON.parse((await box.ags(["ps", "--json"])).stdout)[0].name]);
});

test("Claude refreshes its own login once for two projects at once, and uses it under lockdown", async () => {
  const { box, provider, data, second } = await withProvider();
  const file = box.write(
    `${data}/own-logins/claude/.credentials.json`,
    OWN.claude.file(provider.issue("user:inference user:profile"), 1),
    0o600,
  );
  provider.expire();
  provider.onRotated = (answer) => new Promise((resolve) => setTimeout(resolve, 2000, answer));
  await Promise.all([box.workspace, second].map((cwd) => expectAnswer(box.ags(["claude", "--", "-p", "hi"], { cwd }))));
  expect([provider.refreshes, provider.reuses]).toEqual([1, 0]);

  provider.onRotated = async (answer) => answer;
  provider.expire();
  box.write(file, box.read(file).replace(/"expiresAt":\s*\d+/, '"expiresAt":1'), 0o600);
  await expectAnswer(box.ags(["claude", "--lockdown", "--", "-p", "hi"]));
  expect([provider.refreshes, provider.reuses]).toEqual([2, 0]);
  expect(filesWithTokens(box, provider)).toEqual([file]);
  expect((await box.ags(["logout", "claude"])).stdout).toBe("claude is logged out.\n");
  expect(filesWithTokens(box, provider)).toEqual([]);
});

test.runIf(ALL)(
  "Gemini's own login survives a refresh and serves a second workspace, and an empty one does no harm",
  async () => {
    const { box, provider, data, second } = await withProvider();
    const file = `${data}/own-logins/gemini/oauth_creds.json`;
    const ask = (options) => box.ags(["gemini", "--", "-p", "hi"], options);
    const key = provider.issue().access_token;
    provider.intercept = async ({ headers }) => {
      headers.authorization ??= headers["x-goog-api-key"];
      return false;
    };
    const withKey = await ask({ env: { GEMINI_API_KEY: key }, cwd: box.mkdir(`${box.directory}/third`) });
    expect(withKey.stdout).toContain(ANSWER);
    expect(withKey.stderr).not.toMatch(/credentials|JSON/i);
    expect([box.read(file), provider.prompts[0].headers["x-goog-api-key"]]).toEqual(["", key]);

    box.write(file, OWN.gemini.file(provider.issue(), 1), 0o600);
    provider.expire();
    await expectAnswer(ask());
    await expectAnswer(ask({ cwd: second }));
    expect(provider.refreshes).toBe(1);
    expect(filesHolding(provider.latest.access_token, [box.directory])).toEqual([file]);
  },
);

test.runIf(ALL).each(["claude", "gemini"])("ags login %s takes a pasted code, and serves a workspace", async (name) => {
  const { box, provider, data } = await withProvider();
  expect((await logIn(box, provider, `ags login ${name}`)).screen()).toContain("in every workspace");
  await expectAnswer(box.ags([name, "--", "-p", "hi"]));
  expect(filesWithTokens(box, provider)).toEqual([expect.stringContaining(`${data}/own-logins/${name}/`)]);
});

describe.runIf(ALL)("a home that commit 84d1030 stored", () => {
  const continued = { ask: ["-p"], resume: ["--continue", "-p"] };

  test.each([
    { name: "codex", login: "--publish 1455 -- login", ask: CODEX_ASK, resume: [...CODEX_ASK, "resume", "--last"] },
    { name: "pi", login: "--publish 1455 -- auth login openai-codex", ...continued },
    { name: "grok", login: "-- login --device-auth", ...continued },
    {
      name: "opencode",
      login: "--publish 1455 -- auth login -p openai -m 'ChatGPT Pro/Plus (browser)'",
      ask: ["run"],
      resume: ["run", "--continue"],
    },
    { name: "claude", login: "-- auth login", ...continued },
    { name: "gemini", login: "", ask: ["-p"], resume: ["--resume", "latest", "-p"] },
  ])("$name stays logged in, and --home resumes its history", async ({ name, login, ask, resume }) => {
    const { box, provider, data } = await withProvider();
    const program = olderBuild();
    const home = `${data}/homes/${name}`;
    if (name === "gemini")
      box.write(`${home}/.gemini/settings.json`, '{ "security": { "auth": { "selectedType": "oauth-personal" } } }');
    await logIn(box, provider, `${program} ${name} ${login}`);
    await expectAnswer(box.ags([name, "--", ...ask, "remember-this-word"], { program }));
    expect(filesWithTokens(box, provider)).toContainEqual(expect.stringContaining(home));

    const advice = (stderr) => stderr.split("\n").filter((line) => line.includes("--home"));
    expect(advice(await expectAnswer(box.ags([name, "--", ...ask, "hi"])))).toEqual([
      expect.stringContaining(`ags ${name} --home ${name}`),
    ]);
    // Codex has also made an API key, so its whole file is kept beside the login.
    const inStore = Array(name === "codex" ? 2 : 1).fill(expect.stringContaining(`logins/${name}/`));
    expect(filesWithTokens(box, provider)).toEqual(inStore);
    expect(advice((await box.ags([name, "--", "--version"])).stderr)).toEqual([]);

    provider.prompts.length = 0;
    await expectAnswer(box.ags([name, "--home", name, "--", ...resume, "and now?"]));
    expect(provider.prompts.map(({ body }) => body)).toContainEqual(
      expect.stringMatching(/remember-this-word.*and now\?/s),
    );
  });
});
