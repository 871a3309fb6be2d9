import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { riskyKeyIn } from "./definitions.ts";
import { type Bounds, follow } from "./links.ts";
import { plainPart } from "./settings-files.ts";

test("only the listed keys cross, and a dot in a name does not pass for a table", () => {
  const settings = { model: "a", env: { KEY: "x" }, ui: { theme: "b", command: "c" }, "ui.theme": "d", tools: "e" };
  expect(plainPart(settings, ["model", "ui.theme", "tools.allowed"])).toEqual({
    plain: { model: "a", ui: { theme: "b" } },
    taken: ["model", "ui.theme"],
    left: ["env", "ui.command", "ui.theme", "tools"],
  });
});

test.each([
  ["../dotfiles/file", { path: "dotfiles/file" }],
  ["../dotfiles/inner", { path: "dotfiles/file" }],
  ["../agent/skills/one", { path: "agent/skills/one" }],
  ["../keys/id", { refusal: "it leads to keys" }],
  ["..", { refusal: "it leads to keys" }],
  ["skills/../login", { refusal: "it leads to a login" }],
  ["../dotfiles/outward/file", { refusal: "a link in dotfiles leads out of it; link to the real path instead" }],
  ["entry", { refusal: "its links go round in a circle" }],
])("a link to %s", (target, expected) => {
  const root = realpathSync(mkdtempSync(`${tmpdir()}/ags-links-`));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const path of ["agent/skills", "dotfiles/.git"]) mkdirSync(`${root}/${path}`, { recursive: true });
  symlinkSync("file", `${root}/dotfiles/inner`);
  symlinkSync(`${root}/private`, `${root}/dotfiles/outward`);
  symlinkSync(target, `${root}/agent/entry`);
  const bounds: Bounds = {
    unmountable: [
      [`${root}/keys`, "keys"],
      [`${root}/agent`, "a login"],
    ],
    exempt: [`${root}/agent/skills`],
  };
  expect(JSON.stringify(follow(`${root}/agent/entry`, bounds)).replace(`${root}/`, "")).toBe(JSON.stringify(expected));
});

test.each([
  ["a.md", "---\nname: a\ndescription: About hooks: all of them\n---\nhooks: in the text\n---\n", undefined],
  ["a.md", "Text\n---\nhooks: in the text\n---\n", undefined],
  ["a.md", "---\nmcpServers:\n  - github\n---\n", undefined],
  ["a.md", "---\r\nname: a\r\nhooks:\r\n  Stop: []\r\n---\r\n", "hooks"],
  ["a.md", "---\nmcp_servers:\n  a:\n    command: node\n---\n", "mcp_servers"],
  ["a.md", "---\n- kind: remote\n  auth:\n    token: x\n---\n", "auth"],
  ["a.toml", 'name = "a"\ndeveloper_instructions = "Review hooks."\n', undefined],
  ["a.toml", 'name = "a"\n[mcp_servers.a]\nurl = "x"\n', "mcp_servers"],
])("the risky key in %s %j", (name, text, key) => {
  expect(riskyKeyIn(name, text)).toBe(key);
});
