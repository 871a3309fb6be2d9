import fc from "fast-check";

const insertion = fc.oneof(
  fc.uint8Array({ maxLength: 3 }),
  fc.constantFrom(..."\"'\\\n#=:/{}[],%\0\x1b", "null", "7", "__proto__").map((text) => Buffer.from(text)),
);

/** `valid` with up to four small edits. */
export const mutationsOf = (valid) =>
  fc.array(fc.tuple(fc.nat(), fc.nat(6), insertion), { maxLength: 4 }).map((edits) => {
    let bytes = Buffer.from(valid);
    for (const [place, removed, added] of edits) {
      const at = place % (bytes.length + 1);
      bytes = Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + removed)]);
    }
    return bytes;
  });
