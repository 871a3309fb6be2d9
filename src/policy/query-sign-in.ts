// Some hosts also take a token in the query, and prefer it to a header. With one of its own there, an agent could act
// as another account while the log says `brokered`.
import { unescape as decode } from "node:querystring";

const ANYWHERE = ["access_token", "private_token", "job_token", "bearer_token", "oauth_token", "client_secret"];
/** Elsewhere, `key` is an ordinary parameter. */
const AT_GOOGLE = [...ANYWHERE, "key", "$key"];

/** `header` is the one that a built-in rule sets, in lower case. The rest of `target` stays exactly as it is. */
export function withoutQuerySignIn(target: string, header: string): string {
  const start = target.indexOf("?") + 1;
  if (start === 0) return target;
  const names = header === "x-goog-api-key" ? AT_GOOGLE : ANYWHERE;
  // Rails reads `[name]` and `name[]` as that name too.
  const nameOf = (pair: string): string =>
    /[^[\] ]+/.exec(decode((pair.split("=", 1)[0] as string).replaceAll("+", " ")))?.[0].toLowerCase() ?? "";
  const query = target.slice(start).replace(/[^&;]+/g, (pair) => (names.includes(nameOf(pair)) ? "" : pair));
  return target.slice(0, start) + query;
}
