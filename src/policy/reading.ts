// What a read-only host is sent. Some publish parts of each request, as PyPI does the User-Agent, so a header passes
// only if a download needs it, and only with a value from a fixed set or of a fixed shape.

/** A signed download address takes about a quarter of this. */
export const MOST_READING_TARGET = 4096;
/** Enough to ask git for 80,000 refs at once. */
export const MOST_READING_BODY = 4 * 1024 * 1024;

const oneOf = (...choices: string[]): RegExp => new RegExp(`^(${choices.join("|")})$`, "i");

const MEDIA_TYPE = oneOf(
  "\\*/\\*",
  "text/(html|plain|xml)",
  "application/(json|xml|octet-stream|zip|gzip)",
  "application/x-git-upload-pack-(request|result)",
  "application/vnd\\.git-lfs\\+json",
  "application/vnd\\.npm\\.install-v1\\+json",
  "application/vnd\\.pypi\\.simple\\.(v1|latest)\\+(json|html)",
  "application/vnd\\.github(\\.v?3)?(\\.(raw|html|text|full|object|diff|patch|sha|star|text-match))?(\\+json)?",
);
const CODING = oneOf("gzip", "deflate", "br", "zstd", "identity");
const DATE =
  /^(Mon|Tue|Wed|Thu|Fri|Sat|Sun), \d\d (Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) \d{4} \d\d:\d\d:\d\d GMT$/;
const MOST_CHOICES = 8;

type Filter = (value: string) => string | undefined;

const matching =
  (pattern: RegExp): Filter =>
  (value) =>
    pattern.test(value) ? value : undefined;

/** Keeps the known entries of a list, each with its weight and no other parameter. */
const listOf =
  (known: RegExp): Filter =>
  (value) =>
    value
      .split(",")
      .flatMap((entry) => {
        const name = (entry.split(";")[0] as string).trim().toLowerCase();
        const weight = /;\s*(q=[01](\.\d\d?)?)\s*(;|$)/.exec(entry)?.[1];
        return known.test(name) ? [weight ? `${name};${weight}` : name] : [];
      })
      .slice(0, MOST_CHOICES)
      .join(", ") || undefined;

/** An entity tag is free text, so If-None-Match is not here. Clients fall back on the date, or download again. */
const FILTERS: Record<string, Filter> = {
  accept: listOf(MEDIA_TYPE),
  "accept-encoding": listOf(CODING),
  "content-type": listOf(MEDIA_TYPE),
  "content-encoding": matching(/^gzip$/),
  "content-length": (value) => String(Number(value)),
  range: matching(/^bytes=\d{0,12}-\d{0,12}$/),
  "if-range": matching(DATE),
  "if-modified-since": matching(DATE),
  "cache-control": matching(/^(no-cache|max-age=0)$/),
  "git-protocol": matching(/^version=[012]$/),
  "x-github-api-version": matching(/^20\d\d-\d\d-\d\d$/),
};

/** Names and values in turn, in a fixed order. `sent` has the agent's headers by their lower-case names. */
export function readingHeaders(sent: Record<string, string | string[] | undefined>): string[] {
  const kept = new Map(
    Object.entries(FILTERS).flatMap(([name, filter]) => {
      const value = sent[name] === undefined ? undefined : filter(String(sent[name]));
      return value === undefined ? [] : [[name, value]];
    }),
  );
  // Without its condition, a range could be taken from a file that has changed.
  if (sent["if-range"] && !kept.has("if-range")) kept.delete("range");
  // GitHub tells git from a browser by this.
  const client = /^(git|git-lfs)\//.exec(String(sent["user-agent"]))?.[1];
  return ["user-agent", client ? `${client}/2 (ags)` : "ags", ...[...kept].flat()];
}
