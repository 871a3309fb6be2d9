import { type BigIntStats, statSync } from "node:fs";
import { dirname } from "node:path";
import { identityOf } from "../handoff/container.ts";
import { AgsError } from "../handoff/errors.ts";
import { libc } from "../host/libc.ts";
import { atRealPath } from "../host/locations.ts";
import { capture, requireProgram } from "../host/programs.ts";
import type { Mount } from "../workspace/mounts.ts";

const [READ, WRITE, ENTER] = [4, 2, 1];
const STICKY = 0o1000;
const ACL = { user: 2, owningGroup: 4, group: 8 };

/** A service account must not lend its own access to a directory that its caller lacks. */
export async function requireCallerAccess(mounts: Mount[], writable: string[], caller: number): Promise<void> {
  const { stdout } = await capture(requireProgram("id", writable, "install coreutils"), ["-G", String(caller)], {});
  const groups = (stdout.match(/\d+/g) ?? []).map(Number);
  const may = (wanted: number, path: string, stats: BigIntStats): boolean =>
    permissions(path, stats, caller, groups).some((bits) => (bits & wanted) === wanted);
  const mayReach = (path: string): boolean =>
    path === "/" || (may(ENTER, dirname(path), statSync(dirname(path), { bigint: true })) && mayReach(dirname(path)));
  const mayUse = ({ path, identity, writable: isWritten }: Mount): boolean | undefined =>
    atRealPath(path, (held) => {
      const stats = statSync(held, { bigint: true });
      // In such a directory, as in /tmp, the caller may not touch the account's files.
      if (isWritten && Number(stats.mode) & STICKY && Number(stats.uid) !== caller) return false;
      const wanted = READ | (stats.isDirectory() ? ENTER | (isWritten ? WRITE : 0) : 0);
      return identityOf(stats) === identity && may(wanted, held, stats) && mayReach(path);
    });
  const denied = caller === 0 ? undefined : mounts.find((mount) => !mayUse(mount));
  if (denied) {
    throw new AgsError(
      `will not mount ${denied.path}: you cannot ${denied.writable ? "write" : "read"} all of it yourself`,
      "launch from a directory that both you and the service account can write",
    );
  }
}

/** The rwx bits of each entry that applies, in the order of acl(5). */
function permissions(path: string, stats: BigIntStats, user: number, groups: number[]): number[] {
  const mode = Number(stats.mode);
  if (Number(stats.uid) === user) return [mode >> 6];
  // With an ACL, the mode's group bits are its mask.
  const mask = mode >> 3;
  const entries = aclOf(path) ?? [{ tag: ACL.owningGroup, bits: mask, id: 0 }];
  const own = entries.filter(({ tag, id }) => tag === ACL.user && id === user);
  const shared = entries.filter(({ tag, id }) =>
    groups.includes(tag === ACL.owningGroup ? Number(stats.gid) : tag === ACL.group ? id : -1),
  );
  const applying = own.length > 0 ? own : shared;
  return applying.length > 0 ? applying.map(({ bits }) => bits & mask) : [mode];
}

function aclOf(path: string): { tag: number; bits: number; id: number }[] | undefined {
  const bytes = Buffer.alloc(65_536);
  try {
    const length = libc(
      "long getxattr(const char *path, const char *name, void *value, size_t size)",
      path,
      "system.posix_acl_access",
      bytes,
      bytes.length,
    );
    // A version number, then eight bytes for each entry.
    return Array.from({ length: (length - 4) / 8 }, (_, index) => 4 + index * 8).map((at) => ({
      tag: bytes.readUInt16LE(at),
      bits: bytes.readUInt16LE(at + 2),
      id: bytes.readUInt32LE(at + 4),
    }));
  } catch {
    return undefined;
  }
}
