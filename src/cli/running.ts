import { existsSync } from "node:fs";
import { chooseRun, isLive, recordedRuns } from "../runs/registry.ts";
import { stopRun } from "../runs/stop.ts";
import { sweepDeadRun } from "../runs/sweep.ts";
import { print, printJson, tableWithHeader } from "./output.ts";

export async function ps(json: boolean | undefined): Promise<void> {
  const recorded = recordedRuns();
  const runs = recorded.filter(isLive).map(({ name, agent, network, started, workspace, container, launcher }) => {
    return { name, agent, network, started, workspace, container, pid: launcher.pid };
  });
  const rows = runs.map(({ name, agent, network, started, workspace }) => [
    name,
    agent,
    network,
    age(started),
    workspace,
  ]);
  await (json ? printJson(runs) : print(tableWithHeader(["RUN", "AGENT", "NETWORK", "UP", "WORKSPACE"], rows)));
}

function age(since: string): string {
  const seconds = Math.floor((Date.now() - Date.parse(since)) / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes === 0 ? `${seconds}s` : minutes < 60 ? `${minutes}m` : `${Math.floor(minutes / 60)}h${minutes % 60}m`;
}

export function stop(name: string): Promise<void> {
  const named = recordedRuns().filter((run) => run.name === name);
  // A run that ended well is listed until its container has been removed, but its record is gone.
  const killed = named.some(isLive) ? undefined : named.find(({ record }) => existsSync(record));
  return killed ? sweepDeadRun(killed) : stopRun(chooseRun(name));
}

export async function exec(name: string | undefined, command: string[]): Promise<number> {
  return (await import("../runs/exec.ts")).execIn(chooseRun(name), command);
}
