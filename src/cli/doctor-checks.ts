import { userInfo } from "node:os";
import { AgsError, throwProblems, toFailure } from "../handoff/errors.ts";
import { uid, xdgHome } from "../host/locations.ts";
import { capture, findProgram, likelyWritable } from "../host/programs.ts";
import { configDirectories, findHarness, tokenFileOf } from "../plan/harness.ts";
import { hasImage, TOOLS_IMAGE } from "../podman/images.ts";
import { askPodman, findPodman, hasHybridCgroups, localPodman, podmanFailure } from "../podman/podman.ts";
import { findOp, opEnvironment } from "../vault/calls.ts";
import { opFailure } from "../vault/op-errors.ts";
import { readEveryHarness } from "./list.ts";

export interface Finding {
  check: string;
  /** A warning: launches work, but some feature will not. */
  status: "ok" | "warning" | "failed";
  detail: string;
  fix?: string;
}

import { clipboardReaders, hasDesktop } from "../terminal/paste.ts";

/** The parts of `podman info` that matter here. */
interface Info {
  version: { Version: string };
  host: {
    ociRuntime: { name: string; path: string };
    idMappings: { uidmap: unknown[] | null; gidmap: unknown[] | null };
  };
  store: { graphDriverName: string };
}

function need(condition: unknown, problem: string, fix: string): void {
  if (!condition) throw new AgsError(problem, fix);
}

async function attempt(
  check: string,
  run: () => Promise<string> | string,
  severity: Finding["status"] = "failed",
): Promise<Finding> {
  try {
    return { check, status: "ok", detail: await run() };
  } catch (error) {
    const { message, hint } = toFailure(error);
    return { check, status: severity, detail: message, fix: hint };
  }
}

async function podmanFindings(writable: string[]): Promise<Finding[]> {
  const found = await attempt("podman", () => findPodman(writable).program);
  const local = found.status === "ok" && (await attempt("locality", () => localPodman(writable).then(() => "local")));
  if (!local) return [found];
  if (local.status !== "ok") return [found, local];

  const podman = findPodman(writable);
  const images = attempt(
    "images",
    async () => {
      need(
        await hasImage(podman, TOOLS_IMAGE),
        "not built yet",
        "the first launch builds them, or run `ags image build`",
      );
      return TOOLS_IMAGE;
    },
    "warning",
  );
  const { ok, stdout, stderr } = await askPodman(podman, ["info", "--format=json"]);
  if (!ok)
    return [
      found,
      local,
      {
        check: "podman info",
        status: "failed",
        detail: podmanFailure("it failed", stderr).message,
        fix: "install uidmap and runc, then see what `podman info` says",
      },
    ];
  const { version, host, store }: Info = JSON.parse(stdout);
  const checks = [
    attempt("version", () => {
      need(
        version.Version.localeCompare("4.3", "en", { numeric: true }) >= 0,
        `Podman ${version.Version} is too old`,
        "install Podman 4.3 or later",
      );
      return version.Version;
    }),
    attempt("runtime", () => {
      need(
        !hasHybridCgroups() || host.ociRuntime.path.endsWith("runc"),
        "crun refuses this machine's hybrid cgroups",
        "install runc",
      );
      return host.ociRuntime.path;
    }),
    attempt("subuids", () => {
      if (uid === 0) return "not needed as root";
      const fix = `install uidmap, then: sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 ${userInfo().username} && podman system migrate`;
      need(
        (host.idMappings.uidmap?.length ?? 0) > 1 && (host.idMappings.gidmap?.length ?? 0) > 1,
        "you have no subordinate IDs",
        fix,
      );
      return "present";
    }),
    attempt("storage", () => {
      const fix = `run \`podman system reset\`, which removes every image, then put driver = "overlay" under [storage] in ${xdgHome("CONFIG")}/containers/storage.conf`;
      need(store.graphDriverName !== "vfs", "the vfs driver copies the whole image for each launch", fix);
      return store.graphDriverName;
    }),
    images,
  ];
  return [found, local, ...(await Promise.all(checks))];
}

async function opFindings(writable: string[]): Promise<Finding[]> {
  const found = await attempt("op", () => findOp(writable), "warning");
  const signIn = async (): Promise<string> => {
    const tokenFile = tokenFileOf(findHarness("shell", configDirectories(false), []));
    const { ok, stderr } = await capture(found.detail, ["whoami"], opEnvironment({ tokenFile, writable }), 20_000);
    if (!ok) throw opFailure("op whoami", stderr, "failed");
    return tokenFile ? `signed in with ${tokenFile}` : "signed in";
  };
  return found.status === "ok" ? [found, await attempt("op sign-in", signIn, "warning")] : [found];
}

function helperFinding(writable: string[]): Promise<Finding> {
  const check = (): string => {
    need(findProgram("nsenter", writable), "--publish and `proxy allow` need nsenter", "install util-linux");
    need(
      !hasDesktop() || clipboardReaders(writable).length > 0,
      "pasting an image needs wl-paste or xclip",
      "install wl-clipboard, or xclip for X11",
    );
    need(findProgram("ip", writable), "allowing an address needs ip", "install iproute2");
    need(
      uid === 0 || findProgram("pasta", writable) || findProgram("slirp4netns", writable),
      "--network open needs pasta or slirp4netns",
      "install passt or slirp4netns",
    );
    return "present";
  };
  return attempt("network tools", check, "warning");
}

async function checkConfiguration(): Promise<string> {
  const entries = await readEveryHarness();
  throwProblems([...new Set(entries.flatMap(({ problems }) => problems))], "correct those lines");
  return `${entries.filter(({ harness }) => harness?.file).length} harnesses, no problems`;
}

export async function examineMachine(): Promise<Finding[]> {
  const writable = likelyWritable();
  const findings = [
    podmanFindings(writable),
    helperFinding(writable),
    opFindings(writable),
    attempt("configuration", checkConfiguration),
  ];
  return (await Promise.all(findings)).flat();
}
