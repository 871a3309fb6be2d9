// Pasting an image. The container has no way to ask for the clipboard. When the user presses the paste key and the
// clipboard holds an image, ags saves it where the agent can read it, and pastes that path in the key's place, as
// dropping a file on the terminal would.
import { execFile } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { INSIDE } from "../handoff/container.ts";
import { findProgram, pickEnvironment } from "../host/programs.ts";
import { isPasteKey } from "./keys.ts";

/** How each kind of image starts, in hexadecimal. */
const SIGNATURES = {
  png: /^89504e470d0a1a0a/,
  jpeg: /^ffd8ff/,
  gif: /^474946383[79]61/,
  webp: /^52494646.{8}57454250/,
};

/** Some owners of the clipboard give their text whatever they are asked for, so the bytes decide. */
export const imageKindOf = (bytes: Buffer): string | undefined =>
  Object.entries(SIGNATURES).find(([, signature]) => signature.test(bytes.toString("hex", 0, 12)))?.[0];

const READERS = [
  { display: "WAYLAND_DISPLAY", name: "wl-paste", list: ["--list-types"], read: ["--no-newline", "--type"] },
  {
    display: "DISPLAY",
    name: "xclip",
    list: ["-selection", "clipboard", "-out", "-target", "TARGETS"],
    read: ["-selection", "clipboard", "-out", "-target"],
  },
];

const MOST_BYTES = 32 * 1024 * 1024;
const MOST_WAIT_MS = 2000;
/** They are kept in memory. */
const MOST_KEPT = 20;

export const hasDesktop = (): boolean => READERS.some(({ display }) => process.env[display]);

export function clipboardReaders(writable: string[]): ((typeof READERS)[number] & { program: string })[] {
  return READERS.flatMap((reader) => {
    const program = process.env[reader.display] && findProgram(reader.name, writable);
    return program ? { ...reader, program } : [];
  });
}

/** Empty if the program fails. */
function outputOf(program: string, args: string[]): Promise<Buffer> {
  const env = pickEnvironment(/^(HOME|DISPLAY|XAUTHORITY|WAYLAND_DISPLAY|XDG_RUNTIME_DIR)$/);
  const options = { env, cwd: "/", encoding: "buffer", timeout: MOST_WAIT_MS, maxBuffer: MOST_BYTES } as const;
  return new Promise((resolve) => {
    // wl-paste runs `cat`, so its PATH must be one that the agent cannot write.
    execFile(program, args, { ...options, env: { ...env, PATH: "/usr/bin:/bin" } }, (error, stdout) =>
      resolve(error ? Buffer.alloc(0) : stdout),
    );
  });
}

async function readImage(writable: string[]): Promise<Buffer | undefined> {
  for (const { program, list, read } of clipboardReaders(writable)) {
    const offered = (await outputOf(program, list)).toString().split("\n");
    const type = Object.keys(SIGNATURES)
      .map((kind) => `image/${kind}`)
      .find((each) => offered.includes(each));
    if (type) return outputOf(program, [...read, type]);
  }
  return undefined;
}

/** `directory` is mounted read-only in the container. Returns a function that gives what to send in a key's place. */
export function imagePaster(directory: string, writable: string[]): (keys: Buffer) => Promise<Buffer> | undefined {
  const names: string[] = [];
  const paste = async (keys: Buffer): Promise<Buffer> => {
    const image = await readImage(writable);
    const kind = image && imageKindOf(image);
    if (!kind) return keys;
    const name = `image-${names.length + 1}.${kind}`;
    writeFileSync(join(directory, name), image, { mode: 0o600 });
    const oldest = names.at(-MOST_KEPT);
    if (oldest) rmSync(join(directory, oldest), { force: true });
    names.push(name);
    return Buffer.from(`\x1b[200~${INSIDE.clipboard}/${name}\x1b[201~`);
  };
  return (keys) => (isPasteKey(keys) ? paste(keys).catch(() => keys) : undefined);
}
