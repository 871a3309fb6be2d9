// Mounts that are laid over others.
import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { isWithin, isWithinAny, realPath } from "../host/locations.ts";
import { addedDirectory, type Mount, mountOf } from "./mounts.ts";
import { overlap, type Protected } from "./protected-paths.ts";

/** The innermost mount that `path` is in. */
export function holderOf(path: string, byPath: Map<string, Mount>): Mount | undefined {
  return byPath.get(path) ?? (path === "/" ? undefined : holderOf(dirname(path), byPath));
}

export const mountsByPath = (mounts: Mount[]): Map<string, Mount> =>
  new Map(mounts.map((mount) => [mount.path, mount]));

/** Adds a read-only mount for each of `paths` that the agent could otherwise write. */
export function withReadOnly(mounts: Mount[], paths: string[]): Mount[] {
  const byPath = mountsByPath(mounts);
  const exposed = paths.filter(
    (path) => holderOf(path, byPath)?.writable && existsSync(path) && realPath(path) === path,
  );
  const outermost = exposed.filter((path) => !exposed.some((other) => other !== path && isWithin(path, other)));
  return withCovers(
    mounts,
    outermost.map((path) => mountOf(path, false)),
  );
}

/**
 * Lays each of `covers` over what is at its path. The writable directories above it become mount points too, because
 * those cannot be renamed out of the way.
 */
export function withCovers(mounts: Mount[], covers: Mount[]): Mount[] {
  const replaced = covers.filter(({ source }) => source).map(({ path }) => path);
  // A writable mount inside a cover would show the host's files again.
  const byPath = mountsByPath(mounts.filter(({ path, writable }) => !writable || !isWithinAny(path, replaced)));
  for (const cover of covers) byPath.set(cover.path, cover);
  const isHostsOwn = (mount: Mount | undefined): boolean => mount?.writable === true && !mount.source;
  for (const { path } of covers) {
    for (let parent = dirname(path); isHostsOwn(holderOf(parent, byPath)); parent = dirname(parent))
      if (!byPath.has(parent)) byPath.set(parent, mountOf(parent, true));
  }
  return [...byPath.values()].sort((one, other) => (one.path < other.path ? -1 : 1));
}

/** Repeats each directory at its typed path, with every mount inside it. */
export function withTypedPaths(mounts: Mount[], typedPaths: [typed: string, real: string][]): Mount[] {
  const repeated = typedPaths.flatMap(([typed, real]) =>
    mounts
      .filter(({ path }) => isWithin(path, real))
      .map((mount) => ({ ...mount, source: mount.source ?? mount.path, path: typed + mount.path.slice(real.length) })),
  );
  return [...mountsByPath([...mounts, ...repeated]).values()];
}

/** A directory that was named through a link is shown at that path too, unless a mount has the link itself. */
export function typedPathsOf(
  added: string[],
  mounts: Mount[],
  protectedOnes: Protected[],
): [typed: string, real: string][] {
  const mounted = mounts.map(({ path }) => path);
  return added.flatMap((text): [string, string][] => {
    const typed = resolve(text.replace(/:(ro|rw)$/, ""));
    const isFree = !mounted.some((path) => isWithin(typed, path) || isWithin(path, typed));
    return isFree && !overlap(typed, protectedOnes) ? [[typed, addedDirectory(text).path]] : [];
  });
}
