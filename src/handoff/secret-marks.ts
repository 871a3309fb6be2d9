// A mark lets the host find a direct secret in a file after the run, without ever holding it: it is the secret's
// length and 48 bits of hash.

export interface SecretMark {
  name: string;
  length: number;
  /** Of the four bytes in its middle, so that most places in a file need no closer look. */
  anchor: number;
  hash: number;
}

export const ANCHOR_BYTES = 4;
export const anchorOffset = (length: number): number => (length - ANCHOR_BYTES) >> 1;
export const anchorOf = (word: number): number => Math.imul(word, 0x9e3779b1) >>> 16;
export const anchorAt = (bytes: Buffer, at: number): number => anchorOf(bytes.readInt32LE(at));

/** FNV-1a. */
export const hashOf = (bytes: Buffer): number =>
  bytes.reduce((hash, byte) => Math.imul(hash ^ byte, 0x01000193), 0x811c9dc5) >>> 0;

const NAMES_A_SECRET = /PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|AUTH/i;
const NAMES_A_PLACE = /(HOST|HOSTADDR|PORT|USER|USERNAME|DATABASE|REGION|PATH|FILE|DIR|BUCKET|EMAIL|_ID)$/i;

/** The parts of a variable that are worth hiding. Words such as `localhost` and `postgres` stand in any file. */
export function secretsIn(name: string, value: string): string[] {
  const isWords = (text: string): boolean => /^[A-Za-z][a-z]*([ ._-][A-Za-z][a-z]*)*$/.test(text);
  const isSecret = (text: string, isCalledOne: boolean): boolean =>
    isCalledOne
      ? text.length >= 8 && (text.length >= 16 || !isWords(text))
      : /^\S{20,}$/.test(text) && /\d/.test(text) && /[a-z]/i.test(text);
  const [, password] = /^[\w+:.-]+:\/\/[^/\s:]*:([^/\s]+)@/.exec(value) ?? [];
  if (password) return isSecret(password, true) ? [password] : [];
  // An address is a secret only if it has a long random part, as a webhook's does.
  if (/^\w+:\/\//.test(value))
    return /(?=[\w-]*\d)[\w-]{20,}(?![\w.-]*\.)/.test(value.replace(/^\w+:\/\/[^/]*/, "")) ? [value] : [];
  return !NAMES_A_PLACE.test(name) && isSecret(value.trim(), NAMES_A_SECRET.test(name)) ? [value.trim()] : [];
}

/** Transcripts are JSON, in which a tool's output may be JSON again. */
export function marksOf(name: string, value: string): SecretMark[] {
  const escaped = (text: string): string => JSON.stringify(text).slice(1, -1);
  const forms = secretsIn(name, value).flatMap((secret) => [secret, escaped(secret), escaped(escaped(secret))]);
  return [...new Set(forms)].map((form) => {
    const bytes = Buffer.from(form);
    return { name, length: bytes.length, anchor: anchorAt(bytes, anchorOffset(bytes.length)), hash: hashOf(bytes) };
  });
}
