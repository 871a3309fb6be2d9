import { quote } from "shlex";
import type { Summary } from "../broker/protocol.ts";
import { ruleNames } from "../handoff/policy.ts";
import { listSome } from "../handoff/text.ts";
import { say } from "../host/terminal.ts";
import type { Plan } from "../plan/plan.ts";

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
