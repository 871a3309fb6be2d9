// What the agent's mounts let it change.
import { readlinkSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { AgsError } from "../handoff/errors.ts";
import { entryAt } from "../host/files.ts";
import { isWithinAny } from "../host/locations.ts";
import { holderOf, mountsByPath } from "./covers.ts";
import type { Mount } from "./mounts.ts";
import { overlap, type Protected } from "./protected-paths.ts";

/** The part of a plan that says which working files a run has. */
export interface WorkingFiles {
  /** The agent or harness. */
  name: string;
  workspace: string;
  /** The top of the work tree that the workspace is in. */
  repositoryRoot?: string;
  /** The directories that the user asked for. Mounts for git are added at launch, after a survey of these. */
  mounts: Mount[];
  /** The directories that the agent can write. */
  writable: string[];
  /** Added directories that were named through a link. */
  typedPaths: [typed: string, real: string][];
  /** What no mount may overlap. */
  unmountable: Protected[];
  /** The user who asked a service account for this launch. */
  caller?: number;
}

/** Whether the agent can write only some of its repository's working files. */
export const isPartOfWorkTree = ({ repositoryRoot, writable }: WorkingFiles): boolean =>
  repositoryRoot !== undefined && !isWithinAny(repositoryRoot, writable);

const MOST_LINKS = 40;

export class Reach {
  readonly #mounts: Map<string, Mount>;
  readonly #unmountable: Protected[];
  /** The paths in whose place the agent will have something of its own. */
  readonly covered = new Set<string>();

  constructor({ mounts, unmountable }: WorkingFiles) {
    this.#mounts = mountsByPath(mounts);
    this.#unmountable = unmountable;
  }

  isMounted = (path: string): boolean => holderOf(path, this.#mounts) !== undefined;
  isInWritableMount = (path: string): boolean => holderOf(path, this.#mounts)?.writable === true;
  isCovered = (path: string): boolean => this.covered.has(path) || (path !== "/" && this.isCovered(dirname(path)));
  isWritable = (path: string): boolean => this.isInWritableMount(path) && !this.isCovered(path);
  mayMount = (path: string): boolean => !overlap(path, this.#unmountable);

  /** Where a path leads, and the first link on the way that the agent could point elsewhere. It stops at that link. */
  follow(path: string, links = 0): { path: string; link?: string } {
    const names = path.split("/");
    let reached = "/";
    for (const [at, name] of names.entries()) {
      const next = join(reached, name);
      if (entryAt(next)?.isSymbolicLink() && links < MOST_LINKS) {
        const rest = names.slice(at + 1);
        if (this.isWritable(next)) return { path: join(next, ...rest), link: next };
        const target = readlinkSync(next);
        return this.follow([isAbsolute(target) ? target : `${reached}/${target}`, ...rest].join("/"), links + 1);
      }
      reached = next;
    }
    return { path: reached };
  }
}

/** No mount can hold a link in place, so the agent could make the host run whatever it likes through it. */
export function linkRefusal(link: string, what: string, remedy: string): AgsError {
  return new AgsError(`${link} is a link that the agent could redirect, and ${what}`, remedy);
}
