// Goes through the working files once, following no link, for repositories and for files that host tools run unasked.
import { chmodSync, type Dirent, readdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import { errorCode } from "../handoff/errors.ts";
import { entryAt, mayWrite } from "../host/files.ts";
import { atRealPath, isWithin, isWithinAny, uid } from "../host/locations.ts";
import { asPath, toBytes } from "./bytes.ts";
import { isRunUnasked, mayBeRunUnasked, TOOL_DIRECTORIES } from "./host-run-files.ts";

/** Every path is Latin-1. */
export interface Found {
  /** Whatever is named `.git`. */
  dotGits: string[];
  /** The directories that git would take for a repository's, under any name. */
  gitDirectories: string[];
  /** Links, pipes and the like inside those. */
  oddEntries: string[];
  hostRunFiles: string[];
  /** The directories that could not be searched. */
  unreadable: string[];
}

interface Visit {
  path: string;
  inGitDirectory: boolean;
  inToolDirectory: boolean;
  inPackages: boolean;
}

/** How long the walk may keep the event loop from git's output and from signals. */
const TURN_MS = 1;
const READ_AND_ENTER = 0o500;

/** An agent can hide a directory from a search by taking away its own rights, while git still gets in by name. */
export class Walk {
  readonly #roots: string[];
  readonly #modes: [path: string, mode: number][] = [];

  constructor(roots: string[]) {
    const all = [...new Set(roots.map(toBytes))];
    this.#roots = all.filter((root) => !all.some((other) => other !== root && isWithin(root, other)));
  }

  /** It enters no `.git` for which `isSkipped` is true, and no directory among `covered`. */
  async search(
    isSkipped: (dotGit: string) => boolean,
    covered = new Set<string>(),
    from = this.#roots,
  ): Promise<Found> {
    const found: Found = { dotGits: [], gitDirectories: [], oddEntries: [], hostRunFiles: [], unreadable: [] };
    const queue = from.map(
      (path): Visit => ({ path, inGitDirectory: false, inToolDirectory: false, inPackages: false }),
    );
    let turnEnds = Date.now() + TURN_MS;
    for (let visit = queue.pop(); visit; visit = queue.pop()) {
      if (covered.has(visit.path)) continue;
      const entries = this.#list(visit.path);
      if (!entries) found.unreadable.push(visit.path);
      else this.#look(visit, entries, found, queue, isSkipped);
      if (Date.now() <= turnEnds) continue;
      await yieldToOthers();
      turnEnds = Date.now() + TURN_MS;
    }
    return found;
  }

  #look(visit: Visit, entries: Dirent[], found: Found, queue: Visit[], isSkipped: (dotGit: string) => boolean): void {
    const directory = visit.path;
    const has = (name: string): boolean => entryAt(asPath(`${directory}/${name}`)) !== undefined;
    // Where the file system ignores case, git finds `.GIT` and `head` too.
    const short = entries.filter(({ name }) => name.length === 4).map(({ name }) => name.toLowerCase());
    if (short.includes(".git") || short.includes("head")) this.open(directory);
    const isGit =
      directory.endsWith("/.git") ||
      (short.includes("head") && has("HEAD") && ((has("objects") && has("refs")) || has("commondir")));
    if (isGit) found.gitDirectories.push(directory);
    const inGitDirectory = isGit || visit.inGitDirectory;

    for (const entry of entries) {
      const name = entry.name.length === 4 && entry.name.toLowerCase() === ".git" && has(".git") ? ".git" : entry.name;
      if (name === ".git") {
        found.dotGits.push(`${directory}/.git`);
        if (!entry.isDirectory() || isSkipped(`${directory}/.git`)) continue;
      }
      if (entry.isDirectory()) {
        const inToolDirectory = visit.inToolDirectory || TOOL_DIRECTORIES.has(name);
        const inPackages = visit.inPackages || name === "node_modules";
        queue.push({ path: `${directory}/${name}`, inGitDirectory, inToolDirectory, inPackages });
        continue;
      }
      if (inGitDirectory && !entry.isFile()) found.oddEntries.push(`${directory}/${name}`);
      // Packages ship many such files, where no tool looks.
      if (visit.inPackages || !(visit.inToolDirectory || mayBeRunUnasked(name))) continue;
      const path = `${directory}/${name}`;
      // A link can stand in for a whole directory of them.
      if (isRunUnasked(path) || (entry.isSymbolicLink() && TOOL_DIRECTORIES.has(name))) found.hostRunFiles.push(path);
    }
  }

  /** Undefined if the agent could have put something there that cannot be seen. */
  #list(directory: string, isSecondTry = false): Dirent[] | undefined {
    try {
      return readdirSync(asPath(directory), { withFileTypes: true, encoding: "latin1" });
    } catch (error) {
      const code = errorCode(error);
      if (code === "ENOENT" || code === "ENOTDIR") return [];
      if (code !== "EACCES") return undefined;
      if (isSecondTry) return mayWrite(asPath(directory)) ? undefined : [];
      this.open(directory);
      return this.#list(directory, true);
    }
  }

  /** Gives the owner these rights on a directory, and the way to it, until `close`. */
  open(directory: string, rights = READ_AND_ENTER): void {
    if (!isWithinAny(directory, this.#roots)) return;
    this.open(dirname(directory));
    const stats = entryAt(asPath(directory));
    if (!stats?.isDirectory() || stats.uid !== uid || (stats.mode & rights) === rights) return;
    this.#modes.push([directory, stats.mode]);
    atRealPath(asPath(directory), (held) => chmodSync(held, statSync(held).mode | rights));
  }

  close(): void {
    for (const [path, mode] of this.#modes.splice(0).reverse())
      atRealPath(asPath(path), (held) => chmodSync(held, mode));
  }
}
