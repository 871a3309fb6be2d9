// What no mount may overlap.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { INSIDE } from "../handoff/container.ts";
import { AgsError } from "../handoff/errors.ts";
import { filesIn } from "../host/files.ts";
import {
  defaultXdgHome,
  isWithin,
  realPath,
  runtimeDirectory,
  SYSTEM_CONFIG,
  uid,
  xdgHome,
} from "../host/locations.ts";
import { podmanStoragePaths } from "../podman/configuration.ts";
import type { Mount } from "./mounts.ts";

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

export function protectedPaths(tokenFiles: string[], agentsOwn: string[]): Protected[] {
  // The defaults stay protected when XDG variables point elsewhere: other launches may use them.
  const under = (kind: "CONFIG" | "DATA" | "STATE", name: string): string[] =>
    [...new Set([xdgHome(kind), defaultXdgHome(kind)])].map((base) => join(base, name));
  const home = (name: string): string => join(homedir(), name);
  const configuration = [...under("CONFIG", "ags"), SYSTEM_CONFIG];
  // A dotfiles repository often holds the real files.
  const linked = configuration
    .flatMap((directory) => [directory, join(directory, "harnesses.d"), join(directory, "agents")])
    .flatMap((directory) => filesIn(directory).map((file) => join(directory, file)));
  const groups: [string, (string | undefined)[]][] = [
    ["your SSH keys", [home(".ssh")]],
    ["ags's configuration", [...configuration, ...linked]],
    ["ags's data", [...under("DATA", "ags"), ...under("STATE", "ags")]],
    ["a token file", tokenFiles],
    ["an agent's own files, which can hold a login", agentsOwn],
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
