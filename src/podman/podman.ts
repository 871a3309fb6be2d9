import { closeSync, existsSync, openSync, readSync } from "node:fs";
import { AgsError } from "../handoff/errors.ts";
import { remembered } from "../host/memo.ts";
import {
  capture,
  type Environment,
  findProgram,
  type Outcome,
  pickEnvironment,
  requireProgram,
  trustedPath,
} from "../host/programs.ts";
import { containersConfFiles, refuseAddedMounts } from "./configuration.ts";
import { preferOverlay } from "./first-use.ts";

/** How to run the local Podman. Plain data, so that the sweeper can use it too. */
export interface Podman {
  program: string;
  options: string[];
  env: Environment;
}

const PODMAN_ENVIRONMENT =
  /^(HOME|USER|LOGNAME|TMPDIR|XDG_\w+|CONTAINERS_\w+|DBUS_SESSION_BUS_ADDRESS|STORAGE_(DRIVER|OPTS)|REGISTRY_AUTH_FILE)$/;

export const hasHybridCgroups = (): boolean => existsSync("/sys/fs/cgroup/unified");

export function findPodman(writable: string[]): Podman {
  const program = requireProgram(
    "podman",
    writable,
    "install Podman 4.3 or later: https://podman.io/docs/installation",
  );
  // crun, the default, refuses hybrid cgroups.
  const runc = hasHybridCgroups() && findProgram("runc", writable);
  const env = {
    ...pickEnvironment(PODMAN_ENVIRONMENT),
    PATH: trustedPath(writable).join(":"),
    PODMAN_IGNORE_CGROUPSV1_WARNING: "1",
  };
  return { program, options: runc ? ["--runtime", runc] : [], env };
}

export function askPodman({ program, options, env }: Podman, args: string[], timeout = 0): Promise<Outcome> {
  return capture(program, [...options, ...args], env, timeout);
}

export function podmanFailure(action: string, stderr: string): AgsError {
  const reason = stderr
    .trim()
    .split("\n")
    .slice(-4)
    .join("\n  ")
    .slice(-1500)
    .replace(/^Error: /, "");
  if (/no space left/i.test(reason))
    return new AgsError(`${action}: no space left on the disk`, "free some; `ags image prune` may help");
  if (/too many open files/i.test(reason))
    return new AgsError(`${action}: too many open files`, "raise the limit with `ulimit -n 1024`");
  return new AgsError(`${action}${reason ? `: ${reason}` : ""}`, "`ags doctor` checks the set-up");
}

/** Descriptors cannot cross Podman's API, and a remote Podman would mount another machine's files. */
export async function localPodman(writable: string[]): Promise<Podman> {
  const podman = findPodman(writable);
  const refusal = (reason: string, remedy: string): AgsError =>
    new AgsError(
      `Podman is remote (${reason}), so it cannot receive secret descriptors`,
      `${remedy}, or run ags on the Podman host`,
    );
  const variable = ["CONTAINER_HOST", "CONTAINER_CONNECTION"].find((name) => process.env[name]);
  if (variable) throw refusal(`${variable} is set`, `unset ${variable}`);

  const ask = async (): Promise<string> => {
    refuseAddedMounts();
    const { ok, stdout, stderr } = await capture(podman.program, ["run", "--help"], podman.env);
    if (!ok) throw podmanFailure("Podman does not run", stderr);
    if (stdout.includes("--preserve-fds")) return preferOverlay(podman).then(() => "local");
    throw refusal(
      "containers.conf says remote = true, or podman is podman-remote",
      "install or select the local Podman",
    );
  };
  // A script can change its mind without changing.
  await (isScript(podman.program) ? ask() : remembered("podman", [podman.program, ...containersConfFiles()], ask));
  return podman;
}

function isScript(program: string): boolean {
  const start = Buffer.alloc(2);
  const fd = openSync(program, "r");
  readSync(fd, start);
  closeSync(fd);
  return start.toString() === "#!";
}
