// What is left to do once a run's agent has gone: check the working files, carry the last git changes, and report.
// The launcher does it, or else the sweeper, or else the next launch there.
import { rmdirSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { toFailure } from "../handoff/errors.ts";
import { entryAt, filesIn } from "../host/files.ts";
import { atRealPath } from "../host/locations.ts";
import { say } from "../host/terminal.ts";
import { removeContainer } from "../podman/remove.ts";
import { checkWorkingFiles } from "./check-files.ts";
import { ancestorsOf } from "./choose-copies.ts";
import { AgreedFile } from "./git/mirror/agreed.ts";
import type { Mirrors } from "./git/mirrors.ts";
import { isStillThere, type PrivateRepository } from "./git/private-repository.ts";
import { strandedIn } from "./git/salvage.ts";
import { repositoryStamp } from "./git/stamps.ts";
import { removeTree, reopen } from "./hostile-files.ts";
import {
  hasLauncher,
  isInPlace,
  neighboursOf,
  overlaps,
  type RunRecord,
  readRecord,
  recordsIn,
  relocated,
  removeRecord,
  rootsOf,
  saveRecord,
} from "./records.ts";
import { placeName, reportCopies, reportNotices, reportOutcome } from "./report.ts";
import { gitContainersOf, scratchOf } from "./scratch.ts";
import { withStoreLock } from "./store.ts";

const isActive = ({ phase }: RunRecord): boolean => phase === "starting" || phase === "running";

/** Finishes the runs in the same place whose launcher is gone, and waits for those that are ending. Returns their files. */
export async function finishLeftovers(own: RunRecord, except: string[] = []): Promise<string[]> {
  const finished: string[] = [];
  const places = rootsOf(own).flatMap((path) => [path, ...ancestorsOf(path)]);
  for (const stored of recordsIn(dirname(own.file)).filter(({ file }) => file !== own.file && !except.includes(file))) {
    if (isActive(stored) && hasLauncher(stored)) continue;
    const record = relocated(stored, () => places);
    const isHere = record.store === own.store || overlaps(rootsOf(own), rootsOf(record));
    if (!isHere || (stored.isLost && record === stored)) continue;
    await finishRun(stored.file, places);
    finished.push(stored.file);
  }
  return finished;
}

/** `places` are where the run's directories may be, if they have been renamed. */
export async function finishRun(file: string, places: string[], started?: Mirrors): Promise<void> {
  const store = readRecord(file)?.store;
  if (!store) return started?.close();
  await withStoreLock(store, async () => {
    const stored = readRecord(file);
    if (!stored) return;
    const siblings = (): string[] =>
      rootsOf(stored).flatMap((path) => filesIn(dirname(path)).map((name) => join(dirname(path), name)));
    const record = relocated(stored, () => [...places, ...siblings()]);
    if (isActive(record) && record.launcher.pid !== process.pid) {
      const names = [record.container, ...gitContainersOf(record)];
      await Promise.all(names.map((name) => removeContainer(record.podman, name)));
    }
    const mirrors = { started, load: (): Promise<Mirrors> => loadMirrors(record) };
    if (!(await finishLocked(record, places, mirrors).finally(() => mirrors.started?.close()))) return;
    removePlaceholders(record);
    removeTree(scratchOf(record));
    removeRecord(record);
  });
}

const loadMirrors = async (record: RunRecord): Promise<Mirrors> =>
  new (await import("./git/mirrors.ts")).Mirrors(() => record);

interface LazyMirrors {
  started: Mirrors | undefined;
  load(): Promise<Mirrors>;
}

/** Returns whether all is done. If not, the record stays, and a later launch or exit in the same place goes on. */
async function finishLocked(record: RunRecord, places: string[], mirrors: LazyMirrors): Promise<boolean> {
  const { guards } = record;
  if (record.phase === "starting" || !guards) return true;
  const wasChecked = record.phase === "checked";
  // Written before looking for other runs, so that of two which end at once, at least one knows that it is the last.
  if (!wasChecked) saveRecord(Object.assign(record, { phase: "ending" }));
  const isAlone = !neighboursOf(record).some(isActive);
  if (wasChecked && !isAlone) return false;

  const gone = record.roots.filter((root) => !isInPlace(root));
  const lost = gone.filter(({ path }) => !places.includes(`${path} (deleted)`));
  for (const { path } of lost)
    say(
      `could NOT check ${path} after its run: it has been moved or removed. If it was moved, launch ags in it before you run git there`,
      "red",
    );
  const present = { ...record, roots: record.roots.filter((root) => !gone.includes(root)) };
  const { isComplete, hasOrphans } = await checkWorkingFiles(present, guards, isAlone, () => mirrors.started?.close());
  saveRecord(
    Object.assign(record, { phase: isComplete && lost.length === 0 ? "checked" : "ending", isLost: lost.length > 0 }),
  );

  let isCarried = true;
  for (const repository of guards.repositories.filter(({ isWritable }) => isWritable)) {
    if (!(await carryLast(repository, record, mirrors, isAlone))) isCarried = false;
    reportNotices(repository, record.workspace);
  }
  reportCopies(guards.copies, record.workspace);
  return record.phase === "checked" && isCarried && !hasOrphans;
}

async function carryLast(
  repository: PrivateRepository,
  record: RunRecord,
  mirrors: LazyMirrors,
  isAlone: boolean,
): Promise<boolean> {
  const { directory, privateDirectory, top, commonDirectory } = repository;
  const agreed = new AgreedFile(directory);
  const name = placeName(commonDirectory, record.workspace);
  if (entryAt(top)) reopen(top);
  const mirrored = record.guards?.repositories.map((other) => other.privateDirectory) ?? [];
  const stranded = isAlone ? strandedIn(repository, mirrored) : [];
  if (agreed.summary()?.settled?.agent === repositoryStamp(privateDirectory) && stranded.length === 0) return true;
  if (!isStillThere(repository) || !entryAt(top)) {
    if (entryAt(top)) say(`${name} is gone, so the agent's last git changes stay in ${privateDirectory}`, "yellow");
    return true;
  }
  try {
    mirrors.started ??= await mirrors.load();
    const isShared = neighboursOf(record).some((other) => isActive(other) && other.store === record.store);
    const outcome = await mirrors.started.finish(repository, !isShared);
    for (const submodule of stranded) await mirrors.started.salvage(repository, submodule);
    if (outcome.damaged === "agent") agreed.amend({ isBroken: true });
    reportOutcome(outcome, repository, record.workspace);
    const isWaiting = neighboursOf(record).some(({ phase }) => phase !== "checked") || record.phase !== "checked";
    return !isWaiting || ![...outcome.left.values()].some(({ kind }) => kind === "gitlink");
  } catch (error) {
    say(
      `could NOT carry the agent's last git changes in ${name}: ${toFailure(error).message}\n  they are kept, and the next launch here tries again`,
      "red",
    );
    return false;
  }
}

/** Removing one would take the mount from under another run's agent. That run has them on its own list. */
function removePlaceholders(record: RunRecord): void {
  if (!record.guards?.placeholders.length || neighboursOf(record).some(isActive)) return;
  for (const path of record.guards.placeholders.toSorted().reverse()) {
    atRealPath(dirname(path), (held) => {
      const at = join(held, basename(path));
      const stats = entryAt(at);
      if (stats?.isFile() && stats.size === 0) rmSync(at);
      else if (stats?.isDirectory() && filesIn(at).length === 0) rmdirSync(at);
    });
  }
}
