// What the mirror keeps in step between the host's git directory and the agent's. Names and contents are Latin-1.

/** What belongs to one work tree. */
export interface Checkout {
  /** A branch's full name, or a commit's ID. */
  head: string;
  /** The files that record a merge, rebase or the like, by path in the git directory. */
  stateFiles: Record<string, string>;
  /** The index's entries, in the form that index-entries.ts describes. */
  index: string;
  /** The paths that are marked skip-worktree, each followed by a NUL. */
  skipped: string;
}

export interface StashEntry {
  id: string;
  message: string;
}

export interface State {
  refs: Record<string, string>;
  /** Oldest first. */
  stash: StashEntry[];
  /** By the path of each git directory under the common one: "." or "worktrees/NAME". */
  checkouts: Record<string, Checkout>;
}

/** Without `from` the ref is new, and without `to` it is deleted. */
export interface RefChange {
  name: string;
  from?: string;
  to?: string;
}

export interface CheckoutChange {
  name: string;
  head?: string;
  stateFiles?: Record<string, string>;
  /** Each changed path, with all of its entries afterwards. */
  entries: [path: string, entries: string[]][];
}

export interface Changes {
  refs: RefChange[];
  stash: { drop: StashEntry[]; add: StashEntry[] };
  checkouts: CheckoutChange[];
}

/** As a change's `from`: the ref is set whatever it holds now. */
export const ANY_VALUE = "*";
export const STASH = "refs/stash";
export const OBJECT_ID = /^([0-9a-f]{40}|[0-9a-f]{64})$/;

/** Where ags keeps what the agent moved or deleted. */
export const KEPT_REFS = "refs/ags/kept";

/** Git's own rules for a name, from git-check-ref-format(1). */
export function isRefName(name: string): boolean {
  const forbidden = /[\0- \x7f~^:?*[\\\u0100-\uffff]|\.\.|@\{|\/[/.]|\.lock(\/|$)|[./]$/;
  return name.startsWith("refs/") && name.length < 1024 && !forbidden.test(name);
}

/** The stash is carried as a list. The others belong to one work tree, or to ags. */
export const isMirrored = (name: string): boolean =>
  !/^refs\/(stash|ags|bisect|worktree|rewritten|prefetch)(\/|$)/.test(name);

export const isBranch = (head: string): boolean => head.startsWith("refs/");

/** Undefined on a branch that has no commit yet. */
export const commitOf = (head: string, refs: State["refs"]): string | undefined => (isBranch(head) ? refs[head] : head);

export function hasChanges({ refs, stash, checkouts }: Changes): boolean {
  return [refs, stash.drop, stash.add, checkouts].some((list) => list.length > 0);
}
