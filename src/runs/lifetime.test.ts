import { expect, test } from "vitest";
import { Lifetime } from "./lifetime.ts";

test("things are cleaned up in reverse order, also when the work fails, and none is made afterwards", async () => {
  const [lifetime, cleaned] = [new Lifetime(), []];
  const make = (name) =>
    lifetime.own(
      () => name,
      async (thing) => cleaned.push(thing),
    );
  const work = async () => {
    make("first");
    make("second");
    throw new Error("failed");
  };
  await expect(lifetime.run(work)).rejects.toThrow("failed");
  expect(() => make("late")).toThrow();
  expect(cleaned).toEqual(["second", "first"]);
});

test("a signal ends work that has not taken it over", async () => {
  const lifetime = new Lifetime();
  const status = lifetime.run(() => new Promise(() => {}));
  process.emit("SIGUSR2", "SIGUSR2");
  expect([await status, lifetime.wasInterrupted, lifetime.ending.aborted]).toEqual([140, true, true]);
});
