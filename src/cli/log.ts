import { closeSync, existsSync, fstatSync, openSync, readFileSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { LOG_VERSION, type LogEntry } from "../broker/audit.ts";
import { logFiles, olderPart } from "../broker/log-files.ts";
import { AgsError } from "../handoff/errors.ts";
import { printable, quoted } from "../handoff/text.ts";
import { logDirectory } from "../host/locations.ts";
import { paint, say } from "../host/terminal.ts";
import { chooseRun, isLive, recordedRuns } from "../runs/registry.ts";
import { print } from "./output.ts";

/** Without a name: the run that is going, or else the latest. */
export async function log(
  name: string | undefined,
  { follow, json }: { follow?: boolean; json?: boolean },
): Promise<void> {
  const live = recordedRuns().filter(isLive);
  const wanted = name ?? (live.length > 0 ? chooseRun(undefined).name : undefined);
  const file = logFiles(logDirectory()).find(({ run }) => wanted === undefined || run === wanted);
  if (!file)
    throw new AgsError(
      wanted ? `there is no log of a run named ${quoted(wanted)}` : "there is no log yet",
      `logs are in ${logDirectory()}`,
      1,
    );
  const run = follow ? live.find((other) => other.name === file.run) : undefined;

  let unfinished = "";
  const show = async (text: string): Promise<void> => {
    const lines = (unfinished + text).split("\n");
    unfinished = lines.pop() ?? "";
    const shown = lines.flatMap((line) => format(line, json) ?? []);
    if (shown.length > 0) await print(shown.join("\n"));
  };
  if (existsSync(olderPart(file.path))) await show(readFileSync(olderPart(file.path), "utf8"));
  let fd = openSync(file.path, "r");
  for (;;) {
    const isLast = !run || !isLive(run);
    const current = statSync(file.path, { throwIfNoEntry: false });
    await show(readFileSync(fd, "utf8"));
    if (current && current.ino !== fstatSync(fd).ino) {
      closeSync(fd);
      fd = openSync(file.path, "r");
    } else if (isLast) return;
    else await sleep(100);
  }
}

function format(line: string, json: boolean | undefined): string | undefined {
  let entry: LogEntry;
  try {
    entry = JSON.parse(line);
  } catch {
    say("skipped a line of the log that is cut short");
    return undefined;
  }
  if (json) return printable(line);
  if (entry.v > LOG_VERSION) throw new AgsError("this log is from a later ags", "upgrade, or read it with --json", 1);
  const { time, host, method, path = "-", decision, credential = "-", status = "-", bytes, ms, error = "" } = entry;
  const text = printable(
    `${time} ${host} ${method} ${path} ${decision} ${credential} ${status} ${bytes}B ${ms}ms ${error}`.trimEnd(),
  );
  return decision === "refused" || error ? paint("yellow", text) : text;
}
