import type { Agent } from "../agents/agent.ts";
import { AGENTS } from "../agents/agents.ts";
import { AgsError, usageError } from "../handoff/errors.ts";
import { limitOf } from "../handoff/limits.ts";
import { forbidCoreDumps } from "../host/libc.ts";
import { say } from "../host/terminal.ts";
import type { GivenValues, Plan } from "../plan/plan.ts";
import { ensureImages } from "../podman/images.ts";
import { localPodman } from "../podman/podman.ts";
import { openNetwork, otherNetwork, StartFailure } from "../podman/start-failure.ts";
import { isOnTerminal } from "../terminal/streams.ts";
import { vaultCalls } from "../vault/calls.ts";
import { runOnce } from "./run.ts";

/** Runs one plan, and answers with the agent's exit status. */
export async function launch(plan: Plan, given: GivenValues, runName: string | undefined): Promise<number> {
  if (plan.tmux && !isOnTerminal()) throw usageError("--tmux needs a terminal", "run it from one, or leave --tmux out");
  const agent = AGENTS.get(plan.agent) as Agent;
  const podman = await localPodman(plan.writable);
  const calls = vaultCalls(plan);
  requireDescriptors(64 + 2 * calls.length);
  const images = await ensureImages(podman, agent, plan.image);
  forbidCoreDumps();

  const attemptOn = (network: string): Promise<number> =>
    runOnce({ plan, given, runName, agent, podman, calls, images, network });
  if (!plan.policy.open) return attemptOn("none");
  return attemptOn(openNetwork(plan.writable)).catch((error) => {
    const network = error instanceof StartFailure && otherNetwork(error.podmanOutput);
    if (!network) throw error;
    say(`the network did not start; trying ${network}`);
    // Descriptors are read once, so the vault is asked again.
    return attemptOn(network).catch((again) => {
      if (!(again instanceof StartFailure)) throw again;
      throw new AgsError(
        `${error.message}\n  with ${network}: ${again.message}`,
        "install passt or slirp4netns, or use the closed network",
      );
    });
  });
}

/** A launch that ran out halfway could not even clean up after itself. */
function requireDescriptors(needed: number): void {
  const limit = limitOf("open files").hard;
  if (limit >= needed) return;
  throw new AgsError(
    `this launch needs too many open files: ${needed}, and the limit is ${limit}`,
    "raise it with `ulimit -n 1024`",
  );
}
