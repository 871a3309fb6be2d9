// Fuzzes each parser that this project wrote. `make stress` runs it for much longer.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { encode } from "dns-packet";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { mutationsOf } from "../e2e/support/mutations.ts";
import { answerQuery } from "./broker/dns.ts";
import { pathMatches } from "./broker/path-match.ts";
import { PostgresFailure, parseStartup } from "./broker/postgres/wire.ts";
import { databaseEndpoint, urlParameters } from "./handoff/database.ts";
import { parsePattern } from "./handoff/endpoint.ts";
import { noteVariables } from "./handoff/secure-note.ts";
import { findHarness } from "./plan/harness.ts";
import { readManifest } from "./plan/manifest.ts";
import { readPolicyFile } from "./plan/policy-file.ts";
import { parsePublished, parseSets } from "./plan/request-checks.ts";
import { readToken } from "./vault/token-file.ts";
import { gitDirectoryOf } from "./workspace/git/layout.ts";

const SECRET = "§ecret";
const directory = mkdtempSync(`${tmpdir()}/ags-fuzz-`);
afterAll(() => rmSync(directory, { recursive: true }));

mkdirSync(`${directory}/harnesses.d`);

const fromFile =
  (read, name = "file") =>
  (bytes) => {
    const problems = [];
    writeFileSync(`${directory}/${name}`, bytes, { mode: 0o600 });
    read(`${directory}/${name}`, problems);
    return problems.join(" ");
  };
const silent = (parse) => (bytes) => void parse(bytes);

/** Each with a valid input to mutate. A parser answers with whatever it would show the user. */
const PARSERS = {
  "Secure Note": [
    JSON.stringify({ category: "SECURE_NOTE", fields: [{ id: "x", label: "A", section: {}, value: SECRET }] }),
    silent((bytes) => noteVariables(bytes, "V/I", true)),
  ],
  manifest: [
    `export A="op://v/i/s/f" # c\nB=cmd://x 'y z'\nC='${SECRET}\n'\nD=env://E\n`,
    fromFile((path, problems) => readManifest({ path }, new Map(), problems)),
  ],
  harness: [
    `agent = pi\ncommand = "a b" -c 'd' # e\nallow = a.b:1, *.c\nkeep = A B\nmanifest = ~/m\nnetwork = open\n`,
    fromFile((_path, problems) => findHarness("h", [directory], problems), "harnesses.d/h.conf"),
  ],
  "token file": [`export OP_SERVICE_ACCOUNT_TOKEN="ops_${SECRET}"\n`, fromFile(readToken)],
  ".git file": ["gitdir: ../a/.git/worktrees/b\n", fromFile(gitDirectoryOf)],
  policy: [
    `{"allow":["*.a.b:1"],"rules":[{"host":"[::1]","header":"H","value":"\${A}","paths":["/**"],"upstream":"a:1"}]}`,
    fromFile(readPolicyFile),
  ],
  "database URL": [
    `postgres://u:${SECRET}@[::1]:5/d?host=a%2C&port=1`,
    (bytes) => `${databaseEndpoint(urlParameters(`${bytes}`))}`,
  ],
  "PostgreSQL startup": ["\0\x03\0\0user\0a\0options\0\0\0", silent(parseStartup)],
  DNS: [
    encode({ type: "query", questions: [{ type: "A", name: "a.example.test" }] }),
    silent((bytes) => answerQuery(bytes, () => "127.78.0.1")),
  ],
  host: ["*.Example.test.:8443", silent((bytes) => parsePattern(`${bytes}`))],
  path: ["/a/%2e%2e/b;c/**", silent((bytes) => pathMatches([`${bytes}`, "/**/b*"], `${bytes}`))],
  set: ["Vault/an item", silent((bytes) => parseSets([{ item: `${bytes}` }]))],
  port: ["8080:3000", silent((bytes) => parsePublished(`${bytes}`))],
};

test.each(Object.entries(PARSERS))(
  "%s: bad input is refused in ags's own words, which hold no value",
  (_name, [valid, parse]) => {
    const property = fc.property(mutationsOf(valid), (bytes) => {
      let shown;
      try {
        shown = parse(bytes) ?? "";
      } catch (error) {
        if (bytes.equals(Buffer.from(valid)) || !(error.name === "AgsError" || error instanceof PostgresFailure))
          throw error;
        shown = error.message;
      }
      expect(shown).not.toContain(SECRET);
      expect(shown.replaceAll("\n  ", "")).not.toMatch(/\p{Cc}/u);
    });
    fc.assert(property, { seed: 2027, numRuns: Number(process.env.AGS_FUZZ_RUNS ?? 1000) });
  },
  600_000,
);

test.each([
  ["spaces", " "],
  ["quotes", '"'],
  ["escapes", '"\\'],
  ["comments", "' #"],
  ["lines", "A=1\n"],
  ["brackets", "{"],
])("a megabyte of %s is dealt with", (_name, unit) => {
  const text = `A=${unit.repeat(Math.floor(1_000_000 / unit.length))}x`;
  for (const [, parse] of [PARSERS.manifest, PARSERS.policy]) expect(parse(text)).toBeTypeOf("string");
});
