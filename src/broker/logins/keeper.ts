// One run's use of the logins that the host holds.
import { rmSync } from "node:fs";
import type { Held } from "../../agents/logins/agent-files.ts";
import { LOGIN_PROVIDERS, type LoginPlan, type ProviderName } from "../../agents/logins/providers.ts";
import { findLoginFile, type Login, loginFileIn, readLogin, writeLogin } from "../../agents/logins/store.ts";
import { placeholdersFor } from "../../agents/logins/tokens.ts";
import { connect } from "../../handoff/channel.ts";
import { spawnOwn } from "../../host/programs.ts";
import type { Context } from "../context.ts";
import { Masker } from "../mask.ts";
import type { Refreshed, RefresherMethods } from "./refresher.ts";

/** A login that can be used, or why there is none. */
export type Usable = Login | Exclude<Refreshed, "done">;

const EARLY_MS = 5 * 60_000;
/** An agent that keeps asking gets no more refreshes than this allows. */
const BETWEEN_REFRESHES_MS = 10_000;
const MOST_MASKED = 24;

export class Keeper {
  readonly #context: Context;
  readonly plan: LoginPlan;
  readonly #refreshing = new Map<ProviderName, Promise<Refreshed>>();
  /** When each provider's token that this run last sent was issued. */
  readonly #sent = new Map<ProviderName, number>();
  #seen: string[] = [];
  #masker: Masker | undefined;

  constructor(context: Context, plan: LoginPlan) {
    this.#context = context;
    this.plan = plan;
  }

  /** The file is read each time, since another run may have refreshed it, or the user logged out. */
  #read(provider: ProviderName): { file: string; login: Login } | undefined {
    const file = findLoginFile(this.plan, provider);
    const login = file && readLogin(file);
    if (!login) return undefined;
    const fresh = [login.access, login.refresh, login.id ?? login.access].filter(
      (token) => !this.#seen.includes(token),
    );
    if (fresh.length > 0)
      [this.#seen, this.#masker] = [[...new Set([...fresh, ...this.#seen])].slice(0, MOST_MASKED), undefined];
    return { file, login };
  }

  /** What the agent starts with. */
  placeholders(): Held {
    const found = this.plan.providers.map((provider) => [provider, this.#read(provider)?.login] as const);
    return Object.fromEntries(
      found.flatMap(([provider, login]) => (login ? [[provider, placeholdersFor(provider, login)]] : [])),
    );
  }

  /** For every real token that this run has seen lately. */
  masker(): Masker {
    this.#masker ??= new Masker(this.#seen);
    return this.#masker;
  }

  /** The login to send with a request, refreshed first if it is about to end. */
  async forRequest(provider: ProviderName): Promise<Usable> {
    const isEnding = ({ expires, issued }: Login): boolean =>
      Date.now() > expires - Math.min(EARLY_MS, (expires - issued) / 4);
    const usable = await this.#usable(provider, isEnding);
    const stored = this.#read(provider)?.login;
    // A passing failure does not matter while the old token lasts.
    const login = usable === "failed" && stored && stored.expires > Date.now() ? stored : usable;
    if (typeof login !== "string") this.#sent.set(provider, login.issued);
    return login;
  }

  /** The agent asks after a request was refused. If the token has been replaced since, the new one is the answer. */
  forRefresh(provider: ProviderName): Promise<Usable> {
    const isSuspect = ({ issued }: Login): boolean =>
      this.#sent.get(provider) === issued && Date.now() - issued > BETWEEN_REFRESHES_MS;
    return this.#usable(provider, isSuspect);
  }

  async #usable(provider: ProviderName, isStale: (login: Login) => boolean): Promise<Usable> {
    const found = this.#read(provider);
    if (!found || !isStale(found.login)) return found?.login ?? "refused";
    const refreshing = this.#refreshing.get(provider) ?? this.#refresh(provider, found.file, found.login.issued);
    this.#refreshing.set(provider, refreshing);
    const outcome = await refreshing.finally(() => this.#refreshing.delete(provider));
    return outcome === "done" ? (this.#read(provider)?.login ?? "refused") : outcome;
  }

  async #refresh(provider: ProviderName, file: string, issued: number): Promise<Refreshed> {
    const { target, dial, reach } = this.#context.state.routes.route({
      host: LOGIN_PROVIDERS[provider].authHost,
      port: 443,
    });
    const child = spawnOwn("refresher", [], process.env);
    const task = { file, provider, issued, way: { target, dial, reach } };
    const outcome = await connect<RefresherMethods>(child, "refresher")("refresh", task).catch(
      (): Refreshed => "failed",
    );
    if (child.connected) child.disconnect();
    return outcome;
  }

  save(provider: ProviderName, login: Login): void {
    if (this.plan.saveIn) writeLogin(loginFileIn(this.plan.saveIn, provider), login);
  }

  /** An agent can log out only of what was logged in to there. */
  forget(provider: ProviderName): void {
    if (this.plan.saveIn) rmSync(loginFileIn(this.plan.saveIn, provider), { force: true });
  }
}
