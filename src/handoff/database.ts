import { canonicalHost, type Endpoint, parsePort } from "./endpoint.ts";

/** libpq's variables for where and how to connect, with the name that each has in a URL. */
export const CONNECTION_VARIABLES: Record<string, string> = {
  PGHOST: "host",
  PGHOSTADDR: "hostaddr",
  PGPORT: "port",
  PGUSER: "user",
  PGPASSWORD: "password",
  PGDATABASE: "dbname",
  PGSSLMODE: "sslmode",
  PGSSLROOTCERT: "sslrootcert",
  PGSSLNEGOTIATION: "sslnegotiation",
  PGCHANNELBINDING: "channel_binding",
  PGREQUIREAUTH: "require_auth",
  PGGSSENCMODE: "gssencmode",
};

export const isConnectionSetting = (name: string): boolean =>
  name !== "PGPASSWORD" && Object.hasOwn(CONNECTION_VARIABLES, name);

/** libpq's variables that hold no secret and mean the same behind the broker. */
export const SESSION_VARIABLES = [
  "PGAPPNAME",
  "PGOPTIONS",
  "PGCONNECT_TIMEOUT",
  "PGCLIENTENCODING",
  "PGTARGETSESSIONATTRS",
  "PGLOADBALANCEHOSTS",
  "PGDATESTYLE",
  "PGTZ",
  "PGGEQO",
  "PGSSLSNI",
  "PGSSLCOMPRESSION",
  "PGSSLCERTMODE",
  "PGMINPROTOCOLVERSION",
  "PGMAXPROTOCOLVERSION",
];

/** Connection parameters under libpq's names. */
export type ConnectionParameters = Record<string, string | undefined>;

/** As libpq, Prisma, SQLAlchemy, JDBC or Rails write it. */
export function isPostgresUrl(value: string | undefined): value is string {
  return /^(jdbc:)?(postgres(ql)?|postgis)(\+\w+)?:\/\//.test(value ?? "");
}

export function variableParameters(variables: Map<string, string>): ConnectionParameters {
  return Object.fromEntries(Object.entries(CONNECTION_VARIABLES).map(([name, key]) => [key, variables.get(name)]));
}

/** Undefined where the URL is malformed or lists several hosts. */
export function urlParameters(text: string): ConnectionParameters | undefined {
  try {
    // libpq reads + as itself, and JDBC as a space.
    const plus = text.startsWith("jdbc:") ? "%20" : "%2B";
    const url = new URL(text.replace(/^.*?:\/\//, "postgres://").replaceAll("+", plus));
    const parts = {
      host: url.hostname.replace(/^\[|\]$/g, ""),
      port: url.port,
      user: url.username,
      password: url.password,
      dbname: url.pathname.slice(1),
    };
    const given = Object.entries(parts).filter(([, part]) => part !== "");
    return Object.fromEntries([...given.map(([key, part]) => [key, decodeURIComponent(part)]), ...url.searchParams]);
  } catch {
    return undefined;
  }
}

/** The server that `parameters` name, or why there is no single one to reach over TCP. */
export function databaseEndpoint(parameters: ConnectionParameters | undefined): Endpoint | string {
  if (!parameters) return "is not a URL of one server";
  const { host = "", port } = parameters;
  if (/^[/@]|^$/.test(host)) return "names a Unix socket, which the container cannot reach";
  if (`${host}${port}`.includes(",")) return "lists several servers";
  const endpoint = { host: canonicalHost(host), port: parsePort(port || "5432") };
  return endpoint.host && endpoint.port ? (endpoint as Endpoint) : "does not give a valid host and port";
}
