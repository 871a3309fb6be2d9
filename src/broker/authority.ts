import "reflect-metadata";
import { KeyObject, randomBytes, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import {
  AuthorityKeyIdentifierExtension,
  BasicConstraintsExtension,
  ExtendedKeyUsage,
  ExtendedKeyUsageExtension,
  type Extension,
  KeyUsageFlags,
  KeyUsagesExtension,
  SubjectAlternativeNameExtension,
  SubjectKeyIdentifierExtension,
  X509CertificateGenerator,
} from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY = 24 * 60 * 60 * 1000;

export interface Authority {
  certificate: string;
  issueFor(...hosts: string[]): Promise<{ cert: string; key: string | Buffer }>;
}

/** One run's certificate authority. Its key cannot be exported, even by this process. */
export async function createAuthority(run: string): Promise<Authority> {
  const newKeys = (extractable: boolean): Promise<webcrypto.CryptoKeyPair> =>
    webcrypto.subtle.generateKey(ALGORITHM, extractable, ["sign", "verify"]);
  const keys = await newKeys(false);
  const issuer = `CN=ags ${run}`;
  const issue = async (subject: string, publicKey: webcrypto.CryptoKey, extensions: Extension[]): Promise<string> => {
    const certificate = await X509CertificateGenerator.create({
      serialNumber: `01${randomBytes(15).toString("hex")}`,
      subject,
      issuer,
      notBefore: new Date(Date.now() - DAY),
      notAfter: new Date(Date.now() + 365 * DAY),
      signingAlgorithm: ALGORITHM,
      publicKey,
      signingKey: keys.privateKey,
      // Strict verifiers, such as Python 3.13, want both key identifiers.
      extensions: [...extensions, await SubjectKeyIdentifierExtension.create(publicKey)],
    });
    return `${certificate.toString("pem")}\n`;
  };

  const issueFor: Authority["issueFor"] = async (...hosts) => {
    const { publicKey, privateKey } = await newKeys(true);
    const cert = await issue("O=ags broker", publicKey, [
      new BasicConstraintsExtension(false, undefined, true),
      new KeyUsagesExtension(KeyUsageFlags.digitalSignature, true),
      new ExtendedKeyUsageExtension([ExtendedKeyUsage.serverAuth]),
      new SubjectAlternativeNameExtension(hosts.map((host) => ({ type: isIP(host) ? "ip" : "dns", value: host }))),
      await AuthorityKeyIdentifierExtension.create(keys.publicKey),
    ]);
    return { cert, key: KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" }) };
  };

  return {
    certificate: await issue(issuer, keys.publicKey, [
      new BasicConstraintsExtension(true, 0, true),
      new KeyUsagesExtension(KeyUsageFlags.keyCertSign | KeyUsageFlags.cRLSign, true),
    ]),
    issueFor,
  };
}
