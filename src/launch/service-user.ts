import { userInfo } from "node:os";
import { AgsError, usageError } from "../handoff/errors.ts";
import { fcntl, libc } from "../host/libc.ts";
import { likelyWritable, requireProgram } from "../host/programs.ts";
import { configDirectories, findHarness } from "../plan/harness.ts";
import { makePlan } from "../plan/make-plan.ts";
import type { Plan, Request } from "../plan/plan.ts";
import type { Mount } from "../workspace/mounts.ts";

const F_SETFD = 2;
const PR_SET_PDEATHSIG = 1;
const SIGKILL = 9;

/** Plans a launch as the account that its harness names, which may lend its caller no access to files. */
export async function planForCaller(request: Request, argv: string[]): ReturnType<typeof makePlan> {
  // Any problem in the file is reported by makePlan.
  const { serviceUser } = findHarness(request.name, configDirectories(request.conductor !== undefined), []);
  if (serviceUser && request.env.some((flag) => flag.includes("=")))
    throw usageError("sudo would log the value in --env NAME=VALUE", "put it in the harness's manifest");
  if (serviceUser) becomeServiceUser(serviceUser, argv);
  const planned = await makePlan(request);
  // Hides any --env value from the process list.
  if (request.env.length > 0) process.title = `ags ${planned.plan.name}`;
  const caller = process.env.SUDO_UID;
  if (caller && (serviceUser || request.conductor)) planned.plan.caller = Number(caller);
  await approveForCaller(planned.plan, planned.plan.mounts);
  return planned;
}

/** Stops the launch if its caller could not use these directories without the service account. */
export async function approveForCaller({ caller, writable }: Plan, mounts: Mount[]): Promise<void> {
  if (caller !== undefined) await (await import("./caller-access.ts")).requireCallerAccess(mounts, writable, caller);
}

/**
 * Becomes `user` through sudo, and does not return, unless this is that user already.
 * It runs the path that was invoked, never its target: sudoers grants one link for each harness.
 */
function becomeServiceUser(user: string, args: string[]): void {
  if (userInfo().username === user) {
    // The caller can kill sudo, but not this process.
    if (process.env.SUDO_UID) libc("int prctl(int option, unsigned long signal)", PR_SET_PDEATHSIG, SIGKILL);
    return;
  }
  const sudo = requireProgram("sudo", likelyWritable(), `install sudo, or run ags as ${user}`);
  // Node marks even these close-on-exec.
  for (const fd of [0, 1, 2]) fcntl(fd, F_SETFD, 0);
  try {
    libc("int execv(const char *path, const char **argv)", sudo, [
      "sudo",
      "-u",
      user,
      "--",
      process.argv[1],
      ...args,
      null,
    ]);
  } catch {
    throw new AgsError(`cannot run ${sudo}`, `run ags as ${user}`);
  }
}
