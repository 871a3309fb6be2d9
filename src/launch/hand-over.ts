import type { SecretMark } from "../handoff/secret-marks.ts";
import { itemTitle } from "../plan/plan.ts";
import type { Secrets } from "../vault/secrets.ts";
import { describeStart, type StartInputs } from "./agent-start.ts";
import type { BrokerProcess } from "./broker-process.ts";
import type { Container } from "./container.ts";

/**
 * Moves the fetched secrets to the bootstrap and the broker, and leaves the bootstrap ready to become the agent.
 * Only names and placeholders pass through here. Returns advice for the user, and the direct secrets' marks.
 */
export async function handOver(
  secrets: Secrets,
  container: Container,
  broker: BrokerProcess,
  inputs: Omit<StartInputs, "names" | "brokered" | "signedInHosts" | "logins">,
): Promise<{ advice: string[]; marks: SecretMark[] }> {
  const titles = inputs.plan.sets.filter((set) => set.delivery === "direct").map(itemTitle);
  // Only now, with every payload sealed, is the bootstrap told to read.
  const names = await secrets.deliver({ setNames: await container.call("readSets", titles) });
  const { variables: brokered, signedInHosts, logins } = await broker.call("grant", names);
  const { databases, ...rest } = await container.call(
    "prepare",
    describeStart({ ...inputs, names, brokered, signedInHosts, logins }),
  );
  secrets.destroy();
  await broker.call("openDatabases", databases);
  return rest;
}
