// Mounts keep the agent from the host's git directory only while it cannot leave them behind. Podman's own profile lets
// a program make a user namespace, and from one with no mounts in it the agent can rename a directory that is mounted on.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { AgsError } from "../handoff/errors.ts";
import { realPath } from "../host/locations.ts";
import { containersConfFiles } from "./configuration.ts";
import type { Podman } from "./podman.ts";

interface Rule {
  names?: string[];
  action: string;
  args?: object[];
  errnoRet?: number;
}

export interface Profile {
  syscalls?: Rule[];
  archMap?: object[];
}

const CLONE_NEWUSER = 0x10000000;
const [EPERM, ENOSYS] = [1, 38];
const WITH_FLAGS = ["clone", "unshare"];

export function withoutUserNamespaces(profile: Profile): Profile {
  const others = (profile.syscalls ?? [])
    .map((rule) => ({ ...rule, names: rule.names?.filter((name) => ![...WITH_FLAGS, "clone3"].includes(name)) }))
    .filter(({ names }) => names?.length !== 0);
  const flagIs = (value: number): object[] => [
    { index: 0, op: "SCMP_CMP_MASKED_EQ", value: CLONE_NEWUSER, valueTwo: value },
  ];
  const own: Rule[] = [
    { names: WITH_FLAGS, action: "SCMP_ACT_ALLOW", args: flagIs(0) },
    { names: WITH_FLAGS, action: "SCMP_ACT_ERRNO", errnoRet: EPERM, args: flagIs(CLONE_NEWUSER) },
    // A filter cannot see this one's flags. Told that it does not exist, the C library uses clone.
    { names: ["clone3"], action: "SCMP_ACT_ERRNO", errnoRet: ENOSYS },
  ];
  return { ...profile, syscalls: [...others, ...own] };
}

/** Writes the profile that Podman would use, less user namespaces, into `directory`. Returns its path. */
export function writeSeccompProfile({ program }: Podman, directory: string): string {
  const configured = containersConfFiles()
    .filter(existsSync)
    .flatMap((file) => /^\s*seccomp_profile\s*=\s*["'](\/.+?)["']/m.exec(readFileSync(file, "utf8"))?.[1] ?? []);
  const usual = ["/etc", "/usr/share", join(dirname(realPath(program)), "../share")];
  const source = [...configured.reverse(), ...usual.map((base) => join(base, "containers/seccomp.json"))].find(
    existsSync,
  );
  if (!source) {
    throw new AgsError(
      "Podman's seccomp profile is not in /usr/share/containers or /etc/containers, and ags must add a rule to it",
      "install containers-common, or set seccomp_profile in containers.conf",
    );
  }
  const path = join(directory, "seccomp.json");
  const profile = withoutUserNamespaces(JSON.parse(readFileSync(source, "utf8")));
  // Without this list, only the machine's own kind of system call passes. That shuts the kernel's 32-bit entry, and
  // compiling the filter for it would take a sixth of Podman's start. A profile that the user chose stays whole.
  if (!configured.includes(source)) delete profile.archMap;
  writeFileSync(path, JSON.stringify(profile));
  return path;
}
