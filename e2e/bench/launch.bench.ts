import { quote } from "shlex";
import { test } from "vitest";
import { findPodman } from "../../src/podman/podman.ts";
import { Box, canary, item, suite, USERS } from "../support/box.ts";
import { lendTun } from "../support/tun.ts";
import { inTurns, onTerminal, peakOfNodes, report, timed, untilOutput } from "./measure.ts";

const ROUNDS = 11;
const range = (length) => Array.from({ length }, (_, index) => index);
const sets = (count) => range(count).flatMap((index) => ["-1", `V/i${index}`]);
const SLOW_OP = { OP_DELAY: "0.7", OP_SERVICE_ACCOUNT_TOKEN: "ops_invented" };

/** A git repository with no configuration of ags's, and an op that costs nothing but its delay. */
function bench(user) {
  const box = new Box(user);
  box.sh(`git init -q; rm ${box.config}/policy.json`);
  const note = item("V/any", Object.fromEntries(range(134).map((index) => [`f${index}`, canary()])));
  box.write(`${box.directory}/item.json`, JSON.stringify(note, null, 2));
  box.write(`${box.directory}/set.json`, JSON.stringify({ ...note, fields: note.fields.slice(0, 8) }, null, 2));
  box.write(
    `${box.directory}/bin/op`,
    `#!/bin/sh\n[ -z "$OP_DELAY" ] || sleep $OP_DELAY\nexec cat ${box.directory}/\${OP_ITEM-set}.json\n`,
    0o755,
  );
  // The baselines would pay 45 ms for this variable, and ags would not.
  box.env.NODE_EXTRA_CA_CERTS = undefined;
  const image = /\S+ags-tools\S+(?=.*current)/.exec(box.sh("ags image list"))[0];
  const limits = user.uid === 0 ? ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"] : [];
  return {
    box,
    time: (command, env) => () => timed(command, box.options({ env })),
    launch: (...flags) => [suite.ags, "shell", ...flags, "--", "-c", "true"],
    bare: (...flags) => ["podman", ...findPodman([]).options, "run", "--rm", ...limits, ...flags, image, "true"],
  };
}

/** One launch then shares the machine with the removal of the last one's container. */
const fiveInARow = (command) => ["sh", "-ec", Array(5).fill(command.map(quote).join(" ")).join("; ")];

test.each(USERS)("launch, $kind", async (user) => {
  const { box, time, launch, bare } = bench(user);
  lendTun(box);
  const ms = await inTurns(ROUNDS, {
    bare: time(bare("--network=none")),
    instant: time(launch(...sets(1))),
    three: time(launch(...sets(3)), SLOW_OP),
    bareTerminal: time(onTerminal(bare("--network=none", "-it"))),
    terminal: time(onTerminal(launch(...sets(1)))),
    bareOutput: () =>
      untilOutput(onTerminal([...bare("--network=none", "-it").with(-1, "echo"), "first"]), box.options()),
    output: () =>
      untilOutput(onTerminal(launch(...sets(1)).with(-1, "echo first")), box.options({ env: { OP_DELAY: "0.7" } })),
    bareOpen: time(bare()),
    open: time(launch("--network", "open", ...sets(1))),
    bareRow: time(fiveInARow(bare("--network=none"))),
    row: time(fiveInARow(launch(...sets(1)))),
  });
  const { kind } = user;
  const beside = (title, value, name, baseline, most) =>
    report(`${kind}: ${title}`, value, "ms", { [name]: baseline }, most && [`${most}x`, value <= most * baseline]);
  beside("pipes, instant op", ms.instant, "podman run", ms.bare, 1.6);
  beside("terminal, instant op", ms.terminal, "podman run -it", ms.bareTerminal, 1.6);
  beside("terminal, first output beyond a 700 ms op", ms.output - 700, "Podman's first output", ms.bareOutput, 0.75);
  beside("3 sets, service account, 700 ms each", ms.three, "op", 700);
  beside("open network, instant op", ms.open, "podman run", ms.bareOpen);
  beside("each of five launches in a row", ms.row / 5, "podman run", ms.bareRow / 5);
});

