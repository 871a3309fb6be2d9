// What a launch must know of a checkout before it can choose the mounts: its settings and its submodules.
import { join, resolve } from "node:path";
import { AgsError } from "../../handoff/errors.ts";
import { exactlyFromBytes, fromBytes } from "../bytes.ts";
import type { RunRecord } from "../records.ts";
import { GITLINK_MODE } from "./index-entries.ts";
import type { CheckoutPlace } from "./repositories.ts";
import type { Git } from "./run-git.ts";
import type { Setting } from "./settings.ts";
import { taggedEntries } from "./side/index-file.ts";
import { Place } from "./side/place.ts";

export interface Surveyor {
  git: Git | undefined;
  exchange: string;
  owner: string;
  /** The records of other runs, as they are when this is called. */
  others(): RunRecord[];
}

const KNOWN_EXTENSIONS =
  /^extensions\.(noop|noop-v1|objectformat|refstorage|worktreeconfig|partialclone|preciousobjects|relativeworktrees)$/;

export type SurveyedCheckout = CheckoutPlace & { settings: Setting[]; gitlinks: string[] };

/** Marks the repository as unsupported if it cannot be mirrored. */
export async function readCheckout(
  checkout: CheckoutPlace,
  places: Map<string, Place>,
  surveyor: Surveyor,
): Promise<SurveyedCheckout> {
  const { repository, name, workTree } = checkout;
  const { git, exchange, owner } = surveyor;
  const { commonDirectory, workTrees } = repository;
  if (!git) {
    repository.unsupported = "git is not installed on the host";
    return { ...checkout, settings: [], gitlinks: [] };
  }
  const place = places.get(commonDirectory) ?? new Place({ git, commonDirectory, workTrees, exchange, owner });
  places.set(commonDirectory, place);
  const [entries, settings] = await Promise.all([workTree ? taggedEntries(place, name) : "", place.settings(name)]);
  const extension = settings?.find(
    ({ key, scope }) => scope === "local" && /^extensions\./.test(key) && !KNOWN_EXTENSIONS.test(key),
  );
  if (extension) repository.unsupported = `ags does not know its setting ${extension.key}`;
  else if (!settings || entries === undefined)
    repository.unsupported = "the host's git cannot read its settings or its index";
  return { ...checkout, settings: settings ?? [], gitlinks: gitlinksIn(entries ?? "", workTree ?? "") };
}

function gitlinksIn(entries: string, workTree: string): string[] {
  const pattern = new RegExp(`(?<=(?:^|\\0).) ${GITLINK_MODE} \\w+ \\d\\t([^\\0]+)`, "g");
  const paths = entries.includes(` ${GITLINK_MODE} `)
    ? [...entries.matchAll(pattern)].map(([, path = ""]) => path)
    : [];
  return [...new Set(paths)].map((path) => {
    const exact = exactlyFromBytes(path);
    if (exact !== undefined) return join(workTree, exact);
    throw new AgsError(
      `the submodule ${join(workTree, fromBytes(path))} cannot be guarded: its name is not UTF-8`,
      "rename it",
    );
  });
}

/** The directories that a push from this checkout could run hooks in. */
export function localRemotes({ settings, workTree, repository }: SurveyedCheckout): string[] {
  return settings
    .filter(({ key }) => /^remote\..+\.(push)?url$/s.test(key))
    .map(({ value }) => resolve(workTree ?? repository.commonDirectory, value.replace(/^file:\/\//, "")))
    .flatMap((path) => [path, `${path}.git`]);
}
