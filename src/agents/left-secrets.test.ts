import { mkdtempSync, readFileSync, realpathSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { marksOf, secretsIn } from "../handoff/secret-marks.ts";
import { findLeftSecrets, findMarks } from "./left-secrets.ts";

const RANDOM = "q7Zk29fLx0Pw84mTb6Vd";

test.each([
  ["PGHOST", "localhost", []],
  ["PGPASSWORD", "postgres", []],
  ["PGHOST", "db-1234567890.eu-west-1.example.test", []],
  ["GREETING", "hello there", []],
  ["DATABASE_URL", "postgres://postgres:postgres@localhost/app", []],
  ["API_URL", "https://api.example.test/v1", []],
  ["PGPASSWORD", "hunter2!x", ["hunter2!x"]],
  ["ANYTHING", `${RANDOM}\n`, [RANDOM]],
  ["DATABASE_URL", `postgres://app:${RANDOM}@localhost/app`, [RANDOM]],
  ["REDIS_URL", `redis://:${RANDOM}@localhost`, [RANDOM]],
  ["WEBHOOK", `https://hooks.example.test/${RANDOM}`, [`https://hooks.example.test/${RANDOM}`]],
])("the secrets in %s=%j", (name, value, secrets) => {
  expect(secretsIn(name, value)).toEqual(secrets);
});

test("a mark finds its secret at either end and inside JSON, but not a near miss, and does not hold it", () => {
  const secret = `é"\n${RANDOM}`;
  const marks = marksOf("TOKEN", secret);
  const starts = (text: string): number[] => [...findMarks(Buffer.from(text), marks)].map(([start]) => start);
  expect(starts(secret + secret)).toEqual([0, Buffer.byteLength(secret)]);
  expect(starts(JSON.stringify(JSON.stringify(secret)))).toEqual([3]);
  expect(starts(`${secret.slice(0, -1)}! ${secret.slice(1)}`)).toEqual([]);
  expect(JSON.stringify(marks)).not.toContain(RANDOM.slice(0, 4));
});

test("a secret that lies across two reads is overwritten", () => {
  const state = realpathSync(mkdtempSync(`${tmpdir()}/ags-left-`));
  onTestFinished(() => rmSync(state, { recursive: true }));
  writeFileSync(`${state}/log`, `${" ".repeat(2 ** 20 - 5)}${RANDOM} and ${RANDOM}`);
  expect(findLeftSecrets(marksOf("TOKEN", RANDOM), 0, state, [])).toEqual({
    overwritten: ["TOKEN"],
    named: [],
    skipped: [],
  });
  expect(readFileSync(`${state}/log`, "utf8").trim()).toBe(`${"*".repeat(20)} and ${"*".repeat(20)}`);
});

test("a huge file is given up on and named, after the small ones have been searched", () => {
  const state = realpathSync(mkdtempSync(`${tmpdir()}/ags-left-`));
  onTestFinished(() => rmSync(state, { recursive: true }));
  for (const name of ["huge", "small"]) writeFileSync(`${state}/${name}`, name === "small" ? RANDOM : "");
  truncateSync(`${state}/huge`, 2 ** 40);
  const left = findLeftSecrets(marksOf("TOKEN", RANDOM), 0, state, [], { state: 1000, others: 0 });
  expect(left).toEqual({ overwritten: ["TOKEN"], named: [], skipped: [`${state}/huge`] });
});
