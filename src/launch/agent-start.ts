import { readlinkSync } from "node:fs";
import { basename } from "node:path";
import { quote } from "shlex";
import type { Agent, AgentContext } from "../agents/agent.ts";
import { hasOwnLogin } from "../agents/home.ts";
import type { Held } from "../agents/logins/agent-files.ts";
import { PROXY_PORT } from "../broker/protocol.ts";
import { type Attachment, BROKER_ADDRESS, type GivenSetUp, INSIDE, type Start } from "../handoff/container.ts";
import type { Variables } from "../handoff/payload.ts";
import type { GrantedName } from "../handoff/policy.ts";
import {
  NO_PROXY_VARIABLES,
  PROXY_VARIABLES,
  TERMINAL_AND_LOCALE,
  TRUST_BUNDLE_VARIABLES,
} from "../handoff/variables.ts";
import { uid } from "../host/locations.ts";
import { pickEnvironment } from "../host/programs.ts";
import type { Plan } from "../plan/plan.ts";
import type { Images } from "../podman/images.ts";
import { configString } from "../workspace/git/settings.ts";
import type { Prepared } from "../workspace/guard.ts";
import { isPartOfWorkTree } from "../workspace/reach.ts";

export interface StartInputs extends Prepared {
  plan: Plan;
  agent: Agent;
  run: string;
  images: Images;
  names: GrantedName[];
  brokered: Variables;
  signedInHosts: string[];
  logins: Held;
  setUp: GivenSetUp | undefined;
  attachment: Attachment;
}

const SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const CACHE_VARIABLES = {
  npm_config_cache: "npm",
  PIP_CACHE_DIR: "pip",
  UV_CACHE_DIR: "uv",
  YARN_CACHE_FOLDER: "yarn",
  GOMODCACHE: "go",
};

export function describeStart(inputs: StartInputs): Start {
  const { plan, agent, names, brokered } = inputs;
  const granted = new Set(names.map(({ name }) => name));
  const context: AgentContext = {
    workspace: plan.workspace,
    baseUrls: plan.baseUrls,
    has: (name) => granted.has(name),
    granted: [...granted],
    isLockedDown: plan.policy.lockdown,
    hasOwnLogin: plan.isLogin || hasOwnLogin(plan.home.ownLogin, agent),
  };
  const { setUp, logins } = inputs;
  const held = agent.login?.held;
  if (setUp) agent.fitSettings?.(setUp.settings, context);
  const [program = "", ...rest] = plan.command;
  // A harness may run something else beside its agent, which would not know the agent's flags.
  const own = basename(program) === agent.command[0] ? (agent.args?.(context) ?? []) : [];
  const environment = environmentOf(inputs, context);
  return {
    command: [program, ...own, ...rest, ...plan.args],
    environment,
    brokered,
    home: {
      setUp,
      login: held && { path: held.path, entries: held.entries(logins), isSingle: held.isSingle },
      defaults: agent.defaults?.(context) ?? {},
      files: {
        ...agent.files?.(context),
        ...inputs.git.files,
        ".gitconfig": gitConfig(inputs),
        ".npmrc": npmConfig(plan.npmRegistry, granted.has("NPM_TOKEN")),
        // /etc/profile resets PATH.
        ".bash_profile": granted.has("PATH") ? "" : `PATH=${quote(environment.PATH ?? "")}\n`,
      },
    },
    secretNames: names.filter(({ delivery, isSecret }) => delivery === "direct" && isSecret).map(({ name }) => name),
    tmux: plan.tmux,
    attachment: inputs.attachment,
    workspace: plan.workspace,
    umask: process.umask(),
    mounts: inputs.mounts.map(({ path, identity }) => [path, identity]),
  };
}

function environmentOf({ plan, agent, run, images }: StartInputs, context: AgentContext): Record<string, string> {
  const each = (names: string[], value: string): Record<string, string> =>
    Object.fromEntries(names.map((name) => [name, value]));
  const image = images.project?.environment ?? {};
  const path = [
    ...(isPartOfWorkTree(plan) ? [INSIDE.bin] : []),
    ...(images.agent ? [`${INSIDE.agent}/bin`] : []),
    image.PATH ?? SYSTEM_PATH,
    ...(images.project ? [INSIDE.runtime + INSIDE.nodeBin] : []),
    `${INSIDE.home}/.local/bin`,
  ];
  const loginVariable = agent.login?.own?.variable;
  const caches = Object.entries(CACHE_VARIABLES).map(([name, directory]) => [name, `${INSIDE.cache}/${directory}`]);
  return {
    LANG: "C.UTF-8",
    ...image,
    ...hostTimeZone(),
    ...pickEnvironment(TERMINAL_AND_LOCALE),
    ...agent.environment?.(context),
    ...(plan.home.ownLogin && loginVariable && { [loginVariable]: INSIDE.ownLogin }),
    ...plan.baseUrls,
    ...(plan.policy.lockdown ? {} : Object.fromEntries(caches)),
    ...each(PROXY_VARIABLES, `http://${BROKER_ADDRESS}:${PROXY_PORT}`),
    ...each(NO_PROXY_VARIABLES, "localhost,127.0.0.1,::1,0.0.0.0,ags"),
    ...each(TRUST_BUNDLE_VARIABLES, INSIDE.trustBundle),
    NODE_EXTRA_CA_CERTS: INSIDE.extraTrust,
    HOME: INSIDE.home,
    USER: uid === 0 ? "root" : "agent",
    SHELL: "/bin/bash",
    PWD: plan.workspace,
    PATH: path.join(":"),
    AGS_RUN: run,
  };
}

function hostTimeZone(): { TZ?: string } {
  try {
    const zone = /zoneinfo\/(.+)/.exec(readlinkSync("/etc/localtime"))?.[1];
    return zone ? { TZ: zone } : {};
  } catch {
    return {};
  }
}

function gitConfig({ git, names, signedInHosts }: StartInputs): string {
  const token = names.find(({ name, delivery }) => /^(GH|GITHUB)_TOKEN$/.test(name) && delivery === "direct");
  const hosts = [...new Set(["github.com", ...signedInHosts])].filter((host) => /^[\w.:-]+$/.test(host));
  const overHttps = (host: string): string => {
    const name = host.replace(/:\d+$/, "");
    const remotes = [`git@${name}:`, `ssh://git@${name}/`, `ssh://git@${name}:22/`, `ssh://${name}/`];
    return `[url "https://${host}/"]${remotes.map((remote) => `\ninsteadOf = ${remote}`).join("")}`;
  };
  const sections = [
    "[safe]\ndirectory = *",
    // A plain `git push` works on a new branch. The user's own settings come later, and win.
    "[push]\ndefault = current",
    git.text,
    token &&
      `[credential "https://github.com"]\nhelper = ${configString(`!f() { echo username=x-access-token; echo "password=$${token.name}"; }; f`)}`,
    ...hosts.map(overHttps),
  ];
  return `${sections.filter(Boolean).join("\n")}\n`;
}

function npmConfig(registry: string | undefined, hasToken: boolean): string {
  const lines = [`prefix=${INSIDE.home}/.local`, "update-notifier=false", registry && `registry=${registry}`];
  // npm will not publish unless it thinks it has a token.
  if (registry && hasToken) lines.push(`${registry.replace("https:", "")}:_authToken=\${NPM_TOKEN}`);
  return `${lines.filter(Boolean).join("\n")}\n`;
}
