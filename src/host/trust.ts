import { existsSync, readFileSync } from "node:fs";

const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

function certificatesIn(file: string | undefined): string[] {
  if (!file || !existsSync(file)) return [];
  // Such a file may hold a private key too, which must stay on the host.
  return readFileSync(file, "latin1").match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
}

/** The roots that the host trusts, and those that the caller added, such as a company's. */
export function hostTrust(anotherFile?: string): { roots: string[]; added: string[] } {
  const system = certificatesIn(SYSTEM_BUNDLES.find(existsSync));
  const added = [
    process.env.SSL_CERT_FILE,
    process.env.NODE_EXTRA_CA_CERTS ?? process.env.AGS_EXTRA_CA_CERTS,
    anotherFile,
  ].flatMap(certificatesIn);
  return {
    roots: [...new Set([...(system.length > 0 ? system : require("node:tls").rootCertificates), ...added])],
    added: [...new Set(added)],
  };
}
