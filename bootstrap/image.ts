import { existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { INSIDE } from "../src/handoff/container.ts";

const TERMINFO = ["/usr/share/terminfo", "/lib/terminfo", "/etc/terminfo"];
const LOCALES = "/usr/lib/locale";

/** The caller's terminal and locale may be ones that the image does not know. */
export function fitToImage(environment: Record<string, string>): Record<string, string> {
  const fitted = { ...environment };
  const { TERM } = environment;
  if (TERM && !TERMINFO.some((directory) => existsSync(join(directory, TERM.charAt(0), TERM))))
    fitted.TERM = "xterm-256color";

  const locales = Object.entries(environment).flatMap(([name, value]) =>
    /^(LANG$|LC_)/.test(name) && /^[a-z]{2,3}_[\w.@-]+$/.test(value) ? value : [],
  );
  if (locales.length > 0 && !existsSync(join(LOCALES, "locale-archive"))) {
    // Under its own name C.UTF-8 stands in, so that programs neither warn nor fall back to ASCII.
    const standIns = join(INSIDE.home, ".locales");
    mkdirSync(standIns, { recursive: true });
    for (const locale of new Set(locales))
      if (!readdirSync(standIns).includes(locale)) symlinkSync(join(LOCALES, "C.utf8"), join(standIns, locale));
    fitted.LOCPATH = `${LOCALES}:${standIns}`;
  }
  return fitted;
}
