import { existsSync } from "node:fs";
import { userInfo } from "node:os";
import { AgsError, throwProblems } from "../handoff/errors.ts";
import { TERMINAL_AND_LOCALE } from "../handoff/variables.ts";
import { SYSTEM_CONFIG, uid } from "../host/locations.ts";
import { launch } from "../launch/launch.ts";
import { planForCaller } from "../launch/service-user.ts";
import { findHarness } from "../plan/harness.ts";
import type { Request } from "../plan/plan.ts";
import { EMPTY_REQUEST } from "./launch-options.ts";

/** `argv` is what ags was started with, for a harness that starts it again as another user. */
export async function run(request: Request, argv: string[]): Promise<number> {
  const { plan, given } = await planForCaller(request, argv);
  return launch(plan, given, request.runName);
}

/** A link named NAME-conductor: every argument is the agent's, and the caller's variables steer nothing. */
export function conduct(name: string, args: string[]): Promise<number> {
  const problems: string[] = [];
  const { file, serviceUser } = findHarness(name, [SYSTEM_CONFIG], problems);
  throwProblems(problems);
  if (!file)
    throw new AgsError(
      `there is no ${SYSTEM_CONFIG}/harnesses.d/${name}.conf`,
      "a conductor launches only a harness from there",
    );

  const callerEnvironment = { ...process.env };
  const { homedir, username } = userInfo();
  // Until sudo has run, it still needs the caller's environment, to apply env_keep to.
  if (!serviceUser || serviceUser === username) {
    for (const variable of Object.keys(process.env)) {
      if (!TERMINAL_AND_LOCALE.test(variable) && !/^(SUDO_UID|AGS_IGNORES_HANGUP)$/.test(variable))
        delete process.env[variable];
    }
    Object.assign(process.env, { HOME: homedir, USER: username, LOGNAME: username });
    if (existsSync(`/run/user/${uid}`)) process.env.XDG_RUNTIME_DIR = `/run/user/${uid}`;
  }
  return run({ ...EMPTY_REQUEST, name, args, conductor: { callerEnvironment } }, args);
}
