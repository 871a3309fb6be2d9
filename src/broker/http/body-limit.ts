import { Readable } from "node:stream";
import { errorWithCode } from "../../handoff/errors.ts";

/** For a body in chunks, whose length is not known before it is sent. */
export function upTo(mostBytes: number, body: Readable): Readable {
  async function* counted(): AsyncGenerator<Buffer> {
    let bytes = 0;
    for await (const chunk of body.iterator({ destroyOnReturn: false })) {
      bytes += chunk.length;
      if (bytes > mostBytes) throw errorWithCode("the request is too large for a read-only host");
      yield chunk;
    }
  }
  return Readable.from(counted(), { objectMode: false });
}
