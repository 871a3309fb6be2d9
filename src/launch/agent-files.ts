import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Agent } from "../agents/agent.ts";
import { LOCAL_HOSTS, RUN_FILES } from "../broker/protocol.ts";
import { BROKER_ADDRESS, INSIDE } from "../handoff/container.ts";
import { builtFile, dataDirectory, makePrivateDirectory } from "../host/locations.ts";
import type { Plan } from "../plan/plan.ts";
import type { Bind } from "../podman/run-arguments.ts";
import { isPartOfWorkTree } from "../workspace/reach.ts";
import type { Run } from "./runs.ts";

const stateOf = (name: string): string => join(dataDirectory(), "homes", name);
export const cachesOf = (name: string): string => join(dataDirectory(), "caches", name);

/** ags's own bind mounts, with their sources made. The host never looks inside the stored ones. */
export function prepareBinds(plan: Plan, agent: Agent, run: Run): Bind[] {
  const { lockdown, open } = plan.policy;
  const runFile = (name: string, target: string, text = ""): Bind => {
    writeFileSync(join(run.directory, name), text);
    return { source: join(run.directory, name), target, writable: false };
  };
  const stored = (source: string, target: string): Bind => ({
    source: makePrivateDirectory(source),
    target,
    writable: !lockdown,
  });
  // A long path takes several directories. No + is left unescaped, so no cache lies inside another.
  const workspaceKey = encodeURIComponent(plan.workspace).replace(/.{200}(?=.)/g, "$&+/+");
  return [
    ...(isPartOfWorkTree(plan)
      ? [{ source: builtFile("whole-switch.sh"), target: `${INSIDE.bin}/git`, writable: false }]
      : []),
    ...(agent.state.length > 0 ? [stored(stateOf(plan.name), INSIDE.state)] : []),
    ...(lockdown ? [] : [stored(join(cachesOf(plan.name), workspaceKey), INSIDE.cache)]),
    // The broker fills these two before the agent starts.
    runFile(RUN_FILES.trustBundle, INSIDE.trustBundle),
    runFile(RUN_FILES.extraTrust, INSIDE.extraTrust),
    runFile(RUN_FILES.hosts, "/etc/hosts", LOCAL_HOSTS),
    ...(open ? [] : [runFile("resolv.conf", "/etc/resolv.conf", `nameserver ${BROKER_ADDRESS}\n`)]),
  ];
}
