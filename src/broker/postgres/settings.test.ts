import { expect, test } from "vitest";
import { chooseDelivery } from "../../vault/delivery.ts";
import { State } from "../state.ts";
import { frontVariables } from "./settings.ts";

const PASSWORD = "q7Zk29fLx0Pw84mTb6Vd";
const AT = `app:${PASSWORD}@db.example.test:6543/app`;
const policy = { allow: [], providers: [], readOnly: [], rules: [], upstreams: [] };
const stateOf = (values) => State.empty(policy).with({ values: Object.entries(values) });

test.each([
  ["", "prefer"],
  ["ssl=1", "verify-full"],
  ["ssl=true", "verify-full"],
  ["ssl=verify-ca", "verify-ca"],
  ["ssl=true&sslmode=require", "verify-full"],
  ["ssl", "verify-full"],
  ["ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory", "require"],
  ["sslmode=no-verify", "require"],
  ["sslmode=require&sslaccept=strict", "verify-full"],
  ["sslaccept=accept_invalid_certs", "prefer"],
])("upstream TLS for ?%s is %s", (query, mode) => {
  expect(stateOf({ URL: `postgres://${AT}?${query}` }).fronts[0].sslMode).toBe(mode);
});

test("a variable does not weaken what a URL asks for, and an unknown word is refused", () => {
  expect(stateOf({ PGSSLMODE: "prefer", URL: `postgres://${AT}?ssl=true` }).fronts[0].sslMode).toBe("verify-full");
  expect(stateOf({ PGSSLMODE: "verify-full", URL: `postgres://${AT}?ssl=false` }).fronts[0].sslMode).toBe(
    "verify-full",
  );
  expect(() => stateOf({ URL: `postgres://${AT}?ssl=yes` })).toThrow(/sslmode is not one of/);
  expect(() => stateOf({ URL: `postgres://${AT}?sslcert=/a&sslkey=/b` })).toThrow(/client certificate/);
});

test.each([
  [`postgresql+asyncpg://${AT}`, "postgresql+asyncpg://app:PLACEHOLDER@FRONT/app"],
  [`postgis://${AT}?pool=5`, "postgis://app:PLACEHOLDER@FRONT/app?pool=5"],
  [
    `postgresql://${AT}?sslmode=require&channel_binding=require&schema=a`,
    "postgresql://app:PLACEHOLDER@FRONT/app?schema=a",
  ],
  [`postgres://${AT}?sslmode=disable`, "postgres://app:PLACEHOLDER@FRONT/app?sslmode=disable"],
  [
    `jdbc:postgresql://db.example.test/app?user=app&password=${PASSWORD}&ssl=true&ApplicationName=x+y`,
    "jdbc:postgresql://FRONT/app?user=app&password=PLACEHOLDER&ApplicationName=x%20y",
  ],
])("the agent's form of %s", (url, expected) => {
  const { fronts, values } = stateOf({ OTHER_URL: `postgres://${AT}`, ANY_NAME: url });
  const given = new Map(frontVariables(fronts, values)).get("ANY_NAME");
  const { placeholder, frontPort, password, server } = fronts[1];
  expect(given).toBe(expected.replace("PLACEHOLDER", placeholder).replace("FRONT", `127.77.0.1:${frontPort}`));
  expect([password, server.host, frontPort === fronts[0].frontPort]).toEqual([PASSWORD, "db.example.test", false]);
});

const deliveries = (values, more = {}) =>
  chooseDelivery(
    Object.entries(values).map(([name, value]) => ({
      name,
      value,
      delivery: "auto",
      origin: "manifest",
      ...more[name],
    })),
    new Set(["GH_TOKEN"]),
  ).map(({ delivery }) => delivery);

test("each of a manifest's PostgreSQL URLs that holds a password is brokered", () => {
  const values = {
    DATABASE_URL: `postgres://${AT}`,
    DIRECT_URL: `postgresql+psycopg://${AT}`,
    LOCAL: "postgres:///app",
  };
  expect(deliveries(values)).toEqual(["brokered", "brokered", "direct"]);
});

test.each([
  [`postgres://u@server:${PASSWORD}@db.example.test/app`, "brokered"],
  [`postgresql+psycopg://u:ab/${PASSWORD}@db.example.test/app`, "brokered"],
  ["jdbc:postgresql://db.example.test:5432/app?user=u", "direct"],
])("%s is %s under any name", (url, delivery) => {
  expect(deliveries({ DATABASE_URL: url, OTHER: url })).toEqual([delivery, delivery]);
});

test.each([
  ["s3cr3t", "s3cr3t"],
  ["Correct-Horse", "mysql://u:Correct-Horse@db.example.test"],
  ["Inv3nted!Passw0rd", "other://u:Inv3nted%21Passw0rd@db.example.test"],
])("the password %s is found in %s, but not if it is the user's name", (password, copy) => {
  const withUser = (user) => deliveries({ DATABASE_URL: `postgres://${user}:${password}@localhost/app`, COPY: copy });
  expect(() => withUser("app")).toThrow(/COPY holds the value of DATABASE_URL/);
  expect(withUser(password)).toEqual(["brokered", "direct"]);
});

test("a brokered value does not arrive inside a manifest's direct one, unless the user asked for that", () => {
  const inside = { GH_TOKEN: PASSWORD, CLONE: `https://x:${PASSWORD}@example.test/a.git` };
  expect(() => deliveries(inside)).toThrow(/CLONE holds the value of GH_TOKEN/);
  expect(() => deliveries({ DATABASE_URL: `postgres://${AT}`, DB_PASS: PASSWORD })).toThrow(
    /DB_PASS holds .* DATABASE_URL/,
  );
  expect(deliveries(inside, { CLONE: { delivery: "direct" } })).toEqual(["brokered", "direct"]);
  expect(deliveries({ DATABASE_URL: "postgres://postgres:postgres@localhost/app", KIND: "postgres" })).toEqual([
    "brokered",
    "direct",
  ]);
});

test("a conductor's caller cannot send a manifest's password to a server of their own", () => {
  const values = { PGPASSWORD: PASSWORD, DATABASE_URL: "postgres://app@elsewhere.example.test/app" };
  expect(deliveries(values)).toEqual(["brokered", "brokered"]);
  expect(() => deliveries(values, { DATABASE_URL: { origin: "keep" } })).toThrow(/keep sets DATABASE_URL/);
});
