import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { INSIDE, identityOf } from "../handoff/container.ts";
import { AgsError, usageError } from "../handoff/errors.ts";
import { quoted } from "../handoff/text.ts";
import { entryAt, filesIn } from "../host/files.ts";
import { koffiHome } from "../host/libc.ts";
import {
  atRealPath,
  builtFile,
  defaultXdgHome,
  isWithin,
  isWithinAny,
  realPath,
  runtimeDirectory,
  SYSTEM_CONFIG,
  uid,
  xdgHome,
} from "../host/locations.ts";
import { podmanStoragePaths } from "../podman/configuration.ts";
import type { Bind } from "../podman/run-arguments.ts";

export interface Mount {
  /** Where it is in the container. */
  path: string;
  /** What is mounted there, if not the same path on the host. */
  source?: string;
  writable: boolean;
  /** Device and inode when the source was checked. */
  identity: string;
}

/** A file that the plan was read from. */
export interface InputFile {
  path: string;
  /** Whether it lies where the agent can write. */
  hostile: boolean;
}

export type Protected = [path: string, what: string];

/** A mount here would let the workspace replace what the container runs on. */
const SYSTEM_PATHS = [
  "/proc",
  "/sys",
  "/dev",
  "/usr/bin",
  "/usr/sbin",
  "/usr/lib",
  "/usr/lib64",
  "/usr/local/bin",
  "/usr/local/lib",
  "/etc/ssl",
  "/opt/ags/node",
];

export function protectedPaths(tokenFiles: string[]): Protected[] {
  // The defaults stay protected when XDG variables point elsewhere: other launches may use them.
  const under = (kind: "CONFIG" | "DATA" | "STATE", name: string): string[] =>
    [...new Set([xdgHome(kind), defaultXdgHome(kind)])].map((base) => join(base, name));
  const home = (name: string): string => join(homedir(), name);
  const configuration = [...under("CONFIG", "ags"), SYSTEM_CONFIG];
  // A dotfiles repository often holds the real files.
  const linked = configuration
    .flatMap((directory) => [directory, join(directory, "harnesses.d")])
    .flatMap((directory) => filesIn(directory).map((file) => join(directory, file)));
  const groups: [string, (string | undefined)[]][] = [
    ["your SSH keys", [home(".ssh")]],
    ["ags's configuration", [...configuration, ...linked]],
    ["ags's data", [...under("DATA", "ags"), ...under("STATE", "ags")]],
    ["a token file", tokenFiles],
    [
      "op's configuration",
      [
        ...under("CONFIG", "op"),
        ...under("CONFIG", ".op"),
        ...under("CONFIG", "1Password"),
        home(".op"),
        process.env.OP_CONFIG_DIR,
      ],
    ],
    [
      "Podman's configuration or storage",
      [...under("CONFIG", "containers"), ...under("DATA", "containers"), ...podmanStoragePaths()],
    ],
    ["the runtime directory", [process.env.XDG_RUNTIME_DIR, runtimeDirectory(), `/run/user/${uid}`]],
    ["a system directory", [INSIDE.root, ...SYSTEM_PATHS]],
  ];
  return groups.flatMap(([what, paths]) =>
    paths.flatMap((path): Protected[] => (path ? [[realPath(resolve(path)), what]] : [])),
  );
}

export function overlap(path: string, protectedOnes: Protected[]): Protected | undefined {
  return protectedOnes.find(([other]) => isWithin(path, other) || isWithin(other, path));
}

export function mountOf(path: string, writable: boolean): Mount {
  const identity = atRealPath(path, (held) => identityOf(statSync(held, { bigint: true })));
  if (!identity) throw new AgsError(`${path} changed during the launch`, "try again");
  return { path, writable, identity };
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

/** Reads DIR[:ro]. A directory whose own name ends in :ro is written DIR:ro:rw. */
export function addedDirectory(text: string): Mount {
  const [, directory = "", mode] = /^(.*?)(?::(ro|rw))?$/s.exec(text) ?? [];
  if (!directory || !statSync(directory, { throwIfNoEntry: false })?.isDirectory()) {
    throw usageError(`--add-dir ${quoted(directory)} is not a directory`, "write --add-dir DIR or --add-dir DIR:ro");
  }
  return mountOf(realpathSync.native(directory), mode !== "ro");
}

/** A read-only bind mount leaves the file systems below it writable, so each gets a mount of its own. */
export function withMountsBelow(mount: Mount): Mount[] {
  if (mount.writable) return [mount];
  const points = readFileSync("/proc/self/mountinfo", "utf8")
    .split("\n")
    .map((line) =>
      (line.split(" ")[4] ?? "").replace(/\\(\d{3})/g, (_, octal: string) =>
        String.fromCharCode(Number.parseInt(octal, 8)),
      ),
    );
  const below = points.filter((point) => point !== mount.path && isWithin(point, mount.path) && existsSync(point));
  return [...below.map((point) => mountOf(point, false)), mount];
}

export function refuseOverlaps(mounts: Mount[], protectedOnes: Protected[]): void {
  for (const { path } of mounts) {
    const [other, what] = overlap(path, protectedOnes) ?? [];
    if (other) {
      throw new AgsError(
        `will not mount ${path}: it overlaps ${what} (${other})`,
        "launch from a project's directory, and add only such directories",
      );
    }
  }
}

export function inputFile(named: string, writable: string[]): InputFile {
  const path = resolve(named);
  const real = realPath(path);
  const isHostile = (file: string): boolean => isWithinAny(file, writable);
  for (let part = path; part !== "/"; part = dirname(part)) {
    if (isHostile(realPath(dirname(part))) && entryAt(part)?.isSymbolicLink()) {
      throw new AgsError(`${part} is a link that the agent could redirect`, `name the file itself: ${real}`);
    }
  }
  return isHostile(real) ? { path: real, hostile: true } : { path, hostile: false };
}

/** What the next `ags` will execute. */
export function ownFiles(): string[] {
  const built = builtFile("");
  const koffi = realPath(join(koffiHome(), "koffi"));
  // Where koffi is installed above this package, a nearer copy could be planted inside it.
  const top = isWithin(koffi, dirname(built)) ? built : dirname(built);
  return [top, koffi, join(koffi, "../@koromix"), process.execPath].filter(existsSync).map(realPath);
}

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

export const bindsFor = (mounts: Mount[]): Bind[] =>
  mounts.map(({ path, source = path, writable }) => ({ source, target: path, writable }));
