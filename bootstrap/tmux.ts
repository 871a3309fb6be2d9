import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { quote } from "shlex";
import { INSIDE } from "../src/handoff/container.ts";
import { resolveCommand } from "./program.ts";

const SETTINGS = `set -g default-terminal tmux-256color
set -ga terminal-features ",*:RGB"
set -g mouse on
set -s escape-time 10
set -s extended-keys on
set -g history-limit 50000
# Detaching would end the container.
unbind d
unbind D
`;

/** The tmux server inherits the variables, so every pane has them and no command line does. */
export function insideTmux(agent: string[], path: string): string[] {
  const settings = join(INSIDE.home, ".tmux.conf");
  const script = join(INSIDE.home, ".agent-then-shell");
  writeFileSync(settings, SETTINGS);
  // A script, because tmux splits arguments at semicolons. The agent is a job of the pane's shell, so that Ctrl-Z leads
  // to that shell and `fg` leads back. Bash has no job control until its first prompt.
  const once = `unset PROMPT_COMMAND; ${agent.map(quote).join(" ")}`;
  writeFileSync(script, `. /etc/profile\n. ~/.bash_profile\nPROMPT_COMMAND=${quote(once)}\n`);
  return resolveCommand(
    ["tmux", "-u", "-f", settings, "new-session", "-s", "ags", "/bin/bash", "--rcfile", script],
    path,
  );
}
