// The real tokens, each login in a file of mode 600 in ags's data directory, which no mount may overlap.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { AgsError, errorCode } from "../../handoff/errors.ts";
import { writeWhole } from "../../host/files.ts";
import { makePrivateDirectory } from "../../host/locations.ts";
import type { LoginPlan, ProviderName } from "./providers.ts";

const VERSION = 1;

export interface Login {
  access: string;
  refresh: string;
  id?: string;
  /** When the access token ends, and when it was issued, in milliseconds since 1970. */
  expires: number;
  issued: number;
  clientId: string;
  /** What the provider said that the token is for. */
  scope?: string;
  resource?: string;
}

export const loginFileIn = (directory: string, provider: ProviderName): string => join(directory, `${provider}.json`);

export function findLoginFile({ directories }: LoginPlan, provider: ProviderName): string | undefined {
  return directories.map((directory) => loginFileIn(directory, provider)).find(existsSync);
}

export function readLogin(file: string): Login | undefined {
  let stored: Login & { version: number };
  try {
    stored = JSON.parse(readFileSync(file, "utf8"));
  } catch (error) {
    if (errorCode(error) === "ENOENT") return undefined;
    throw new AgsError(`cannot read the login in ${file}`, "`ags logout` removes it; then log in again");
  }
  if (stored.version === VERSION) return stored;
  throw new AgsError(`a newer ags wrote ${file}`, "upgrade ags");
}

/** A refresh token works once, so the new one must be on the disk before anything relies on it. */
export function writeLogin(file: string, login: Login): void {
  makePrivateDirectory(dirname(file));
  writeWhole(file, JSON.stringify({ ...login, version: VERSION }), { flush: true, mode: 0o600 });
}
