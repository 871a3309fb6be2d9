// A run's third phase: the fetched secrets move to the bootstrap and the broker, and the bootstrap gets ready to
// become the agent. Only names and placeholders pass through here.
import type { SecretMark } from "../handoff/secret-marks.ts";
import { itemTitle } from "../plan/plan.ts";
import { describeStart } from "./agent-start.ts";
import type { Launch } from "./run.ts";
import type { Processes } from "./start-processes.ts";

/** Returns advice for the user, and the direct secrets' marks. */
export async function deliverSecrets(
  { plan, agent, images }: Launch,
  run: string,
  { secrets, container, broker, prepared, setUp, attachment }: Processes,
): Promise<{ advice: string[]; marks: SecretMark[] }> {
  const titles = plan.sets.filter((set) => set.delivery === "direct").map(itemTitle);
  // Only now, with every payload sealed, is the bootstrap told to read.
  const names = await secrets.deliver({ setNames: await container.call("readSets", titles) });
  const { variables: brokered, signedInHosts, logins } = await broker.call("grant", names);
  const start = describeStart({
    plan,
    agent,
    images,
    run,
    ...prepared,
    setUp,
    attachment,
    names,
    brokered,
    signedInHosts,
    // Codex revokes the login that it has before it makes a new one, which the user may give up on.
    logins: plan.isLogin ? {} : logins,
  });
  const { databases, ...rest } = await container.call("prepare", start);
  secrets.destroy();
  const environment = { ...start.environment, ...Object.fromEntries(brokered) };
  await broker.call("ready", { databases, environment, runtime: attachment.runtime });
  return rest;
}
