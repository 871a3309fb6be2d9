import type { Addresses } from "./addresses.ts";
import type { Audit } from "./audit.ts";
import type { Authority } from "./authority.ts";
import type { Keeper } from "./logins/keeper.ts";
import type { State } from "./state.ts";

/** What every connection can see. Read `state` afresh each time: a reload replaces it. */
export interface Context {
  run: string;
  state: State;
  addresses: Addresses;
  authority: Authority;
  audit: Audit;
  /** For an agent whose logins the host holds. */
  logins?: Keeper;
}
