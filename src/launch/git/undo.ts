import { chmodSync, readdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { entryAt } from "../../host/files.ts";
import { atRealPath, realPath, uid } from "../../host/locations.ts";
import { gitDirectoryOf, mainDirectoryOf } from "../../plan/git-layout.ts";
import { withoutHarm } from "./harmless.ts";
import { type Entry, inspect, stepsTo } from "./inspect.ts";

/** False to leave a file alone, true to set it aside, or what to put in its place. */
type Verdict = boolean | Entry;

const OWN_COMMON_DIRECTORY = "../..\n";

/** Undoes changes to the files that git obeys. Nothing is deleted: each stays beside its place, under another name. */
export class Undo {
  /** Where the undone files are now. */
  readonly undone: string[] = [];
  /** What could not be checked, or could not be undone. */
  readonly stuck: string[] = [];
  /** Those whose submodules git may enter. A configuration that is let stand can name one more. */
  readonly workTrees = new Set<string>();
  readonly #writable: string[];
  readonly #scratch: string;

  constructor(writable: string[], runDirectory: string) {
    this.#writable = writable;
    this.#scratch = join(runDirectory, "config");
  }

  /** A fault here costs this path alone, or one planted fault would shield every later plant. */
  async judge(path: string, verdictOn: (now: Entry) => Promise<Verdict> | Verdict): Promise<void> {
    try {
      const steps = stepsTo(dirname(path), this.#writable);
      steps.forEach(reopen);
      const now = steps.length > 0 && inspect(path);
      const verdict = now && (await verdictOn(now));
      if (!verdict) return;
      const kept = setAside(path, verdict === true ? undefined : verdict);
      (kept ? this.undone : this.stuck).push(kept ?? path);
    } catch {
      this.stuck.push(path);
    }
  }

  /** A git directory's own configuration keeps what it had `before`, and harmless additions. */
  async configVerdict(path: string, now: Entry, before?: Entry | null): Promise<Verdict> {
    if (now.text === undefined || (before && before.text === undefined)) return before ?? true;
    const decides = (entry: string): boolean | undefined => {
      if (path.endsWith(".worktree") && entry.startsWith("remote.")) return false;
      const named = /^core\.worktree\n(.*)$/s.exec(entry)?.[1];
      if (named === undefined) return undefined;
      const workTree = plainTarget(dirname(path), named);
      if (!workTree || gitDirectoryOf(join(workTree, ".git")) !== dirname(path)) return false;
      this.workTrees.add(workTree);
      return true;
    };
    const text = await withoutHarm(
      { now: now.text, before: before?.text ?? "" },
      this.#scratch,
      this.#writable,
      decides,
    );
    return text !== undefined && (text === "" && !before ? true : { ...(before ?? now), text });
  }

  /** Takes from one part of a git directory whatever could start a program. The history stays where it is. */
  disarm(path: string, before?: Entry): Promise<void> {
    return this.judge(path, (now) => {
      if (basename(path) === "hooks") return !hasOnlySamples(path);
      if (basename(path) !== "commondir") return this.configVerdict(path, now, before);
      if (!mainDirectoryOf(dirname(path))) return true;
      return now.text !== OWN_COMMON_DIRECTORY && { identity: "", mode: 0o644, text: OWN_COMMON_DIRECTORY };
    });
  }
}

/** Where a path leads, if it passes through no link. A link can lead git elsewhere than it leads ags. */
export function plainTarget(from: string, path: string): string | undefined {
  const target = resolve(from, path);
  // U+FFFD stands for bytes that are not UTF-8.
  const isPlain = !/\/\.\.|\ufffd/.test(path.replace(/^(\.\.\/)*(\.\.$)?/, "./")) && realPath(target) === target;
  return isPlain ? target : undefined;
}

function setAside(path: string, replacement: Entry | undefined): string | undefined {
  return atRealPath(dirname(path), (directory) => {
    const held = join(directory, basename(path));
    const suffix = `.ags-undone-${Math.random().toString(36).slice(2, 8)}`;
    renameSync(held, held + suffix);
    const { link, text, mode } = replacement ?? {};
    if (link) symlinkSync(link, held);
    else if (text !== undefined) writeFileSync(held, text, { encoding: "latin1", flag: "wx", mode });
    return path + suffix;
  });
}

/** An agent could otherwise hide a change, or pin it in place, by taking the owner's permissions away. */
export function reopen(directory: string): void {
  const stats = entryAt(directory);
  if (!stats?.isDirectory() || stats.uid !== uid || (stats.mode & 0o700) === 0o700) return;
  atRealPath(directory, (held) => chmodSync(held, stats.mode | 0o700));
}

function hasOnlySamples(hooks: string): boolean {
  reopen(hooks);
  return entryAt(hooks)?.isDirectory() === true && readdirSync(hooks).every((name) => name.endsWith(".sample"));
}
