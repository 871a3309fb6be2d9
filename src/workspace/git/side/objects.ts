// Carries objects, and Git LFS's files, from the agent's side to the host's through the exchange directory.
import { createHash } from "node:crypto";
import { closeSync, createReadStream, mkdirSync, openSync, readSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { entryAt } from "../../../host/files.ts";
import { copyPlainFile, openPlainFile } from "../../hostile-files.ts";
import { asLines } from "../run-git.ts";
import { treeOf } from "../stamps.ts";
import type { Place } from "./place.ts";

/** From this many objects on, git itself keeps a fetched pack whole. */
const FEWEST_IN_A_KEPT_PACK = 100;

/** Old histories that the agent fetches have these flaws, and none of them is a danger. */
const HARMLESS_FLAWS = `zeroPaddedFilemode zeroPaddedDate badTimezone badDate badEmail badName missingEmail
  missingNameBeforeEmail missingSpaceBeforeDate missingSpaceBeforeEmail`
  .split(/\s+/)
  .map((flaw) => `${flaw}=ignore`);

export async function isPartialClone(place: Place): Promise<boolean> {
  const settings = (await place.settings()) ?? [];
  return settings.some(({ key }) => /^(extensions\.partialclone|remote\..+\.promisor)$/s.test(key));
}

/** Packs what `wants` need and the host's objects lack. `haves` only shorten the search. */
export async function exportPack(
  place: Place,
  { wants, haves, file }: { wants: string[]; haves: string[]; file: string },
): Promise<boolean> {
  const args = [
    "pack-objects",
    "--revs",
    // With no history in common, what this side borrows is from some other repository, and the host needs it too.
    ...(haves.length > 0 ? ["--local"] : []),
    "--stdout",
    "--quiet",
    "--delta-base-offset",
    "--missing=allow-any",
  ];
  const pack = async (revisions: string[]): Promise<boolean> => {
    const output = openSync(join(place.spec.exchange, file), "w");
    const packed = place.ask(args, { input: asLines(revisions), output, isLong: true });
    return (await packed.finally(() => closeSync(output))) !== undefined;
  };
  // The host may have pruned one of `haves` since.
  return (await pack([...wants, ...haves.map((id) => `^${id}`)])) || pack(wants);
}

/** Git checks each object as it would a stranger's, and works out each ID itself. */
export async function importPack(place: Place, file: string): Promise<boolean> {
  const input = openPlainFile(join(place.spec.exchange, file));
  if (input === undefined) return false;
  try {
    const header = Buffer.alloc(12);
    const count = readSync(input, header, 0, 12, 0) === 12 ? header.readUInt32BE(8) : undefined;
    if (!count) return count === 0;
    const command = count < FEWEST_IN_A_KEPT_PACK ? ["unpack-objects", "-q"] : ["index-pack", "--stdin"];
    // --strict also demands every object that these refer to, which a partial clone does not have.
    const args = (await isPartialClone(place))
      ? ["index-pack", "--stdin", "--fsck-objects"]
      : [...command, `--strict=${HARMLESS_FLAWS.join(",")}`];
    return await place.change(args, { input, isLong: true });
  } finally {
    closeSync(input);
  }
}

export const LFS_ID = /^[0-9a-f]{64}$/;

const lfsPath = (place: Place, id: string): string => place.path("lfs/objects", id.slice(0, 2), id.slice(2, 4), id);

export function listLfs(place: Place): string[] {
  return treeOf([place.path("lfs/objects")])
    .files.map((path) => basename(path))
    .filter((id) => LFS_ID.test(id));
}

export const missingLfs = (place: Place, ids: string[]): string[] => ids.filter((id) => !entryAt(lfsPath(place, id)));

export function exportLfs(place: Place, { id, file }: { id: string; file: string }): boolean {
  return copyPlainFile(lfsPath(place, id), join(place.spec.exchange, file));
}

/** The copy is what is checked, since the other side could still change the file in the exchange directory. */
export async function importLfs(place: Place, { id, file }: { id: string; file: string }): Promise<boolean> {
  const draft = place.path("lfs/tmp", file);
  mkdirSync(dirname(draft), { recursive: true });
  try {
    if (!copyPlainFile(join(place.spec.exchange, file), draft)) return false;
    const hash = createHash("sha256");
    await pipeline(createReadStream(draft), hash);
    if (hash.digest("hex") !== id) return false;
    mkdirSync(dirname(lfsPath(place, id)), { recursive: true });
    renameSync(draft, lfsPath(place, id));
    return true;
  } finally {
    rmSync(draft, { force: true });
  }
}
