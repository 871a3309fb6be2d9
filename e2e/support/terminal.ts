import { quote } from "shlex";
import { expect, onTestFinished } from "vitest";

/** A real terminal on the host, with a shell in it, by way of tmux. */
export function openTerminal(box, options = {}) {
  const tmux = (args) => box.sh(`tmux -u -f /dev/null -S ${box.directory}/tmux ${args}`, options);
  tmux("new-session -d -x 120 -y 40 'HISTFILE= PS1=\"host$ \" bash --norc'");
  const close = () => void tmux("kill-server 2>/dev/null; true");
  onTestFinished(close);
  const screen = (flags = "") => tmux(`capture-pane -p -J ${flags}`);
  return {
    screen,
    close,
    paste: (file) => tmux(`load-buffer ${file} \\; paste-buffer -r`),
    type: (text) => tmux(`send-keys -l -- ${quote(text)}`),
    enter: (line) => tmux(`send-keys -l -- ${quote(line)} \\; send-keys Enter`),
    press: (keys) => tmux(`send-keys ${keys}`),
    resize: (columns, rows) => tmux(`resize-window -x ${columns} -y ${rows}`),
    shows: (pattern, timeout = 30_000) => expect.poll(() => screen(), { timeout }).toMatch(pattern),
  };
}
