import { type Command, Option } from "commander";
import { usageError } from "../handoff/errors.ts";
import type { Request } from "../plan/plan.ts";

export const EMPTY_REQUEST: Omit<Request, "name"> = { args: [], sets: [], env: [], addDir: [], publish: [], allow: [] };

/** Adds the options that launch, `explain` and `check` share. Answers with a function that reads them. */
export function addLaunchOptions(command: Command): (name: string | undefined, args: string[]) => Request {
  // -1 and -0 share one list, because their order decides which wins a name.
  const sets: Request["sets"] = [];
  const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  command
    .argument("[name]", "a built-in agent or a harness")
    .option("--agent <name>", "the same as NAME")
    .option("-1, --op-secret-set <vault/item>", "give the agent a Secure Note's fields", (item) =>
      sets.push({ item, delivery: "direct" }),
    )
    .option("-0, --op-broker-set <vault/item>", "give it placeholders, and broker the fields", (item) =>
      sets.push({ item, delivery: "brokered" }),
    )
    .option("-e, --env <name[=value]>", "give it one variable; a bare NAME takes your value", repeated)
    .option("-d, --add-dir <dir[:ro]>", "mount another directory at its own path", repeated)
    .option("--publish <[host_port:]port>", "show one of its ports on your loopback", repeated)
    .option("--allow <host[:port]>", "let it reach a host, or *.example.com", repeated)
    .addOption(new Option("--network <mode>", "closed unless you say otherwise").choices(["closed", "open"]))
    .option("--manifest <file>", "grant what this manifest names")
    .option("--policy <file>", "use these broker rules in place of policy.json")
    .option("--image <ref>", "run in the project's own glibc image")
    .option("--account <id>", "the 1Password account to use")
    .option("--home <name>", "use a stored home that is not tied to this directory")
    .option("--name <run>", "name this run")
    .option("--tmux", "run in tmux, and leave a shell afterwards")
    .option("--yolo", "add the agent's own skip-all-prompts flags")
    .option("--lockdown", "only the provider, its brokered key and a throwaway home");

  return (positional, args) => {
    const {
      agent,
      name: runName,
      opSecretSet: _direct,
      opBrokerSet: _brokered,
      json: _json,
      ...options
    } = command.opts();
    if (agent && positional) throw usageError("there is a word too many", "the agent's own arguments go after --");
    const name = agent ?? positional;
    if (!name) throw usageError("no agent is named", "try `ags shell`; `ags list` shows them all");
    return { ...EMPTY_REQUEST, ...options, name, runName, sets, args };
  };
}
