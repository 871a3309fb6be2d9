import { isConnectionSetting } from "../handoff/database.ts";
import type { Variables } from "../handoff/payload.ts";
import type { GrantedName, Policy } from "../handoff/policy.ts";
import type { Secret } from "./credentials.ts";
import { Masker } from "./mask.ts";
import { makePlaceholder } from "./placeholders.ts";
import { type Database, databasesIn } from "./postgres/settings.ts";
import { type RouteInputs, Routes } from "./routes.ts";

const EARLIER_VALUES_MASKED = 16;

export interface StateChange {
  policy?: Policy;
  added?: string[];
  databases?: string[];
  names?: GrantedName[];
  /** Names that are left out keep their values. */
  values?: Variables;
}

/** All that a run is granted at one moment. It never changes: a change that fails leaves the old one. */
export class State {
  readonly inputs: RouteInputs;
  readonly routes: Routes;
  readonly values: Map<string, string>;
  readonly fronts: Database[];
  #masker: Masker | undefined;

  constructor(inputs: RouteInputs, values: Map<string, string>) {
    this.inputs = inputs;
    this.values = values;
    this.routes = new Routes(inputs);
    this.fronts = databasesIn(values, inputs.secrets);
  }

  static empty(policy: Policy): State {
    return new State({ policy, added: [], databases: [], names: [], secrets: new Map() }, new Map());
  }

  with({ values: changed = [], ...change }: StateChange): State {
    const secrets = new Map(this.inputs.secrets);
    for (const [name, value] of changed) {
      // A database's other settings are not secret, and get no placeholder.
      if (!isConnectionSetting(name)) secrets.set(name, rotated(name, value, secrets.get(name)));
    }
    return new State({ ...this.inputs, ...change, secrets }, new Map([...this.values, ...changed]));
  }

  /** For the log, which must hold no brokered value of any host. */
  masker(): Masker {
    this.#masker ??= new Masker([
      ...[...this.inputs.secrets.values()].flatMap(({ value, earlier }) => [value, ...earlier]),
      ...this.fronts.map((front) => front.password),
    ]);
    return this.#masker;
  }
}

function rotated(name: string, value: string, before: Secret | undefined): Secret {
  if (!before) return { value, placeholder: makePlaceholder(name, value), earlier: [] };
  const earlier = [...new Set([before.value, ...before.earlier])].filter((old) => old !== value);
  return { value, placeholder: before.placeholder, earlier: earlier.slice(0, EARLIER_VALUES_MASKED) };
}
