import type { Agent } from "../agents/agent.ts";
import type { SetUp } from "../agents/set-up/collect.ts";
import { contentsOf } from "../agents/set-up/deliver.ts";
import type { GivenSetUp } from "../handoff/container.ts";
import { say } from "../host/terminal.ts";
import type { Plan } from "../plan/plan.ts";
import type { Container } from "./container.ts";

/** Reads the user's set-up on the host, and says what had to stay behind through some fault. */
export async function readSetUp(plan: Plan, agent: Agent): Promise<SetUp | undefined> {
  if (!plan.setUp) return undefined;
  const setUp = (await import("../agents/set-up/collect.ts")).collectSetUp(agent, plan.setUp, plan);
  const [first, ...more] = setUp.stayed.filter(({ isFault }) => isFault);
  const rest = more.length > 0 ? `; \`ags explain ${plan.name}\` shows ${more.length} more` : "";
  if (first) say(`${first.what} stays on the host: ${first.reason}${rest}`, "yellow");
  return setUp;
}

/** Links the stored state into the home, and returns what is still to be laid over it. */
export async function openHome(
  container: Container,
  agent: Agent,
  setUp: SetUp | undefined,
): Promise<GivenSetUp | undefined> {
  const stamps = Object.fromEntries([...(setUp?.files ?? [])].map(([path, { stamp }]) => [path, stamp]));
  const { name, state, login } = agent;
  const stale = await container.call("openHome", { agent: name, state, ownLogin: login?.own?.inHome, stamps });
  // Under lockdown it is empty, and so takes out of a copied home what earlier launches laid there.
  return (
    agent.setUp && {
      agent: name,
      stamps,
      contents: setUp ? contentsOf(setUp, stale) : {},
      settings: setUp?.settings ?? {},
    }
  );
}
