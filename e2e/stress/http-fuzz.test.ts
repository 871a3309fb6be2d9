import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:tls";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { canary } from "../support/box.ts";
import { brokered } from "../support/brokered.ts";
import { certificate, serve } from "../support/mock.ts";
import { mutationsOf } from "../support/mutations.ts";
import { expectNothingLeft } from "./canaries.ts";

const CASES = 6000;
const sample = (valid) =>
  fc
    .sample(fc.noBias(fc.oneof(...valid.map(mutationsOf))), { seed: 2027, numRuns: CASES })
    .map((bytes) => bytes.toString("latin1"));

const head = (line, ...headers) => `${[line, ...headers].join("\r\n")}\r\n\r\n`;
const HOST = "Host: api.example.test";
const GET = head("GET / HTTP/1.1", HOST);
const UPGRADE = ["Connection: Upgrade", "Upgrade: websocket"];
const CHUNKS = "2\r\nab\r\n0\r\nT: t\r\n\r\n";
const WEBSOCKET = head("GET / HTTP/1.1", HOST, ...UPGRADE);

/** Sends each request on a connection of its own, and prints what came back, or null if that never ended. */
const CLIENT = `const requests = require("./requests.json"), answers = [];
const send = (index) => new Promise((resolve) => {
  const [text, finish] = requests[index];
  const socket = require("tls").connect({ port: 443, host: "api.example.test", servername: "api.example.test", secureContext });
  answers[index] = "";
  socket.setEncoding("latin1").on("data", (part) => answers[index] += part).on("error", () => {}).on("close", resolve);
  socket.setTimeout(10000, () => { answers[index] = null; socket.destroy(); });
  socket.write(text, "latin1", () => finish && setTimeout(() => socket.end(), 30));
});
const secureContext = require("tls").createSecureContext(), queue = requests.keys();
Promise.all(Array.from({ length: 8 }, async () => { for (const index of queue) await send(index); }))
  .then(() => console.log(JSON.stringify(answers)));`;

/** Answers with what the agent got for each request. The upstream says `answerTo(request)`, and closes. */
async function exchange(secret, requests, answerTo) {
  const upstream = createServer(certificate(), async (socket) => {
    const [request] = await once(socket, "data").catch(() => [""]);
    socket.end(answerTo(`${request}`), "latin1");
  });
  const { box, run } = await brokered(undefined, { secret, upstreams: [["api.example.test", await serve(upstream)]] });
  const descriptors = () => readdirSync(`/proc/${run.helper("broker")}/fd`).length;
  const before = descriptors();
  box.write("requests.json", JSON.stringify(requests));
  const answers = JSON.parse(await run.run(`node ${box.write("client.cjs", CLIENT)}`));
  expect(
    answers.flatMap((answer, index) => (answer === null ? [requests[index][0], answerTo(requests[index][0])] : [])),
  ).toEqual([]);
  await expect.poll(descriptors).toBeLessThanOrEqual(before + 2);
  await run.end();
  await expectNothingLeft(box, secret);
  return answers;
}

test("a mangled answer ends its request, holds no value, and leaves no socket", async () => {
  const secret = canary();
  const packed = gzipSync(secret);
  const valid = [
    head(`HTTP/1.1 200 OK ${secret}`, `X: ${secret}`, `Content-Length: ${secret.length}`) + secret,
    head("HTTP/1.1 103 Early Hints") +
      head("HTTP/1.1 404 Not Found", "Transfer-Encoding: chunked", "Trailer: T") +
      CHUNKS,
    Buffer.concat([
      Buffer.from(head("HTTP/1.1 200 OK", "Content-Encoding: gzip", `Content-Length: ${packed.length}`)),
      packed,
    ]),
    Buffer.concat([
      Buffer.from(head("HTTP/1.1 101 Switching", ...UPGRADE)),
      Buffer.of(0x81, secret.length),
      Buffer.from(secret),
    ]),
  ];
  const mangled = sample(valid);
  const requests = mangled.map((text, index) => [
    head(
      `GET /${index} HTTP/1.1`,
      HOST,
      ...(text.includes("Switching") || index % 9 === 0 ? UPGRADE : ["Connection: close"]),
    ),
  ]);
  const answers = await exchange(secret, requests, (request) => mangled[/\d+/.exec(request)?.[0]] ?? "");
  expect(answers.filter((answer) => answer.includes("*".repeat(secret.length))).length).toBeGreaterThan(CASES / 10);
  expect(answers.filter((answer) => answer.includes(secret))).toEqual([]);
});

test("a mangled request ends, takes the credential to no other host, and leaves no socket", async () => {
  const secret = canary();
  const valid = [
    `${GET + head("POST /a?b HTTP/1.1", HOST, "Authorization: own", "Expect: 100-continue", "Content-Length: 2")}ab`,
    head("PUT / HTTP/1.1", HOST, "Transfer-Encoding: chunked", "Accept-Encoding: gzip") + CHUNKS + GET,
    GET + WEBSOCKET,
    WEBSOCKET + head("CONNECT api.example.test:443 HTTP/1.1", HOST),
  ];
  const hosts = new Set();
  const requests = sample(valid).map((text) => [text, true]);
  await exchange(secret, requests, (request) => {
    if (request.includes(secret))
      hosts.add(
        /^host: (.*)\r/m
          .exec(request)[1]
          .toLowerCase()
          .replace(/\.?(:443)?$/, ""),
      );
    return head("HTTP/1.1 200 OK", "Content-Length: 0", "Connection: close");
  });
  expect([...hosts]).toEqual(["api.example.test"]);
});
