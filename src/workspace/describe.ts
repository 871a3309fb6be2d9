import type { WorkingFiles } from "./reach.ts";
import { recordsDirectory, recordsIn } from "./records.ts";
import { findGit, survey } from "./survey.ts";

export interface Private {
  kind: "private git" | "read-only git" | "borrowed objects" | "private copy";
  path: string;
  reason?: string;
}

/** What the agent would have its own of, in the place of the host's. For `ags explain`. */
export async function describePrivate(files: WorkingFiles): Promise<Private[]> {
  const surveyor = {
    git: findGit(files.writable),
    exchange: "",
    owner: "",
    others: () => recordsIn(recordsDirectory()),
  };
  const { repositories, copies } = await survey(files, surveyor);
  return [
    ...repositories.flatMap(({ commonDirectory: path, isWritable, unsupported, objects }): Private[] => [
      { kind: isWritable && !unsupported ? "private git" : "read-only git", path, reason: unsupported },
      ...objects.slice(1).map((borrowed): Private => ({ kind: "borrowed objects", path: borrowed.path })),
    ]),
    ...copies.map(({ path }): Private => ({ kind: "private copy", path })),
  ];
}
