import { Command, CommanderError } from "commander";
import { usageError } from "../handoff/errors.ts";
import { addLaunchOptions } from "./launch-options.ts";
import { print } from "./output.ts";
import { run } from "./run.ts";

const GETTING_STARTED = `ags runs a coding agent in a container, with only what you grant it.

  ags demo                          see it work; needs no account
  ags claude                        start an agent here: pi, claude, codex, gemini, opencode, grok or shell
  ags pi -1 'Employee/database'     give it a 1Password Secure Note's fields
  ags doctor                        check this machine

\`ags --help\` shows every option.`;

const EXAMPLES = `
Agents: pi, claude, codex, gemini, opencode, grok, shell

Examples:
  ags claude --yolo
  ags pi -1 'Employee/common env vars' -1 'Team/readonly-database'
  ags shell -0 'Employee/github' -- -lc 'gh api user'
  ags codex --allow docs.example.com --publish 3000
  ags explain claude -0 'Employee/github'`;

export async function runCommandLine(argv: string[]): Promise<number> {
  const split = argv.includes("--") ? argv.indexOf("--") : argv.length;
  const agentArgs = argv.slice(split + 1);
  let status = 0;
  let help = "";
  const does =
    <Given extends unknown[]>(action: (...parameters: Given) => Promise<unknown>) =>
    async (...parameters: Given): Promise<void> => {
      status = Number((await action(...parameters)) ?? 0);
    };
  const collectHelp = (text: string): void => {
    help += text;
  };

  const program = new Command("ags")
    .description("Run a coding agent in Podman with only the secrets and hosts that it was granted.")
    .usage("NAME [options] [-- agent arguments]")
    .version(AGS_VERSION)
    .helpCommand(true)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ writeOut: collectHelp, writeErr: collectHelp, outputError: () => {} })
    .addHelpText("after", EXAMPLES);
  const readRequest = addLaunchOptions(program);
  program.action(
    does(async (name) => (argv.length === 0 ? print(GETTING_STARTED) : run(readRequest(name, agentArgs), argv))),
  );

  program.hook("preSubcommand", (_, command) => {
    if (Object.keys(program.opts()).length > 0)
      throw usageError(`options cannot come before \`${command.name()}\``, `write \`ags ${command.name()}\` first`);
  });

  const explain = program
    .command("explain")
    .description("show what a launch would grant, mount and allow; asks no vault")
    .option("--json");
  const readExplained = addLaunchOptions(explain);
  explain.action(
    does(async (name, { json }) => (await import("./explain.ts")).explain(readExplained(name, agentArgs), json)),
  );
  const check = program.command("check").description("also ask the vault and validate; prints names, never values");
  const readChecked = addLaunchOptions(check);
  check.action(does(async (name) => (await import("./check.ts")).check(readChecked(name, agentArgs), argv)));
  program
    .command("list")
    .description("show each agent and harness, and what it is granted")
    .action(does(async () => (await import("./list.ts")).list()));

  const logins = (): Promise<typeof import("./login.ts")> => import("./login.ts");
  program
    .command("login <agent>")
    .description("log an agent in to its subscription, for every project")
    .action(does(async (name) => (await logins()).login(name, agentArgs)));
  program
    .command("logout <agent>")
    .description("remove its login")
    .action(does(async (name) => (await logins()).logout(name)));

  const state = program.command("state").description("look after stored homes, caches and git directories");
  const stored = (): Promise<typeof import("./state.ts")> => import("./state.ts");
  state
    .command("list")
    .description("show them, with their sizes")
    .option("--json")
    .action(does(async ({ json }) => (await stored()).list(json)));
  state
    .command("remove <id...>")
    .description("remove a named home, or all that is kept for a workspace")
    .option("--force", "even git changes that never reached the host")
    .action(does(async (ids, { force }) => (await stored()).remove(ids, force)));
  state
    .command("prune")
    .description("remove what belongs to workspaces that are gone")
    .option("-y, --yes", "do not ask")
    .action(does(async ({ yes }) => (await stored()).prune(yes)));

  const runs = (): Promise<typeof import("./running.ts")> => import("./running.ts");
  program
    .command("ps")
    .description("show the runs that are going")
    .option("--json")
    .action(does(async ({ json }) => (await runs()).ps(json)));
  program
    .command("stop <run>")
    .description("stop a run")
    .action(does(async (name) => (await runs()).stop(name)));
  program
    .command("exec [run]")
    .usage("[run] [-- command]")
    .description("open a shell in a run, or run a command there")
    .action(does(async (name) => (await runs()).exec(name, agentArgs)));

  const broker = (): Promise<typeof import("./proxy.ts")> => import("./proxy.ts");
  program
    .command("publish <[host_port:]port> [run]")
    .description("show one of a run's ports on your loopback; host port 0 picks a free one")
    .action(does(async (ports, name) => (await broker()).publish(ports, name)));

  const proxy = program.command("proxy").description("look at, or change, a run's broker");
  proxy
    .command("status [run]")
    .description("show its hosts and names")
    .action(does(async (name) => (await broker()).status(name)));
  proxy
    .command("reload [run]")
    .description("read the policy and the vault again")
    .action(does(async (name) => (await broker()).reloadRun(name)));
  proxy
    .command("allow <host[:port]> [run]")
    .description("open a host now")
    .action(does(async (host, name) => (await broker()).allow(host, name)));
  proxy
    .command("log [run]")
    .description("show its requests, also after the run")
    .option("-f, --follow", "keep showing them until the run ends")
    .option("--json")
    .action(does(async (name, options) => (await import("./log.ts")).log(name, options)));

  const image = program.command("image").description("look after ags's images");
  const images = (): Promise<typeof import("./image.ts")> => import("./image.ts");
  image
    .command("build [agent...]")
    .description("build what is missing")
    .action(does(async (names) => (await images()).build(names)));
  image
    .command("update")
    .description("build everything again, with current packages")
    .action(does(async () => (await images()).update()));
  image
    .command("list")
    .description("show them")
    .action(does(async () => (await images()).list()));
  image
    .command("prune")
    .description("remove those that this ags does not use")
    .action(does(async () => (await images()).prune()));

  program
    .command("doctor")
    .description("check this machine, and say how to fix it")
    .option("--json")
    .action(does(async ({ json }) => (await import("./doctor.ts")).doctor(json)));
  program
    .command("demo")
    .description("make real launches with invented secrets, and check each claim")
    .action(does(async () => (await import("../demo/demo.ts")).demo()));
  const completion = (): Promise<typeof import("./completion.ts")> => import("./completion.ts");
  program
    .command("completion <shell>")
    .description("print completions for bash, zsh or fish")
    .action(does(async (shell) => (await completion()).printScript(shell)));
  program
    .command("complete-after", { hidden: true })
    .action(does(async () => (await completion()).printCandidates(program, agentArgs)));

  try {
    await program.parseAsync(argv.slice(0, split), { from: "user" });
    return status;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (!help) throw commandLineError(error);
    await print(help.trimEnd());
    return error.exitCode === 0 ? 0 : 2;
  }
}

function commandLineError({ code, message }: CommanderError): Error {
  const isForAgent = code === "commander.unknownOption" || code === "commander.excessArguments";
  // What follows = in a mistyped option may be a value.
  const text = message
    .replace(/^error: /, "")
    .replace(/(unknown option '[^=']*)=.*'/s, "$1'")
    .replace(/(too many arguments).*/s, "$1")
    .replace("\n", " ");
  return usageError(
    text,
    isForAgent ? "the agent's own arguments go after --, as in `ags claude -- --resume`" : "see `ags --help`",
  );
}
