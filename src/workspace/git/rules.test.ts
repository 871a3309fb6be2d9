// The pure rules for what may cross.
import { PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { SYSTEM_GIT } from "../../../e2e/support/mirror.ts";
import { toBytes } from "../bytes.ts";
import { LinePeer } from "./container/line-peer.ts";
import { changedEntries, joinWithNul, withEntries } from "./index-entries.ts";
import { harmlessAmong } from "./new-repositories/harmless.ts";
import { plainSettings } from "./plain-settings.ts";
import { runGit } from "./run-git.ts";
import { formatSettings, parseSettings, valuesOf } from "./settings.ts";
import { unsafeStateFile } from "./state-files.ts";

const git = { program: SYSTEM_GIT, env: {} };
const settings = (...lines) => lines.map((line) => line.split(/=(.*)/s)).map(([key, value]) => ({ key, value }));

test("the difference of two indexes turns the one into the other", () => {
  const index = fc
    .dictionary(
      fc.constantFrom("a", "a.b", "a/b", "b", "\xe9"),
      fc.tuple(fc.constantFrom("0", "N", "12", "123"), fc.nat(1)),
    )
    .map((paths) =>
      joinWithNul(
        Object.keys(paths)
          .sort()
          .flatMap((path) => [...paths[path][0]].map((stage) => `100644 ${paths[path][1]} ${stage}\t${path}`)),
      ),
    );
  fc.assert(
    fc.property(index, index, (before, after) => {
      const changes = changedEntries(before, after);
      expect(withEntries(before, changes)).toBe(after);
      for (const change of changes) expect(withEntries(before, [change])).not.toBe(before);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("any setting is written so that git reads it back", async () => {
  const text = fc.string({ unit: fc.constantFrom(...'a é"\\#;[]=\t.'), maxLength: 8 });
  const samples = fc.sample(fc.tuple(text, fc.oneof(text, fc.constant("a\n[core]"))), { seed: 1, numRuns: 200 });
  const values = valuesOf(samples.map(([name, value]) => ({ key: `alias.${name}.x`, value })));
  expect(valuesOf(await parseSettings(git, toBytes(formatSettings(values))))).toEqual(values);
});

test("plain preferences cross, and nothing that could hold a credential or needs the host", () => {
  const crossing = [
    "alias.st=status",
    "pull.rebase=true",
    "core.hookspath=.husky/_",
    "url.https://example.test/.insteadof=ex:",
  ];
  const staying = [
    "http.extraheader=SECRET",
    "credential.helper=SECRET",
    "github.token=SECRET",
    "user.password=SECRET",
    "remote.a.proxy=http://SECRET@proxy",
    "core.sshcommand=ssh -i SECRET",
    "alias.pr=!curl -H 'Authorization: SECRET' x",
    "alias.up=!GH_TOKEN=SECRET gh pr create",
    "commit.gpgsign=true",
    "url.git@example.test:.insteadof=https://example.test/",
  ];
  expect(plainSettings(settings(...crossing, ...staying))).toEqual(valuesOf(settings(...crossing)));
  const urls = [
    "https://me:SEC@RET@h.test/a",
    "https://SECRET@h.test/a?x=SECRET",
    "ssh://git:SECRET@h.test/a",
    "git@h.test:a",
  ];
  expect(plainSettings(settings(...urls.map((url) => `remote.a.url=${url}`)))).toEqual({
    "remote.a.url": ["https://h.test/a", "https://h.test/a", "ssh://git@h.test/a", "git@h.test:a"],
  });
});

test("a filter is required even where its command had to stay behind", () => {
  expect(plainSettings(settings("filter.a.clean=openssl enc -pass pass:SECRET", "filter.a.required=false"))).toEqual({
    "filter.a.required": ["true"],
    "filter.a.smudge": ["cat"],
  });
});

test.each([
  ["rebase-merge/git-rebase-todo", "pick abcd123 x\n\n# note\nbreak\n", true],
  ["rebase-merge/git-rebase-todo", "exec users-own\n", true],
  ["rebase-merge/git-rebase-todo", " \tx evil\n", false],
  ["rebase-merge/git-rebase-todo", "pick some-branch\n", false],
  ["rebase-merge/strategy", "ort\n", true],
  ["rebase-merge/strategy", "evil\n", false],
  ["rebase-merge/head-name", "refs/heads/../../config\n", false],
  ["rebase-merge/unheard-of", "", false],
  ["sequencer/opts", "[options]\n\tmainline = 1\n", true],
  ["sequencer/opts", "[options]\n\tstrategy = evil\n", false],
  ["rebase-apply/apply-opt", "", false],
])("the state file %s with %j may cross: %s", (path, text, isSafe) => {
  const hosts = { "rebase-merge/git-rebase-todo": "pick abcd123\nexec users-own\n" };
  expect(unsafeStateFile({ [path]: text }, hosts)).toBe(isSafe ? undefined : path);
});

test("in a new repository a remote must be on the network, and a branch may track only such a remote", () => {
  const harmless = ["core.bare=false", "remote.a.url=me@h.test:a", "branch.x.remote=a", "branch.y.remote=."];
  const others = [
    "remote.b.url=../dir",
    "remote.b.fetch=x",
    "remote.c.url=ext::sh",
    "branch.z.remote=b",
    "core.pager=x",
    "core.worktree=/",
  ];
  expect(
    harmlessAmong(settings(...harmless, ...others), { isUsersRepository: () => false, isOwnWorkTree: () => false }),
  ).toEqual(settings(...harmless));
});

test("endless output ends a connection to git's container, and a run of git", async () => {
  for (const chunks of [["x".repeat(600), "x".repeat(600)], ["not json\n"], ['{"method":"x"}\n']]) {
    const socket = new PassThrough();
    const messages = [];
    const peer = new LinePeer(socket, (message) => !("method" in message), 1000).on("message", (message) =>
      messages.push(message),
    );
    for (const chunk of ['{"id"', ":1}\n", ...chunks]) socket.write(chunk);
    await new Promise((resolve) => peer.on("disconnect", resolve));
    expect(messages).toEqual([{ id: 1 }]);
  }
  expect(await runGit(git, ["-c", "alias.flood=!yes", "flood"])).toBeUndefined();
});
