// An index as text: `MODE ID STAGE<tab>PATH<NUL>` for each entry, in git's order, as `git ls-files --stage -z` prints
// it. An entry that `git add --intent-to-add` made has the stage N.
import type { CheckoutChange } from "./state.ts";

export const GITLINK_MODE = "160000";

const ENTRY = /^(100644|100755|120000|160000) ([0-9a-f]{40}|[0-9a-f]{64}) ([0-3N])\t([^\0]+)$/;

export interface IndexEntry {
  mode: string;
  id: string;
  stage: string;
  path: string;
}

/** Undefined if git could not have printed it. */
export function parseEntry(line: string): IndexEntry | undefined {
  const [, mode = "", id = "", stage = "", path] = ENTRY.exec(line) ?? [];
  return path ? { mode, id, stage, path } : undefined;
}

export const splitAtNul = (listing: string): string[] => listing.split("\0").slice(0, -1);
export const joinWithNul = (lines: string[]): string => (lines.length > 0 ? `${lines.join("\0")}\0` : "");
export const pathOf = (line: string): string => line.slice(line.indexOf("\t") + 1);

/** Each path whose entries differ, with the entries that it has `after`. */
export function changedEntries(before: string, after: string): CheckoutChange["entries"] {
  if (before === after) return [];
  const [old, now] = [splitAtNul(before), splitAtNul(after)];
  const changed = new Map<string, string[]>();
  // Both are sorted by path, so one walk through the two finds every difference.
  for (let left = 0, right = 0; left < old.length || right < now.length; ) {
    const [one, other] = [old[left], now[right]];
    if (one === other) {
      left++;
      right++;
    } else if (other === undefined || (one !== undefined && pathOf(one) < pathOf(other))) {
      changed.set(pathOf(one as string), []);
      left++;
    } else {
      changed.set(pathOf(other), []);
      right++;
      if (one !== undefined && pathOf(one) === pathOf(other)) left++;
    }
  }
  for (const line of now) changed.get(pathOf(line))?.push(line);
  return [...changed];
}

export function withEntries(listing: string, changes: CheckoutChange["entries"]): string {
  const changed = new Map(changes);
  const lines = [...splitAtNul(listing).filter((line) => !changed.has(pathOf(line))), ...[...changed.values()].flat()];
  return joinWithNul(
    lines.sort((one, other) => Number(pathOf(one) > pathOf(other)) - Number(pathOf(one) < pathOf(other))),
  );
}
