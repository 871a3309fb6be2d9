import { cpSync, existsSync, lstatSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type HomeSetup, INSIDE } from "../src/handoff/container.ts";
import { PLACEHOLDER_SUFFIX } from "../src/handoff/placeholder.ts";
import { isSame, type Settings, withDefaults } from "../src/handoff/settings.ts";
import { laySetUp } from "./set-up.ts";
import { changeSettings, readSettings } from "./settings-file.ts";

/** Puts the stored state in its place. The rest of the home is in memory. */
export function linkState(state: string[], ownLogin: string | undefined): void {
  if (existsSync(INSIDE.stateToCopy)) {
    const isCopied = (path: string): boolean =>
      isCopyable(path) && path !== join(INSIDE.stateToCopy, ownLogin ?? "/none");
    for (const name of readdirSync(INSIDE.stateToCopy))
      cpSync(join(INSIDE.stateToCopy, name), join(INSIDE.state, name), {
        recursive: true,
        verbatimSymlinks: true,
        preserveTimestamps: true,
        filter: isCopied,
      });
  }
  for (const path of state) {
    const stored = join(INSIDE.state, path);
    if (!lstatSync(stored, { throwIfNoEntry: false })) mkdirSync(stored, { recursive: true, mode: 0o700 });
    symlinkSync(stored, withParents(join(INSIDE.home, path)));
  }
}

/** Returns advice for the user. */
export function fillHome({ files, defaults, setUp, login }: HomeSetup): string[] {
  for (const [path, text] of Object.entries(files)) writeFileSync(withParents(join(INSIDE.home, path)), text);
  const failed = setUp ? laySetUp(setUp) : [];
  for (const [path, settings] of Object.entries(defaults))
    changeSettings(join(INSIDE.home, path), (current) => withDefaults(current, settings));
  if (login) writeLogin(login);
  return failed.map(
    (path) => `your set-up is missing from ~/${path}, since what the agent left there cannot be read or replaced`,
  );
}

function withParents(path: string): string {
  mkdirSync(dirname(path), { recursive: true });
  return path;
}

function isCopyable(path: string): boolean {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return stats !== undefined && !stats.isSocket() && !stats.isFIFO();
}

const placeholdersIn = (value: unknown): string =>
  JSON.stringify(value ?? null)
    .split('"')
    .filter((text) => text.includes(PLACEHOLDER_SUFFIX))
    .sort()
    .join();

/**
 * A key that the user gave the agent itself stays. So does the agent's own record of the same login, to which it
 * may have added, and which another run may be using.
 */
const stays = (current: unknown, wanted: unknown): boolean =>
  ["", placeholdersIn(wanted)].includes(placeholdersIn(current));

/** Replaces the placeholders of logins that have changed or ended. */
function writeLogin({ path, entries, isSingle }: NonNullable<HomeSetup["login"]>): void {
  const file = join(INSIDE.home, path);
  const change = (current: Settings): Settings => {
    const own = Object.fromEntries(Object.entries(current).filter(([key, value]) => stays(value, entries[key])));
    if (!isSingle) return { ...entries, ...own };
    return stays(current, entries) && !isSame(current, {}) ? current : entries;
  };
  // An agent takes a file with no login in it for a broken one.
  if (changeSettings(file, change) && isSingle && isSame(readSettings(file), {})) rmSync(file, { force: true });
}
