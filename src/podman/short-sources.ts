import { mkdtempSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { makePrivateDirectory } from "../host/locations.ts";
import type { Bind } from "./run-arguments.ts";

/** runc 1.1 sends the sources of all mounts in one message of at most 64 KiB. Podman adds some of its own. */
const MOST_SOURCE_BYTES = 60_000;

/** Hundreds of submodules would pass that limit, so each source is then named by a short link in `directory`. */
export function withShortSources(binds: Bind[], directory: string): Bind[] {
  if (binds.reduce((sum, { source }) => sum + Buffer.byteLength(source) + 1, 0) <= MOST_SOURCE_BYTES) return binds;
  const links = mkdtempSync(`${makePrivateDirectory(directory)}/`);
  return binds.map((bind, at) => {
    const link = join(links, at.toString(36));
    if (link.length >= bind.source.length) return bind;
    symlinkSync(bind.source, link);
    return { ...bind, source: link };
  });
}
