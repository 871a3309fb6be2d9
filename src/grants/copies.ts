// Finds a brokered value that would reach the agent all the same, as part of a direct one.
import { unescape as percentDecoded } from "node:querystring";
import { isConnectionSetting, isPostgresUrl, urlParameters } from "../handoff/database.ts";
import { secretsIn } from "../handoff/secret-marks.ts";

interface Named {
  name: string;
  value?: string;
}

/** Shorter values, such as 1 or yes, are equal by chance. */
const SHORTEST_COPY = 4;

/** Returns each direct one that holds a brokered value, with that value's name. */
export function copiesAmong<Direct extends Named>(direct: Direct[], brokered: Named[]): [copy: Direct, of: string][] {
  const urls = brokered.map(({ value }) => (isPostgresUrl(value) ? urlParameters(value) : undefined));
  // The agent is told these anyway, and a local database's password is often one of them.
  const known = new Set([
    "postgres",
    ...urls.flatMap((url) => [url?.user, url?.dbname]),
    ...brokered.filter(({ name }) => isConnectionSetting(name)).map(({ value }) => value),
  ]);
  const secrets = brokered
    .map(({ name, value }) => ({ name, text: (isPostgresUrl(value) ? urlParameters(value)?.password : value) ?? "" }))
    .filter(({ text }) => text.length >= SHORTEST_COPY && !known.has(text))
    // A plain word lies inside other text by chance, so it counts only as a whole value or as an address's password.
    .map((secret) => ({ ...secret, parts: [...secretsIn("SECRET", secret.text), `:${secret.text}@`] }));
  return direct.flatMap((copy): [Direct, string][] => {
    const forms = [copy.value ?? "", percentDecoded(copy.value ?? "")];
    const held = secrets.find(({ text, parts }) =>
      forms.some((form) => form === text || parts.some((part) => form.includes(part))),
    );
    return held ? [[copy, held.name]] : [];
  });
}
