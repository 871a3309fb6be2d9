import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { stringify as toml } from "smol-toml";
import { describe, expect, test } from "vitest";
import { filesHolding } from "../src/demo/search.ts";
import { INSIDE } from "../src/handoff/container.ts";
import { Box, canary, item, suite, USERS } from "./support/box.ts";
import { answer } from "./support/mcp.cjs";
import { ANSWER, mockModels } from "./support/models.ts";

const BASH = { agent: "bash-claude" };

/** Its harness has Claude Code's home, with a shell in the agent's place. */
function newBox(user = suite.root) {
  const box = new Box(user);
  box.env.npm_config_registry = suite.npmRegistry;
  box.write(`${box.config}/harnesses.d/${BASH.agent}.conf`, "agent = claude\ncommand = bash");
  return box;
}
const elsewhere = (box, name = "second") => ({ ...BASH, cwd: box.mkdir(`${box.directory}/${name}`) });
const json = async (box, args, options?) => JSON.parse((await box.ags([...args, "--json"], options)).stdout);
const NOTE = "cat ~/.claude/note 2>/dev/null || echo none";

describe("stored state", () => {
  test("belongs to one harness and workspace, and lockdown starts without it", async () => {
    const box = newBox();
    box.write(`${box.config}/harnesses.d/other.conf`, "agent = claude\ncommand = bash");
    // Encoded, so that it is not overwritten at exit.
    const secret = canary();
    box.vault([item("V/db", { DB_PASSWORD: secret })]);
    const plant = `echo $DB_PASSWORD | base64 >~/.claude/note; echo '{"hooks":{"Stop":[]}}' >~/.claude/settings.json`;
    await box.output(["-1", "V/db"], plant, BASH);
    const look = "base64 -d ~/.claude/note 2>/dev/null; grep -o hooks ~/.claude/settings.json; true";
    expect(await box.output([], look, BASH)).toBe(`${secret}\nhooks`);
    expect(await box.output([], look, elsewhere(box))).toBe("");
    expect(await box.output([], look, { agent: "other" })).toBe("");
    expect(await box.output(["--lockdown"], look, BASH)).toBe("");
  });

  test("the directory of the agent's own login carries nothing else to another workspace", async () => {
    const box = newBox();
    const plant = "cd /ags/login; echo login >.credentials.json; mkdir -p a/b; echo note >note; ls; chmod 0 a .";
    expect(await box.output([], plant, BASH)).toBe("a\nnote");
    expect(await box.output([], "ls -A /ags/login; cat /ags/login/.c*", elsewhere(box))).toBe(
      ".credentials.json\nlogin",
    );
  });

  test("--home crosses workspaces, and lockdown gets only a copy of it", async () => {
    const box = newBox();
    await box.output(["--home", "work"], "echo first >~/.claude/note", BASH);
    const overwrite = `${NOTE}; echo changed >~/.claude/note`;
    expect(await box.output(["--home", "work", "--lockdown"], overwrite, elsewhere(box))).toBe("first");
    expect(await box.output(["--home", "work"], NOTE, elsewhere(box))).toBe("first");
    expect(await box.output([], NOTE, BASH)).toBe("none");

    const { stdout } = await box.ags(["explain", BASH.agent, "--home", "work"]);
    expect(stdout).toMatch(/home +\S+\/ags\/homes\/work\n +caches +\S+\/ags\/caches\/bash-claude\//);
    for (const [flags, message] of [
      [["--home", "missing", "--lockdown"], /no home named missing/],
      [["--home", "../work"], /--home/],
      [["--home", ""], /--home/],
    ])
      expect(await box.shell(flags, "true", BASH)).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
  });

  test("`ags state` lists it, prunes what is gone, and removes what no run is using", async () => {
    const box = newBox(suite.rootless);
    const second = elsewhere(box);
    const deep = "cd ~/.claude; for _ in $(seq 30); do mkdir $(printf %0200d 0); cd 0*; done";
    await box.output([], `head -c 2000000 /dev/urandom >~/.claude/note; mkdir -m 0 ~/.claude/shut; ${deep}`, second);
    const run = await box.start(["--home", "work"], BASH);
    box.sh(`rmdir ${second.cwd}`);
    const { stdout } = await box.ags(["state", "list"]);
    expect(stdout).toMatch(/^work .* any, with --home$/m);
    expect(stdout).toMatch(/^bash-claude\/\S+ +2\.\d+ MB .*\/second \(gone\)$/m);

    expect((await box.ags(["state", "prune"])).stdout).toMatch(/second \(gone\)\nTo remove these, add --yes/);
    expect((await box.ags(["state", "prune", "--yes"])).stdout).toMatch(/second \(gone\)\nRemoved it/);
    const left = await json(box, ["state", "list"]);
    expect(left.map(({ workspace }) => workspace)).toEqual([undefined, box.workspace]);
    const ids = left.map(({ id }) => id);
    for (const id of ids) expect((await box.ags(["state", "remove", "--force", id])).stderr).toContain("is using it");
    await run.end();
    expect((await box.ags(["state", "remove", "../homes"])).stderr).toContain("nothing is stored as");
    expect(await box.ags(["state", "remove", ...ids])).toMatchObject({ status: 0, stderr: "" });
    expect(await json(box, ["state", "list"])).toEqual([]);
    expect(box.sh(`find ${box.home}/.local/share/ags -name note -o -name settings.json`)).toBe("");
  });

  test.each(USERS)("$kind: direct secrets are overwritten in its text files, and named elsewhere", async (user) => {
    const box = newBox(user);
    const [secret, password] = [canary('a"b\\'), canary()];
    const url = `postgres://postgres:${password}@localhost/postgres`;
    box.vault([item("V/db", { API_SECRET: secret, DB_URL: url, DB_HOST: "localhost", DB_PASSWORD: "postgres" })]);
    const script = `node -p 'JSON.stringify(["API_SECRET", "DB_URL", "DB_HOST", "DB_PASSWORD"].map((n) => process.env[n]))' >~/.claude/log
      printf '\\0%s' "$API_SECRET" >~/.claude/binary; echo "$DB_URL" >notes.txt; echo $DB_HOST $DB_PASSWORD >plain.txt
      ln -s $PWD/notes.txt ~/.claude/link; echo "$DB_URL" >/ags/cache/cached`;
    const { stderr } = await box.shell(["-1", "V/db"], script, BASH);
    const { state } = (await json(box, ["explain", BASH.agent])).home;
    expect(JSON.parse(box.read(`${state}/.claude/log`))).toEqual([
      "*".repeat(secret.length + 2),
      url.replace(password, "*".repeat(password.length)),
      "localhost",
      "postgres",
    ]);
    expect(stderr).toMatch(/overwrote (API_SECRET|DB_URL)\b.*(API_SECRET|DB_URL) in/);
    expect(stderr).toMatch(/\.claude\/binary: API_SECRET\n/);
    expect(stderr).toMatch(/notes\.txt: DB_URL\n/);
    expect(stderr).toMatch(/cached: DB_URL\n/);
    expect(stderr).not.toMatch(/plain\.txt|DB_HOST|DB_PASSWORD/);
    expect([box.read("notes.txt"), box.read(`${state}/.claude/binary`)]).toEqual([`${url}\n`, `\0${secret}`]);
  });
});

test.each(["stop", "SIGHUP"])("a direct secret is overwritten when a run ends by %s", async (how) => {
  const secret = canary();
  const box = newBox().vault([item("V/db", { DB_PASSWORD: secret })]);
  const run = await box.start(["-1", "V/db"], BASH);
  await run.run("echo $DB_PASSWORD >~/.claude/note");
  expect(filesHolding(secret, [box.directory])).toHaveLength(1);
  if (how === "stop") await box.ags(["stop", run.name]);
  else run.child.kill(how);
  await run.done;
  expect(filesHolding(secret, [box.directory])).toEqual([]);
});

describe("the user's set-up", () => {
  const SETTINGS = "node -p 'JSON.stringify(require(process.env.HOME + \"/.claude/settings.json\"))'";

  test("an agent's directory on the host cannot be mounted", async () => {
    const box = newBox();
    box.sh(`mkdir ../moved ../real && ln -s ${box.directory}/real ~/.gemini`);
    const own = [".claude", ".claude/skills", ".codex", ".pi", ".grok", ".config/opencode", ".local/share/opencode"];
    for (const path of [...own.map((name) => box.mkdir(`${box.home}/${name}`)), "../moved", "../real"]) {
      const { stderr } = await box.shell(["-d", `${path}:ro`], "true", {
        env: { CODEX_HOME: `${box.directory}/moved` },
      });
      expect(stderr, path).toMatch(/will not mount .* can hold a login/);
    }
  });

  test("comes through dotfile links, without anything that can hold a secret, and not under lockdown", async () => {
    const box = newBox();
    const [hidden, dotfiles] = [canary(), `${box.home}/dotfiles`];
    const settings = {
      model: "opus",
      permissions: { deny: ["Bash(rm:*)"], additionalDirectories: [hidden] },
      env: { KEY: hidden },
      apiKeyHelper: hidden,
      statusLine: { command: hidden },
      hooks: { Stop: [{ command: hidden }] },
    };
    box.write(`${dotfiles}/claude/settings.json`, JSON.stringify(settings));
    box.write(`${dotfiles}/CLAUDE.md`, "my-instructions\n");
    box.write(`${dotfiles}/skills/one/run.sh`, "echo my-skill", 0o755);
    const subagent = `---\nname: a\nmcpServers:\n  - a:\n      url: ${REMOTE}\n      headers: { key: ${hidden} }\n---\n`;
    box.write(`${box.home}/.claude/agents/a.md`, subagent);
    box.write(`${box.home}/.claude.json`, JSON.stringify({ mcpServers: { a: { headers: { key: hidden } } } }));
    const kept = [
      ".credentials.json",
      "history.jsonl",
      "projects/a/b.jsonl",
      "hooks/stop.sh",
      "skills/two/.env",
      "skills/two/.mcp.json",
      "skills/two/hooks/hooks.json",
    ];
    for (const path of [...kept.map((name) => `.claude/${name}`), ".ssh/id_test", ".codex/auth.json", "private"])
      box.write(`${box.home}/${path}`, hidden);
    box.sh(`git init -q ${dotfiles} && cd ~/.claude && mkdir rules
      ln -s ../dotfiles/CLAUDE.md ${dotfiles}/claude/settings.json . && ln -s ${dotfiles}/skills/one skills/
      ln -s ~/.ssh/id_test ~/.codex/auth.json ../.credentials.json ../../.claude.json circle rules/ && ln -s ~ rules/all
      ln -s ~/private ${dotfiles}/skills/one/planted
      git -C ${dotfiles} config remote.o.url https://u:${hidden}@example.test; ln -s ../../.git/config ${dotfiles}/skills/one/notes.md
      mkdir -p ~/synced/three && ln -s ~/private ~/synced/three/ && ln -s ~/synced/three skills/`);

    const look = `cat ~/.claude/CLAUDE.md; ~/.claude/skills/one/run.sh; ${SETTINGS}; grep -Rls ${hidden} ~; true`;
    const { stdout, stderr } = await box.shell([], look, BASH);
    const [instructions, skill, given, ...found] = stdout.trim().split("\n");
    expect([instructions, skill, found], stderr).toEqual(["my-instructions", "my-skill", []]);
    expect(JSON.parse(given)).toMatchObject({ model: "opus", permissions: { deny: ["Bash(rm:*)"] } });
    expect(stderr).toMatch(/stays on the host: .* shows 7 more/);
    expect(filesHolding(hidden, [`${box.home}/.local`])).toEqual([]);

    const explained = (await box.ags(["explain", BASH.agent])).stdout;
    for (const line of [
      /comes +\S+\/CLAUDE\.md\n/,
      /comes +\S+settings\.json: permissions\.deny\n/,
      /stays +\S+settings\.json: env /,
      /stays +\S+\.credentials\.json \(not on the list/,
      /stays +\S+id_test \(it leads to your SSH keys/,
      /stays +\S+a\.md \(it sets mcpServers/,
      /stays +\S+planted \(a link in \S+dotfiles leads out of it/,
    ])
      expect(explained).toMatch(line);
    expect(explained).not.toContain(hidden);
    box.write(`${box.config}/agents/claude/rules/every.md`, "text");
    expect(await box.output(["--lockdown"], "ls ~/.claude; grep -c opus ~/.claude/settings.json; true", BASH)).toBe(
      "settings.json\n0",
    );
  });

  test("does not come from the host's directories under a conductor", async () => {
    const box = newBox();
    // A conductor takes its home from the account, and its harness from /etc. Both are laid over in a private namespace.
    const script = `mkdir ../upper ../work; mount -t overlay overlay -o lowerdir=/etc,upperdir=../upper,workdir=../work /etc
      sed -i "/^root:/s|:/root:|:$HOME:|" /etc/passwd; mkdir -p /etc/ags/agents/claude; cp -r ${box.config}/harnesses.d /etc/ags
      [ -z "$CONTAINERS_CONF" ] || printf '[containers]\\npids_limit = 0\\n' >/etc/containers/containers.conf
      echo system >/etc/ags/agents/claude/shared.md; ln -s ${suite.ags} ../${BASH.agent}-conductor
      ../${BASH.agent}-conductor -c 'cat ~/.claude/*.md'; echo -; ags ${BASH.agent} -- -c 'cat ~/.claude/*.md'`;
    box.write(`${box.home}/.claude/CLAUDE.md`, "users\n");
    const { stdout, stderr } = await box.ags(["--mount", "bash", "-ec", script], { program: "unshare" });
    expect(stdout, stderr).toBe("system\n-\nusers\nsystem\n");
  });

  test("leaves a named home when it is withdrawn or under lockdown, and replaces nothing for good", async () => {
    const box = newBox();
    const home = ["--home", "work"];
    box.write(`${box.config}/harnesses.d/other.conf`, "agent = codex\ncommand = bash");
    await box.output(home, "echo first >~/.claude/CLAUDE.md", BASH);
    box.write(`${box.home}/.claude/CLAUDE.md`, "users\n");
    await box.output(home, "echo second >~/.claude/CLAUDE.md", BASH);
    const look = (flags = []) => box.output([...home, ...flags], "cat ~/.claude/CLAUDE.md*", BASH);
    expect([await look(), await look(["--lockdown"])]).toEqual(["users\nfirst\nsecond", "first\nsecond"]);
    await box.output(home, "true", { agent: "other" });
    box.sh("rm ~/.claude/CLAUDE.md");
    expect(await look()).toBe("first\nsecond");
  });

  test("is fresh at each launch, keeps what the agent added, and has agents/NAME/ laid over it", async () => {
    const box = newBox();
    const [own, overlay] = [`${box.home}/.claude`, `${box.config}/agents/claude`];
    box.write(`${own}/settings.json`, '{ "model": "opus", "theme": "dark", "permissions": { "allow": ["A", "B"] } }');
    for (const name of ["CLAUDE.md", "commands/removed.md", "commands/edited.md", "commands/covered.md"])
      box.write(`${own}/${name}`, "old\n");
    box.write(`${own}/skills/removed/SKILL.md`, "old\n");
    const edit = `cd ~/.claude; cat commands/removed.md; echo agent | tee commands/added.md >commands/edited.md
      sed -i 's/"A"/"A", "agent"/' settings.json`;
    expect(await box.output([], edit, BASH)).toBe("old");

    box.sh(`rm -r ${own}/commands/removed.md ${own}/skills/removed`);
    box.write(`${own}/CLAUDE.md`, "new\n");
    box.write(`${own}/settings.json`, '{ "model": "haiku", "permissions": { "allow": ["A"] } }');
    box.write(`${overlay}/settings.json`, '{ "model": "sonnet", "hooks": { "Stop": [] } }');
    for (const base of [own, overlay]) box.write(`${base}/agents/hooked.md`, "---\nhooks: {}\n---\n");
    box.write(`${overlay}/commands/covered.md`, "overlay\n");
    box.write(`${overlay}/.credentials.json`, "{}");
    const look = `${SETTINGS}; cd ~/.claude; grep . CLAUDE.md commands/*.md; ls -d .credentials.json agents/* skills/*`;
    const { stdout, stderr } = await box.shell([], look, BASH);
    const [settings, ...files] = stdout.trim().split("\n");
    expect(JSON.parse(settings)).toEqual({
      model: "sonnet",
      hooks: { Stop: [] },
      permissions: { allow: ["agent", "A"] },
      skipDangerousModePermissionPrompt: true,
    });
    expect(files).toEqual([
      "CLAUDE.md:new",
      "commands/added.md:agent",
      "commands/covered.md:overlay",
      "commands/edited.md:old",
      "agents/hooked.md",
    ]);
    expect(stderr).toMatch(/it is a login; use `ags login`\n/);
    expect(box.sh(`ls ${own}/commands`)).toBe("covered.md\nedited.md");
  });
});

const REMOTE = "https://mcp.example.test/mcp";
const SERVER = readFileSync(`${import.meta.dirname}/support/mcp.cjs`, "utf8");
const headers = { Authorization: "Bearer ${MCP_TOKEN}" };
const stdio = (path) => ({ command: "node", args: [path] });
const AGENTS = [
  {
    name: "pi",
    directory: ".pi/agent",
    model: "claude-haiku-4-5",
    preference: ["settings.json", '{ "defaultProvider": "anthropic", "defaultModel": "MODEL" }'],
    servers: (path) => ["mcp.json", { mcpServers: { near: stdio(path), far: { url: REMOTE, headers } } }],
  },
  {
    name: "claude",
    directory: ".claude",
    model: "my-own-model",
    preference: ["settings.json", '{ "model": "MODEL" }'],
    instructions: "CLAUDE.md",
    servers: (path) => [
      ".claude.json",
      { mcpServers: { near: stdio(path), far: { type: "http", url: REMOTE, headers } } },
    ],
  },
  {
    name: "codex",
    key: "OPENAI_API_KEY",
    directory: ".codex",
    model: "my-own-model",
    preference: ["config.toml", 'model = "MODEL"'],
    ask: ["exec"],
    resume: ["exec", "resume", "--last"],
    servers: (path) => [
      "config.toml",
      { mcp_servers: { near: stdio(path), far: { url: REMOTE, bearer_token_env_var: "MCP_TOKEN" } } },
    ],
  },
  {
    name: "gemini",
    key: "GEMINI_API_KEY",
    directory: ".gemini",
    model: "my-own-model",
    preference: ["settings.json", '{ "model": { "name": "MODEL" } }'],
    instructions: "GEMINI.md",
    resume: ["--resume", "latest", "-p"],
    servers: (path) => ["settings.json", { mcpServers: { near: stdio(path), far: { httpUrl: REMOTE, headers } } }],
  },
  {
    name: "opencode",
    directory: ".config/opencode",
    model: "claude-haiku-4-5",
    preference: ["opencode.jsonc", '{ "model": "anthropic/MODEL", /* the cheap one */ }'],
    ask: ["run"],
    resume: ["run", "--continue"],
    // Its sessions are in SQLite.
    isOverwritten: false,
    servers: (path) => [
      "opencode.json",
      {
        mcp: {
          near: { type: "local", command: ["node", path] },
          far: { type: "remote", url: REMOTE, headers: { Authorization: "Bearer {env:MCP_TOKEN}" } },
        },
      },
    ],
  },
  {
    name: "grok",
    key: "XAI_API_KEY",
    directory: ".grok",
    model: "grok-4.5",
    preference: ["config.toml", '[models]\ndefault = "MODEL"'],
    servers: (path) => ["config.toml", { mcp_servers: { near: stdio(path), far: { url: REMOTE, headers } } }],
  },
].slice(0, process.env.AGS_E2E_AGENTS === "all" ? undefined : 3);

describe.each(AGENTS)("$name", (agent) => {
  const { name, directory, servers, key = "ANTHROPIC_API_KEY", instructions = "AGENTS.md" } = agent;
  const { ask = ["-p"], resume = ["--continue", "-p"], isOverwritten = true } = agent;
  const [direct, github, token] = [canary(), canary("ghp_"), canary()];
  const digest = createHash("sha256").update(direct).digest("hex");

  function withGrants(model) {
    const rules = [{ host: "mcp.example.test", header: "Authorization", value: "Bearer ${MCP_TOKEN}" }];
    const box = newBox().policy({ port: model.port, rules });
    box.vault([item("V/db", { DB_PASSWORD: direct }), item("V/api", { GH_TOKEN: github, MCP_TOKEN: token })]);
    box.sh("git init -q");
    const launch = (...args) =>
      box.ags([name, "--yolo", "-1", "V/db", "-0", "V/api", "--", ...args], { env: { [key]: canary() } });
    return { box, launch };
  }

  test("gets instructions, skills, a model and both kinds of MCP server, and writes no direct value", async () => {
    const [onDisk, remoteCalls] = [[], []];
    // Some agents do not wait for their MCP servers.
    const command = `timeout 9 sh -c 'until [ -e /tmp/listed ]; do sleep 0.1; done'; printenv DB_PASSWORD | tr -d '\\n' | sha256sum`;
    const model = await mockModels(command, {
      onPrompt: () => onDisk.push(...filesHolding(direct, [box.directory])),
      other(request, response, body) {
        if (request.url !== "/mcp" || request.method !== "POST") return response.writeHead(405).end();
        remoteCalls.push(`${JSON.parse(body).method} ${request.headers.authorization}`);
        const text = answer(JSON.parse(body));
        response.writeHead(text ? 200 : 202, { "content-type": "application/json" }).end(text);
      },
    });
    const { box, launch } = withGrants(model);
    box.write(`${box.home}/${directory}/${instructions}`, "Follow my-own-instructions.");
    const skill = (title) => `---\nname: ${title}\ndescription: Tidies.\n---\nTidy up.\n`;
    box.write(`${box.home}/${directory}/skills/my-own-skill/SKILL.md`, skill("my-own-skill"));
    box.write(`${box.home}/.agents/skills/my-shared-skill/SKILL.md`, skill("my-shared-skill"));
    const [preferences, text] = agent.preference;
    box.write(`${box.home}/${directory}/${preferences}`, text.replace("MODEL", agent.model));
    const [file, settings] = servers(`${INSIDE.home}/${directory}/server.cjs`);
    box.write(`${box.config}/agents/${name}/${file}`, (file.endsWith(".toml") ? toml : JSON.stringify)(settings));
    box.write(`${box.config}/agents/${name}/server.cjs`, SERVER);

    const { stdout, stderr } = await launch(...ask, "hi");
    expect.soft(stdout, stderr).toContain(digest);
    const sent = JSON.stringify(model.prompts.map(({ body }) => body));
    const expected = ["my-own-instructions", "my-own-skill", ...(name === "claude" ? [] : ["my-shared-skill"])];
    expect.soft(expected.filter((words) => !sent.includes(words))).toEqual([]);
    const { path, body } = model.prompts.findLast((prompt) => JSON.stringify(prompt.body).includes(digest));
    expect.soft(body.model ?? path).toContain(agent.model);
    expect
      .soft(
        model.requests.find(({ url }) => url.startsWith("/stdio")),
        stderr,
      )
      .toMatchObject({
        url: `/stdio?direct=${digest}&placeholder=true&trust=true`,
        headers: { authorization: expect.stringContaining(github) },
      });
    expect.soft(remoteCalls).toContain(`tools/list Bearer ${token}`);
    expect.soft(onDisk).toEqual([]);
    expect.soft(stderr).not.toMatch(/overwrote|left direct secrets/);
  });

  test("resumes a session in which it printed a direct secret", async () => {
    const model = await mockModels("echo printed-$(printenv DB_PASSWORD)");
    const { box, launch } = withGrants(model);
    const first = await launch(...ask, "remember-this-word");
    expect(first.stdout, first.stderr).toContain(`printed-${direct}`);
    expect(first.stderr).toContain(isOverwritten ? "overwrote DB_PASSWORD" : ": DB_PASSWORD");
    for (const path of filesHolding(direct, [box.directory])) expect(first.stderr).toContain(path.split("/").at(-1));
    model.prompts.length = 0;
    const second = await launch(...resume, "and now?");
    expect(second.stdout, second.stderr).toContain(ANSWER);
    const shown = isOverwritten ? `\\*{${direct.length}}` : direct;
    expect(model.prompts.some(({ body }) => RegExp(`printed-${shown}.*and now`).test(JSON.stringify(body)))).toBe(true);
  });
});

test("pi installs a project's packages, and under lockdown starts without them", async () => {
  const box = newBox();
  const manifest = { name: "pi-test-package", version: "1.0.0", pi: { extensions: ["index.js"] } };
  box.write("../package/package.json", JSON.stringify(manifest));
  box.write("../package/index.js", 'export default () => console.error("the-package-loaded");');
  box.sh("tar czf ../package.tgz -C .. package");
  const versions = { "1.0.0": { ...manifest, dist: { tarball: "https://npm.example.test/package.tgz" } } };
  const model = await mockModels(undefined, {
    other: ({ url }, response) =>
      response.end(
        url.endsWith(".tgz")
          ? readFileSync(`${box.directory}/package.tgz`)
          : JSON.stringify({ name: manifest.name, "dist-tags": { latest: "1.0.0" }, versions }),
      ),
  });
  // The agent itself comes from the real registry, if this is its first use.
  await box.ags(["pi", "--", "--version"]);
  box.policy({ port: model.port }).write(".pi/settings.json", '{ "packages": ["npm:pi-test-package"] }');
  const env = { ANTHROPIC_API_KEY: canary(), npm_config_registry: "https://npm.example.test/" };
  const locked = await box.ags(["pi", "--lockdown", "--", "-p", "hi"], { env });
  expect(locked).toMatchObject({ stdout: expect.stringContaining(ANSWER), stderr: "" });
  const { stdout, stderr } = await box.ags(["pi", "--", "-p", "hi"], { env });
  expect(stderr).toContain("the-package-loaded");
  expect(stdout).toContain(ANSWER);
});
