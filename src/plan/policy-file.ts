import {
  findNodeAtLocation,
  getNodeValue,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from "jsonc-parser";
import * as z from "zod/mini";
import { canonicalPattern, parseEndpoint, parsePattern, patternProblem } from "../handoff/endpoint.ts";
import { headerProblem, NAME_IN_TEMPLATE, type Policy, ruleNames } from "../handoff/policy.ts";
import { quoted } from "../handoff/text.ts";
import { nameProblem } from "../handoff/variables.ts";
import { readTextFile } from "./text-file.ts";

export type PolicyFile = Pick<Policy, "allow" | "rules" | "upstreams">;

const checked = (problemOf: (text: string) => string | undefined): z.ZodMiniString<string> =>
  z.string().check((payload) => {
    const message = problemOf(payload.value);
    if (message) payload.issues.push({ code: "custom", message, input: undefined, continue: true });
  });
const host = (parse: typeof parsePattern): z.ZodMiniString<string> =>
  checked((text) => (parse(text) ? undefined : patternProblem(text)));

const FRAMING_HEADER = /^(host|content-length|transfer-encoding|connection|upgrade|te|trailer|keep-alive|expect)$/i;

const ruleSchema = z.strictObject({
  host: host(parsePattern),
  header: z.optional(
    checked((text) =>
      /^[\w!#$%&'*+.^`|~-]+$/.test(text) && !FRAMING_HEADER.test(text)
        ? undefined
        : "is not a header that can carry a credential",
    ),
  ),
  value: z.optional(checked(templateProblem)),
  methods: z.optional(z.array(checked((text) => (/^[a-z-]+$/i.test(text) ? undefined : "is not an HTTP method")))),
  paths: z.optional(
    z.array(checked((text) => (/^\/[^?#\s]*$/.test(text) ? undefined : "must start with / and have no query"))),
  ),
  upstream: z.optional(host(parseEndpoint)),
  keep_own: z.optional(z.boolean()),
});
const policySchema = z.strictObject({
  allow: z.optional(z.array(host(parsePattern))),
  rules: z.optional(z.array(ruleSchema)),
});

function templateProblem(value: string): string | undefined {
  if (value.replace(NAME_IN_TEMPLATE, "").includes("${")) return "has a ${ that is not of the form ${NAME}";
  const names = ruleNames({ value });
  if (names.length === 0) return "names no ${VARIABLE}; a policy holds names, never secrets";
  return headerProblem(value) ?? names.map(nameProblem).find(Boolean)?.replace(/^/, "cannot be used: ");
}

function describe(issue: z.core.$ZodIssue): string {
  if (issue.code === "unrecognized_keys") return `has the unknown key ${issue.keys.map(quoted).join(", ")}`;
  return issue.code === "invalid_type" ? `must be given as a JSON ${issue.expected}` : issue.message;
}

function repeatedKeys(node: Node, depth = 0): Node[] {
  if (depth > 4) return [];
  const keys = node.type === "object" ? (node.children ?? []).flatMap((property) => property.children?.[0] ?? []) : [];
  const first = new Map(keys.toReversed().map((key) => [key.value, key]));
  return [
    ...keys.filter((key) => first.get(key.value) !== key),
    ...(node.children ?? []).flatMap((child) => repeatedKeys(child, depth + 1)),
  ];
}

export function readPolicyFile(path: string, problems: string[]): PolicyFile {
  const text = readTextFile(path);
  const lineStarts = [0, ...[...text.matchAll(/\n/g)].map((match) => match.index + 1)];
  const place = (offset = 0): string => {
    const line = lineStarts.findLastIndex((start) => start <= offset);
    return `${path}:${line + 1}:${offset - (lineStarts[line] ?? 0) + 1}`;
  };
  const file: PolicyFile = { allow: [], rules: [], upstreams: [] };

  const errors: ParseError[] = [];
  const tree = parseNested(text, errors);
  const placeOf = (location: (string | number)[]): string => {
    const node = tree && findNodeAtLocation(tree, location);
    return node || location.length === 0 ? place(node?.offset) : placeOf(location.slice(0, -1));
  };
  if (!tree || errors[0]) {
    const cause = errors[0]
      ? printParseErrorCode(errors[0].error)
          .replace(/\B[A-Z]/g, " $&")
          .toLowerCase()
      : "nested too deeply";
    problems.push(`${place(errors[0]?.offset)}: not valid JSON (${cause})`);
    return file;
  }
  for (const key of repeatedKeys(tree))
    problems.push(`${place(key.offset)}: the key ${quoted(key.value)} is given twice`);

  const { data, error } = policySchema.safeParse(getNodeValue(tree));
  for (const issue of error?.issues ?? []) {
    const location = issue.path as (string | number)[];
    const key = issue.code === "unrecognized_keys" ? issue.keys.slice(0, 1) : [];
    problems.push(
      `${placeOf([...location, ...key])}: ${
        location
          .map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`))
          .join("")
          .slice(1) || "the policy"
      } ${describe(issue)}`,
    );
  }

  const canonical = (pattern: string): string => canonicalPattern(pattern) as string;
  file.allow = (data?.allow ?? []).map(canonical);
  for (const [index, { host, header, value, methods, paths, upstream, keep_own }] of (data?.rules ?? []).entries()) {
    if (upstream) file.upstreams.push([canonical(host), canonical(upstream)]);
    if (header && value) {
      file.rules.push({
        host: canonical(host),
        header,
        value,
        methods: methods?.map((method) => method.toUpperCase()),
        paths,
        keepOwn: keep_own,
        place: placeOf(["rules", index]),
      });
    } else if (!upstream || header || value || methods || paths || keep_own) {
      problems.push(
        `${placeOf(["rules", index])}: rules[${index}] needs header and value, or else only host and upstream`,
      );
    }
  }
  return file;
}

function parseNested(text: string, errors: ParseError[]): Node | undefined {
  try {
    return parseTree(text, errors, { allowTrailingComma: true });
  } catch {
    // The parser recurses.
    return undefined;
  }
}
