// Which of the user's git settings the agent gets. It is a list of what may cross, since any tool can keep a token there.
import { type Setting, type Values, valuesOf } from "./settings.ts";

const PLAIN_SECTIONS = `add advice alias am apply author blame branch checkout clean clone color column commit committer
  diff feature fetch filter format gc gitflow grep i18n index init log mailmap merge notes pack pretty pull push rebase
  remotes rerere revert showbranch sparse stash status submodule tag trailer user versionsort worktree`.split(/\s+/);

const PLAIN_KEYS = [
  /^core\.(repositoryformatversion|bare|worktree|filemode|symlinks|ignorecase|precomposeunicode|logallrefupdates)$/,
  /^core\.(autocrlf|eol|safecrlf|whitespace|quotepath|abbrev|comment(char|string)|hookspath|sparsecheckout(cone)?)$/,
  /^core\.(trustctime|checkstat|untrackedcache|preloadindex|compression|bigfilethreshold|warnambiguousrefs)$/,
  /^extensions\.(objectformat|worktreeconfig|partialclone|preciousobjects)$/,
  /^remote\.(pushdefault|.+\.(url|pushurl|fetch|push|mirror|tagopt|prune(tags)?|promisor|partialclonefilter))$/s,
  /^remote\..+\.(gh-resolved|skipdefaultupdate|skipfetchall|followremotehead|lfsurl|lfspushurl)$/s,
  /^lfs\.(url|pushurl|fetchinclude|fetchexclude|repositoryformatversion)$/,
  /^(url\..+\.(push)?insteadof|protocol\.(.+\.)?allow|help\.autocorrect|hook\..+\.(command|event|enabled))$/s,
];

/** These need a key, a file or a program that only the host has. */
const NEEDS_THE_HOST = [
  /\.(gpgsign|forcesignannotated|signingkey|showsignature|verifysignatures)$/,
  /^(commit\.template|init\.(templatedir|defaultrefformat)|format\.signaturefile|worktree\.userelativepaths)$/,
  /^(diff\.(external|orderfile|(gui)?tool|.+\.(command|textconv))|merge\.(gui)?tool|gc\.recentobjectshook)$/s,
];

/** A command, such as an alias, may have a token written into it. */
const LOOKS_SECRET =
  /authorization:|\bbearer\s|(token|secret|passw(or)?d|pass|api[_-]?key)\s*[=:]\s*[^\s$]|\s(-u|--user)\s+\S+:|\b(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk-)[\w-]{16}/i;

/** Takes the sign-in and the query out of each web address in `text`, and the password out of any other. */
export function withoutSignIns(text: string): string {
  return text
    .replace(/\b(https?:\/\/)[^/\s]*@/gi, "$1")
    .replace(/(:\/\/[^/\s:]*):[^/\s]*@/g, "$1@")
    .replace(/\b(https?:\/\/[^\s?]*)\?[^\s'"]*/gi, "$1");
}

function isPlain({ key, value }: Pick<Setting, "key" | "value">): boolean {
  const isListed = PLAIN_SECTIONS.includes(key.split(".")[0] as string) || PLAIN_KEYS.some((keys) => keys.test(key));
  // The closed network has no SSH, and git rewrites an address only once.
  const leadsToSsh = /^url\.(?!https?:\/\/|\/|file:)/.test(key) && /^https?:/.test(value);
  const isSecretName = /\.[^.]*(token|secret|password|apikey)[^.]*$/.test(key) && !key.startsWith("alias.");
  return (
    isListed &&
    !leadsToSsh &&
    !isSecretName &&
    !NEEDS_THE_HOST.some((keys) => keys.test(key)) &&
    !LOOKS_SECRET.test(value)
  );
}

/** `everything` is all that git obeys there, since one filter's keys can be spread over several files. */
export function plainSettings(settings: Setting[], everything: Setting[] = settings): Values {
  const values = valuesOf(
    settings.map(({ key, value }) => ({ key: withoutSignIns(key), value: withoutSignIns(value) })).filter(isPlain),
  );
  // Unless a filter is required, git stores the unfiltered content when the filter's program is missing.
  const defines = (key: string): boolean => everything.some((setting) => setting.key === key && setting.value);
  for (const { key } of settings) {
    const filter = /^(filter\..+)\.[^.]+$/s.exec(key)?.[1];
    if (!filter || !(defines(`${filter}.clean`) || defines(`${filter}.process`))) continue;
    values[`${filter}.required`] = ["true"];
    if (!defines(`${filter}.smudge`) && !defines(`${filter}.process`)) values[`${filter}.smudge`] = ["cat"];
  }
  return values;
}
