import { copiesAmong } from "../grants/copies.ts";
import { CONNECTION_VARIABLES, isConnectionSetting, isPostgresUrl, SESSION_VARIABLES } from "../handoff/database.ts";
import { AgsError, throwProblems } from "../handoff/errors.ts";
import type { GrantedName } from "../handoff/policy.ts";

/** One source's bid for a name. A `-1` set's has no value here: only the bootstrap reads those. */
export interface Offer extends Omit<GrantedName, "delivery"> {
  delivery: "direct" | "brokered" | "auto";
  value?: string;
}

/** Later offers win. Decides, for each winner, whether the agent or the broker gets the value. */
export function chooseDelivery(offers: Offer[], ruled: Set<string>, only?: Set<string>): (Offer & GrantedName)[] {
  const winners = new Map(offers.map((offer) => [offer.name, offer]));
  if (only)
    return [...winners.values()]
      .filter(({ name }) => only.has(name))
      .map((offer) => ({ ...offer, delivery: "brokered" }));

  const database = databaseNames(offers, winners);
  const hasDatabase = winners.has("PGPASSWORD") || database.size > 0;
  const problems: string[] = [];
  const chosen = [...winners.values()].map((offer): Offer & GrantedName => {
    const { name, delivery, origin } = offer;
    if (database.has(name) || (delivery !== "direct" && ruled.has(name))) return { ...offer, delivery: "brokered" };
    const isSetting = SESSION_VARIABLES.includes(name) || isConnectionSetting(name);
    if (delivery === "brokered" && !(hasDatabase && isSetting)) {
      const lack = name === "PGPASSWORD" ? "needs PGHOST and PGUSER beside it" : "has no broker rule";
      problems.push(`${origin}: the field ${name} ${lack}`);
    }
    return { ...offer, delivery: "direct" };
  });
  throwProblems(problems, "add a rule for it to policy.json, move it to another note, or pass the note with -1");
  // What the user gave with -1 or --env stays exact.
  const unasked = chosen.filter(
    ({ name, delivery }) => delivery === "direct" && winners.get(name)?.delivery !== "direct",
  );
  const copies = copiesAmong(
    unasked,
    chosen.filter(({ delivery }) => delivery === "brokered"),
  );
  throwProblems(
    copies.map(([{ origin, name }, of]) => `${origin}: ${name} holds the value of ${of}, which is brokered`),
    "take it out, give it a broker rule, or pass it with -1 or --env",
  );
  return chosen;
}

/** The names that describe a brokered database. They all go to the broker, which answers with its own. */
function databaseNames(offers: Offer[], winners: Map<string, Offer>): Set<string> {
  const isBrokerable = (offer: Offer): boolean => offer.delivery !== "direct";
  // A manifest's other URL that holds no password has nothing to keep from the agent.
  const isWanted = ({ name, delivery, value = "" }: Offer): boolean =>
    delivery === "brokered" ||
    (name === "DATABASE_URL" && /^postgres(ql)?:/.test(value)) ||
    /:\/\/[^/?]*:.*@|[?&]password=/s.test(value);
  const urls = [...winners.values()].filter(
    (offer) => isBrokerable(offer) && isPostgresUrl(offer.value) && isWanted(offer),
  );
  const names = new Set(urls.map(({ name }) => name));
  const password = winners.get("PGPASSWORD");
  const isOffered = (name: string): boolean => offers.some((offer) => offer.name === name && offer.value !== undefined);
  const settings = Object.keys(CONNECTION_VARIABLES).flatMap((name) => winners.get(name) ?? []);
  if (!password || !isBrokerable(password)) {
    // As in libpq, the variables fill in what a URL leaves out.
    const defaults = names.size > 0 ? settings.filter((offer) => isBrokerable(offer) && offer.origin !== "keep") : [];
    return new Set([...names, ...defaults.map((offer) => offer.name)]);
  }
  if (names.size === 0 && !(isOffered("PGHOST") && isOffered("PGUSER"))) return names;

  for (const offer of [...settings, ...urls]) {
    // A kept variable is a conductor's caller's, who must not steer the password.
    if (offer.value === undefined || (offer.origin === "keep" && password.origin !== "keep")) {
      throw new AgsError(
        `${offer.origin} sets ${offer.name} for the database whose password ${password.origin} brokers`,
        "give all of one database's settings through -0 or the manifest",
      );
    }
    names.add(offer.name);
  }
  return names;
}
