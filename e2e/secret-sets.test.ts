import { readFileSync, readlinkSync, rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { processesHolding } from "../src/demo/search.ts";
import { Box, canary, item, suite, TEST_CA, USERS } from "./support/box.ts";
import { newDatabase } from "./support/database.ts";
import { sh } from "./support/machine.ts";

const SMOKE_TEST = 'test -n "${PGHOST-}" && test -n "${PGUSER-}" && psql -c "select 1" >/dev/null';

describe.each(USERS)("$kind", (user) => {
  test("psql signs in with a set, in the closed network, and ags prints nothing", async () => {
    const box = new Box(user).vault([item("ExampleVault/readonly-database", newDatabase())]);
    const result = await box.ags(["--agent", "shell", "-1", "ExampleVault/readonly-database", "--", "-lc", SMOKE_TEST]);
    expect(result).toMatchObject({ status: 0, stdout: "", stderr: "" });
    expect(box.opLog()).toMatchObject([
      {
        args: ["item", "get", "readonly-database", "--vault", "ExampleVault", "--format=json", "--reveal"],
        stdout: "/memfd:ags (deleted)",
      },
    ]);
  });

  test("a set reaches the agent, and no argv, Podman state, file, descriptor or other process", async () => {
    const secret = canary();
    const box = new Box(user).vault([item("V/db", { PGPASSWORD: secret, PGHOST: "secret-host.example.test" })]);
    const run = await box.start(["-1", "V/db"]);
    expect(await run.run('echo "$PGPASSWORD"')).toBe(secret);
    expect(await run.run("exec ls /proc/self/fd | cat")).toBe("0\n1\n2\n3");
    expect(await run.run("command -v op; ulimit -Hc")).toBe("0");
    expect(box.placesHolding(secret)).toEqual([]);
    expect(box.placesHolding("secret-host.example.test")).toEqual([]);
    // The container's init passes it on to the agent.
    const holders = processesHolding(secret, "environ");
    expect(holders.map((pid) => readlinkSync(`/proc/${pid}/exe`)).sort()).toEqual([
      "/usr/bin/bash",
      "/usr/bin/tini-static",
    ]);
    for (const pid of [run.child.pid, run.helper("broker")])
      expect(readFileSync(`/proc/${pid}/limits`, "utf8")).toMatch(/core file size +0 +0/);

    // The same search finds one that the agent leaves lying about.
    await run.run('echo "$PGPASSWORD" >/var/tmp/planted');
    expect(box.placesHolding(secret)).toEqual([expect.stringMatching(/planted$/)]);
    await run.end();
  });
});

test("values arrive byte for byte, and later fields and arguments win", async () => {
  const exact = {
    KEY: "-----BEGIN-----\r\nline\n\n",
    QUOTES: ` '"$HOME\` \\n\n OTHER=x `,
    UNICODE: "\ufeffé😀\x1b[0m",
    EMPTY: "",
    lower_case: "x",
    LARGEST: "x".repeat(131_063),
  };
  const first = [
    ...Object.entries(exact).map(([label, value]) => ({ label, value })),
    { label: "__proto__", value: "only a name" },
    { label: "TWICE", value: "early" },
    { label: "TWICE", value: "late" },
    { label: "SHARED", value: "first" },
    { label: "BLANK" },
    { label: "not a name, but blank" },
    { id: "notesPlain", purpose: "NOTES", label: "notesPlain", value: "Rotate\nmonthly" },
  ];
  const box = new Box().vault([
    item("Employee/common env vars", first),
    item("V/a/b", { SHARED: "second", FROM_ENV: "set" }),
  ]);
  const variables = await box.variables([
    "-1",
    "Employee/common env vars",
    "--op-secret-set",
    "V/a/b",
    "-e",
    "FROM_ENV=flag",
  ]);
  expect(variables).toMatchObject({
    ...exact,
    TWICE: "late",
    SHARED: "second",
    FROM_ENV: "set",
    notesPlain: "Rotate\nmonthly",
  });
  expect(Object.entries(variables)).toContainEqual(["__proto__", "only a name"]);
  expect(variables).not.toHaveProperty("BLANK");
});

test("the agent's environment is an allowlist plus its grants", async () => {
  const box = new Box();
  const stray = canary();
  const env = {
    ...box.podmanSettings(`env = ["NODE_OPTIONS=--require=/${stray}"]\nenv_host = true`),
    ...Object.fromEntries(
      ["AWS_SECRET", "OP_SESSION_x", "LC_SMUGGLED", "SSH_AUTH_SOCK", "ANTHROPIC_API_KEY"].map((name) => [name, stray]),
    ),
    "BASH_FUNC_f%%": `() { echo ${stray}; }`,
    https_proxy: `http://${stray}.test`,
    COLORTERM: "truecolor",
    TZ: "Europe/Oslo",
    LANG: "nb_NO.UTF-8",
    ASKED: "a=b c",
  };
  const variables = await box.variables(["-e", "ASKED", "--env", "GIVEN=x=y"], { env });
  expect(variables).toMatchObject({
    COLORTERM: "truecolor",
    TZ: "Europe/Oslo",
    LANG: "nb_NO.UTF-8",
    ASKED: "a=b c",
    GIVEN: "x=y",
  });
  expect(JSON.stringify(variables)).not.toContain(stray);
  expect(await box.shell([], "locale charmap; date -d @0 +%H", { env })).toMatchObject({
    stdout: "UTF-8\n01\n",
    stderr: "",
  });
});

test("an --env value leaves ags's command line, and is in no other", async () => {
  const secret = canary();
  const box = new Box();
  const run = await box.start(["-e", `TOKEN=${secret}`]);
  expect(await run.run("echo $TOKEN")).toBe(secret);
  expect(box.placesHolding(secret)).toEqual([]);
});

test("payloads are sealed before the bootstrap may read them", async () => {
  const box = new Box().vault([item("V/db", { A: "1" })]);
  const run = await box.start(["-1", "V/db"]);
  const held = sh(
    `find /proc/${run.helper("preserve-fds")}/fd $(pgrep -f 'conmon.*${run.name}' | sed 's,.*,/proc/&/fd,') -lname '/memfd:ags*' 2>/dev/null || true`,
  ).split("\n");
  expect(held.length).toBeGreaterThan(1);
  for (const path of held)
    expect(sh(`stat -Lc %s ${path}; echo x 2>&1 >>${path} || true`)).toMatch(/^0\n.*not permitted/s);
});

describe("calls to op", () => {
  const names = ["a", "b", "c", "d", "e"];
  const items = names.map((name) => item(`V/${name}`, { [name]: name }));
  const flags = names.flatMap((name) => ["-1", `V/${name}`]);

  test("five items raise one prompt, and one named twice is fetched once", async () => {
    const box = new Box().vault(items, { unlockMs: 400, accounts: true });
    expect(await box.output([...flags, "-1", "v/A", "--account", "work"], "echo $a$b$c$d$e")).toBe("abcde");
    expect(box.opLog("prompt")).toHaveLength(1);
    expect(box.opLog().map(({ args }) => args.slice(-2))).toEqual(names.map(() => ["--account", "work"]));
  });

  test.each([
    ["a service account", { OP_SERVICE_ACCOUNT_TOKEN: "ops_invented" }],
    ["Connect", { OP_CONNECT_HOST: "http://127.0.0.1:1", OP_CONNECT_TOKEN: "invented" }],
  ])("%s fetches at once, while the container starts", async (_name, env) => {
    const box = new Box().vault(items, { delayMs: 4000 });
    const launch = box.output(flags, "echo $a$e", { env });
    await expect.poll(() => box.opLog().length === 5 && box.podman("ps --quiet")).toBeTruthy();
    expect(box.opLog("end")).toEqual([]);
    expect(await launch).toBe("ae");
  });

  test("more sets than are fetched at once all arrive, and the launch says nothing", async () => {
    const names = Array.from({ length: 20 }, (_, index) => `N${index}`);
    const box = new Box().vault(names.map((name) => item(`V/${name}`, { [name]: "x" })));
    const result = await box.shell(
      names.flatMap((name) => ["-1", `V/${name}`]),
      `echo $${names.join("$")}`,
    );
    expect(result).toMatchObject({ status: 0, stdout: `${"x".repeat(20)}\n`, stderr: "" });
  });

  test("op never gets the agent's piped stdin, and a dash cannot make a flag", async () => {
    const box = new Box().vault([item("-vault/--help", { A: "1" })]);
    expect(await box.output(["-1", "-vault/--help"], "cat; echo $A", { input: "piped " })).toBe("piped 1");
    expect(box.opLog()[0].stdin).toBe("/dev/null");
  });
});

describe("a set's database", () => {
  test("keeps its variables exact, and sslmode=verify-full works by name", async () => {
    const box = new Box();
    const database = {
      ...newDatabase(),
      PGHOST: "db.example.test",
      PGSSLMODE: "verify-full",
      PGSSLROOTCERT: box.write("ca.pem", box.read(TEST_CA)),
    };
    box
      .vault([item("V/db", database)])
      .policy({ rules: [{ host: `db.example.test:${database.PGPORT}`, upstream: `127.0.0.1:${database.PGPORT}` }] });
    expect(
      await box.output(
        ["-1", "V/db"],
        'echo $PGHOST; psql -Atc "select ssl from pg_stat_ssl where pid = pg_backend_pid()"',
      ),
    ).toBe("db.example.test\nt");
  });

  test.each(["localhost", "127.0.0.1", "127.0.0.5"])(
    "is opened from a DATABASE_URL at %s, and is closed without the set",
    async (host) => {
      const { PGUSER, PGPASSWORD, PGPORT } = newDatabase();
      const url = `postgres://${PGUSER}:${PGPASSWORD}@${host}:${PGPORT}/${PGUSER}`;
      const box = new Box().vault([item("V/db", { DATABASE_URL: url })]);
      expect(await box.output(["-1", "V/db"], 'psql $DATABASE_URL -Atc "select 1"')).toBe("1");
      expect((await box.shell(["-e", `DATABASE_URL=${url}`], "psql $DATABASE_URL")).stderr).toMatch(
        /Connection refused/,
      );
    },
  );

  test.each([
    ["/run/postgresql", /Unix socket/],
    ["one,two", /several servers/],
  ])("PGHOST=%s gets advice", async (PGHOST, advice) => {
    const box = new Box().vault([item("V/db", { PGHOST })]);
    expect(await box.shell(["-1", "V/db"], "echo $PGHOST")).toMatchObject({
      status: 0,
      stdout: `${PGHOST}\n`,
      stderr: expect.stringMatching(advice),
    });
  });
});

describe("bad input", () => {
  const secret = canary();
  const note = (fields, more) => [item("V/db", { GOOD: secret, ...fields }, more)];
  const many = Object.fromEntries(
    Array.from({ length: 25 }, (_, index) => [`V${index}`, secret + "x".repeat(100_000)]),
  );
  const cases = [
    [
      "signed out",
      note({}),
      { error: "You are not currently signed in. Please run `op signin --help` for instructions" },
      /not signed in.*op signin/s,
    ],
    [
      "a dismissed prompt",
      note({}),
      { error: "authorization prompt dismissed, please try again" },
      /prompt was dismissed/,
    ],
    [
      "a rate limit",
      note({}),
      { error: "Too many requests. Your client has been rate-limited. Try again in  seconds" },
      /rate limit/,
    ],
    [
      "no desktop app",
      note({}),
      { error: "connecting to desktop app: connection refused" },
      /Integrate with 1Password CLI/,
    ],
    ["two accounts", note({}), { accounts: true }, /--account/],
    ["an error that quotes a value", note({}), { error: `odd ${secret}` }, /op failed with status 1/],
    ["an unknown vault", [item("W/db", {})], {}, /no such vault/],
    ["an unknown item", [item("V/other", {})], {}, /no such item/],
    ["an ambiguous item", [...note({}), ...note({})], {}, /by its ID: [0-9a-f]{26}, [0-9a-f]{26}/],
    ["another category", note({}, { category: "LOGIN" }), {}, /LOGIN.*Secure Note/],
    [
      "truncated JSON",
      note({}, { raw: `{"category":"SECURE_NOTE","fields":[{"value":"${secret}` }),
      {},
      /not a complete JSON/,
    ],
    ["a bad label", note({ "my\x1b label": secret }), {}, /"my\\u001b label" is not a variable name/],
    ["no label", [item("V/db", [{ id: "g2g3", value: secret }])], {}, /g2g3.*no label/],
    ["a NUL", note({ A: `${secret}\0` }), {}, /A holds a NUL/],
    ["a value too large", note({ A: secret.padEnd(131_070) }), {}, /A is too large/],
    ["a total too large", note(many), {}, /too large together/],
    ["an endless item", note({}, { endless: true }), {}, /limit of 4 MiB/],
    ["a vault credential", note({ OP_SESSION_work: secret }), {}, /OP_SESSION_work is a vault credential/],
    ["one of ags's variables", note({ HTTPS_PROXY: secret }), {}, /HTTPS_PROXY is one of ags's own/],
  ];

  test.each(cases)("%s stops the launch with the cause and the way out", async (_name, items, behaviour, cause) => {
    const box = new Box().vault(items, behaviour);
    const { status, stderr } = await box.shell(["-1", "V/db"], "touch started");
    expect(stderr).toMatch(cause);
    expect(stderr).toMatch(/^ags: .*V\/db.*\n {2}hint: .+\n$/);
    expect(stderr).not.toContain(secret);
    expect([status, box.has("started"), box.opLog().length]).toEqual([125, false, 1]);
    await expect.poll(() => box.leftovers(), { timeout: 3000 }).toBe("");
  });

  test.each([
    [["-1", "no-slash"], /"no-slash" is not of the form VAULT\/ITEM/],
    [["-1", "V/"], /VAULT\/ITEM/],
    [["-1", "op://V/db"], /VAULT\/ITEM/],
    [["-1", "V/-"], /VAULT\/ITEM/],
    [Array.from({ length: 65 }, (_, index) => ["-1", `V/${index}`]).flat(), /limit of 64/],
    [["--lockdown", "-1", "V/db"], /--lockdown cannot be used with -1/],
    [["--resume"], /unknown option '--resume'.*after --/s],
    [["-e", "UNSET"], /not set/],
    [["-e", "OP_SERVICE_ACCOUNT_TOKEN=x"], /vault credential/],
    [["--allow", "https://example.test/"], /is a URL/],
    [["--add-dir", "missing"], /not a directory/],
    [["--name", "../x"], /not a valid name/],
    [["--tmux"], /needs a terminal/],
  ])("usage error %#: %j", async (flags, cause) => {
    const box = new Box();
    expect(await box.shell(flags, "true")).toMatchObject({
      status: 2,
      stdout: "",
      stderr: expect.stringMatching(cause),
    });
    expect(box.opLog()).toEqual([]);
  });

  test("a missing op is named, and one in the workspace is not used", async () => {
    const box = new Box();
    rmSync(`${box.directory}/bin/op`);
    for (const name of ["op", "node", "git"])
      box.write(`bin/${name}`, `#!/bin/sh\ntouch ${box.workspace}/ran\n`, 0o755);
    expect((await box.shell(["-1", "V/db"], "true")).stderr).toMatch(
      /V\/db: op is not installed.*install the 1Password CLI/s,
    );
    box.sh(`ln -s ${box.workspace} ${box.directory}/link`);
    const env = { PATH: `${box.workspace}/bin:bin:${box.directory}/link/bin:${box.env.PATH}` };
    expect(await box.shell(["-1", "V/db"], "true", { env })).toMatchObject({
      status: 125,
      stderr: expect.stringMatching(/agent could write/),
    });
    expect(box.has("ran")).toBe(false);
  });

  test("a missing Podman is named", async () => {
    const box = new Box(suite.root);
    const hidden = `for program in $(type -ap podman); do mount --bind /dev/null $program; done; exec ags shell -1 V/db`;
    expect(await box.ags(["--mount", "bash", "-c", hidden], { program: "unshare" })).toMatchObject({
      status: 125,
      stderr: expect.stringMatching(/podman is not installed.*install Podman/s),
    });
  });

  test("remote Podman is refused before op runs, however it is selected", async () => {
    const box = new Box().vault(note({}));
    const real = box.sh("command -v podman");
    await box.output([], "true");
    const refusal = { status: 125, stderr: expect.stringMatching(/Podman is remote/) };
    const socket = `unix://${box.directory}/none.sock`;
    const conf = box.write(`${box.home}/remote.conf`, "[engine]\nremote = true\n");
    for (const env of [{ CONTAINER_HOST: socket }, { CONTAINER_CONNECTION: "far" }, { CONTAINERS_CONF: conf }]) {
      expect(await box.shell(["-1", "V/db"], "true", { env })).toMatchObject(refusal);
    }
    box.write(`${box.directory}/bin/podman`, `#!/bin/sh\nexec ${real} --remote --url ${socket} "$@"\n`, 0o755);
    expect(await box.shell(["-1", "V/db"], "true")).toMatchObject(refusal);
    expect(box.opLog()).toEqual([]);
  });
});

test("explain asks no vault, and check prints names but no value", async () => {
  const secret = canary();
  const box = new Box().vault([
    item("V/db", { PGPASSWORD: secret }),
    item("V/gh", { GH_TOKEN: secret }),
    item("V/bad", { "a b": secret }),
  ]);
  const flags = ["shell", "-1", "V/db", "-0", "V/gh", "-e", `X=${secret}`];
  const [text, json] = [await box.ags(["explain", ...flags]), await box.ags(["explain", ...flags, "--json"])];
  expect(text.stdout).toMatch(/X +direct.*direct +V\/db.*brokered +V\/gh.*read-write/s);
  expect(JSON.parse(json.stdout)).toMatchObject({
    network: "closed",
    mounts: [{ path: box.workspace, writable: true }],
  });
  expect(box.opLog()).toEqual([]);

  const checked = await box.ags(["check", ...flags]);
  expect(checked.stdout).toMatch(/PGPASSWORD +direct +V\/db\nGH_TOKEN +brokered +V\/gh +api.github.com/);
  expect(text.stdout + json.stdout + checked.stdout).not.toContain(secret);
  expect(await box.ags(["check", "shell", "-1", "V/bad"])).toMatchObject({
    status: 125,
    stderr: expect.stringContaining('"a b"'),
  });
});

test("explain shows the hosts as the broker will treat them, and the whole command", async () => {
  const box = new Box().policy({
    rules: [{ host: "api.anthropic.com", header: "X-Key", value: "${KEY}", methods: ["GET"] }],
  });
  const flags = ["claude", "--yolo", "-e", "GH_TOKEN=direct", "--allow", "*.githubusercontent.com"];
  const { stdout } = await box.ags(["explain", ...flags], { env: { KEY: "brokered" } });
  const about = (host) =>
    stdout.match(new RegExp(`^ +\\S.*? +${host}( .*|$)`, "gm")).map((line) => line.trim().split(/ {2,}/)[0]);
  expect(
    ["api.github.com", "api.anthropic.com", "raw.githubusercontent.com", "pypi.org", "\\*.test"].map(about),
  ).toEqual([["allowed"], ["rule"], ["allowed"], ["read-only"], ["rerouted"]]);
  expect(stdout).toMatch(/command +claude --dangerously-skip-permissions/);
});

test("an option before a command is refused, not dropped", async () => {
  expect(await new Box().ags(["--lockdown", "explain", "claude"])).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/options cannot come before `explain`/),
  });
});

test.each([[[]], [["check"]]])("an --env value leaves the process list before op is asked: ags %s", async (command) => {
  const secret = canary();
  const box = new Box().vault([item("V/db", {})], { delayMs: 1500 });
  const { child, done } = box.spawn(suite.ags, [
    ...command,
    "shell",
    "-1",
    "V/db",
    "-e",
    `TYPED=${secret}`,
    "--",
    "-c",
    "echo $TYPED",
  ]);
  await expect.poll(() => box.opLog()).toHaveLength(1);
  expect(box.read(`/proc/${child.pid}/cmdline`)).toMatch(/^ags shell\0+$/);
  expect((await done).stdout).toMatch(command.length > 0 ? /TYPED +direct/ : secret);
});
