import type { Command } from "commander";
import { usageError } from "../handoff/errors.ts";
import { configDirectories, launchableNames } from "../plan/harness.ts";
import { isLive, recordedRuns } from "../runs/registry.ts";
import { print } from "./output.ts";

// Each shell hands over the words before the cursor, and completes file names if ags offers nothing.
const SCRIPTS = new Map(
  Object.entries({
    bash: `_ags() {
  local word
  COMPREPLY=()
  while read -r word; do
    [[ $word == "\${COMP_WORDS[COMP_CWORD]}"* ]] && COMPREPLY+=("$word")
  done < <(ags complete-after -- "\${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)
}
complete -o default -F _ags ags`,
    zsh: `_ags() {
  local -a found
  found=(\${(f)"$(ags complete-after -- \${words[2,CURRENT-1]} 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _ags ags`,
    fish: `function __ags_candidates
  ags complete-after -- (commandline -opc)[2..] 2>/dev/null | string match -r '.+'
end
complete -c ags -n '__ags_candidates >/dev/null' -f -a '(__ags_candidates)'`,
  }),
);

export function printScript(shell: string): Promise<void> {
  const script = SCRIPTS.get(shell);
  if (!script) throw usageError("completions exist for bash, zsh and fish", "try: source <(ags completion bash)");
  return print(script);
}

export async function printCandidates(program: Command, words: string[]): Promise<void> {
  const found = words.includes("--") ? [] : candidates(program, words);
  if (found.length > 0) await print(found.join("\n"));
}

function candidates(command: Command, words: string[]): string[] {
  const subcommand = command.commands.find((inner) => inner.name() === words[0]);
  if (subcommand) return candidates(subcommand, words.slice(1));

  const valuesOf = (argument: string | undefined): string[] => {
    if (argument === "name" || argument === "agent") return launchableNames(configDirectories(false));
    if (argument === "run")
      return recordedRuns()
        .filter(isLive)
        .map((run) => run.name);
    return argument === "shell" ? [...SCRIPTS.keys()] : [];
  };
  const optionOf = (word: string | undefined): Command["options"][number] | undefined =>
    command.options.find(({ long, short, required }) => required && word !== undefined && [long, short].includes(word));
  const open = optionOf(words.at(-1));
  if (open) return open.argChoices ?? (open.long === "--agent" ? valuesOf("agent") : []);

  const given = words.filter((word, index) => !word.startsWith("-") && !optionOf(words[index - 1])).length;
  const last = command.registeredArguments.at(-1);
  const argument = command.registeredArguments[given] ?? (last?.variadic ? last : undefined);
  const subcommands = words.length === 0 ? command.createHelp().visibleCommands(command) : [];
  return [
    ...subcommands.map((inner) => inner.name()),
    ...valuesOf(argument?.name()),
    ...command.options.flatMap(({ long }) => long ?? []),
  ];
}
