import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { dial, isWithinReach, mayDial, OUT_OF_REACH } from "./dial.ts";

const resolving = (...addresses) =>
  vi.fn(async () => addresses.map((address) => ({ address, family: address.includes(":") ? 6 : 4 })));

test("which addresses a name that the user did not give may have", () => {
  const local = [
    "127.0.0.1",
    "0.0.0.0",
    "::1",
    "::",
    "169.254.169.254",
    "fe80::1",
    "::ffff:127.0.0.1",
    "64:ff9b::7f00:1",
    "224.0.0.1",
    "100.100.100.200",
    "fd00:ec2::254",
  ];
  const inPrivateNetworks = ["10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "::ffff:10.0.0.1"];
  const reaches = (address) => ["public", "private", "any"].filter((reach) => isWithinReach(address, reach));
  for (const address of local) expect(reaches(address), address).toEqual(["any"]);
  for (const address of inPrivateNetworks) expect(reaches(address), address).toEqual(["private", "any"]);
  for (const address of ["93.184.216.34", "2606:4700::1"]) expect(reaches(address), address).toHaveLength(3);
});

test("a fake-IP VPN's answer for a name may be dialled, but not such an address by itself", () => {
  const answers = [
    ["a.test", "198.18.0.5"],
    ["198.18.0.5", "198.18.0.5"],
    ["a.test", "10.0.0.1"],
  ];
  expect(answers.map(([host, address]) => mayDial(host, address, "public"))).toEqual([true, false, false]);
});

test("a name is resolved once, and the address that was checked is the one dialled", async () => {
  const accepted = vi.fn((socket) => socket.end());
  const server = createServer(accepted).listen(0, "127.0.0.5");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const target = { host: "rebinding.test", port: server.address().port };

  await expect(dial(target, "public", false, resolving("127.0.0.5"))).rejects.toMatchObject({ code: OUT_OF_REACH });
  expect(accepted).not.toHaveBeenCalled();
  const resolve = resolving("127.0.0.5");
  const socket = await dial(target, "any", false, resolve);
  expect([socket.remoteAddress, resolve.mock.calls]).toEqual(["127.0.0.5", [["rebinding.test"]]]);
  socket.destroy();
});
