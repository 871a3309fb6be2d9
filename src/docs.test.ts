import { existsSync, readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

const read = (path) => readFileSync(path, "utf8");

test("each test that docs/security.md names exists", () => {
  const cited = [...read("docs/security.md").matchAll(/`(\S+\.test\.ts)`: ([^;|]+?) *[;|]/g)];
  expect(cited.length).toBeGreaterThan(30);
  expect(cited.filter(([, file, title]) => !read(file).includes(title)).map(([citation]) => citation)).toEqual([]);
});

test("docs/architecture.md names real files, and every folder", () => {
  const named = [...read("docs/architecture.md").matchAll(/`((?:src|bootstrap|scripts)\/[^`]*)`/g)].map(
    (match) => match[1],
  );
  const folders = readdirSync("src", { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(named.filter((path) => !existsSync(path))).toEqual([]);
  expect(named).toEqual(expect.arrayContaining(folders.map(({ name }) => `src/${name}/`)));
});

test("imports run one way", () => {
  const levels = {
    cli: 0,
    demo: 0,
    launch: 1,
    runs: 1.5,
    terminal: 2,
    plan: 2,
    workspace: 2,
    vault: 2,
    podman: 2,
    broker: 2,
    agents: 2,
    host: 3,
    policy: 3,
    grants: 3,
    handoff: 4,
  };
  const sources = readdirSync("src", { recursive: true }).filter((path) => /\/.*(?<!\.test)\.ts$/.test(path));
  const upward = sources.flatMap((path) =>
    [...read(`src/${path}`).matchAll(/"(?:\.\.\/)+(\w+)\//g)]
      .filter(([, to]) => levels[to] < levels[path.split("/")[0]])
      .map(([, to]) => `${path} imports ${to}`),
  );
  expect([sources.length > 50, upward]).toEqual([true, []]);
  const fromBootstrap = readdirSync("bootstrap").flatMap(
    (name) => read(`bootstrap/${name}`).match(/\.\.\/src\/\w+/g) ?? [],
  );
  expect(new Set(fromBootstrap)).toEqual(new Set(["../src/handoff"]));
});
