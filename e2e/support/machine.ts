import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname } from "node:path";
import { hasHybridCgroups } from "../../src/podman/podman.ts";

export const SYSTEM_PATH = `${dirname(process.execPath)}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin`;

export const sh = (script, options = {}) =>
  execFileSync("bash", ["--norc", "-c", script], {
    encoding: "utf8",
    stdio: "pipe",
    maxBuffer: 2 ** 28,
    ...options,
  }).trim();

export const unique = (prefix) => prefix + randomBytes(5).toString("hex");

export const asUser = ({ uid, gid, env }) => ({ uid, gid, cwd: "/", env: { PATH: SYSTEM_PATH, ...env } });

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

function storageConf(directory) {
  mkdirSync(directory, { recursive: true });
  const paths = `graphroot = "${directory}/storage"\nrootless_storage_path = "${directory}/storage"\nrunroot = "${directory}/run/containers"`;
  writeFileSync(`${directory}/storage.conf`, `[storage]\ndriver = "overlay"\n${paths}\n`);
  return { CONTAINERS_STORAGE_CONF: `${directory}/storage.conf` };
}

/** Each test has a home of its own, so Podman's storage is pinned to the account's. */
export function addUser(directory, podmanEnvironment = {}) {
  const name = unique("ags-");
  const home = `${directory}/${name}`;
  const storage = storageConf(home);
  sh(`useradd --home-dir ${home} --no-create-home ${name} && mkdir -m 700 ${home}/run && chown -R ${name}: ${home}`);
  const [uid, gid] = ["-u", "-g"].map((flag) => Number(sh(`id ${flag} ${name}`)));
  return {
    kind: "rootless",
    name,
    uid,
    gid,
    env: { ...podmanEnvironment, ...storage, HOME: home, XDG_RUNTIME_DIR: `${home}/run` },
  };
}

/** Rootless Podman leaves one process to hold its namespaces. */
export function removeUser({ name, uid, env }) {
  const runtimes = [env.XDG_RUNTIME_DIR, `/tmp/podman-run-${uid}`];
  for (const file of runtimes.map((runtime) => `${runtime}/libpod/tmp/pause.pid`).filter(existsSync)) {
    sh(`kill -KILL ${Number(readFileSync(file, "utf8"))} || true`);
  }
  sh(
    `userdel --force ${name}; rm -rf /tmp/podman-run-${uid} /tmp/containers-user-${uid} /tmp/ags-${uid} /dev/shm/libpod_rootless_lock_${uid}`,
  );
}

/** Copies root's images, which is quicker than building them again. */
export function giveImages(user, kinds, ags = "dist/ags.cjs") {
  const current = sh(`${ags} image list`)
    .split("\n")
    .filter((line) => line.endsWith("current"));
  for (const kind of kinds) {
    const image = current.find((line) => line.startsWith(`localhost/ags-${kind}:`))?.split(" ")[0];
    if (!image) continue;
    const variables = Object.entries(asUser(user).env)
      .map((pair) => pair.join("="))
      .join(" ");
    const load = `setpriv --reuid ${user.uid} --regid ${user.gid} --clear-groups env -i ${variables} podman --runtime runc load --quiet`;
    sh(`set -o pipefail; podman save ${image} | ${load}`, { cwd: "/" });
  }
}

/** conda-forge's Podman and crun, with storage apart from the system's. The pids controller may be bound to cgroups v1. */
export function podman5Environment(prefix, directory) {
  const copy = `${directory}/podman5`;
  sh(
    `cp -a ${prefix} ${copy} && mkdir -p ${directory}/podman5-bin && ln -s ${copy}/bin/podman ${directory}/podman5-bin/`,
  );
  const helpers = [`${copy}/lib/podman`, `${copy}/libexec/podman`, "/usr/libexec/podman", "/usr/bin"];
  const settings = `[engine]\nruntime = "${hasHybridCgroups() ? "runc" : "crun"}"\nconmon_path = ["${copy}/bin/conmon"]\nhelper_binaries_dir = ${JSON.stringify(helpers)}\n[network]\nnetwork_backend = "netavark"\n[engine.runtimes]\ncrun = ["${copy}/bin/crun"]\n[containers]\npids_limit = 0\n`;
  writeFileSync(`${copy}/containers.conf`, settings);
  writeFileSync(
    `${copy}/root.conf`,
    // conda-forge's crun lacks eBPF, which root needs to restrict devices.
    settings
      .replace('runtime = "crun"', 'runtime = "runc"')
      .replace(
        "[network]",
        `tmp_dir = "${directory}/podman5-root/tmp"\nlock_type = "file"\n[network]\nnetwork_config_dir = "${directory}/podman5-root/networks"`,
      ),
  );
  return {
    env: {
      PATH: `${directory}/podman5-bin:${SYSTEM_PATH}`,
      CONTAINERS_CONF: `${copy}/containers.conf`,
      PODMAN_IGNORE_CGROUPSV1_WARNING: "1",
    },
    rootStorage: { ...storageConf(`${directory}/podman5-root`), CONTAINERS_CONF: `${copy}/root.conf`, HOME: directory },
  };
}
