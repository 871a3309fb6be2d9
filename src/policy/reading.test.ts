import fc from "fast-check";
import { expect, test } from "vitest";
import { readingHeaders } from "./reading.ts";

const sentOn = (sent) => {
  const list = readingHeaders(sent);
  return Object.fromEntries(list.flatMap((name, at) => (at % 2 === 0 ? [[name, list[at + 1]]] : [])));
};

const ORDINARY = {
  accept: "application/vnd.pypi.simple.v1+json, text/html;q=0.01",
  "accept-encoding": "gzip, deflate",
  "content-type": "application/x-git-upload-pack-request",
  "content-encoding": "gzip",
  range: "bytes=100-",
  "if-range": "Sat, 02 Jan 2027 10:00:00 GMT",
  "if-modified-since": "Sat, 02 Jan 2027 10:00:00 GMT",
  "cache-control": "max-age=0",
  "git-protocol": "version=2",
  "x-github-api-version": "2022-11-28",
};

test("what a download needs passes, under a fixed User-Agent", () => {
  expect(sentOn({ ...ORDINARY, "user-agent": 'pip/25.0 {"ci":null}' })).toEqual({
    ...ORDINARY,
    "user-agent": "ags",
  });
  expect(sentOn({ accept: "application/vnd.github.3.sha" }).accept).toBe("application/vnd.github.3.sha");
  expect(sentOn({ "user-agent": "git/2.47.3" })["user-agent"]).toBe("git/2 (ags)");
});

test("a range whose condition cannot pass is dropped with it", () => {
  expect(sentOn({ range: "bytes=5-", "if-range": '"tag"' })).toEqual({ "user-agent": "ags" });
});

test("no text passes, at any place in any header", () => {
  const names = [...Object.keys(ORDINARY), "user-agent", "if-none-match", "referer", "x-anything"];
  const withText = (name, at, separator) => {
    const value = ORDINARY[name] ?? "git/2";
    const place = at % (value.length + 1);
    return { [name]: `${value.slice(0, place)}${separator}leaked${separator}${value.slice(place)}` };
  };
  const inputs = [fc.constantFrom(...names), fc.nat(), fc.constantFrom("", ",", ";", " ", ".", "=", "/")];
  const property = fc.property(...inputs, (...given) => !JSON.stringify(sentOn(withText(...given))).includes("leaked"));
  fc.assert(property, { seed: 2027, numRuns: 5000 });
});
