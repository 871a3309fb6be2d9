import { cpSync } from "node:fs";
import { createServer } from "node:net";
import { describe, expect, test } from "vitest";
import { Box, canary, item, suite, TEST_CA, USERS } from "./support/box.ts";
import { newDatabase, sql } from "./support/database.ts";
import { sh } from "./support/machine.ts";
import { serve } from "./support/mock.ts";
import { POSTGRES_BIN } from "./support/postgres.ts";

const SET = "ExampleVault/readonly-database";
const withSet = (fields, user) => new Box(user).vault([item(SET, fields)]);
const IS_ENCRYPTED = 'psql -Atc "select ssl from pg_stat_ssl where pid = pg_backend_pid()" 2>&1; true';

test.each(USERS)("$kind: psql gets its row, and the agent a placeholder", async (user) => {
  const database = newDatabase();
  const box = withSet(database, user);
  const result = await box.ags(["--agent", "shell", "-0", SET, "--", "-lc", 'echo $PGPASSWORD; psql -c "select 1"']);
  expect(result).toMatchObject({
    status: 0,
    stderr: "",
    stdout: expect.stringMatching(/^ags_\w+NotKey\n.*\(1 row\)/s),
  });

  const run = await box.start(["-0", SET]);
  expect(await run.run(`psql -Atc "select 'private sql', user"`)).toBe(`private sql|${database.PGUSER}`);
  expect(await run.run("cat /proc/*/environ")).not.toContain(database.PGPASSWORD);
  await run.end();
  expect(box.placesHolding(database.PGPASSWORD)).toEqual([]);
  const { stdout } = await box.ags(["proxy", "log"]);
  expect(stdout).toMatch(/^\S+ localhost:\d+ POSTGRES - brokered PGPASSWORD - \d+B \d+ms\n$/);
});

test("COPY, pg_dump, pgbench, startup options, cancelling and node-postgres all work", async () => {
  const box = withSet({
    ...newDatabase(),
    PGAPPNAME: "reports",
    PGOPTIONS: "-c search_path=public,extra",
    PGCLIENTENCODING: "LATIN1",
  });
  for (const name of sh("ls node_modules | grep -E '^(pg|postgres-|xtend|split2)'").split("\n"))
    cpSync(`node_modules/${name}`, `${box.workspace}/node_modules/${name}`, { recursive: true });
  cpSync(`${POSTGRES_BIN()}/pgbench`, `${box.workspace}/pgbench`);
  box.write(
    "client.js",
    `const client = new (require("pg").Client)();
    client.on("notification", ({ payload }) => { console.log(payload); client.end(); });
    client.connect().then(async () => {
      for (const value of [1, 2]) console.log(String((await client.query({ name: "twice", text: "select $1::int * 2 as n", values: [value] })).rows[0].n));
      await client.query("listen news");
      require("child_process").exec(\`psql -c "notify news, 'heard'"\`);
    });`,
  );
  const run = await box.start(["-0", SET]);
  expect(await run.run("psql -At -c 'show application_name' -c 'show search_path' -c 'show client_encoding'")).toBe(
    "reports\npublic,extra\nLATIN1",
  );
  expect(
    await run.run(
      "seq 500000 | psql -q -c 'create table t (n int)' -c 'copy t from stdin'; psql -c 'copy t to stdout' | cmp - <(seq 500000) && echo same",
    ),
  ).toBe("same");
  expect(await run.run("pg_dump | grep -c '^499999$'")).toBe("1");
  expect(await run.run("./pgbench -iq 2>/dev/null && ./pgbench -S -M prepared -c 4 -t 50")).toMatch(
    /processed: 200\/200/,
  );
  expect(await run.run("timeout -k 10 -s INT 1 psql -c 'select pg_sleep(600)'")).toMatch(
    /canceling statement due to user request/,
  );
  expect(await run.run("node client.js")).toBe("2\n4\nheard");
});

