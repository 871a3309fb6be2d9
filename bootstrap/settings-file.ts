import { lstatSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { parse as parseToml, stringify as stringifyToml } from "smol-toml";
import { errorCode } from "../src/handoff/errors.ts";
import { isSame, isSettings, type Settings } from "../src/handoff/settings.ts";

/** Another run of this agent may be reading it. */
export function replaceWhole(path: string, content: string | Buffer, mode = 0o600): void {
  mkdirSync(dirname(path), { recursive: true });
  const draft = `${path}.${Math.random().toString(36).slice(2)}`;
  writeFileSync(draft, content, { mode, flag: "wx" });
  renameSync(draft, path);
}

/** Throws if it is not a file of JSON or TOML settings. A missing one has none. */
export function readSettings(path: string): Settings {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return {};
  const settings = stats.isFile() && (path.endsWith(".toml") ? parseToml : JSON.parse)(readFileSync(path, "utf8"));
  if (isSettings(settings)) return settings;
  throw new TypeError();
}

/** False if the file could not be changed. One that the agent broke, or wrote with comments, is left as it is. */
export function changeSettings(path: string, change: (current: Settings) => Settings): boolean {
  try {
    const current = readSettings(path);
    const changed = change(current);
    if (!isSame(changed, current))
      replaceWhole(path, path.endsWith(".toml") ? stringifyToml(changed) : JSON.stringify(changed, null, 2));
    return true;
  } catch (error) {
    if (errorCode(error) === "ENOSPC") throw error;
    return false;
  }
}
