interface Assignment {
  name: string;
  value: string;
  /** FILE:LINE */
  place: string;
}

// dotenv itself skips a bad line without a word and knows no line numbers, so its syntax is read here.
const IGNORED = /[^\S\n]*(?:#[^\n]*)?(?:\n|$)/y;
const NAME = /[^\S\n]*(?:export[^\S\n]+)?([\w.-]+)[^\S\n]*=(?:[^\S\n]+(?![\s#]))?/y;
const QUOTED = /(?:'([^']*)'|"((?:[^"\\]|\\[\s\S])*)")[^\S\n]*(?:#[^\n]*)?(?:\n|$)/y;
const REST_OF_LINE = /[^\n]*\n?/y;
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", '"': '"', "\\": "\\" };

/** Reads NAME=value lines. Each line that is not one adds a problem, which never quotes it. */
export function parseAssignments(text: string, file: string, problems: string[]): Assignment[] {
  const assignments = new Map<string, Assignment>();
  let offset = 0;
  let line = 1;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = offset;
    const match = pattern.exec(text);
    offset += match?.[0].length ?? 0;
    line += (match?.[0].split("\n").length ?? 1) - 1;
    return match;
  };

  while (offset < text.length) {
    if (take(IGNORED)) continue;
    const place = `${file}:${line}`;
    const name = take(NAME)?.[1];
    const inQuotes = name ? take(QUOTED) : null;
    const value = inQuotes
      ? (inQuotes[1] ?? inQuotes[2]?.replace(/\\([nr"\\])/g, (_, letter: string) => ESCAPES[letter] ?? letter))
      : bareValue(take(REST_OF_LINE)?.[0] ?? "", name === "command" && file.endsWith(".conf"));
    const earlier = assignments.get(name ?? "");
    if (!name) problems.push(`${place}: expected NAME=value, or a comment that starts with #`);
    else if (value === undefined) problems.push(`${place}: the value of ${name} has a quote that does not end it`);
    else if (earlier) problems.push(`${place}: ${name} is already set at ${earlier.place}`);
    else assignments.set(name, { name, value, place });
  }
  return [...assignments.values()];
}

/** A # starts a comment only after a space, and outside the quotes of a command. */
function bareValue(rest: string, mayStartWithQuote: boolean): string | undefined {
  if (/^["'“”‘’]/.test(rest) && !mayStartWithQuote) return undefined;
  const comment = [...rest.matchAll(/'[^']*'|"[^"]*"|(?<=\s)#/g)].find(([token]) => token === "#");
  return rest.slice(0, comment?.index).trim();
}
