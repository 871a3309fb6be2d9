import { expect, test } from "vitest";
import { isPasteKey } from "./keys.ts";
import { imageKindOf } from "./paste.ts";

test.each(["\x16", "\x1b[118;5u", "\x1b[118;133:1u", "\x1b[118::118;5u", "\x1b[27;5;118~"])(
  "%j is the paste key",
  (keys) => {
    expect(isPasteKey(Buffer.from(keys))).toBe(true);
  },
);

test.each([
  ["a plain v", "v"],
  ["the key's release", "\x1b[118;5:3u"],
  ["Ctrl-Shift-V", "\x1b[118;6u"],
  ["pasted text", "\x1b[200~\x16\x1b[201~"],
  ["a reply of the terminal's", "\x1bP0$r\x16\x1b\\"],
  ["the key and a line end", "\x16\n"],
])("%s is not", (_title, keys) => {
  expect(isPasteKey(Buffer.from(keys))).toBe(false);
});

test("an image is known by its first bytes, and text by none", () => {
  const starts = [
    "\x89PNG\r\n\x1a\n",
    "\xff\xd8\xff\xe0",
    "GIF89a",
    "RIFF\0\0\0\0WEBP",
    "RIFF\0\0\0\0WAVE",
    "<svg>",
    "",
  ];
  const kinds = starts.map((start) => imageKindOf(Buffer.from(start, "latin1")));
  expect(kinds).toEqual(["png", "jpeg", "gif", "webp", undefined, undefined, undefined]);
});
