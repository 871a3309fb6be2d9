// How a database's settings ask for TLS. Each client has its own words for that, and the broker must never be less
// strict than the client that those words are meant for.
import type { ConnectionParameters } from "../../handoff/database.ts";

/** From the weakest to the strictest. */
export const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] as const;
export type SslMode = (typeof SSL_MODES)[number];

/** node-postgres and JDBC verify under `ssl=true`. asyncpg takes any of libpq's modes under that name. */
const OTHER_WORDS = new Map<string, SslMode>([
  ["true", "verify-full"],
  ["1", "verify-full"],
  ["false", "prefer"],
  ["0", "prefer"],
  ["no-verify", "require"],
]);

export const TLS_PARAMETERS = [
  "ssl",
  "sslaccept",
  "sslcert",
  "sslkey",
  "sslpassword",
  "sslidentity",
  "sslfactory",
  "uselibpqcompat",
];

/** Returns the mode and the root certificate's path, or what stands in the way. */
export function tlsOf(parameters: ConnectionParameters): { mode: SslMode; root?: string } | { problem: string } {
  const { sslmode, ssl, sslaccept, sslrootcert, sslcert, sslkey, sslidentity, sslfactory, gssencmode } = parameters;
  if (sslkey || sslidentity || gssencmode === "require" || (sslcert && sslrootcert))
    return { problem: "it needs a client certificate or GSSAPI" };
  // To JDBC, a bare `ssl` means true, and this factory turns the check off.
  const bySsl =
    ssl !== undefined && sslfactory?.endsWith(".NonValidatingFactory") ? "require" : ssl === "" ? "true" : ssl;
  const modes = [sslmode, bySsl].flatMap((word) =>
    word ? [OTHER_WORDS.get(word.toLowerCase()) ?? SSL_MODES.find((known) => known === word)] : [],
  );
  if (modes.includes(undefined) || ![undefined, "strict", "accept_invalid_certs"].includes(sslaccept))
    return { problem: `its sslmode is not one of ${SSL_MODES.join(", ")}` };
  // To Prisma, a certificate without a key is the server's.
  const root = sslrootcert || sslcert || undefined;
  const strictest = SSL_MODES.findLast((known) => modes.includes(known));
  const asked = sslaccept === "strict" && strictest !== "disable" ? "verify-full" : strictest;
  const mode = asked ?? (root === "system" ? "verify-full" : "prefer");
  // As in libpq, a root certificate makes `require` verify.
  return { mode: mode === "require" && root ? "verify-ca" : mode, root: root === "system" ? undefined : root };
}
