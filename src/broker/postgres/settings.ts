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

const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] as const;
const FRONT_PORTS = { PGPASSWORD: 19_771, DATABASE_URL: 19_772 };

/** One database that the broker is the front of. */
export interface Database {
  /** The variable that holds its password. */
  name: keyof typeof FRONT_PORTS;
  frontPort: number;
  placeholder: string;
  /** The name that its certificate must have, and where to dial. */
  server: Endpoint;
  address: Endpoint;
  user: string;
  password: string;
  database?: string;
  sslMode: (typeof SSL_MODES)[number];
  /** PEM. Without it, a verifying mode uses the host's roots. */
  rootCertificate?: string;
  parameters: ConnectionParameters;
}

export function databasesIn(values: Map<string, string>, secrets: Map<string, Secret>): Database[] {
  const variables = variableParameters(values);
  const url = values.get("DATABASE_URL");
  const databases: Database[] = [];
  const add = (name: Database["name"], parameters: ConnectionParameters | undefined): void => {
    databases.push(describe(name, parameters, (secrets.get(name) as Secret).placeholder));
  };
  if (variables.host !== undefined && variables.user !== undefined && variables.password !== undefined)
    add("PGPASSWORD", variables);
  if (isPostgresUrl(url)) {
    const inUrl = urlParameters(url);
    add("DATABASE_URL", inUrl && { ...variables, hostaddr: undefined, ...inUrl });
  }
  return databases;
}

function describe(name: Database["name"], parameters: ConnectionParameters | undefined, placeholder: string): Database {
  const refuse = (problem: string, hint = "correct it at its source"): never => {
    throw new AgsError(`the database of ${name} cannot be brokered: ${problem}`, hint);
  };
  const endpoint = (host: string | undefined): Endpoint => {
    const found = databaseEndpoint(parameters && { ...parameters, host });
    return typeof found === "string"
      ? refuse(`${name === "PGPASSWORD" ? "PGHOST" : "it"} ${found}`, "name one TCP server, such as localhost")
      : found;
  };
  const {
    host,
    hostaddr,
    user,
    password = "",
    dbname,
    sslmode,
    sslrootcert,
    ssl,
    sslcert,
    gssencmode,
  } = parameters ?? {};
  const server = endpoint(host);
  if (sslcert || gssencmode === "require") refuse("it needs a client certificate or GSSAPI", "pass the set with -1");
  const wanted = sslmode || (sslrootcert === "system" ? "verify-full" : ssl === "true" ? "require" : "prefer");
  const mode =
    SSL_MODES.find((known) => known === wanted) ?? refuse(`its sslmode is not one of ${SSL_MODES.join(", ")}`);
  const readRoot = (path: string): string => {
    try {
      if (isAbsolute(path)) return readFileSync(path, "utf8");
    } catch {
      // Refused below, without the path, which is one of the set's values.
    }
    return refuse(
      "its root certificate cannot be read",
      "give PGSSLROOTCERT an absolute path on the host, or the word system",
    );
  };
  return {
    name,
    frontPort: FRONT_PORTS[name],
    placeholder,
    server,
    address: hostaddr ? endpoint(hostaddr) : server,
    user: user || refuse("it names no user"),
    password,
    database: dbname || undefined,
    // As in libpq, a root certificate makes `require` verify.
    sslMode: mode === "require" && sslrootcert ? "verify-ca" : mode,
    rootCertificate: sslrootcert && sslrootcert !== "system" ? readRoot(sslrootcert) : undefined,
    parameters: parameters ?? {},
  };
}

const CONNECTION_PARAMETERS = new Set([
  ...Object.values(CONNECTION_VARIABLES),
  "ssl",
  "sslkey",
  "sslpassword",
  "passfile",
  "uselibpqcompat",
]);

/** What the agent gets in place of the databases' own variables. */
export function frontVariables(fronts: Database[], values: Map<string, string>): Variables {
  const variables = new Map<string, string>();
  const isFronted = fronts.some(({ name }) => name === "PGPASSWORD");
  for (const [name, value] of values) {
    const isKept =
      name === "PGUSER" || name === "PGDATABASE" || !(isFronted || name.startsWith("PGSSL") || name === "PGPASSWORD");
    if (Object.hasOwn(CONNECTION_VARIABLES, name) && isKept) variables.set(name, value);
  }
  for (const { name, frontPort, placeholder, user, database = "", parameters } of fronts) {
    if (name === "PGPASSWORD") {
      variables.set("PGHOST", BROKER_ADDRESS).set("PGPORT", String(frontPort)).set("PGSSLMODE", "disable");
      continue;
    }
    const others = Object.entries(parameters).filter(([key]) => !CONNECTION_PARAMETERS.has(key));
    const query = [...others, ["sslmode", "disable"]].map((pair) =>
      pair.map((part) => encodeURIComponent(part ?? "")).join("="),
    );
    const scheme = values.get(name)?.split(":", 1)[0];
    variables.set(
      name,
      `${scheme}://${encodeURIComponent(user)}:${placeholder}@${BROKER_ADDRESS}:${frontPort}/${encodeURIComponent(database)}?${query.join("&")}`,
    );
  }
  return [...variables];
}
