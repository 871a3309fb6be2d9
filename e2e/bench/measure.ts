import { spawn } from "node:child_process";
import { once } from "node:events";
import { quote } from "shlex";
import { everyProcess, procFile } from "../../src/host/processes.ts";

export const median = (values) => values.toSorted((one, other) => one - other)[values.length >> 1];

/** The milliseconds that a command takes, which must succeed. */
export async function timed([program, ...args], options) {
  const started = performance.now();
  const child = spawn(program, args, { ...options, stdio: ["ignore", "ignore", "pipe"] });
  let stderr = "";
  child.stderr.on("data", (text) => {
    stderr += text;
  });
  const [status] = await once(child, "close");
  if (status !== 0) throw new Error(`${program} ${args.join(" ")} failed: ${stderr}`);
  return performance.now() - started;
}

/** The milliseconds until a command's first output. */
export async function untilOutput([program, ...args], options) {
  const started = performance.now();
  const child = spawn(program, args, options);
  const closed = once(child, "close");
  const [text] = await once(child.stdout, "data");
  const taken = performance.now() - started;
  child.stdout.resume();
  if ((await closed)[0] !== 0 || !String(text).startsWith("first")) throw new Error(`${program} failed: ${text}`);
  return taken;
}

export const onTerminal = (command) => ["script", "-qec", command.map(quote).join(" "), "/dev/null"];

/** The peak megabytes of each Node that a user runs meanwhile, added up. They are looked at every few milliseconds. */
export async function peakOfNodes(uid, run) {
  const peaks = new Map();
  const node = new RegExp(`^Name:\\t(?:node|MainThread)\\n.*^Uid:\\t${uid}\\t.*^VmHWM:\\s+(\\d+)`, "ms");
  const timer = setInterval(() => {
    for (const pid of everyProcess()) {
      const kilobytes = node.exec(procFile(pid, "status"))?.[1];
      if (kilobytes) peaks.set(pid, kilobytes / 1024);
    }
  }, 2);
  await run().finally(() => clearInterval(timer));
  return [...peaks.values()].reduce((sum, peak) => sum + peak);
}

/** Medians of measurements that take turns, after one round of warming up, so that drift hits all alike. */
export async function inTurns(rounds, measurements) {
  const samples = Object.fromEntries(Object.keys(measurements).map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const [name, measure] of Object.entries(measurements)) {
      const value = await measure();
      if (round > 0) samples[name].push(value);
      // Lets the last one's helpers finish exiting, and its container be removed.
      await new Promise((resolve) => setTimeout(resolve, 250));
    }
  }
  return Object.fromEntries(Object.entries(samples).map(([name, values]) => [name, median(values)]));
}

const figure = (value) => (value < 20 ? value.toFixed(2) : Math.round(value).toLocaleString("en"));

/** One line: a figure, its baselines from the same run, and whether it meets its target, if it has one. */
export function report(title, value, unit, baselines = {}, target = undefined) {
  const beside = Object.entries(baselines).map(
    ([name, baseline]) => `${name} ${figure(baseline)} (${(value / baseline).toFixed(2)}x)`,
  );
  const verdict = target ? `  [${target[1] ? "met" : "MISSED"}: ${target[0]}]` : "";
  process.stdout.write(
    `${title.padEnd(52)}${`${figure(value)} ${unit}`.padStart(14)}  ${beside.join(", ")}${verdict}\n`,
  );
}

/** Puts a host program in a run's network, so that the same client is measured on every route. */
export function inNetworkOf(box, run) {
  const { container } = JSON.parse(box.sh("ags ps --json")).find(({ name }) => name === run.name);
  return ["nsenter", "--net", "--target", box.podman(`inspect --format '{{.State.Pid}}' ${container}`)];
}
