import { chmodSync, readFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { processesHolding } from "../src/demo/search.ts";
import { Box, canary, item, suite } from "./support/box.ts";
import { mock } from "./support/mock.ts";

function harness(box, name, manifest, settings = "agent = shell") {
  box.write(`${box.config}/harnesses.d/${name}.conf`, `${settings}\nmanifest = ${name}.env.tpl\n`);
  return box.write(`${box.config}/manifests/${name}.env.tpl`, manifest);
}

test("three harnesses on one vault each get exactly their manifest", async () => {
  const values = { reports: canary(), deploy: canary(), mail: canary(), admin: canary() };
  const box = new Box().vault([item("Agents/team", values, { category: "LOGIN" })]);
  const manifests = { one: ["reports"], two: ["deploy"], three: ["reports", "mail"] };
  for (const [name, fields] of Object.entries(manifests))
    harness(box, name, fields.map((field) => `KEY_${field}=op://Agents/team/${field}`).join("\n"));
  for (const [agent, fields] of Object.entries(manifests)) {
    const run = await box.start([], { agent });
    const environment = await run.run("env");
    expect(Object.keys(values).filter((field) => environment.includes(`KEY_${field}=${values[field]}`))).toEqual(
      fields,
    );
    expect([processesHolding(values.admin, "environ"), box.placesHolding(values.admin)]).toEqual([[], []]);
    // The whole item was never passed to Podman: only the channel, the chosen fields and three pipes were.
    expect(readFileSync(`/proc/${run.helper("preserve-fds")}/cmdline`, "utf8")).toContain("--preserve-fds=5\0");
    await run.end();
  }
  const { stdout } = await box.ags(["list"]);
  expect(stdout).toMatch(
    /^one +shell +KEY_reports +direct\nthree +shell +KEY_reports +direct\nthree +shell +KEY_mail +direct\ntwo +shell +KEY_deploy +direct\n/m,
  );
});

test("every source arrives byte for byte, by op's matching rules, with one call for each item", async () => {
  const awkward = `$HOME "a" 'b' \\n\nOTHER=x\nop://V/app/user\n`;
  const replica = { id: "s1", label: "Replica" };
  const fields = [
    { id: "username", label: "user", value: "ada" },
    { id: "f1", label: "password", value: awkward, section: { id: "add more" } },
    { id: "f2", label: "password", value: "second", section: replica },
    { id: "f3", label: "blank" },
  ];
  const contents = { "root.pem": "attached\n", "otp?attribute=otp": "123456" };
  const box = new Box().vault([
    item("V/app", fields, { category: "DATABASE", files: [{ id: "j2", name: "root.pem" }], contents }),
  ]);
  const lines = [
    "\ufeff# op://V/commented/out",
    "export BY_ID = op://V/app/username  # trailing",
    "BY_CASE='op://v/APP/USER'",
    "",
    'AWKWARD="op://V/app/f1"',
    "SECTION=op://V/app/replica/Password",
    "BLANK=op://V/app/blank",
    "FILE=op://V/app/root.pem",
    "CODE=op://V/app/otp?attribute=otp",
    "COMMAND=cmd://printf '%s\\n\\n' '$HOME; a #b'",
    "CALLER=env://SOURCE",
    "LITERAL=pa#ss $HOME",
  ];
  harness(box, "all", lines.join("\r\n"), "agent = shell\r\nkeep = KEPT, ABSENT");
  const variables = await box.variables([], { agent: "all", env: { SOURCE: awkward, KEPT: "kept" } });
  const expected = {
    BY_ID: "ada",
    BY_CASE: "ada",
    AWKWARD: awkward,
    SECTION: "second",
    BLANK: "",
    FILE: "attached\n",
    CODE: "123456",
  };
  expect(variables).toMatchObject({
    ...expected,
    COMMAND: "$HOME; a #b\n",
    CALLER: awkward,
    LITERAL: "pa#ss $HOME",
    KEPT: "kept",
  });
  for (const name of ["OTHER", "SOURCE", "ABSENT"]) expect(variables).not.toHaveProperty(name);
  expect(box.opLog().map(({ args }) => args[0])).toEqual(["item", "read", "read"]);
});

test("134 references over 10 items cost 10 calls", async () => {
  const indexes = Array.from({ length: 134 }, (_, index) => index);
  const fieldsOf = (number) =>
    Object.fromEntries(indexes.filter((index) => index % 10 === number).map((index) => [`f${index}`, `v${index}`]));
  const box = new Box().vault(indexes.slice(0, 10).map((number) => item(`V/i${number}`, fieldsOf(number))));
  const manifest = box.write(
    "many.env",
    indexes.map((index) => `N${index}=op://V/i${index % 10}/f${index}\n`).join(""),
  );
  expect(await box.variables(["--manifest", manifest])).toMatchObject(
    Object.fromEntries(indexes.map((index) => [`N${index}`, `v${index}`])),
  );
  expect([box.opLog().length, box.opLog("prompt").length]).toEqual([10, 1]);
});

test("cmd:// reads the real pass, and a name with a rule is brokered", async () => {
  const token = canary("ghp_");
  const { port, requests } = await mock();
  const box = new Box().policy({ port });
  onTestFinished(() => void box.sh("gpgconf --kill all"));
  box.sh(
    "gpg -q --batch --passphrase '' --quick-generate-key test@example.test future-default && pass init test@example.test",
  );
  box.sh(`echo ${token} | pass insert -e work/github; echo mail-key | pass insert -e work/mail`);
  harness(box, "work", "GH_TOKEN=cmd://pass show work/github\nMAIL_KEY=cmd://pass show work/mail");
  expect(await box.output([], "gh api user >/dev/null; echo $MAIL_KEY $GH_TOKEN", { agent: "work" })).toMatch(
    /^mail-key ghp_\w+NotKey$/,
  );
  expect(requests[0].headers.authorization).toBe(`Bearer ${token}`);
  expect((await box.ags(["explain", "work"])).stdout).toMatch(
    /GH_TOKEN +brokered +cmd:\/\/pass show work\/github.*MAIL_KEY +direct/s,
  );

  const run = await box.start([], { agent: "work" });
  box.sh("echo ghp_rotated | pass insert -ef work/github");
  box.sh(`printf '\\nLATER=1' >>${box.config}/manifests/work*`);
  expect((await box.ags(["proxy", "reload", run.name])).stdout).toMatch(
    /new values for GH_TOKEN\n.*launch again for LATER/,
  );
});

test("command is split as a shell would quote it and never run by one, and each harness has its own home", async () => {
  const box = new Box(suite.root);
  box.write(
    `${box.config}/harnesses.d/say.conf`,
    `backend  = onepassword\ncommand  = "printf" '[%s]' "a b" c\\ d $HOME; * # comment`,
  );
  expect((await box.ags(["say", "--", "e f"])).stdout).toBe("[a b][c d][$HOME;][*][e f]");

  for (const name of ["claude", "work"])
    box.write(`${box.config}/harnesses.d/${name}.conf`, "agent = claude\ncommand = bash");
  box.write(`${box.config}/harnesses.d/inferred.conf`, "command = codex -s danger-full-access");
  box.write(`${box.home}/.claude/.credentials.json`, "the host's login");
  await box.output([], "echo mine >~/.claude/note", { agent: "work" });
  expect(await box.output([], "cat ~/.claude/note", { agent: "work" })).toBe("mine");
  expect(await box.output([], "ls -A ~/.claude/", { agent: "claude" })).toBe(".claude.json\nsettings.json");
  expect(JSON.parse((await box.ags(["explain", "inferred", "--json"])).stdout).agent).toBe("codex");
});

test("only op sees the token file's token, and a file that everyone can read is refused", async () => {
  const token = canary("ops_");
  const box = new Box().vault([item("V/app", { a: "granted" })], { token });
  const file = box.write(`${box.config}/op.env`, `export OP_SERVICE_ACCOUNT_TOKEN="${token}"\r\n`, 0o600);
  harness(box, "svc", "A=op://V/app/a\nSEEN=cmd://sh -c 'echo ${OP_SERVICE_ACCOUNT_TOKEN-nothing}'");
  const run = await box.start([], { agent: "svc" });
  expect(await run.run(`echo $A $SEEN; cat ${file}`)).toMatch(/^granted nothing\n.*No such file/);
  expect([processesHolding(token, "environ"), box.placesHolding(token)]).toEqual([[], [file]]);
  chmodSync(file, 0o644);
  expect(await box.ags(["svc"])).toMatchObject({
    status: 125,
    stderr: expect.stringMatching(/open to everyone.*chmod 600/s),
  });
});

test("a launch from cron, or from inside another's environment, gets the same environment", async () => {
  const box = new Box(suite.root);
  harness(box, "job", "REGION=eu-west-1");
  const launch = async (env) => {
    const { AGS_RUN: _, ...variables } = await box.variables([], { agent: "job", env });
    return variables;
  };
  const usual = await launch({});
  expect(usual.REGION).toBe("eu-west-1");
  const { HOME: _home, PATH: _path, ...nested } = usual;
  expect(await launch({ ...nested, AGS_RUN: "outer", REGION: "outer", OUTER_SECRET: "x" })).toEqual(usual);
  expect(
    await launch({ XDG_RUNTIME_DIR: undefined, LANG: undefined, INVOCATION_ID: "1", JOURNAL_STREAM: "8:1" }),
  ).toEqual(usual);
});

test("a manifest in the workspace is read-only, may not run commands, and is not read again", async () => {
  const box = new Box();
  box.write("ops/app.env", "GH_TOKEN=env://SOURCE");
  const run = await box.start(["--manifest", "ops/app.env"], { env: { SOURCE: "ghp_one" } });
  expect(await run.run("echo >>ops/app.env; rm ops/app.env; mv ops elsewhere")).toMatch(/Read-only.*busy.*busy/s);
  box.write("ops/app.env", "GH_TOKEN=cmd://touch ran");
  expect((await box.ags(["proxy", "reload", run.name])).stdout).toMatch(/no value changed/);
  expect((await box.shell(["--manifest", "ops/app.env"], "true")).stderr).toMatch(
    /app.env:1: GH_TOKEN uses cmd:\/\/, but the agent could write/,
  );
  expect(box.has("ops/ran")).toBe(false);
});

describe("bad input", () => {
  test("every problem in the files is listed at once, before any prompt, with no value", async () => {
    const box = new Box();
    const lines = [
      "GOOD=op://V/app/a",
      "just-a-secret",
      "B=op://V/app",
      "C=vault://just-a-secret",
      "D='just-a-secret",
      "E=env://UNSET",
      "GOOD=again",
      "F=cmd://no-such-program",
    ];
    const manifest = harness(
      box,
      "broken",
      lines.join("\n"),
      "agent = shell\nmanifset = x\nbackend = bitwarden\npolicy = absent.json",
    );
    const { status, stderr } = await box.ags(["broken"]);
    for (const problem of [
      ":2: expected NAME=value",
      ":3: B is not of the form",
      ":4: C has an unknown scheme",
      ":5: the value of D has a quote",
      ":6: E comes from",
      ":7: GOOD is already set",
      ':8: F: "no-such-program" is not installed',
    ]) {
      expect(stderr).toContain(manifest + problem);
    }
    expect(stderr).toMatch(
      /broken.conf:2: unknown key "manifset"; did you mean manifest\?.*broken.conf:3: backend must be onepassword.*cannot read .*absent.json/s,
    );
    expect([status, stderr.includes("just-a-secret"), box.opLog()]).toEqual([125, false, []]);
    expect(await box.ags(["list"])).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/broken +shell +\(broken\)/),
    });
  });

  test("missing and ambiguous fields, and missing items, are listed with their lines", async () => {
    const box = new Box().vault([
      item("V/app", [
        { label: "twin", value: "1" },
        { label: "Twin", value: "2" },
      ]),
    ]);
    harness(box, "fields", "A=op://V/app/nope\nB=op://V/app/twin");
    expect((await box.ags(["fields"])).stderr).toMatch(
      /tpl:1: V\/app has no field "nope"\n.*tpl:2: V\/app has more than one field "twin"/,
    );
    harness(box, "items", "A=op://V/ghost/a\nB=op://V/phantom/a\nC=op://V/app/nope");
    expect((await box.ags(["items"])).stderr).toMatch(
      /tpl:1: V\/ghost: there is no such item\n.*tpl:2: V\/phantom: there is no such item\n.*tpl:3: V\/app has no field/,
    );
    harness(box, "command", "A=cmd://sh -c 'echo half-a-secret; exit 3'");
    expect((await box.ags(["command"])).stderr).toMatch(
      /^ags: \S+tpl:1: A: "sh" failed with status 3\n {2}hint: [a-z ]+\n$/,
    );
  });

  test("an unknown harness suggests the nearest name, and a huge file is refused", async () => {
    const box = new Box();
    expect(await box.ags(["cluade"])).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/did you mean claude\?/),
    });
    expect((await box.shell(["--manifest", "/dev/zero"], "true")).stderr).toMatch(/over the limit of 1 MiB/);
  });
});
