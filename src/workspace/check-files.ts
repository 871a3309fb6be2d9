// The look at the working files after a run.
import { makePrivateDirectory } from "../host/locations.ts";
import { asPath, exactlyFromBytes, fromBytes, toBytes } from "./bytes.ts";
import { fingerprintOf } from "./fingerprint.ts";
import {
  adoptSubmodule,
  adoptWorktree,
  filledSubmodules,
  isWorktree,
  moveIntoPlace,
  type Orphan,
  orphansAmong,
} from "./git/new-repositories/adopt.ts";
import { checkNewRepositories } from "./git/new-repositories/check.ts";
import { SetAside } from "./git/new-repositories/set-aside.ts";
import { isHuskysOwn } from "./host-run-files.ts";
import { lastingIdentity } from "./hostile-files.ts";
import { type Guards, type RunRecord, rootsOf, saveRecord } from "./records.ts";
import { reportPaths } from "./report.ts";
import { scratchOf } from "./scratch.ts";
import { type Found, Walk } from "./walk.ts";

/** Each round reaches the repositories inside the directories that the round before set aside. */
const MOST_ROUNDS = 20;

export interface Checked {
  /** Whether every directory was searched, and every danger set aside. */
  isComplete: boolean;
  /** Whether submodules, worktrees or clones of the agent's must wait for another run to end. */
  hasOrphans: boolean;
}

/** `stopGit` must end git's container, which can write the directories that are about to be moved. */
export async function checkWorkingFiles(
  record: RunRecord,
  guards: Guards,
  isAlone: boolean,
  stopGit: () => Promise<void> | undefined,
): Promise<Checked> {
  const walk = new Walk(rootsOf(record));
  const guarded = new Set(Object.values(guards.covered));
  const isGuarded = (path: string): boolean => guarded.has(lastingIdentity(asPath(path)) ?? "");
  const search = (): Promise<Found> => {
    // The agent had a copy in the place of each of these. A submodule's copy may have been moved there since.
    const unseen = Object.keys(guards.covered).filter((path) => !guards.gitlinks.includes(path));
    return walk.search(isGuarded, new Set(unseen.map(toBytes).filter(isGuarded)));
  };
  const orphansIn = ({ dotGits }: Found): Orphan[] =>
    orphansAmong(
      dotGits.flatMap((path) => exactlyFromBytes(path) ?? []),
      guards,
    );
  try {
    let found = await search();
    const filled = filledSubmodules(guards);
    const hasOrphans = filled.length + orphansIn(found).length > 0;
    if (hasOrphans && isAlone) {
      // If ags is killed among these steps, what has been moved is still checked.
      saveRecord({ ...record, phase: "ending" }, true);
      await stopGit();
      for (const submodule of filled) moveIntoPlace(submodule);
      for (const orphan of orphansIn(await search())) {
        if (!isWorktree(orphan)) adoptSubmodule(orphan);
        else await adoptWorktree(orphan, record, makePrivateDirectory(scratchOf(record)));
      }
      found = await search();
    }
    const aside = new SetAside(walk);
    let isBorrowing = false;
    for (let round = 1; ; round++) {
      isBorrowing = await checkNewRepositories({ record, guards, found, aside, isAlone });
      const moved = aside.movedDirectories.splice(0);
      if (round === MOST_ROUNDS) aside.stuck.push(...moved);
      if (round === MOST_ROUNDS || moved.length === 0) break;
      found = await search();
    }
    const watched = new Set([...found.hostRunFiles, ...Object.keys(guards.hostRunFiles)]);
    const changed = [...watched].filter((path) => fingerprintOf(path) !== guards.hostRunFiles[path]);
    for (const path of changed) guards.hostRunFiles[path] = fingerprintOf(path);
    reportPaths(record.workspace, {
      setAside: aside.done,
      stuck: [...new Set(aside.stuck)],
      unreadable: found.unreadable.map(fromBytes),
      changed: changed.filter((path) => fingerprintOf(path) && !isHuskysOwn(path)).map(fromBytes),
    });
    return {
      isComplete: aside.stuck.length + found.unreadable.length === 0,
      hasOrphans: isBorrowing || (hasOrphans && !isAlone),
    };
  } finally {
    walk.close();
  }
}
