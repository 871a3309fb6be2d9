import { printable } from "./text.ts";

const USAGE_ERROR = 2;
export const LAUNCH_FAILED = 125;

/** A failure as it is shown and as it crosses between processes. It never holds a value. */
export interface Failure {
  message: string;
  hint?: string;
  status: number;
}

export class AgsError extends Error {
  override readonly name = "AgsError";
  readonly hint: string | undefined;
  readonly status: number;

  constructor(message: string, hint?: string, status: number = LAUNCH_FAILED) {
    super(message);
    this.hint = hint;
    this.status = status;
  }
}

export function usageError(message: string, hint?: string): AgsError {
  return new AgsError(message, hint, USAGE_ERROR);
}

const SYSTEM_HINTS: Record<string, [cause: string, hint: string]> = {
  ENOSPC: ["no space left on the disk", "free some space, then try again"],
  EDQUOT: ["the disk quota is used up", "free some space, then try again"],
  EMFILE: ["too many open files", "raise the limit with `ulimit -n 1024`"],
  ENFILE: ["the system has too many open files", "close some programs, then try again"],
  EACCES: ["permission denied", "check that path's owner and mode"],
  EROFS: ["the file system is read-only", "point the XDG directories somewhere writable"],
};

export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

export function errorWithCode(code: string): Error {
  return Object.assign(new Error(), { code });
}

/** Errors from Node and libraries can quote their input, so only their code and path are kept. */
export function toFailure(error: unknown): Failure {
  const { name, message, hint, status, code, syscall, path } = error as AgsError & NodeJS.ErrnoException;
  // Each bundle has its own copy of the class, so instanceof would not do.
  if (name === "AgsError") return { message, hint, status };
  const [cause, remedy] = SYSTEM_HINTS[code ?? ""] ?? [`unexpected ${code ?? name}`, "`ags doctor` checks the set-up"];
  const place = syscall ? ` (${[syscall.split(" ")[0], path].filter(Boolean).join(" ")})` : "";
  return { message: cause + place, hint: remedy, status: LAUNCH_FAILED };
}

export function fromFailure({ message, hint, status }: Failure): AgsError {
  return new AgsError(message, hint, status);
}

const MOST_PROBLEMS_SHOWN = 50;

/** Stops with every problem at once, so that one edit can fix them all. */
export function throwProblems(problems: string[], hint?: string): void {
  if (problems.length === 0) return;
  const lines = problems.slice(0, MOST_PROBLEMS_SHOWN).map(printable);
  if (problems.length > lines.length) lines.push(`and ${problems.length - lines.length} more`);
  throw new AgsError(
    lines.length === 1 ? lines.join("") : `${problems.length} problems:\n  ${lines.join("\n  ")}`,
    hint,
  );
}
