import { LogFile } from "./log-files.ts";
import type { Masker } from "./mask.ts";

export const LOG_VERSION = 1;

type Decision = "brokered" | "tunnelled" | "read-only" | "passed" | "refused" | "failed";

/** One line of a run's log. */
export interface LogEntry {
  v: number;
  time: string;
  host: string;
  method: string;
  path?: string;
  decision: Decision;
  credential?: string;
  status?: number;
  /** Both directions together. */
  bytes: number;
  /** For a read-only host: the size of the address, the headers and the body that it was sent. */
  sent?: number;
  ms: number;
  error?: string;
}

export interface Event extends Omit<LogEntry, "v" | "time" | "ms"> {
  started: number;
  /** See `Route.pattern`. */
  pattern: string | undefined;
}

const MOST_REFUSED_HOSTS = 200;
const FLUSH_MS = 25;
const LONGEST_PATH = 1024;

export class Audit {
  readonly #file: LogFile;
  readonly #masker: () => Masker;
  readonly #pending: [event: Event, ended: number][] = [];
  readonly #unfinished = new Set<() => void>();
  #lastTime: [ms: number, text: string] = [0, ""];
  readonly refused = new Set<string>();
  readonly used = new Set<string>();
  /** An agent that holds real values could put one in a path or a name, so those stay off the disk. */
  hasDirectSecrets = true;

  constructor(directory: string, run: string, masker: () => Masker) {
    this.#masker = masker;
    this.#file = new LogFile(directory, run);
  }

  /** Remembers, in memory only, a host that `--allow` would have opened. */
  noteRefusal(host: string): void {
    if (this.refused.size < MOST_REFUSED_HOSTS) this.refused.add(this.#masked(host));
  }

  /** Entries are written out in batches, which costs a busy broker far less. */
  record(event: Event): void {
    if (this.#pending.push([event, Date.now()]) === 1) setTimeout(() => this.flush(), FLUSH_MS);
  }

  /** For what may last until the run ends. It is recorded once: by the returned function, or by `finish`. */
  begin(describe: () => Event): () => void {
    const record = (): void => {
      if (this.#unfinished.delete(record)) this.record(describe());
    };
    this.#unfinished.add(record);
    return record;
  }

  finish(): void {
    for (const record of this.#unfinished) record();
  }

  /** False if any of the log could not be written. */
  flush(): boolean {
    return this.#file.append(
      this.#pending.splice(0).map(([event, ended]) => JSON.stringify(this.#entryOf(event, ended))),
    );
  }

  #entryOf(
    { started, pattern, host, method, path, decision, credential, status, bytes, sent, error }: Event,
    ended: number,
  ): LogEntry {
    const hidden = this.hasDirectSecrets;
    return {
      v: LOG_VERSION,
      time: this.#timeOf(started),
      host: hidden ? (pattern ?? "(not stored)") : host === pattern ? host : this.#masked(host),
      method,
      path: hidden || path === undefined ? undefined : this.#masked(path).slice(0, LONGEST_PATH),
      decision,
      credential,
      status,
      bytes,
      sent,
      ms: ended - started,
      error,
    };
  }

  /** Formatting a time is slow, and a busy broker has many requests in one millisecond. */
  #timeOf(ms: number): string {
    if (this.#lastTime[0] !== ms) this.#lastTime = [ms, new Date(ms).toISOString()];
    return this.#lastTime[1];
  }

  #masked(text: string): string {
    return this.#masker().maskText(text);
  }
}
