// Everything that the mirror can ask of one git directory. The host's is worked on directly. The agent's is hostile,
// so the same functions run on it in a container, and replies.ts checks what they return.
import { readGiven, readReflog } from "./given.ts";
import { exportIndex, readIndex } from "./index-file.ts";
import { removeEveryLock } from "./locks.ts";
import { exportLfs, exportPack, importLfs, importPack, isPartialClone, listLfs, missingLfs } from "./objects.ts";
import type { Place } from "./place.ts";
import { read } from "./read.ts";
import { moveRefs, writeCheckout, writeFiles, writeSettings, writeStash } from "./write.ts";

/** Runs a git command that only reads. */
function ask(place: Place, { args, input }: { args: string[]; input?: string }): Promise<string | undefined> {
  return place.ask(args, { input, isLong: true });
}

export const OPERATIONS = {
  ask,
  read,
  readIndex,
  readGiven,
  readReflog,
  isPartialClone,
  exportIndex,
  exportPack,
  importPack,
  listLfs,
  missingLfs,
  exportLfs,
  importLfs,
  moveRefs,
  writeCheckout,
  writeStash,
  writeSettings,
  writeFiles,
  removeEveryLock,
};

export type Operation = keyof typeof OPERATIONS;
export type Reply<Name extends Operation> = Awaited<ReturnType<(typeof OPERATIONS)[Name]>>;
type Argument<Name extends Operation> =
  Parameters<(typeof OPERATIONS)[Name]> extends [Place, ...infer Rest] ? Rest : never;

export type Side = <Name extends Operation>(operation: Name, ...argument: Argument<Name>) => Promise<Reply<Name>>;

export function localSide(place: Place): Side {
  return (async (operation: Operation, argument: never) => OPERATIONS[operation](place, argument)) as Side;
}
