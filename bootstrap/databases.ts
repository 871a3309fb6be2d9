import { databaseEndpoint, isPostgresUrl, urlParameters, variableParameters } from "../src/handoff/database.ts";
import type { Endpoint } from "../src/handoff/endpoint.ts";

/** The servers that the `-1` sets name. Nothing else of a set leaves the container. */
export function databasesOf(
  variables: Map<string, string>,
  fromSets: Map<string, string>,
): { databases: Endpoint[]; advice: string[] } {
  const found: [variable: string, Endpoint | string][] = [];
  const parameters = variableParameters(variables);
  const hostVariable = ["PGHOSTADDR", "PGHOST"].find((name) => fromSets.get(name));
  if (hostVariable) found.push([hostVariable, databaseEndpoint({ ...parameters, host: fromSets.get(hostVariable) })]);
  for (const [name, url] of [...fromSets].filter(([, value]) => isPostgresUrl(value))) {
    const inUrl = urlParameters(url);
    found.push([name, databaseEndpoint(inUrl && { ...parameters, ...inUrl })]);
  }
  const remedy = "name one TCP server, such as localhost, or open each with --allow HOST:PORT";
  return {
    databases: found.flatMap(([, endpoint]) => (typeof endpoint === "string" ? [] : endpoint)),
    advice: found.flatMap(([name, problem]) => (typeof problem === "string" ? `${name} ${problem}; ${remedy}` : [])),
  };
}
