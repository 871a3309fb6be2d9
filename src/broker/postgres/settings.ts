import { readFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import { BROKER_ADDRESS } from "../../handoff/container.ts";
import {
  CONNECTION_VARIABLES,
  type ConnectionParameters,
  databaseEndpoint,
  isPostgresUrl,
  urlParameters,
  variableParameters,
} from "../../handoff/database.ts";
import type { Endpoint } from "../../handoff/endpoint.ts";
import { AgsError } from "../../handoff/errors.ts";
import type { Variables } from "../../handoff/payload.ts";
import type { Secret } from "../credentials.ts";
import { type SslMode, TLS_PARAMETERS, tlsOf } from "./tls-settings.ts";

const FIRST_FRONT_PORT = 19_771;

/** One database that the broker is the front of. */
export interface Database {
  /** The variable that holds its password. */
  name: string;
  frontPort: number;
  placeholder: string;
  /** The name that its certificate must have, and where to dial. */
  server: Endpoint;
  address: Endpoint;
  user: string;
  password: string;
  database?: string;
  sslMode: SslMode;
  /** PEM. Without it, a verifying mode uses the host's roots. */
  rootCertificate?: string;
  parameters: ConnectionParameters;
}

export function databasesIn(values: Map<string, string>, secrets: Map<string, Secret>): Database[] {
  const variables = variableParameters(values);
  const databases: Database[] = [];
  const add = (name: string, parameters: ConnectionParameters | undefined): void => {
    // A reload adds no name, so each keeps its port.
    const frontPort = FIRST_FRONT_PORT + [...secrets.keys()].indexOf(name);
    databases.push({
      ...describe(name, parameters),
      frontPort,
      placeholder: (secrets.get(name) as Secret).placeholder,
    });
  };
  if (variables.host !== undefined && variables.user !== undefined && variables.password !== undefined)
    add("PGPASSWORD", variables);
  for (const [name, url] of [...values].filter(([name, value]) => secrets.has(name) && isPostgresUrl(value))) {
    const inUrl = urlParameters(url);
    add(name, inUrl && { ...variables, hostaddr: undefined, ...inUrl });
  }
  return databases;
}

function describe(
  name: string,
  parameters: ConnectionParameters | undefined,
): Omit<Database, "frontPort" | "placeholder"> {
  const refuse = (problem: string, hint = "correct it at its source"): never => {
    throw new AgsError(`the database of ${name} cannot be brokered: ${problem}`, hint);
  };
  const endpoint = (host: string | undefined): Endpoint => {
    const found = databaseEndpoint(parameters && { ...parameters, host });
    return typeof found === "string"
      ? refuse(`${name === "PGPASSWORD" ? "PGHOST" : "it"} ${found}`, "name one TCP server, such as localhost")
      : found;
  };
  const { host, hostaddr, user, password = "", dbname } = parameters ?? {};
  const server = endpoint(host);
  const tls = tlsOf(parameters ?? {});
  if ("problem" in tls) return refuse(tls.problem, "correct it at its source, or pass it with -1");
  const readRoot = (path: string): string => {
    try {
      if (isAbsolute(path)) return readFileSync(path, "utf8");
    } catch {
      // Refused below, without the path, which is one of the set's values.
    }
    return refuse("its root certificate cannot be read", "give it an absolute path on the host, or the word system");
  };
  return {
    name,
    server,
    address: hostaddr ? endpoint(hostaddr) : server,
    user: user || refuse("it names no user"),
    password,
    database: dbname || undefined,
    sslMode: tls.mode,
    rootCertificate: tls.root && readRoot(tls.root),
    parameters: parameters ?? {},
  };
}

const CONNECTION_PARAMETERS = new Set([...Object.values(CONNECTION_VARIABLES), ...TLS_PARAMETERS, "passfile"]);

/** What the agent gets in place of the databases' own variables. */
export function frontVariables(fronts: Database[], values: Map<string, string>): Variables {
  const variables = new Map<string, string>();
  const isFronted = fronts.some(({ name }) => name === "PGPASSWORD");
  for (const [name, value] of values) {
    const isKept =
      name === "PGUSER" || name === "PGDATABASE" || !(isFronted || name.startsWith("PGSSL") || name === "PGPASSWORD");
    if (Object.hasOwn(CONNECTION_VARIABLES, name) && isKept) variables.set(name, value);
  }
  for (const front of fronts) {
    if (front.name !== "PGPASSWORD") variables.set(front.name, frontUrl(front, values.get(front.name) as string));
    else variables.set("PGHOST", BROKER_ADDRESS).set("PGPORT", String(front.frontPort)).set("PGSSLMODE", "disable");
  }
  return [...variables];
}

/** It keeps its scheme and gains no parameter, since a client may refuse one that it does not know. */
function frontUrl({ frontPort, placeholder, user, database = "" }: Database, url: string): string {
  const scheme = url.slice(0, url.indexOf("://"));
  const kept = Object.entries(urlParameters(url) ?? {}).filter(
    ([key, value]) => !CONNECTION_PARAMETERS.has(key) || (key === "sslmode" && value === "disable"),
  );
  // JDBC takes the login only from the query.
  const isJdbc = scheme.startsWith("jdbc:");
  const query = [...(isJdbc ? Object.entries({ user, password: placeholder }) : []), ...kept]
    .map((pair) => pair.map((part) => encodeURIComponent(part ?? "")).join("="))
    .join("&");
  const login = isJdbc ? "" : `${encodeURIComponent(user)}:${placeholder}@`;
  return `${scheme}://${login}${BROKER_ADDRESS}:${frontPort}/${encodeURIComponent(database)}${query && `?${query}`}`;
}
