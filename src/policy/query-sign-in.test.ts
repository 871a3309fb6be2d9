import { expect, test } from "vitest";
import { withoutQuerySignIn } from "./query-sign-in.ts";

test.each([
  ["/api/v4/user?private_token=theirs&a=%zz", "/api/v4/user?&a=%zz"],
  ["/a?x=1;private%5Ftoken=theirs", "/a?x=1;"],
  ["/a?[access_token]=theirs&job_token[]=theirs&+private_token=theirs", "/a?&&"],
  ["/private_token=1?key=name&q=private_token=1", "/private_token=1?key=name&q=private_token=1"],
])("%s", (target, sent) => {
  expect(withoutQuerySignIn(target, "authorization")).toBe(sent);
});

test("at Google, a key in the query is a sign-in too", () => {
  expect(withoutQuerySignIn("/v1/m:x?key=theirs&alt=sse", "x-goog-api-key")).toBe("/v1/m:x?&alt=sse");
});
