import { expect, test } from "vitest";
import { withDefaults, withOverrides, withoutGiven } from "./settings.ts";

test("an override wins, tables merge and lists join, but a command line is replaced", () => {
  const under = { model: "a", rules: ["x", "y"], server: { args: ["-y", "old"], cwd: "/" } };
  const over = { model: "b", rules: ["y", "z"], server: { args: ["new", "-v", "-v"] } };
  expect(withOverrides(under, over)).toEqual({
    model: "b",
    rules: ["x", "y", "z"],
    server: { args: ["new", "-v", "-v"], cwd: "/" },
  });
});

test("a default fills only what is missing", () => {
  expect(withDefaults({ a: false, t: { b: 0 } }, { a: true, t: { b: 1, c: 2 } })).toEqual({
    a: false,
    t: { b: 0, c: 2 },
  });
});

test("what was given goes, and what the agent changed or added stays", () => {
  const given = { model: "a", theme: "dark", t: { rules: ["x"] }, gone: { deep: 1 } };
  const current = { model: "a", theme: "light", t: { rules: ["x", "own"] }, gone: { deep: 1 }, own: 1 };
  expect(withoutGiven(current, given)).toEqual({ theme: "light", t: { rules: ["own"] }, own: 1 });
});

test("a key named __proto__ is only a key", () => {
  const result = withOverrides({}, JSON.parse('{ "__proto__": { "model": "a" } }'));
  expect([Object.keys(result), result.model]).toEqual([["__proto__"], undefined]);
});