test("large inputs", async () => {
  const { box, time, launch } = bench(suite.rootless);
  const manifest = (count, items) => [
    "--manifest",
    box.write(
      `${box.directory}/${count}-${items}.env`,
      range(count)
        .map((index) => `N${index}=op://V/i${index % items}/f${index % 134}\n`)
        .join(""),
    ),
  ];
  const rules = (count) => {
    const list = range(count).map((index) => ({
      host: `api${index}.example.test`,
      header: "X-Key",
      value: `\${KEY_${index}}`,
    }));
    return ["--policy", box.write(`${box.directory}/${count}.json`, JSON.stringify({ rules: list }, null, 2))];
  };
  const keys = Object.fromEntries(range(1000).map((index) => [`KEY_${index}`, canary()]));
  const desktop = { OP_DELAY: "0.7", OP_ITEM: "item" };
  const launches = Object.entries({
    one: [launch(...sets(1))],
    many: [launch(...sets(64))],
    few: [launch(...manifest(134, 10)), desktop],
    more: [launch(...manifest(1340, 10)), desktop],
    spread: [launch(...manifest(1340, 100)), { ...desktop, ...SLOW_OP }],
    ten: [launch(...rules(10)), keys],
    thousand: [launch(...rules(1000)), keys],
  });
  const ms = await inTurns(5, Object.fromEntries(launches.map(([name, [command, env]]) => [name, time(command, env)])));
  const megabytes = {};
  for (const [name, [command, env]] of launches) megabytes[name] = await peakOfNodes(box.user.uid, time(command, env));
  report("64 sets, instant op", ms.many, "ms", { "1 set": ms.one });
  report("134 references over 10 items, 700 ms a call", ms.few, "ms", { "one call": 700 }, ["3x", ms.few <= 2100]);
  report("1,340 references over 10 items", ms.more, "ms", { "one call": 700 }, ["3x", ms.more <= 2100]);
  report("1,340 references over 100 items, service account", ms.spread, "ms", { "134 over 10": ms.few }, [
    "10x",
    ms.spread <= 10 * ms.few,
  ]);
  report("10 rules", ms.ten, "ms", { "1 set": ms.one });
  report("1,000 rules", ms.thousand, "ms", { "10 rules": ms.ten });
  for (const [title, large, baseline, small] of [
    ["64 sets", "many", "1 set", "one"],
    ["1,340 references over 10 items", "more", "134", "few"],
    ["1,340 references over 100 items", "spread", "134 over 10", "few"],
    ["1,000 rules", "thousand", "10 rules", "ten"],
  ]) {
    report(`memory, ${title}`, megabytes[large], "MB", { [baseline]: megabytes[small] }, [
      "10x",
      megabytes[large] <= 10 * megabytes[small],
    ]);
  }
});

test("commands", async () => {
  const { box, time } = bench(suite.rootless);
  box.policy().write(
    `${box.config}/manifests/m`,
    range(20)
      .map((index) => `N${index}=op://V/i/f${index}\n`)
      .join(""),
  );
  box.write(`${box.config}/harnesses.d/work.conf`, "agent = codex\nmanifest = m");
  const commands = ["--help", "explain work", "list", "ps", "doctor"];
  const ms = await inTurns(ROUNDS, {
    node: time(["node", "-e", "0"]),
    ...Object.fromEntries(commands.map((command) => [command, time([suite.ags, ...command.split(" ")])])),
  });
  for (const [index, command] of commands.entries()) {
    report(
      `ags ${command}`,
      ms[command],
      "ms",
      { "node -e 0": ms.node },
      index < 2 ? ["3x", ms[command] <= 3 * ms.node] : undefined,
    );
  }
});
