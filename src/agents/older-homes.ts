// ags 0.1.0 kept one home for each harness, with the login in it. Such a home is now a named one, and its login
// moves, once, to where every workspace finds it.

import { existsSync, renameSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isSettings } from "../handoff/settings.ts";
import { entryAt, writeWhole } from "../host/files.ts";
import { makePrivateDirectory, realPath } from "../host/locations.ts";
import { say } from "../host/terminal.ts";
import { fromBytes } from "../workspace/bytes.ts";
import { plainBytes, removeTree, replaceFile } from "../workspace/hostile-files.ts";
import { withStoreLock } from "../workspace/store.ts";
import { AGENTS } from "./agents.ts";
import type { LoginFile } from "./logins/agent-files.ts";
import { loginFileIn, readLogin, writeLogin } from "./logins/store.ts";
import { type Claims, expiryOf, isToken } from "./logins/tokens.ts";
import { loginsOf, namedHomes, ownLoginOf } from "./places.ts";

/** Beside the home, where its agent cannot remove it and so get a login of its own choosing taken up. */
export const versionFileOf = (name: string): string => join(namedHomes(), ".versions", name);

export function markAsCurrent(name: string): void {
  makePrivateDirectory(dirname(versionFileOf(name)));
  writeWhole(versionFileOf(name), '{ "version": 1 }\n');
}

export async function upgradeHome(name: string): Promise<void> {
  const home = realPath(join(namedHomes(), name));
  const isOlder = (): boolean => existsSync(home) && !existsSync(versionFileOf(name));
  if (!isOlder()) return;
  await withStoreLock(loginsOf(name), async () => {
    if (!isOlder()) return;
    for (const { login } of AGENTS.values()) {
      if (login?.held) takeTokens(home, login.held, loginsOf(name));
      const own = login?.own && join(home, login.own.inHome);
      // It is moved without being read.
      if (
        own &&
        realPath(own) === own &&
        entryAt(own)?.isFile() &&
        !entryAt(join(ownLoginOf(name), basename(own)))?.size
      )
        renameSync(own, join(makePrivateDirectory(ownLoginOf(name)), basename(own)));
    }
    markAsCurrent(name);
  });
}

function readJson(path: string): Claims | undefined {
  try {
    const parsed = realPath(path) === path && JSON.parse(fromBytes(plainBytes(path) ?? ""));
    return isSettings(parsed) ? parsed : undefined;
  } catch {
    return undefined;
  }
}

/** The store is written first, so that a kill between the two steps loses nothing. */
function takeTokens(home: string, form: LoginFile, directory: string): void {
  const file = readJson(join(home, form.path));
  if (!file) return;
  for (const { provider, key, access, refresh, id, expires, clientId, scope, resource } of form.loginsIn(file)) {
    if (!isToken(access) || !isToken(refresh) || !isToken(clientId)) continue;
    const text = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);
    const ends = Number.isFinite(expires) ? (expires as number) : expiryOf(access, 0);
    const login = {
      access,
      refresh,
      id: text(id),
      expires: ends,
      issued: 0,
      clientId,
      scope: text(scope),
      resource: text(resource),
    };
    const stored = readLogin(loginFileIn(directory, provider));
    if (!stored) writeLogin(loginFileIn(directory, provider), login);
    if ((stored && stored.refresh !== refresh) || (form.isSingle && file.OPENAI_API_KEY)) {
      const copy = join(directory, `earlier-${form.path.replace(/\W+/g, "-").slice(1)}-${provider}.json`);
      writeWhole(copy, JSON.stringify(file, null, 2), { mode: 0o600, flush: true });
      say(`${join(home, form.path)} held an API key or a second login too; that is kept in ${copy}`, "yellow");
    }
    delete file[key];
    if (form.isSingle) removeTree(join(home, form.path));
    else replaceFile(home, form.path, Buffer.from(JSON.stringify(file, null, 2)).toString("latin1"));
  }
}
