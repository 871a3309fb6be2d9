import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Agent } from "../agents/agent.ts";
import { homeBinds } from "../agents/home.ts";
import { LOCAL_HOSTS, RUN_FILES } from "../broker/protocol.ts";
import { BROKER_ADDRESS, INSIDE } from "../handoff/container.ts";
import { builtFile, makePrivateDirectory } from "../host/locations.ts";
import type { Plan } from "../plan/plan.ts";
import type { Bind } from "../podman/run-arguments.ts";
import type { Run } from "../runs/registry.ts";
import { isPartOfWorkTree } from "../workspace/reach.ts";

/** ags's own bind mounts, with their sources made. `scratch` is removed when the run ends. */
export function prepareBinds(plan: Plan, agent: Agent, run: Run, scratch: string, clipboard?: string): Bind[] {
  const { lockdown, open } = plan.policy;
  const runFile = (name: string, target: string, text = ""): Bind => {
    writeFileSync(join(run.directory, name), text);
    return { source: join(run.directory, name), target, writable: false };
  };
  return [
    ...(isPartOfWorkTree(plan)
      ? [{ source: builtFile("whole-switch.sh"), target: `${INSIDE.bin}/git`, writable: false }]
      : []),
    ...homeBinds(plan.home, agent, lockdown ? join(scratch, "home") : undefined),
    ...(clipboard ? [{ source: makePrivateDirectory(clipboard), target: INSIDE.clipboard, writable: false }] : []),
    // The broker fills these two before the agent starts.
    runFile(RUN_FILES.trustBundle, INSIDE.trustBundle),
    runFile(RUN_FILES.extraTrust, INSIDE.extraTrust),
    runFile(RUN_FILES.hosts, "/etc/hosts", LOCAL_HOSTS),
    ...(open ? [] : [runFile("resolv.conf", "/etc/resolv.conf", `nameserver ${BROKER_ADDRESS}\n`)]),
  ];
}
