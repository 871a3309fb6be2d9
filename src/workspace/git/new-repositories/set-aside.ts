import { randomBytes } from "node:crypto";
import { readlinkSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { entryAt } from "../../../host/files.ts";
import { atRealPath } from "../../../host/locations.ts";
import { asPath, fromBytes } from "../../bytes.ts";
import type { Walk } from "../../walk.ts";

const EVERY_RIGHT = 0o700;

export const isSetAside = (path: string): boolean => /\.ags-set-aside-\w+(\.lock)?$/.test(path);

/** Renames things where they are, so that git no longer finds them and the user still can. It takes Latin-1 paths. */
export class SetAside {
  readonly #walk: Walk;
  readonly #suffix = `.ags-set-aside-${randomBytes(3).toString("hex")}`;
  /** The new names of what was set aside, and the paths that could not be. */
  readonly done: string[] = [];
  readonly stuck: string[] = [];
  /** What is inside a directory that was set aside has a new path, so it must be searched for again. */
  readonly movedDirectories: string[] = [];

  constructor(walk: Walk) {
    this.#walk = walk;
  }

  /** With `replacement`, a file with that text takes its place. */
  put(path: string, replacement?: string): void {
    this.#change(path, this.#suffix, (from, to) => {
      renameSync(from, to);
      if (entryAt(to)?.isDirectory()) this.movedDirectories.push(fromBytes(path) + this.#suffix);
      if (replacement !== undefined) writeFileSync(from, replacement, { flag: "wx" });
    });
  }

  /** Under any name, a link among the refs would lead git elsewhere. A file that git ignores says where it led. */
  putLink(path: string): void {
    this.#change(path, `${this.#suffix}.lock`, (from, to) => {
      writeFileSync(to, entryAt(from)?.isSymbolicLink() ? readlinkSync(from, "buffer") : "", { flag: "wx" });
      rmSync(from);
    });
  }

  /** Runs a step of the check on `path`, if that is still there. A step that fails leaves it stuck. */
  async attempt(path: string, step: () => unknown): Promise<void> {
    try {
      if (entryAt(asPath(path))) await step();
    } catch {
      this.stuck.push(fromBytes(path));
    }
  }

  /** The directory is held open, so that another run's agent cannot swap in a link. */
  #change(path: string, suffix: string, change: (from: string | Buffer, to: string | Buffer) => void): void {
    if (!entryAt(asPath(path))) return;
    this.#walk.open(dirname(path), EVERY_RIGHT);
    const isChanged = atRealPath(asPath(dirname(path)), (held) => {
      change(asPath(`${held}/${basename(path)}`), asPath(`${held}/${basename(path)}${suffix}`));
      return true;
    });
    if (isChanged) this.done.push(fromBytes(path) + suffix);
    else this.stuck.push(fromBytes(path));
  }
}
