import { existsSync } from "node:fs";
import { constants } from "node:os";
import { dirname, join } from "node:path";

type Native = (...parameters: unknown[]) => number;

type Koffi = typeof import("koffi");

/** The node_modules that holds koffi, ags's one unbundled dependency. */
export function koffiHome(directory: string = __dirname): string {
  const modules = join(directory, "node_modules");
  return existsSync(join(modules, "koffi")) || directory === "/" ? modules : koffiHome(dirname(directory));
}

/** koffi's own loader spends 8 ms on finding the usual binary, so it is asked only on other systems. */
function loadKoffi(): Koffi {
  try {
    const addon = { exports: {} };
    process.dlopen(addon, join(koffiHome(), `@koromix/koffi-linux-${process.arch}/linux_${process.arch}/koffi.node`));
    return addon.exports as Koffi;
  } catch {
    return require(join(koffiHome(), "koffi"));
  }
}

let koffi: Koffi | undefined;
let library: ReturnType<Koffi["load"]> | undefined;
const functions = new Map<string, Native>();

/** Calls a C function that Node lacks. koffi loads on first use, so commands that need none start sooner. */
export function libc(prototype: string, ...parameters: unknown[]): number {
  koffi ??= loadKoffi();
  library ??= koffi.load(null);
  const native = functions.get(prototype) ?? (library.func(prototype) as Native);
  functions.set(prototype, native);
  const result = native(...parameters);
  // A void function returns undefined.
  if (!(result < 0)) return result;
  const errno = koffi.errno();
  const code = Object.entries(constants.errno).find(([, number]) => number === errno)?.[0];
  throw Object.assign(new Error(code), { code, syscall: /(\w+)\(/.exec(prototype)?.[1] });
}

export function fcntl(fd: number, command: number, argument: number): number {
  return libc("int fcntl(int fd, int command, ...)", fd, command, "int", argument);
}

const SIG_BLOCK = 0;

/** Node's other threads still take them, so their handlers still run. */
export function blockInThisThread(signals: NodeJS.Signals[]): void {
  const set = Buffer.alloc(128);
  for (const signal of signals) libc("int sigaddset(void *set, int signal)", set, constants.signals[signal]);
  libc("int pthread_sigmask(int how, void *set, void *old)", SIG_BLOCK, set, null);
}

const RLIMIT_CORE = 4;

/** Children inherit this, so op, the resolver and the broker cannot dump a secret either. */
export function forbidCoreDumps(): void {
  libc("int setrlimit(int resource, void *limits)", RLIMIT_CORE, Buffer.alloc(16));
}
