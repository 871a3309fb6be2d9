// What ags keeps on disk for agents, as `ags state` shows it.
import { statSync } from "node:fs";
import { basename, join } from "node:path";
import { entryAt, filesIn, smallFile } from "../host/files.ts";
import { dataDirectory } from "../host/locations.ts";
import { asPath } from "../workspace/bytes.ts";
import { AgreedFile } from "../workspace/git/mirror/agreed.ts";
import { repositoryStamp, treeOf } from "../workspace/git/stamps.ts";
import { storeFor } from "../workspace/store.ts";
import { versionFileOf } from "./older-homes.ts";
import { cacheFor, namedHomes } from "./places.ts";

export interface Stored {
  /** What `ags state remove` takes: a named home's name, or HARNESS/NAME for a workspace's. */
  id: string;
  workspace?: string;
  store?: string;
  parts: { home: string[]; cache: string[]; git: string[] };
  /** Everything that goes with it. */
  paths: string[];
}

/** A cache's directory is named for its workspace, and earlier releases made caches with no store beside them. */
function cachedWorkspaces(directory: string, prefix = ""): string[] {
  return filesIn(directory).flatMap((name) => {
    const encoded = prefix + name.replace(/^\+|\+$/g, "");
    if (name.endsWith("+")) return cachedWorkspaces(join(directory, name), encoded);
    return /^%2F(%[0-9A-F]{2}|[^%])*$/.test(encoded) ? decodeURIComponent(encoded) : [];
  });
}

function workspacesOf(harness: string): string[] {
  const stores = join(dataDirectory(), "workspaces", harness);
  const labels = filesIn(stores).map((name) => smallFile(join(stores, name, "workspace.json")));
  const labelled = labels.filter(Boolean).map((text): string => JSON.parse(text).workspace);
  return [...new Set([...labelled, ...cachedWorkspaces(join(dataDirectory(), "caches", harness))])].sort();
}

export function everythingStored(): Stored[] {
  const harnesses = new Set(["workspaces", "caches"].flatMap((kind) => filesIn(join(dataDirectory(), kind))).sort());
  const ofWorkspaces = [...harnesses].flatMap((harness) =>
    workspacesOf(harness).map((workspace): Stored => {
      const [store, cache] = [storeFor(harness, workspace), cacheFor(harness, workspace)];
      const parts = { home: [join(store, "home")], cache: [cache], git: [join(store, "git"), join(store, "copies")] };
      return { id: `${harness}/${basename(store)}`, workspace, store, parts, paths: [store, cache] };
    }),
  );
  const named = filesIn(namedHomes())
    .filter((name) => !name.startsWith("."))
    .map((id): Stored => {
      const home = join(namedHomes(), id);
      return { id, parts: { home: [home], cache: [], git: [] }, paths: [home, versionFileOf(id)] };
    });
  return [...named, ...ofWorkspaces];
}

/** One that this user may not look at just now is not gone. */
export function isGone({ workspace }: Stored): boolean {
  try {
    return workspace !== undefined && !statSync(workspace, { throwIfNoEntry: false });
  } catch {
    return false;
  }
}

/** The space that these take on disk. */
export function bytesIn(directories: string[]): number {
  const { files, directories: inner } = treeOf(directories);
  return [...files, ...inner].reduce((sum, path) => sum + (entryAt(asPath(path))?.blocks ?? 0) * 512, 0);
}

/** Whether one of its git directories holds changes that have not reached the host. */
export function hasUncarriedGit({ store }: Stored): boolean {
  const summaries = store
    ? filesIn(join(store, "git")).map((name) => new AgreedFile(join(store, "git", name)).summary())
    : [];
  return summaries.some((summary) => summary && summary.settled?.agent !== repositoryStamp(summary.privateDirectory));
}
