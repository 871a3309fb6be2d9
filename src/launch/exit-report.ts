import { quote } from "shlex";
import { findLeftSecrets } from "../agents/left-secrets.ts";
import type { Summary } from "../broker/protocol.ts";
import { ruleNames } from "../handoff/policy.ts";
import type { SecretMark } from "../handoff/secret-marks.ts";
import { listSome } from "../handoff/text.ts";
import { realPath } from "../host/locations.ts";
import { say } from "../host/terminal.ts";
import type { Plan } from "../plan/plan.ts";
import { placeName } from "../workspace/report.ts";

export function reportTraffic(plan: Plan, summary: Summary | undefined): void {
  const { refused = [], unused = [], logFailed } = summary ?? {};
  if (refused.length > 0 && plan.policy.lockdown) say(`refused under --lockdown: ${listSome(refused, 8)}`);
  else if (refused.length > 0)
    say(
      `hosts were refused; to allow them, add: ${listSome(
        refused.map((host) => `--allow ${quote(host)}`),
        8,
        " ",
      )}`,
    );
  const signIn = plan.policy.rules.find(({ host, builtIn }) => builtIn && refused.includes(host));
  if (signIn && !plan.policy.lockdown) say(`to sign in to ${signIn.host} instead, grant ${ruleNames(signIn)} with -0`);
  if (unused.length > 0) say(`granted but never used: ${listSome(unused, 8)}`);
  if (logFailed) say("part of the audit log could not be written; is the disk full?", "yellow");
}

/** File times are coarser than the clock. */
const TIME_MARGIN_MS = 2000;

export function reportLeftSecrets(
  { home, writable, workspace, policy }: Plan,
  marks: SecretMark[],
  started: number,
): void {
  if (marks.length === 0) return;
  const state = policy.lockdown ? undefined : home.state && realPath(home.state);
  const others = [writable, home.cache ? [realPath(home.cache)] : []];
  const { overwritten, named, skipped } = findLeftSecrets(marks, started - TIME_MARGIN_MS, state, others);
  if (overwritten.length > 0) say(`overwrote ${listSome(overwritten, 8)} in the agent's stored history`);
  const lines = named.map(([path, names]) => `${placeName(path, workspace)}: ${names.join(", ")}`).sort();
  if (lines.length > 0) say(`the run left direct secrets in these files:\n  ${listSome(lines, 20, "\n  ")}`, "yellow");
  const unsearched = skipped.reverse().map((path) => placeName(path, workspace));
  if (unsearched.length > 0) say(`no time to search these for direct secrets: ${listSome(unsearched, 3)}`);
}
