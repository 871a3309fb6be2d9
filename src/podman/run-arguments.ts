import { readFileSync } from "node:fs";
import { CHANNEL_FD, INSIDE } from "../handoff/container.ts";
import { limitOf } from "../handoff/limits.ts";
import { builtFile, uid } from "../host/locations.ts";
import type { Images } from "./images.ts";

export interface Bind {
  source: string;
  target: string;
  writable: boolean;
}

export interface ContainerSpec {
  name: string;
  pidFile: string;
  seccompProfile: string;
  images: Images;
  binds: Bind[];
  /** A value for `--network`. */
  network: string;
  /** The descriptors that follow the channel. */
  fds: number[];
}

/** Fedora's and RHEL's mounts.conf copies the host's subscription keys into every container. */
const RUN = ["--default-mounts-file=/dev/null", "run", "--rm", "--pull=never"];

/** Spelled out, because containers.conf can change their defaults. */
const CONFINEMENT = [
  "--privileged=false",
  "--cap-drop=all",
  "--security-opt=no-new-privileges",
  // Relabelling would change the user's files for good.
  "--security-opt=label=disable",
  "--pid=private",
  "--ipc=private",
  "--uts=private",
  "--systemd=false",
  "--image-volume=ignore",
  "--no-healthcheck",
  "--unsetenv-all",
  "--env-host=false",
  "--http-proxy=false",
  // The default driver writes the agent's output to disk.
  "--log-driver=none",
  "--ulimit=core=0:0",
];

export function runArguments(spec: ContainerSpec): string[] {
  const { images } = spec;
  const runtime = images.project ? INSIDE.runtime : "";
  const binds = [...spec.binds, { source: builtFile("bootstrap.cjs"), target: INSIDE.bootstrap, writable: false }];
  // A project's image may name libraries to load into every program, the bootstrap included.
  if (images.project) binds.push({ source: "/dev/null", target: "/etc/ld.so.preload", writable: false });
  return [
    ...RUN,
    // The bootstrap becomes the init, and finds its own streams.
    "--init=false",
    `--name=${spec.name}`,
    `--pidfile=${spec.pidFile}`,
    "--hostname=ags",
    "--no-hosts",
    `--network=${spec.network}`,
    // Lets the bootstrap bind 53 and 443 with no capability.
    "--sysctl=net.ipv4.ip_unprivileged_port_start=0",
    ...CONFINEMENT,
    `--security-opt=seccomp=${spec.seccompProfile}`,
    ...userArguments(),
    ...limitArguments(),
    `--preserve-fds=${1 + spec.fds.length}`,
    `--env=NODE_CHANNEL_FD=${CHANNEL_FD}`,
    // Node copies its snapshot several times, and with this into memory that it has touched already.
    "--env=GLIBC_TUNABLES=glibc.malloc.mmap_threshold=0x2000000:glibc.malloc.trim_threshold=0x8000000",
    `--mount=type=tmpfs,destination=${INSIDE.home},tmpfs-mode=0700,U=true,notmpcopyup`,
    ...binds.map(bindArgument),
    ...(images.project ? [`--mount=type=image,source=${images.tools},destination=${runtime}`] : []),
    ...(images.agent ? [`--mount=type=image,source=${images.agent},destination=${INSIDE.agent}`] : []),
    "--workdir=/",
    `--entrypoint=${runtime}${INSIDE.nodeBin}/node`,
    images.project?.id ?? images.tools,
    ...nodeArguments(runtime),
  ];
}

/** Starts the bootstrap again in a live container, for `ags exec`. Descriptor 3 is then a plain socket. */
export function execArguments(container: string, runtime: string, fdCount: number): string[] {
  const node = [`${runtime}${INSIDE.nodeBin}/node`, ...nodeArguments(runtime)];
  return ["exec", `--preserve-fds=${fdCount}`, "--env=NODE_CHANNEL_FD=", container, ...node, "enter"];
}

/** Runs one of ags's own programs in ags's own image, with no network and with descriptor 3 as its channel. */
export function helperArguments(spec: { name: string; image: string; program: string; binds: Bind[] }): string[] {
  const binds = [...spec.binds, { source: builtFile(spec.program), target: INSIDE.bootstrap, writable: false }];
  return [
    ...RUN,
    // One that a killed launcher started may not be gone yet.
    "--replace",
    `--name=${spec.name}`,
    "--network=none",
    "--read-only",
    ...CONFINEMENT,
    ...userArguments(),
    ...limitArguments(),
    "--preserve-fds=1",
    ...binds.map(bindArgument),
    "--workdir=/",
    `--entrypoint=${INSIDE.nodeBin}/node`,
    spec.image,
    ...nodeArguments(""),
  ];
}

function nodeArguments(runtime: string): string[] {
  return [
    "--openssl-config=/dev/null",
    // A fresh hash seed costs 5 ms. It guards against slow input, with which the agent could only delay itself.
    "--no-rehash-snapshot",
    `--snapshot-blob=${runtime}${INSIDE.nodeSnapshot}`,
    INSIDE.bootstrap,
  ];
}

/** `--mount` takes CSV, which can carry any path; `-v` cannot carry a colon. */
function bindArgument({ source, target, writable }: Bind): string {
  const fields = [`source=${source}`, `destination=${target}`].map((field) => `"${field.replaceAll('"', '""')}"`);
  return `--mount=type=bind,${fields.join(",")}${writable ? "" : ",ro=true"}`;
}

function userArguments(): string[] {
  const user = `--user=${uid}:${process.getgid?.()}`;
  return uid === 0
    ? [user, "--userns=host"]
    : [user, "--userns=keep-id", `--passwd-entry=agent:*:$UID:$GID::${INSIDE.home}:/bin/bash`];
}

/** As root, Podman asks for limits above the caller's, which fails without CAP_SYS_RESOURCE. */
function limitArguments(): string[] {
  // Podman lowers its own process limit to pid_max, and cannot raise it again.
  const processes = Math.min(limitOf("processes").hard, Number(readFileSync("/proc/sys/kernel/pid_max", "latin1")));
  return Object.entries({ nofile: limitOf("open files").hard, nproc: processes }).map(
    ([name, most]) => `--ulimit=${name}=${most}:${most}`,
  );
}
