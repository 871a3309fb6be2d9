// Lays the user's set-up over the stored state. A ledger there says what earlier launches laid, so that what the user
// has removed goes, and what the agent has added stays.
import { existsSync, lstatSync, readFileSync, renameSync, rmdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { type GivenSetUp, INSIDE } from "../src/handoff/container.ts";
import { errorCode } from "../src/handoff/errors.ts";
import { isSame, type Settings, withOverrides, withoutGiven } from "../src/handoff/settings.ts";
import { changeSettings, readSettings, replaceWhole } from "./settings-file.ts";

interface Ledger {
  version: 1;
  /** The stamps that each file had on the host and here, when it was copied. */
  files: Record<string, [onHost: string, here: string] | undefined>;
  settings: Record<string, Settings | undefined>;
}

/** Several agents can share a named home. */
const ledgerOf = (agent: string): string => join(INSIDE.state, `.ags-set-up-${agent}.json`);

function readLedger(agent: string): Ledger {
  try {
    const { files, settings } = readSettings(ledgerOf(agent)) as Partial<Ledger>;
    return { version: 1, files: { ...files }, settings: { ...settings } };
  } catch {
    return { version: 1, files: {}, settings: {} };
  }
}

const inHome = (path: string): string => join(INSIDE.home, path);

function stampHere(path: string): string {
  const stats = existsSync(inHome(path)) ? lstatSync(inHome(path)) : undefined;
  // It must stay the same in the copy that lockdown makes, which keeps times to the millisecond.
  return stats ? `${stats.size}:${Math.round(stats.mtimeMs)}` : "";
}

/** Those of the user's files that have changed, on the host or here, since they were copied. */
export function staleFiles(agent: string, stamps: Record<string, string>): string[] {
  const { files } = readLedger(agent);
  return Object.keys(stamps).filter((path) => !isSame(files[path], [stamps[path], stampHere(path)]));
}

/** Returns the paths that could not be written, because of what the agent left there. */
export function laySetUp({ agent, stamps, contents, settings }: GivenSetUp): string[] {
  const [before, ledger] = [readLedger(agent), readLedger(agent)];
  const failed: string[] = [];
  for (const path of Object.keys({ ...ledger.files, ...contents }).filter(
    (known) => !stamps[known] || contents[known],
  )) {
    try {
      const [content, here] = [contents[path], stampHere(path)];
      const isAgents = here !== "" && here !== ledger.files[path]?.[1];
      delete ledger.files[path];
      if (!content) {
        if (!isAgents) removeWithEmptyParents(inHome(path));
        continue;
      }
      const bytes = Buffer.from(content.base64, "base64");
      // What the agent wrote under that name is kept beside it. Two first launches at once write the same bytes.
      if (isAgents && !holds(path, bytes)) renameSync(inHome(path), freeNameFor(inHome(path)));
      replaceWhole(inHome(path), bytes, content.isExecutable ? 0o700 : 0o600);
      ledger.files[path] = [stamps[path] as string, stampHere(path)];
    } catch (error) {
      if (errorCode(error) === "ENOSPC") throw error;
      failed.push(path);
    }
  }
  for (const path of Object.keys({ ...ledger.settings, ...settings })) {
    const [old = {}, now] = [ledger.settings[path], settings[path]];
    const lay = (current: Settings): Settings =>
      withOverrides(isSame(old, now) ? current : withoutGiven(current, old), now ?? {});
    if (changeSettings(inHome(path), lay)) ledger.settings[path] = now;
    else if (now) failed.push(path);
  }
  if (!isSame(ledger, before)) changeSettings(ledgerOf(agent), () => ({ ...ledger }));
  return failed;
}

function freeNameFor(path: string, number = 1): string {
  const name = `${path}.ags-replaced${number > 1 ? `-${number}` : ""}`;
  return existsSync(name) ? freeNameFor(path, number + 1) : name;
}

/** The agent's own directory is a link, so this stops there. */
function removeWithEmptyParents(path: string): void {
  rmSync(path, { force: true });
  try {
    for (let directory = dirname(path); ; directory = dirname(directory)) rmdirSync(directory);
  } catch {
    // This one still holds something.
  }
}

const holds = (path: string, bytes: Buffer): boolean =>
  lstatSync(inHome(path)).isFile() && readFileSync(inHome(path)).equals(bytes);
