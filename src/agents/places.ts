// Where homes, caches and logins are kept.
import { join } from "node:path";
import { dataDirectory } from "../host/locations.ts";
import { storeFor } from "../workspace/store.ts";

export const namedHomes = (): string => join(dataDirectory(), "homes");
export const workspaceHome = (harness: string, workspace: string): string => join(storeFor(harness, workspace), "home");
export const cachesOf = (harness: string): string => join(dataDirectory(), "caches", harness);

/** A long path takes several directories. No + is left unescaped, so no cache lies inside another. */
export const cacheFor = (harness: string, workspace: string): string =>
  join(cachesOf(harness), encodeURIComponent(workspace).replace(/.{200}(?=.)/g, "$&+/+"));

/** The logins that serve every workspace. */
export const loginsOf = (harness: string): string => join(dataDirectory(), "logins", harness);

/** Those that were made inside an ordinary run. Its agent could have chosen the account, so they go no further. */
export const workspaceLogins = (store: string): string => join(store, "logins");

/** Where Claude Code and Gemini CLI keep their own login. Their containers mount it, and ags never reads it. */
export const ownLoginOf = (harness: string): string => join(dataDirectory(), "own-logins", harness);
