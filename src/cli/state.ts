import { createInterface } from "node:readline/promises";
import { bytesIn, everythingStored, hasUncarriedGit, isGone, type Stored } from "../agents/stored.ts";
import { AgsError, usageError } from "../handoff/errors.ts";
import { quoted } from "../handoff/text.ts";
import { isLive, recordedRuns } from "../runs/registry.ts";
import { isOnTerminal } from "../terminal/streams.ts";
import { removeTree } from "../workspace/hostile-files.ts";
import { recordsDirectory, recordsIn } from "../workspace/records.ts";
import { print, printJson, tableWithHeader } from "./output.ts";

function size(bytes: number): string {
  const step = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return bytes === 0 ? "-" : `${Number((bytes / 1000 ** step).toPrecision(3))} ${["B", "kB", "MB", "GB"][step]}`;
}

function describe(stored: Stored): {
  id: string;
  workspace?: string;
  gone: boolean;
  bytes: Record<keyof Stored["parts"], number>;
} {
  const { id, workspace, parts } = stored;
  return {
    id,
    workspace,
    gone: isGone(stored),
    bytes: { home: bytesIn(parts.home), cache: bytesIn(parts.cache), git: bytesIn(parts.git) },
  };
}

function tableOf(all: Stored[]): string {
  const rows = all
    .map(describe)
    .map(({ id, workspace = "any, with --home", gone, bytes }) => [
      id,
      ...[bytes.home, bytes.cache, bytes.git].map(size),
      gone ? `${workspace} (gone)` : workspace,
    ]);
  return tableWithHeader(["ID", "HOME", "CACHE", "GIT", "WORKSPACE"], rows);
}

export function list(json: boolean | undefined): Promise<void> {
  const all = everythingStored();
  return json ? printJson(all.map(describe)) : print(tableOf(all));
}

/** Why it should stay, and whether --force overrides that. */
function objectionTo(stored: Stored): { reason: string; isFinal: boolean } | undefined {
  const run = recordedRuns().find(
    (other) => isLive(other) && (other.store === stored.store || other.home === stored.parts.home[0]),
  );
  if (run) return { reason: `the run ${run.name} is using it`, isFinal: true };
  if (recordsIn(recordsDirectory()).some(({ store, isLost }) => store === stored.store && !isLost && !isGone(stored)))
    return { reason: "its last run has not been checked; a launch there does that", isFinal: false };
  return hasUncarriedGit(stored)
    ? { reason: "it holds git changes that never reached the host", isFinal: false }
    : undefined;
}

export async function remove(ids: string[], force: boolean | undefined): Promise<void> {
  const all = everythingStored();
  const chosen = ids.map((id) => {
    const stored = all.find((other) => other.id === id);
    if (!stored) throw usageError(`nothing is stored as ${quoted(id)}`, "`ags state list` shows each ID");
    const { reason, isFinal } = objectionTo(stored) ?? {};
    if (reason && (isFinal || !force))
      throw new AgsError(
        `will not remove ${id}: ${reason}`,
        isFinal ? "stop that run first" : "--force removes it anyway",
        1,
      );
    return stored;
  });
  for (const path of chosen.flatMap(({ paths }) => paths)) removeTree(path);
  await print(`Removed ${ids.join(", ")}.`);
}

/** A workspace on a disk that is not plugged in looks gone too, so a person is asked first. */
export async function prune(yes: boolean | undefined): Promise<void> {
  const gone = everythingStored().filter(isGone);
  for (const stored of gone.filter(objectionTo)) await print(`Keeping ${stored.id}: ${objectionTo(stored)?.reason}.`);
  const prunable = gone.filter((stored) => !objectionTo(stored));
  if (prunable.length === 0) return print("Nothing to prune.");
  await print(tableOf(prunable));
  if (!yes && !isOnTerminal()) return print("To remove these, add --yes.");
  if (!yes) {
    const prompt = createInterface({ input: process.stdin, output: process.stdout });
    const answer = await prompt.question("Remove these? [y/N] ").finally(() => prompt.close());
    if (!/^y/i.test(answer)) return;
  }
  for (const path of prunable.flatMap(({ paths }) => paths)) removeTree(path);
  await print(`Removed ${prunable.length === 1 ? "it" : `these ${prunable.length}`}.`);
}
