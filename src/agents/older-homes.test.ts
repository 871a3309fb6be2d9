import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { upgradeHome } from "./older-homes.ts";

test("an API key or a second login that cannot be taken up is kept on the host, and leaves the home", async () => {
  const data = realpathSync(mkdtempSync(`${tmpdir()}/ags-older-`));
  vi.stubEnv("XDG_DATA_HOME", data);
  const said = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    said.mockRestore();
    rmSync(data, { recursive: true });
  });
  const [home, logins] = [`${data}/ags/homes/work`, `${data}/ags/logins/work`];
  const files = {
    ".pi/agent/auth.json": {
      "openai-codex": { type: "oauth", access: "first-access-token", refresh: "first-refresh-token" },
      other: 1,
    },
    ".codex/auth.json": {
      OPENAI_API_KEY: "invented-key",
      tokens: { access_token: "second-access-token", refresh_token: "second-refresh-token" },
    },
  };
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(`${home}/${path}`), { recursive: true });
    writeFileSync(`${home}/${path}`, JSON.stringify(content));
  }

  await upgradeHome("work");
  const read = (path) => JSON.parse(readFileSync(path, "utf8"));
  const copy = `${logins}/${readdirSync(logins).find((name) => name.startsWith("earlier-"))}`;
  expect(read(`${logins}/openai.json`).refresh).toBe("first-refresh-token");
  expect([read(copy), statSync(copy).mode & 0o777]).toEqual([files[".codex/auth.json"], 0o600]);
  expect([read(`${home}/.pi/agent/auth.json`), existsSync(`${home}/.codex/auth.json`)]).toEqual([{ other: 1 }, false]);
  expect(said.mock.calls).toEqual([[expect.stringContaining(copy)]]);
});
