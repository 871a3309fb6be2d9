import { basename, join } from "node:path";
import type { RunRecord } from "./records.ts";

/** A directory for the files that one run needs only while it lasts. No container sees it. */
export const scratchOf = ({ store, container }: RunRecord): string => join(store, "runs", container);

/** The directory in it through which the two sides of a mirror pass files. Git's container can write there. */
export const exchangeOf = (record: RunRecord): string => join(scratchOf(record), "exchange");

/** The name in the locks that this store's mirrors take. */
export const ownerOf = ({ store }: RunRecord): string => `${basename(join(store, ".."))}-${basename(store)}`;

export const gitContainersOf = ({ container }: RunRecord): [agents: string, hosts: string] => [
  `${container}-git`,
  `${container}-host-git`,
];