test("a DATABASE_URL, a manifest and stacked sets each make the broker the front", async () => {
  const { PGPASSWORD, ...rest } = newDatabase("scram", canary("p@ss/+%é "));
  const url = `postgresql://${rest.PGUSER}:${encodeURIComponent(PGPASSWORD)}@localhost:${rest.PGPORT}/${rest.PGDATABASE}?sslmode=require&application_name=by%20url`;
  const box = new Box().vault([
    item("V/url", { DATABASE_URL: url }),
    item("V/where", { ...rest, PGPASSWORD: "outdated" }),
    item("V/password", { PGPASSWORD }),
  ]);
  const manifest = box.write(
    `${box.directory}/db.env`,
    `${Object.entries(rest)
      .map((pair) => pair.join("="))
      .join("\n")}\nPGPASSWORD=op://V/password/PGPASSWORD`,
  );
  const cases = [
    [["-0", "V/url"], "by url"],
    [["-0", "V/where", "-0", "V/password"], "psql"],
    [["--manifest", manifest], "psql"],
  ];
  for (const [flags, application] of cases) {
    const output = await box.output(flags, "psql $DATABASE_URL -Atc 'show application_name'; env");
    expect(output.split("\n")[0]).toBe(application);
    expect(output).not.toContain(PGPASSWORD.slice(-32));
  }
  expect((await box.shell(["-0", "V/password"], "true")).stderr).toMatch(/PGPASSWORD needs PGHOST and PGUSER/);
});

test("each of several URLs is a database, also for a client that insists on TLS", async () => {
  const [first, second] = [newDatabase(), newDatabase()];
  const urlOf = (scheme, { PGUSER, PGPASSWORD, PGPORT }, query) =>
    `${scheme}://${PGUSER}:${PGPASSWORD}@localhost:${PGPORT}/${PGUSER}${query}`;
  const box = withSet({
    DATABASE_URL: urlOf("postgres", first, "?ssl=true"),
    TEST_DATABASE_URL: urlOf("postgresql", second, "?sslaccept=strict"),
    UNTRUSTED: urlOf("postgresql", second, "?ssl=1").replace("localhost", "127.0.0.1"),
  });
  for (const name of sh("ls node_modules | grep -E '^(pg|postgres-|xtend|split2)'").split("\n"))
    cpSync(`node_modules/${name}`, `${box.workspace}/node_modules/${name}`, { recursive: true });
  box.write(
    "client.js",
    `const client = new (require("pg").Client)({ connectionString: process.env.DATABASE_URL, ssl: true });
    client.connect().then(() => client.query("select user")).then(({ rows }) => console.log(rows[0].user) || client.end());`,
  );
  const run = await box.start(["-0", SET]);
  expect(await run.run("node client.js; PGSSLMODE=require psql $TEST_DATABASE_URL -Atc 'select user'")).toBe(
    `${first.PGUSER}\n${second.PGUSER}`,
  );
  expect(await run.run("timeout -k 10 -s INT 1 psql $DATABASE_URL -c 'select pg_sleep(600)'")).toMatch(
    /canceling statement/,
  );
  expect(await run.run("psql $UNTRUSTED")).toMatch(/certificate is not trusted/);
  expect(await run.run("env")).not.toMatch(new RegExp(`${first.PGPASSWORD}|${second.PGPASSWORD}|ssl=|sslmode`));
  expect(await box.output(["-1", SET], "psql ${TEST_DATABASE_URL%\\?*} -Atc 'select 1'")).toBe("1");
});

test("the agent cannot choose another user or database, or do without the placeholder", async () => {
  const [database, other] = [newDatabase(), newDatabase()];
  const run = await withSet(database).start(["-0", SET]);
  expect(await run.run(`psql -U ${other.PGUSER}`)).toMatch(/FATAL: +ags: .*only as the user/);
  expect(await run.run("psql -d postgres")).toMatch(/FATAL: +ags: .*only to the database/);
  expect(await run.run("psql replication=true")).toMatch(/only to the database/);
  expect(await run.run(`PGPASSWORD=${database.PGPASSWORD} psql`)).toMatch(/password authentication failed/);
  expect(await run.run(`psql -h localhost -p ${database.PGPORT}`)).toMatch(/Connection refused/);

  const { PGDATABASE: _, ...unnamed } = database;
  expect(await withSet(unnamed).output(["-0", SET], "psql -d postgres -Atc 'select current_database()'")).toBe(
    "postgres",
  );
});

