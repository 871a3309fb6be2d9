import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { brotliCompressSync, createGzip, deflateSync, gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { WebSocketServer } from "ws";
import { API, brokered, peakMegabytes } from "./support/brokered.ts";
import { echo } from "./support/mock.ts";

const tokenOf = (request) => request.headers.authorization.replace("Bearer ", "");

function* repeat(block, times) {
  for (let count = 0; count < times; count++) yield block;
}

describe("a real value that comes back is masked", () => {
  test("in the status line, headers and body, as it is, base64 or percent-encoded", async () => {
    const forms = (token) => [token, encodeURIComponent(token), btoa(token), btoa(`a${token}`), btoa(`ab${token}`)];
    const { run, secret } = await brokered((request, response) => {
      const text = forms(tokenOf(request)).join(" ");
      response
        .writeHead(200, `OK ${tokenOf(request)}`, { "x-echo": text, "content-length": text.length + 4 })
        .end(`${text} end`);
    });
    const answer = await run.run(`curl -si --suppress-connect-headers ${API}/`);
    expect(answer).toMatch(/^HTTP\/1.1 200 OK \*+\r\nx-echo: \*+ \*+ A+.*\r\n\r\n\*+ \*+ A+\S* \S+ \S+ end$/s);
    for (const form of forms(secret)) expect(answer).not.toContain(form.slice(4, -6));
  });

  test("when it is split across chunks or compressed, with headers that match the bytes", async () => {
    const encoders = {
      gzip: gzipSync,
      deflate: deflateSync,
      br: brotliCompressSync,
      identity: Buffer.from,
      zstd: Buffer.from,
    };
    const { run, secret, requests } = await brokered(async (request, response) => {
      const coding = request.url.slice(1);
      const bytes = encoders[coding](`<${tokenOf(request)}>`);
      response.writeHead(200, { "content-encoding": coding, "content-length": bytes.length });
      for (const byte of bytes)
        await new Promise((resolve) => response.write(Buffer.of(byte), () => setTimeout(resolve, 1)));
      response.end();
    });
    for (const coding of ["gzip", "deflate", "br", "identity"]) {
      const answer = await run.run(`curl -si -H 'Accept-Encoding: zstd, gzip, br' ${API}/${coding}`);
      expect(answer.endsWith(`\r\n\r\n<${"*".repeat(secret.length)}>`), answer).toBe(true);
      expect(answer).not.toMatch(/content-encoding/i);
    }
    expect(requests[0].headers["accept-encoding"]).toBe("gzip, br");
    expect(await run.run(`curl -s ${API}/zstd`)).toMatch(/^ags: .*could not be masked$/);
  });

  test("in WebSocket messages, which flow both ways after a handshake that has the header", async () => {
    const { run, server, secret } = await brokered();
    const heard = [];
    new WebSocketServer({ server, perMessageDeflate: true }).on("connection", (socket, request) => {
      const token = tokenOf(request);
      socket.on("message", (data) => {
        heard.push([token, `${data}`]);
        socket.send(`split ${token.slice(0, 9)}`, { fin: false });
        socket.ping();
        socket.send(token.slice(9));
        socket.send(Buffer.alloc(300_000, 1));
        socket.close(4000, token);
      });
    });
    const client = `const socket = new WebSocket("wss://api.example.test/"); socket.onopen = () => socket.send("hello");
      socket.onmessage = ({ data }) => console.log(data.size ?? data); socket.onclose = ({ code, reason }) => console.log(code, reason)`;
    const stars = "*".repeat(secret.length);
    expect(await run.run(`NO_COLOR=1 node -e '${client}'`)).toBe(`split ${stars}\n300000\n4000 ${stars}`);
    expect(heard).toEqual([[secret, "hello"]]);
  });
});

test("a refused WebSocket upgrade is answered at once", async () => {
  const { run } = await brokered((_request, response) => response.writeHead(426).end("use http"));
  expect(
    await run.run(`curl -s -m 5 -w ' %{http_code}' -H 'Connection: Upgrade' -H 'Upgrade: websocket' ${API}/`),
  ).toBe("use http 426");
});

test("each server-sent event arrives before the next is sent", async () => {
  let stream;
  const { run } = await brokered((request, response) => {
    if (request.url === "/next") return stream.end("data: second\n\n") && response.end();
    stream = response.writeHead(200, { "content-type": "text/event-stream" });
    stream.write("data: first\n\n");
  });
  expect(
    await run.run(`curl -sN -m 10 ${API}/events | { read -r first; echo $first; curl -s ${API}/next; cat; }`),
  ).toBe("data: first\n\ndata: second");
});

test("1 GiB passes whole in each direction, and a compression bomb too, in flat memory", async () => {
  const block = randomBytes(1 << 20);
  const hash = createHash("md5");
  for (const part of repeat(block, 1024)) hash.update(part);
  const { run } = await brokered(async (request, response) => {
    if (request.url === "/down") return pipeline(Readable.from(repeat(block, 1024)), response);
    if (request.url === "/bomb")
      return pipeline(
        Readable.from(repeat(Buffer.alloc(1 << 20), 512)),
        createGzip({ level: 1 }),
        response.setHeader("content-encoding", "gzip"),
      );
    let length = 0;
    for await (const chunk of request) length += chunk.length;
    response.end(`${length} ${request.headers["transfer-encoding"]}`);
  });
  expect(await run.run(`curl -sS ${API}/down | md5sum`)).toBe(`${hash.digest("hex")}  -`);
  expect(await run.run(`head -c 1G /dev/zero | curl -sS -T - ${API}/up`)).toBe(`${2 ** 30} chunked`);
  expect(await run.run(`curl -sS ${API}/bomb | (sleep 2; wc -c)`)).toBe(`${2 ** 29}`);
  expect(peakMegabytes(run.helper("broker"))).toBeLessThan(200);
});

test("HEAD, 204, 304, ranges, 100-continue, odd paths and repeated headers pass unchanged", async () => {
  const { run, requests } = await brokered((request, response) => {
    if (request.url === "/range")
      return response.writeHead(206, { "content-range": "bytes 2-4/10", "content-length": 3 }).end("234");
    if (/^\/\d+$/.test(request.url)) return response.writeHead(Number(request.url.slice(1)), { etag: "x" }).end();
    if (request.method === "HEAD") return response.writeHead(200, { "content-length": 1234 }).end();
    echo(request, response.setHeader("Set-Cookie", ["a=1", "b=2"]));
  });
  expect(await run.run(`curl -sI ${API}/`)).toMatch(/content-length: 1234/);
  expect(await run.run(`curl -s -w '%{http_code} %{num_connects},' ${API}/204 ${API}/304 ${API}/range -r 2-4`)).toBe(
    "204 1,304 0,234206 0,",
  );
  expect(await run.run(`curl -sv --expect100-timeout 60 -H 'Expect: 100-continue' -d body ${API}/`)).toMatch(
    /< HTTP\/1.1 100 Continue.*"length":4/s,
  );
  const path = "//a/../%2F%zz;x?q=a+b&q=%20|{}";
  expect(await run.run(`curl -sig --path-as-is -H 'X-Twice: 1' -H 'x-twice: 2' '${API}${path}'`)).toMatch(
    /Set-Cookie: a=1\r\nSet-Cookie: b=2/,
  );
  expect(requests.at(-1).url).toBe(path);
  expect(requests.at(-1).rawHeaders.join()).toContain("X-Twice,1,x-twice,2");
});

test("an abort at either end closes the other, and is logged as one", async () => {
  const closed = [];
  const { box, run } = await brokered(async (request, response) => {
    if (request.url === "/upload") return request.resume().on("error", () => closed.push("upload"));
    response.write("start", () => request.url === "/cut" && response.destroy());
    await once(response, "close");
    closed.push(request.url);
  });
  expect(await run.run(`curl -s ${API}/cut; echo " $?"`)).toMatch(/^start (18|56)$/);
  await run.run(`curl -s -m 1 ${API}/left; (echo part; sleep 2) | timeout 1 curl -s -T - ${API}/upload`);
  await expect.poll(() => closed).toEqual(["/cut", "/left", "upload"]);
  await expect
    .poll(async () => (await box.ags(["proxy", "log", run.name])).stdout)
    .toMatch(/\/cut .* it closed the connection.*\/left .* the agent closed/s);
});

test("a reason phrase that is not ASCII does not hold up its response", async () => {
  const { run } = await brokered((_request, response) => response.writeHead(404, "Non trouv\xe9").end("gone"));
  expect(await run.run(`curl -si -m 5 --suppress-connect-headers ${API}/`)).toMatch(
    /^HTTP\/1.1 404 Non trouv\?\r\n.*gone$/s,
  );
});

test("pipelined requests end upstream with their connection, as does one with an upgrade behind it", async () => {
  const closed = [];
  const { box, run, requests } = await brokered((request, response) =>
    response.on("close", () => closed.push(request.url)),
  );
  const head = (path, more = "") => `GET ${path} HTTP/1.1\r\nHost: api.example.test\r\n${more}\r\n`;
  const send = (steps) => {
    const client = `const socket = require("tls").connect(443, "api.example.test").on("error", () => {}).resume();
      const steps = ${JSON.stringify(steps)};
      const next = () => socket.write(steps.shift());
      next();
      process.on("SIGUSR2", () => (steps.length > 0 ? next() : socket.destroy()));`;
    return run.run(`node ${box.write("client.cjs", client)} & client=$!`);
  };
  await send([head("/1") + head("/2") + head("/3")]);
  await expect.poll(() => requests.length).toBe(3);
  await run.run("kill -USR2 $client");
  await expect.poll(() => closed.toSorted(), { timeout: 5000 }).toEqual(["/1", "/2", "/3"]);

  await send([head("/4"), head("/5", "Connection: Upgrade\r\nUpgrade: websocket\r\n")]);
  await expect.poll(() => requests.length).toBe(4);
  await run.run("kill -USR2 $client");
  await expect.poll(() => closed.at(-1), { timeout: 5000 }).toBe("/4");
});
