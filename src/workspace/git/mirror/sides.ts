import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import type { IndexReading } from "../side/index-file.ts";
import type { Reading } from "../side/read.ts";
import type { Side } from "../side/side.ts";
import type { Checkout, State } from "../state.ts";
import type { AgreedFile } from "./agreed.ts";

/** One repository's two git directories, and what stands between them. */
export interface Mirror {
  host: Side;
  agent: Side;
  agreed: AgreedFile;
  exchange: string;
  /** If not, nothing crosses to the host. */
  isWritable: boolean;
  /**
   * Whether the host may have a gitlink at this path of this checkout. Host git runs whatever repository lies at a
   * gitlink. Undefined if every path will do, because no agent can write there any more.
   */
  gitlinkRule(): ((checkout: string, path: string) => boolean) | undefined;
}

/** A side's state, with what else was learned in reading it. */
export interface Snapshot extends State, Omit<Reading, "checkouts"> {
  readings: Reading["checkouts"];
  /** The host's only: the branches of the worktrees that the agent has removed on its side. */
  abandoned?: string[];
}

/** An index of 100,000 entries is 9 MB as text, so each side's is fetched only when it has changed. */
const lastIndexes = new WeakMap<Side, Map<string, IndexReading>>();

/** Undefined if git cannot read the side. */
export async function snapshotOf(side: Side): Promise<Snapshot | undefined> {
  const reading = await side("read");
  if (!reading) return undefined;
  const known = lastIndexes.get(side) ?? new Map<string, IndexReading>();
  lastIndexes.set(side, known);
  const checkouts: Record<string, Checkout> = {};
  for (const [name, checkout] of Object.entries(reading.checkouts)) {
    const last = known.get(name);
    const index = last?.stamp === checkout.indexStamp ? last : await side("readIndex", { checkout: name });
    if (!index) return undefined;
    if (index.stamp === checkout.indexStamp) known.set(name, index);
    else checkout.isBusy = true;
    checkouts[name] = {
      head: checkout.head,
      stateFiles: checkout.stateFiles,
      index: index.index,
      skipped: index.skipped,
    };
  }
  return { ...reading, readings: reading.checkouts, checkouts };
}

/** Lends `use` a new name in the exchange directory, and removes the file afterwards. */
export async function withExchangeFile<Result>(
  exchange: string,
  use: (file: string) => Promise<Result>,
): Promise<Result> {
  const file = randomUUID();
  try {
    return await use(file);
  } finally {
    rmSync(join(exchange, file), { force: true });
  }
}
