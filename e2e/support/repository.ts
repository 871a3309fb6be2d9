import { expect } from "vitest";
import { Box } from "./box.ts";

/** A box whose workspace is a repository with one commit. */
export function repository(user, { init = "", env = {} } = {}) {
  const box = new Box(user);
  Object.assign(box.env, env);
  box.write(
    `${box.home}/.gitconfig`,
    '[user]\nname = "Ada \\"Test\\" L"\nemail = ada@example.test\n[protocol "file"]\nallow = always\n[init]\ndefaultBranch = main\n',
  );
  box.write("sub/file", "one\n");
  box.write("top", "one\n");
  box.sh(`git init -q ${init} && git add . && git commit -qm first`);
  return box;
}

/** Adds the submodule `lib`. Its origin is beside the workspace, so a run needs `-d ../library:ro` to clone it. */
export const WITH_SUBMODULE =
  "git clone -q . ../library && git submodule -q add $PWD/../library lib && git commit -qm lib";

export const QUIET = { status: 0, stderr: "" };

/** Waits until a command on the host prints this. */
export const hostShows = (box, command, options) => expect.poll(() => box.sh(`${command} 2>&1; true`, options));

/** Waits until a command in the run prints this. */
export const agentShows = (run, command) => expect.poll(() => run.run(command));

/** Runs git again if the mirror happened to hold its lock, as a user would. */
export const RETRYING_GIT = 'git() { for _ in $(seq 50); do command git "$@" && return; sleep 0.05; done; false; }';
