// The names of files and refs need not be UTF-8. They are held as Latin-1 strings, one character for each byte.
import { decodeUtf8 } from "../handoff/text.ts";

export const toBytes = (text: string): string => Buffer.from(text).toString("latin1");

/** For showing a name. Bytes that are not UTF-8 become U+FFFD. */
export const fromBytes = (bytes: string): string => Buffer.from(bytes, "latin1").toString();

/** For using a name as an argument or a mount. Undefined if it is not UTF-8. */
export const exactlyFromBytes = (bytes: string): string | undefined => decodeUtf8(Buffer.from(bytes, "latin1"), true);

/** For passing a name to the file system. */
export const asPath = (bytes: string): string | Buffer =>
  /[\x80-\xff]/.test(bytes) ? Buffer.from(bytes, "latin1") : bytes;
