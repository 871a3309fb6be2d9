// The mirror's memory, on the host and out of the agent's reach: the last state that both sides had. Comparing each
// side with it tells whose change a difference is.
import { randomUUID } from "node:crypto";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { AgsError } from "../../../handoff/errors.ts";
import { filesIn, writeWhole } from "../../../host/files.ts";
import type { Given } from "../side/given.ts";
import type { Changes, State } from "../state.ts";

const VERSION = 1;
const RECORD = "agreed.json";

export interface Agreed {
  base: State;
  /**
   * The checkouts whose index is missing from `base`, each with the stamp that the host's had when it was copied.
   * Listing a large index takes long, so that is left to the first pass.
   */
  unlisted: Record<string, string>;
  /** What the agent's side was last given. */
  given: Given;
  /** Written down before a side is changed, so that a pass which is killed can be finished. */
  pending?: { side: "host" | "agent"; changes: Changes };
  /** The commits in the agent's reflogs that have been seen to. */
  visited: string[];
  /** What the user is yet to be told. */
  notices: string[];
  /** The git commands that would give the host the agent's own remotes and tracking, and those that the user has seen. */
  suggestions: string[];
  toldSuggestions: string[];
  /** The commits that were kept from submodules which only the agent has, and the stamps that those had then. */
  salvaged?: string[];
  /** The two sides' stamps, if nothing was left to carry when they had them. */
  settled?: { host: string; agent: string };
  /** The agent's side could not be read, or had been emptied, when its run ended. */
  isBroken?: boolean;
  /** The host's git directory, in case another takes its path, and where the agent's lies. */
  identity: string;
  privateDirectory: string;
  /** The checkouts that the agent's directory was filled for. */
  checkouts: string[];
}

/** All but the refs and indexes, which a run that leaves git alone never needs. */
export type Summary = Omit<Agreed, "base" | "pending">;

type Stored = Omit<Agreed, "base"> & { base: Omit<State, "refs"> & { refs: string } };

/** The refs and each index are stored in files of their own, so that they are written only when they change. */
export class AgreedFile {
  readonly #directory: string;
  /** Each text, by the name of its file. */
  #texts = new Map<string, string>();

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** Undefined if there is none, or a power cut has left a part of one. */
  summary(): Summary | undefined {
    return this.#read();
  }

  load(): Agreed | undefined {
    const stored = this.#read();
    const textOf = (name: string): string => {
      const text = this.#texts.get(name) ?? readFileSync(join(this.#directory, name), "latin1");
      // The length is part of the name, to notice a file that a power cut has left short.
      if (!name.endsWith(`-${text.length}`)) throw new RangeError();
      this.#texts.set(name, text);
      return text;
    };
    try {
      return stored && unpacked(stored, textOf);
    } catch {
      return undefined;
    }
  }

  /** `flush` waits for the disk. */
  save(agreed: Agreed, flush = true): void {
    const used = new Map<string, string>();
    const nameOf = (text: string): string => {
      const known = [...this.#texts, ...used].find(([, other]) => other === text)?.[0];
      const name = known ?? `text-${randomUUID()}-${text.length}`;
      if (!known) writeWhole(join(this.#directory, name), Buffer.from(text, "latin1"), { flush });
      used.set(name, text);
      return name;
    };
    const present = new Set(filesIn(this.#directory));
    // Another run that shares this mirror may have removed some.
    this.#texts = new Map([...this.#texts].filter(([name]) => present.has(name)));
    this.#write(packed(agreed, nameOf), flush);
    this.#texts = used;
    for (const name of present) if (name.startsWith("text-") && !used.has(name)) rmSync(join(this.#directory, name));
  }

  amend(changes: Partial<Summary>): void {
    const stored = this.#read();
    if (stored) this.#write({ ...stored, ...changes }, true);
  }

  #write(stored: Stored, flush: boolean): void {
    writeWhole(join(this.#directory, RECORD), JSON.stringify({ ...stored, version: VERSION }), { flush });
  }

  #read(): Stored | undefined {
    let stored: Stored & { version: number };
    try {
      stored = JSON.parse(readFileSync(join(this.#directory, RECORD), "utf8"));
    } catch {
      return undefined;
    }
    if (stored.version === VERSION) return stored;
    throw new AgsError(`a newer ags wrote ${this.#directory}`, "upgrade ags");
  }
}

function withTexts(checkouts: State["checkouts"], convert: (text: string) => string): State["checkouts"] {
  const converted = Object.entries(checkouts).map(([name, { index, skipped, ...rest }]) => [
    name,
    { ...rest, index: index && convert(index), skipped: skipped && convert(skipped) },
  ]);
  return Object.fromEntries(converted);
}

function packed({ base, ...rest }: Agreed, nameOf: (text: string) => string): Stored {
  return {
    ...rest,
    base: { ...base, refs: nameOf(JSON.stringify(base.refs)), checkouts: withTexts(base.checkouts, nameOf) },
  };
}

function unpacked({ base, ...rest }: Stored, textOf: (name: string) => string): Agreed {
  return {
    ...rest,
    base: { ...base, refs: JSON.parse(textOf(base.refs)), checkouts: withTexts(base.checkouts, textOf) },
  };
}

export function note(agreed: Pick<Agreed, "notices">, notice: string): void {
  if (!agreed.notices.includes(notice)) agreed.notices.push(notice);
}
