// What a side in a container may return. A program of the agent's could have taken that container over, so a reply
// may lie about the agent's own directory, but cannot hold a name or a path that git would not have printed.
import * as z from "zod/mini";
import { AgsError } from "../../../handoff/errors.ts";
import { exactlyFromBytes } from "../../bytes.ts";
import { isMirrored, isRefName, OBJECT_ID } from "../state.ts";
import { isStatePath } from "../state-files.ts";
import { LFS_ID } from "./objects.ts";
import type { Operation, Reply, Side } from "./side.ts";

const text = (isValid: (text: string) => boolean): z.ZodMiniString<string> => z.string().check(z.refine(isValid));
// Any other character would turn into a different byte, such as a newline, on its way to git.
const bytes = text((value) => !/[\u0100-\uffff]/.test(value));
const id = z.string().check(z.regex(OBJECT_ID));
const refName = text((name) => isRefName(name) && isMirrored(name));
const isBranchName = (name: string): boolean =>
  name.startsWith("refs/heads/") && isRefName(name) && exactlyFromBytes(name) !== undefined;
const values = z.record(z.string().check(z.regex(/^[^\0\n]+\.[\w-]+$/)), z.array(z.string()));
const GIVEN_PATH =
  /^(worktrees\/(?!\.\.?\/)[^/\0]+\/)?(HEAD|commondir|gitdir|locked|shallow|config\.worktree|info\/[a-z-]+)$/;

const reading = z.object({
  refs: z.record(refName, id),
  stash: z.array(z.object({ id, message: z.string().check(z.regex(/^[^\0\n]{0,20000}$/)) })),
  checkouts: z.record(
    z.string().check(z.regex(/^(\.|worktrees\/[^/]+)$/)),
    z.object({
      head: text((head) => OBJECT_ID.test(head) || isBranchName(head)),
      stateFiles: z.record(text(isStatePath), bytes),
      stamp: z.string(),
      indexStamp: z.string(),
      isBusy: z.boolean(),
    }),
  ),
  symbolicRefs: z.record(refName, text(isRefName)),
  checkedOut: z.array(z.string()),
  settings: values,
  recent: z.array(id),
  isEmptied: z.boolean(),
});

const lfsIds = z.array(z.string().check(z.regex(LFS_ID)));

const REPLIES: { [Name in Operation]: z.ZodMiniType<Reply<Name>> } = {
  ask: z.optional(bytes),
  // A reading that git could not have made counts as one that failed.
  read: z.catch(z.optional(reading), undefined),
  readIndex: z.catch(z.optional(z.object({ index: bytes, skipped: bytes, stamp: z.string() })), undefined),
  readGiven: z.object({ settings: values, files: z.record(z.string().check(z.regex(GIVEN_PATH)), bytes) }),
  readReflog: bytes,
  isPartialClone: z.boolean(),
  exportIndex: z.boolean(),
  exportPack: z.boolean(),
  importPack: z.boolean(),
  listLfs: lfsIds,
  missingLfs: lfsIds,
  exportLfs: z.boolean(),
  importLfs: z.boolean(),
  moveRefs: z.array(z.string()),
  writeCheckout: z.boolean(),
  writeStash: z.boolean(),
  writeSettings: z.boolean(),
  writeFiles: z.void(),
  removeEveryLock: z.void(),
};

export function checkedSide(call: (operation: Operation, argument: unknown) => Promise<unknown>): Side {
  return (async (operation: Operation, argument: unknown) => {
    const { success, data } = REPLIES[operation].safeParse(await call(operation, argument));
    if (!success) throw new AgsError("git's container gave a reply that git could not have given");
    return data;
  }) as Side;
}
