import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { GivenFile } from "../../handoff/container.ts";
import { atRealPath } from "../../host/locations.ts";
import { withPlainFile } from "../../workspace/hostile-files.ts";
import type { SetUp } from "./collect.ts";

/** The content of those of the set-up's files that the home lacks. The container says which, so that is checked. */
export function contentsOf({ files }: SetUp, wanted: string[]): Record<string, GivenFile> {
  const read = (source: string): GivenFile | undefined =>
    atRealPath(dirname(source), (directory) =>
      withPlainFile(join(directory, basename(source)), (held, { mode }) => ({
        base64: readFileSync(held, "base64"),
        isExecutable: (mode & 0o111) !== 0,
      })),
    );
  const contents = wanted.map((path) => [path, files.has(path) && read(files.get(path)?.source as string)]);
  return Object.fromEntries(contents.filter(([, content]) => content));
}
