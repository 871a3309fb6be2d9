import { describe, test } from "vitest";
import { playAtOnce, playInTurns } from "../../../e2e/support/git-model.ts";
import { NEW_GIT, SYSTEM_GIT } from "../../../e2e/support/mirror.ts";

// `make stress` plays many more.
const seeds = Array.from({ length: Number(process.env.AGS_MODEL_SEEDS ?? 1) }, (_, at) => at);

describe.each([
  { kind: "the system's git", first: 1000, git: SYSTEM_GIT },
  { kind: "conda-forge's git", first: 2000, git: NEW_GIT },
  { kind: "reftable and SHA-256", first: 3000, git: NEW_GIT, init: "--ref-format=reftable --object-format=sha256" },
])("$kind", { timeout: 120_000 }, (options) => {
  test.each(seeds)("commands in turns leave both sides as one plain repository would be, round %i", (round) =>
    playInTurns(options.first + round, 50, options),
  );
  test.each(seeds)("commands at once leave both sides equal, and lose no commit, round %i", (round) =>
    playAtOnce(options.first + round, 15, options),
  );
});