describe("upstream", () => {
  const untrusted = `${suite.directory}/tls/untrusted-ca.pem`;
  test.each([
    [{}, /^t$/],
    [{ PGSSLMODE: "disable" }, /^f$/],
    [{ PGSSLMODE: "require", PGCHANNELBINDING: "require" }, /^t$/],
    [{ PGSSLMODE: "verify-full", PGSSLROOTCERT: TEST_CA }, /^t$/],
    [{ PGSSLROOTCERT: "system" }, /^t$/],
    [{ PGSSLMODE: "verify-ca", PGSSLROOTCERT: TEST_CA, PGHOST: "127.0.0.1" }, /^t$/],
    [
      { PGSSLMODE: "verify-full", PGSSLROOTCERT: TEST_CA, PGHOST: "127.0.0.1" },
      /FATAL: +ags: .*certificate is not trusted/,
    ],
    [{ PGSSLMODE: "require", PGSSLROOTCERT: untrusted }, /FATAL: +ags: .*certificate is not trusted/],
    [{ PGSSLMODE: "disable", PGCHANNELBINDING: "require" }, /ruled out/],
    [{ PGPORT: "1" }, /FATAL: +ags: .*refused the connection/],
    [{ PGPASSWORD: "wrong-password" }, /FATAL: +password authentication failed for user/],
  ])("%j", async (settings, expected) => {
    expect(await withSet({ ...newDatabase(), ...settings }).output(["-0", SET], IS_ENCRYPTED)).toMatch(expected);
  });

  test.each(["md5", "plain"])("%s sign-in is accepted on loopback", async (method) => {
    expect(await withSet(newDatabase(method)).output(["-0", SET], IS_ENCRYPTED)).toBe("t");
  });

  test("a server that offers no TLS, or accepts before SCRAM is done, is refused", async () => {
    const request = (kind, data = "") =>
      Buffer.concat([Buffer.from([82, 0, 0, 0, 8 + data.length, 0, 0, 0, kind]), Buffer.from(data)]);
    const impostor = createServer((socket) => {
      const answers = ["N", request(10, "SCRAM-SHA-256\0\0"), request(0)];
      socket.on("data", () => socket.write(answers.shift() ?? ""));
    });
    const fields = { ...newDatabase(), PGPORT: `${await serve(impostor)}` };
    expect(await withSet({ ...fields, PGSSLMODE: "require" }).output(["-0", SET], IS_ENCRYPTED)).toMatch(
      /does not offer TLS/,
    );
    expect(await withSet(fields).output(["-0", SET], IS_ENCRYPTED)).toMatch(/broke off SCRAM/);
  });
});

test("reload rotates the password for new connections, and leaves open ones alone", async () => {
  const database = newDatabase();
  const box = withSet(database);
  const run = await box.start(["-0", SET]);
  const ask = 'echo "select pg_backend_pid();" >&${COPROC[1]}; head -1 <&${COPROC[0]}';
  const backend = await run.run(`coproc psql -At; ${ask}`);
  expect(backend).toMatch(/^\d+$/);

  const PGPASSWORD = canary();
  sql(`alter role ${database.PGUSER} password '${PGPASSWORD}'`);
  expect(await run.run("psql -c ''")).toMatch(/password authentication failed/);
  expect((await box.vault([item(SET, { ...database, PGPASSWORD })]).ags(["proxy", "reload", run.name])).stdout).toMatch(
    /new values for PGPASSWORD/,
  );
  expect(await run.run(`psql -Atc 'select 1'; ${ask}`)).toBe(`1\n${backend}`);
});

test("a malformed or oversized startup message costs that connection alone", async () => {
  const run = await withSet(newDatabase()).start(["-0", SET]);
  for (const bytes of [
    "\\x7f\\xff\\xff\\xff",
    "\\0\\0\\0\\0",
    "\\0\\0\\0\\x0c\\0\\3\\0\\0user",
    "\\0\\0\\0\\x08\\0\\2\\0\\0",
  ]) {
    expect(await run.run(`exec 3<>/dev/tcp/$PGHOST/$PGPORT; printf '${bytes}' >&3; timeout 5 tr -d '\\0' <&3`)).toMatch(
      /FATAL.*ags: /,
    );
  }
  expect(await run.run("psql -Atc 'select 1'")).toBe("1");
});
