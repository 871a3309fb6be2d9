// What Node does not offer of a terminal: its exact modes, its foreground, and making a new one.
import { constants, openSync, readSync, writeSync } from "node:fs";
import { isatty } from "node:tty";
import { libc } from "../host/libc.ts";

/** A `struct termios`. */
export type Modes = Buffer;

const MODES_BYTES = 60;
const LOCAL_FLAGS_OFFSET = 12;
const ISIG = 1;
const ICANON = 2;
const ECHO = 8;
const TCSANOW = 0;
const TIOCGWINSZ = 0x5413;
const TIOCSWINSZ = 0x5414;
const FIONREAD = 0x541b;
const TIOCGPTN = 0x80045430;
const TIOCSPTLCK = 0x40045431;
const POLLIN = 1;
const POLLOUT = 4;

function ioctl(fd: number, request: number, data: Buffer): Buffer {
  libc("int ioctl(int fd, unsigned long request, ...)", fd, request, "void *", data);
  return data;
}

/** Undefined once the terminal has been closed. */
export function modesOf(fd: number): Modes | undefined {
  const modes = Buffer.alloc(MODES_BYTES);
  return whileOpen(() => libc("int tcgetattr(int fd, void *modes)", fd, modes)) ? modes : undefined;
}

export function setModes(fd: number, modes: Modes): void {
  whileOpen(() => libc("int tcsetattr(int fd, int when, void *modes)", fd, TCSANOW, modes));
}

export function rawFrom(modes: Modes): Modes {
  const raw = Buffer.from(modes);
  libc("void cfmakeraw(void *modes)", raw);
  return raw;
}

/** Leaves the terminal alone if a shell or its line editor has set other modes since. */
export function restoreIfRaw(fd: number, modes: Modes): void {
  if (modesOf(fd)?.equals(rawFrom(modes))) setModes(fd, modes);
}

const hasFlags = (modes: Modes | undefined, flags: number): boolean =>
  modes !== undefined && (modes.readUInt32LE(LOCAL_FLAGS_OFFSET) & flags) === flags;

/** False while a program takes each key as it comes, as an editor or an agent's prompt does. */
export const readsLines = (fd: number): boolean => hasFlags(modesOf(fd), ICANON);
export const sendsSignals = (fd: number): boolean => hasFlags(modesOf(fd), ISIG);
/** False also while a program asks for a password. */
export const echoesLines = (fd: number): boolean => hasFlags(modesOf(fd), ICANON | ECHO);

export function copySize(from: number, to: number): void {
  whileOpen(() => ioctl(to, TIOCSWINSZ, ioctl(from, TIOCGWINSZ, Buffer.alloc(8))));
}

/** The user can close the window at any moment, and from then on every call on its terminal fails. */
function whileOpen(call: () => unknown): boolean {
  try {
    call();
    return true;
  } catch {
    return false;
  }
}

/** For a pipe too. */
export const bytesWaiting = (fd: number): number => ioctl(fd, FIONREAD, Buffer.alloc(4)).readInt32LE();

function isReady(fd: number, event: number): boolean {
  const request = new Int32Array([fd, event]);
  return libc("int poll(void *requests, unsigned long count, int timeout)", request, 1, 0) > 0;
}

export const isReadable = (fd: number): boolean => isReady(fd, POLLIN);
export const isWritable = (fd: number): boolean => isReady(fd, POLLOUT);

const LONGEST_LINE = 4096;

/** For a terminal that is readable. Empty where the user pressed Ctrl-D, or it has been closed. */
export function readLine(fd: number): Buffer {
  const line = Buffer.alloc(LONGEST_LINE);
  let length = 0;
  whileOpen(() => {
    length = readSync(fd, line);
  });
  return line.subarray(0, length);
}

export type Standing = "foreground" | "background" | "gone";

/** Returns a function that tells where this process stands with the terminal on stdin. */
export function watchStanding(): () => Standing {
  const [ownGroup, hadJobControl] = [libc("int getpgrp()"), foregroundGroup() !== undefined];
  return () => {
    const group = foregroundGroup();
    if (group !== undefined) return group === ownGroup ? "foreground" : "background";
    // `su -c` and some editors lend a terminal that has no foreground to be in.
    return !hadJobControl && isatty(0) ? "foreground" : "gone";
  };
}

function foregroundGroup(): number | undefined {
  try {
    return libc("int tcgetpgrp(int fd)", 0);
  } catch {
    return undefined;
  }
}

/** Makes a terminal among the container's own. Its /dev/pts is a mount, in which no agent can put anything. */
export function openTerminalIn(initPid: number): { master: number; slave: number; path: string } {
  const open = (path: string): number =>
    openSync(`/proc/${initPid}/root${path}`, constants.O_RDWR | constants.O_NOCTTY);
  const master = open("/dev/pts/ptmx");
  ioctl(master, TIOCSPTLCK, Buffer.alloc(4));
  const path = `/dev/pts/${ioctl(master, TIOCGPTN, Buffer.alloc(4)).readUInt32LE()}`;
  return { master, slave: open(path), path };
}

/**
 * Undoes what a killed program may have left on: the alternate screen, mouse and focus reports, bracketed paste,
 * the two extended keyboard protocols, a hidden cursor and colours.
 */
export function resetScreen(fd: number): void {
  whileOpen(() => writeSync(fd, "\x1b[<99u\x1b[?1047;1000;1002;1003;1004;1006;2004l\x1b[<99u\x1b[>4m\x1b[?25h\x1b[m"));
}

/**
 * Skips Node's own last steps. They give each terminal the modes that it had at the start, even if another program has
 * it by then, and abort if it has been closed.
 */
export function leaveModesAloneAtExit(): void {
  process.once("exit", (status) => libc("void _exit(int status)", status));
}
