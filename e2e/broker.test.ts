import { X509Certificate } from "node:crypto";

import { readFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createSecureServer } from "node:http2";
import { connect, createServer } from "node:net";
import { describe, expect, test } from "vitest";
import { Box, canary, item, suite, USERS } from "./support/box.ts";
import { API, brokered, RULE } from "./support/brokered.ts";
import { sh } from "./support/machine.ts";
import { certificate, echo, mock, serve } from "./support/mock.ts";

const STATUS = "curl -s -o /dev/null -w '%{http_code}\\n'";

describe.each(USERS)("$kind", (user) => {
  test("the upstream gets the token, and the agent, the disk and Podman only a placeholder", async () => {
    const token = canary("ghp_");
    const { port, requests } = await mock();
    const box = new Box(user)
      .vault([
        item("Employee/github", [
          { label: "GH_TOKEN", value: token },
          { label: "notesPlain", purpose: "NOTES", value: "a note" },
        ]),
      ])
      .policy({ port });
    const run = await box.start(["-0", "Employee/github"]);
    const placeholder = await run.run("echo $GH_TOKEN$notesPlain");
    expect(placeholder).toMatch(/^ghp_[0-9a-f]{16}agsPlaceholderNotKey$/);
    expect(await run.run("gh api user")).not.toContain(token);
    expect(requests.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${token}`]);
    expect(await run.run("cat /proc/*/environ")).not.toContain(token);
    expect(box.placesHolding(token)).toEqual([]);
    expect(await box.output(["-0", "Employee/github"], "echo $GH_TOKEN")).not.toBe(placeholder);
  });

  test("plain TCP is opened by name or address, at the start or later", async () => {
    const port = await serve(createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket)));
    // The address exists only inside the container; the broker dials the upstream in its place.
    const hosts = [
      "cache.example.test:6379",
      "192.0.2.10:6379",
      "late.example.test:7000",
      "192.0.2.11:7001",
      "[2001:db8::1]:7002",
      "*.deep.example.test:7003",
    ];
    const box = new Box(user).policy({ rules: hosts.map((host) => ({ host, upstream: `127.0.0.1:${port}` })) });
    const run = await box.start(["--allow", hosts[0], "--allow", hosts[1], "--allow", `localhost:${port}`]);
    const ping = (host, to) =>
      run.run(
        `python3 -c "import socket; s = socket.create_connection(('${host}', ${to})); s.send(b'ping'); s.shutdown(1); print(s.makefile().read())" 2>&1 | tail -1`,
      );
    expect([
      await ping("cache.example.test", 6379),
      await ping("192.0.2.10", 6379),
      await ping("localhost", port),
    ]).toEqual(["ping", "ping", "ping"]);
    expect(await ping("late.example.test", 7000)).toMatch(/refused/);
    expect(await ping("other.example.test", 6379)).toMatch(/refused/);
    for (const host of hosts.slice(2))
      expect(await box.ags(["proxy", "allow", host, run.name])).toMatchObject({ status: 0, stderr: "" });
    for (const target of [
      ["late.example.test", 7000],
      ["192.0.2.11", 7001],
      ["2001:db8::1", 7002],
      ["a.deep.example.test", 7003],
    ])
      expect(await ping(...target)).toBe("ping");
    expect(await ping("other.example.test", 7003)).toMatch(/reset|not connected|Broken pipe/);
  });
});

describe("a credential goes only to its rule's host and port, over verified TLS", () => {
  test("not to another host or port, in clear text, or after a redirect", async () => {
    const { run, requests, secret } = await brokered(
      (request, response) =>
        request.url === "/away"
          ? response.writeHead(302, { location: "https://other.example.test/" }).end()
          : echo(request, response),
      {
        allow: ["other.example.test", "api.example.test:8443"],
        upstreams: ["api.example.test:8443"],
      },
    );
    await run.run(
      `curl -sL ${API}/away; curl -s -H "Authorization: Bearer $API_KEY" https://other.example.test/ ${API}:8443/`,
    );
    expect(requests.map(({ headers }) => [headers.host, headers.authorization?.includes(secret) ?? false])).toEqual([
      ["api.example.test", true],
      ["other.example.test", false],
      ["other.example.test", false],
      ["api.example.test:8443", false],
    ]);
    expect(await run.run("curl -s http://api.example.test:443/")).toMatch(/only over https/);
    expect(await run.run("curl -s http://api.example.test/")).toMatch(/not allowed/);
    expect(requests).toHaveLength(4);
  });

  test("not when CONNECT, SNI and Host disagree", async () => {
    const { run, requests } = await brokered(echo, { allow: ["other.example.test"] });
    const attempts = [
      `-H 'Host: other.example.test' ${API}/`,
      `-H 'Host: api.example.test:444' ${API}/`,
      "-k --connect-to other.example.test:443:api.example.test:443 -H 'Host: api.example.test' https://other.example.test/",
      `--request-target https://other.example.test/ ${API}/`,
      `${API}/`,
    ];
    expect(await run.run(attempts.map((attempt) => `${STATUS} ${attempt}`).join("\n"))).toBe("403\n403\n403\n400\n200");
    expect(requests).toHaveLength(1);
  });

  test("an untrusted, misnamed or unreachable upstream is a 502 that says why", async () => {
    const [untrusted, trusted] = [await mock(echo, "untrusted-"), await mock()];
    const rule = (host, port) => ({ ...RULE, host, upstream: `127.0.0.1:${port}` });
    const rules = [
      rule("bad.example.test", untrusted.port),
      rule("misnamed.test", trusted.port),
      rule("down.example.test", 1),
    ];
    const { run } = await brokered(echo, {
      rules,
      allow: ["tunnel.example.test"],
      upstreams: [["tunnel.example.test", 1]],
    });
    const answer = (host) => run.run(`curl -s -w '%{http_code}' https://${host}/`);
    expect(await answer("bad.example.test")).toMatch(/certificate is not trusted.*502$/s);
    expect(await answer("misnamed.test")).toMatch(/ALTNAME.*502$/s);
    expect(await answer("down.example.test")).toMatch(/refused the connection.*502$/s);
    expect(await answer("tunnel.example.test")).toMatch(/refused the connection.*502$/s);
    expect([untrusted.requests, trusted.requests]).toEqual([[], []]);
  });
});

test("the header is always set, keep_own spares a tool's token, and methods and paths narrow a rule", async () => {
  const rules = [
    { ...RULE, host: "own.example.test", keep_own: true },
    {
      host: "billing.example.test",
      header: "X-Key",
      value: "${API_KEY}",
      methods: ["get"],
      paths: ["/v1/invoices/**"],
    },
  ];
  const { run, requests, secret } = await brokered(echo, { rules });
  await run.run(`curl -s -H 'Authorization: Bearer theirs' -H 'authorization: again' ${API}/
    for value in short-lived $API_KEY; do curl -s -H "Authorization: Bearer $value" https://own.example.test/; done
    curl -s -u "user:$API_KEY" https://own.example.test/`);
  expect(requests.map(({ headers }) => headers.authorization)).toEqual(
    [secret, "short-lived", secret, secret].map((value) => `Bearer ${value}`),
  );
  expect(requests[0].rawHeaders.join()).not.toMatch(/theirs|again/);

  const paths = [
    "/v1/invoices/7?x=1",
    "/v1/users",
    "/v1/invoices/../users",
    "/v1/invoices/%2e%2e/users",
    "/v1/invoices/7 -X DELETE",
  ];
  expect(
    await run.run(paths.map((path) => `${STATUS} --path-as-is https://billing.example.test${path}`).join("\n")),
  ).toBe("200\n403\n403\n403\n403");
  expect(requests.slice(4)).toMatchObject([{ headers: { "x-key": secret } }]);
});

test("an allowed host is tunnelled untouched, with HTTP/2, and any other is refused with the way to allow it", async () => {
  const port = await serve(
    createSecureServer(certificate(), (request, response) => response.end(`http/${request.httpVersion} `)),
  );
  const plainPort = await serve(createHttpServer(echo));
  const box = new Box().policy({
    port,
    rules: [{ host: "plain.example.test:80", upstream: `127.0.0.1:${plainPort}` }],
  });
  const run = await box.start(["--allow", "*.deep.example.test", "--allow", "plain.example.test:80"]);
  for (const proxy of ["", "--noproxy '*'"]) {
    expect(await run.run(`curl -sv ${proxy} https://a.deep.example.test/ 2>&1 | grep -oE 'issuer: .*|http/2.0'`)).toBe(
      "issuer: CN=test-ca\nhttp/2.0",
    );
    expect(await run.run(`curl -s ${proxy} http://plain.example.test/x`)).toContain('"url":"/x"');
    expect(await run.run(`curl -s ${proxy} -w '%{http_code}' https://deep.example.test/`)).toMatch(
      new RegExp(`ags proxy allow deep.example.test ${run.name}\n403$`),
    );
  }
  expect(await run.run("getent hosts secret-data.attacker.test")).toMatch(/^127\./);
  await box.ags(["proxy", "allow", "deep.example.test", run.name]);
  expect(await run.run("curl -s https://deep.example.test/")).toBe("http/2.0");
  expect((await run.end()).stderr).toBe(
    "ags: hosts were refused; to allow them, add: --allow secret-data.attacker.test\n",
  );
});

test("the default hosts are read-only, and get no credential", async () => {
  const { port, requests } = await mock();
  const run = await new Box().policy({ port }).start();
  const attempts = {
    "-H 'Authorization: Bearer theirs' -b a=b https://api.github.com/repos/a/b": 200,
    "-I https://pypi.org/simple/": 200,
    "-d x https://github.com/a/b.git/git-upload-pack": 200,
    "-d x https://npm.example.test/-/npm/v1/security/advisories/bulk": 200,
    "-d x https://api.github.com/gists": 403,
    "-d x https://api.github.com/repos/a/b/-/npm/v1/security/x": 403,
    "-X GET -d x https://api.github.com/gists": 403,
    "-d x https://github.com/a/b.git/git-receive-pack": 403,
    "-X PUT -d x https://npm.example.test/package": 403,
    "https://proxy.golang.org/": 403,
    "https://api.anthropic.com/": 403,
  };
  expect(
    (
      await run.run(
        Object.keys(attempts)
          .map((attempt) => `${STATUS} ${attempt}`)
          .join("\n"),
      )
    )
      .split("\n")
      .map(Number),
  ).toEqual(Object.values(attempts));
  expect((await run.end()).stderr).toMatch(/to sign in to api.github.com instead, grant GH_TOKEN with -0/);
  expect(requests).toHaveLength(4);
  expect(JSON.stringify(requests)).not.toMatch(/theirs|a=b/);
});

test("a read-only host gets none of the agent's free text, and no large request", async () => {
  const received = [];
  const { port, requests } = await mock(async (request, response) => {
    received.push(0);
    request
      .on("error", () => {})
      .on("data", (chunk) => received.push(received.pop() + chunk.length))
      .on("end", () => response.end());
  });
  const box = new Box().policy({ port });
  const run = await box.start();
  const upload = "--data-binary @- https://github.com/a/b.git/git-upload-pack";
  const script = `${STATUS} -A leaked -H 'X-Note: leaked' -H 'Accept: text/html, a/leaked' -r 5- https://pypi.org/simple/
    ${STATUS} https://pypi.org/$(printf %05000d 0)
    head -c 5000000 /dev/zero | ${STATUS} ${upload}
    head -c 9000000 /dev/zero | ${STATUS} -H 'Transfer-Encoding: chunked' ${upload} >/dev/null
    head -c 3000 /dev/zero | ${STATUS} ${upload}`;
  expect(await run.run(script)).toBe("200\n403\n403\n200");
  await run.end();
  const { connection: _, ...headers } = requests[0].headers;
  expect(headers).toEqual({ host: "pypi.org", "user-agent": "ags", accept: "text/html", range: "bytes=5-" });
  expect([received.length, received[1] <= 4 * 2 ** 20, received[2]]).toEqual([3, true, 3000]);
  const log = box
    .sh("ags proxy log --json")
    .split("\n")
    .map((line) => JSON.parse(line));
  expect([log[0].sent > 50, log.at(-1).sent > 3000]).toEqual([true, true]);
});

test("a token in the query does not outrank a built-in rule", async () => {
  const { port, requests } = await mock();
  const token = canary("glpat-");
  const box = new Box().vault([item("V/gitlab", { GITLAB_TOKEN: token })]).policy({ port });
  await box.output(["-0", "V/gitlab"], "curl -s 'https://gitlab.com/api/v4/user?page=2&private_token=theirs'");
  expect(requests).toMatchObject([{ url: "/api/v4/user?page=2&", headers: { authorization: `Bearer ${token}` } }]);
});

test("the host's loopback is out of reach unless it was named, and the agent's own is not", async () => {
  const seen = [];
  const port = await serve(createHttpServer((request, response) => seen.push(request.url) && response.end("host")));
  const box = new Box();
  const run = await box.start();
  expect(await run.run(`curl -s --noproxy '' http://localhost:${port}/`)).toMatch(/not allowed/);
  expect(
    await run.run(
      `echo mine >index.html; python3 -m http.server ${port} &>/dev/null & curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:${port}; kill %1`,
    ),
  ).toBe("mine");
  expect(seen).toEqual([]);
  expect(await box.output(["--allow", `localhost:${port}`], `curl -s localhost:${port}`)).toBe("host");
});

test("each run has a CA of its own, which passes strict checks and whose key is on no disk", async () => {
  const { box, run } = await brokered();
  const verify = `openssl s_client -connect api.example.test:443 </dev/null 2>/dev/null >leaf.pem; openssl verify -x509_strict -purpose sslserver -CAfile $SSL_CERT_FILE leaf.pem`;
  expect(await run.run(verify)).toBe("leaf.pem: OK");
  const last = (bundle) => new X509Certificate(bundle.slice(bundle.lastIndexOf("-----BEGIN")));
  const [bundle, other] = [await run.run("cat $SSL_CERT_FILE"), await box.output([], "cat $SSL_CERT_FILE")];
  expect(last(bundle).subject).toBe(`CN=ags ${run.name}`);
  expect(last(bundle).publicKey.equals(last(other).publicKey)).toBe(false);
  expect(bundle).toContain(readFileSync("/etc/ssl/certs/ca-certificates.crt", "utf8").slice(0, 500));
  expect(
    sh(`grep -rlE 'BEGIN (CERT|.*PRIVATE)' ${box.env.XDG_RUNTIME_DIR}/ags/${run.name} | xargs grep -c PRIVATE || true`),
  ).toMatch(/^(.*\.pem:0\n?){2}$/);
});

test("the host's proxy is used upstream, with its login", async () => {
  const asked = [];
  const { port, requests } = await mock();
  const company = createHttpServer().on("connect", (request, socket) => {
    asked.push([request.url, request.headers["proxy-authorization"]]);
    const upstream = connect(
      port,
      "127.0.0.1",
      () => socket.write("HTTP/1.1 200 OK\r\n\r\n") && socket.pipe(upstream).pipe(socket),
    );
    upstream.on("error", () => {});
  });
  const secret = canary();
  const env = { HTTPS_PROXY: `http://me:p%40ss@127.0.0.1:${await serve(company)}`, API_KEY: secret };
  const box = new Box();
  // Documentation addresses, so that nothing is looked up. Only the proxy is ever dialled.
  box.write(
    `${box.config}/policy.json`,
    JSON.stringify({ allow: ["192.0.2.10:8443"], rules: [{ ...RULE, host: "192.0.2.10" }] }),
  );
  await box.output([], "curl -fsS https://192.0.2.10/ https://192.0.2.10:8443/", { env });
  expect(asked).toEqual(["192.0.2.10:443", "192.0.2.10:8443"].map((host) => [host, `Basic ${btoa("me:p@ss")}`]));
  expect(requests.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${secret}`, undefined]);
});

describe("grants", () => {
  test("later wins, and a direct winner turns its rule's host into a tunnel", async () => {
    const [first, second] = [canary("ghp_"), canary("ghp_")];
    const { port, requests } = await mock();
    const box = new Box()
      .vault([item("V/one", { GH_TOKEN: first }), item("V/two", { GH_TOKEN: second })])
      .policy({ port });
    const script = "echo $GH_TOKEN; curl -s -d x -H 'Authorization: mine' -o /dev/null https://api.github.com/";
    expect(await box.output(["-0", "V/one", "-1", "V/two"], script)).toBe(second);
    expect(await box.output(["-1", "V/one", "-0", "V/two", "-e", "GH_TOKEN=flag"], script)).toMatch(/agsPlaceholder/);
    expect(requests.map(({ headers }) => headers.authorization)).toEqual(["mine", `Bearer ${second}`]);
  });

  test("built-in rules serve GitLab and the providers, and a gateway takes the provider's place", async () => {
    const values = { GITLAB_TOKEN: canary("glpat-"), OPENAI_API_KEY: canary("sk-"), GEMINI_API_KEY: canary("AIza") };
    const { port, requests } = await mock();
    const box = new Box().vault([item("V/keys", values)]).policy({ port });
    await box.output(
      ["-0", "V/keys"],
      "curl -sf -H 'Private-Token: theirs' https://gitlab.com/api/v4/user https://gitlab.com/a/b.git/info/refs https://api.openai.com/ https://generativelanguage.googleapis.com/",
    );
    expect(
      requests.map(({ headers }) => headers["private-token"] ?? headers.authorization ?? headers["x-goog-api-key"]),
    ).toEqual([
      `Bearer ${values.GITLAB_TOKEN}`,
      `Basic ${btoa(`oauth2:${values.GITLAB_TOKEN}`)}`,
      `Bearer ${values.OPENAI_API_KEY}`,
      values.GEMINI_API_KEY,
    ]);

    const env = {
      ANTHROPIC_API_KEY: canary("sk-ant-api03-"),
      ANTHROPIC_BASE_URL: "https://gateway.example.test/v2",
      OPENAI_API_KEY: "not claude's",
    };
    const options = { agent: "probe", env };
    const rootBox = new Box(suite.root).policy({ port });
    rootBox.write(`${rootBox.config}/harnesses.d/probe.conf`, "agent = claude\ncommand = bash");
    expect(
      await rootBox.output(
        [],
        "curl -sf -o /dev/null $ANTHROPIC_BASE_URL -o /dev/null https://api.anthropic.com/; echo $OPENAI_API_KEY",
        options,
      ),
    ).toBe("");
    expect(requests.slice(4).map(({ headers }) => [headers.host, headers["x-api-key"]])).toEqual([
      ["gateway.example.test", env.ANTHROPIC_API_KEY],
      ["api.anthropic.com", undefined],
    ]);
    const clearText = { agent: "probe", env: { ...env, ANTHROPIC_BASE_URL: "http://gateway.example.test" } };
    expect(await rootBox.shell([], "true", clearText)).toMatchObject({
      status: 125,
      stderr: expect.stringMatching(/never brokered in clear text/),
    });
  });

  test("a -0 field with no rule fails the launch, naming the field and the ways out", async () => {
    const box = new Box().vault([item("V/mixed", { GH_TOKEN: canary(), STRIPE_KEY: canary() })]);
    expect(await box.shell(["-0", "V/mixed"], "touch started")).toMatchObject({
      status: 125,
      stderr: expect.stringMatching(/^ags: V\/mixed: the field STRIPE_KEY has no broker rule\n.*policy.json.*-1\n$/),
    });
    expect(box.has("started")).toBe(false);
  });

  test("a missing secret, or one with a line break, stops the launch with the rule's place", async () => {
    const box = new Box();
    const file = box.write(`${box.directory}/rules.json`, JSON.stringify({ rules: [RULE] }, null, 2));
    expect((await box.shell(["--policy", file], "true")).stderr).toMatch(`${file}:3:5: the secret API_KEY is missing`);
    const { status, stderr } = await box.shell(["--policy", file], "true", {
      env: { API_KEY: "first-half\r\nX-Evil: 1" },
    });
    expect([status, stderr]).toEqual([
      125,
      expect.stringMatching(`${file}:3:5: the value of API_KEY holds a line break`),
    ]);
    expect(stderr).not.toContain("first-half");
  });
});

test("--lockdown leaves the provider, its brokered key and a throwaway copy of the home", async () => {
  const { port, requests } = await mock();
  const box = new Box(suite.root).policy({ port, allow: ["docs.example.test"], rules: [RULE] });
  box.write(`${box.config}/manifests/m`, "EXTRA=granted");
  box.write(
    `${box.config}/harnesses.d/claude.conf`,
    "command = bash\nmanifest = m\nnetwork = open\nallow = more.example.test\nkeep = KEPT",
  );
  const options = { agent: "claude", env: { ANTHROPIC_API_KEY: canary(), API_KEY: canary(), KEPT: "kept" } };
  await box.output(["--network", "closed", "--home", "kept"], "echo stored >~/.claude/note", options);

  const run = await box.start(["--lockdown", "--home", "kept"], options);
  expect(
    await run.run(
      "echo $EXTRA$API_KEY$KEPT; cat ~/.claude/note; echo changed | tee ~/.claude/note /ags/state-to-copy/.claude/note 2>&1 | grep -o Read-only",
    ),
  ).toBe("stored\nRead-only");
  const hosts = [
    "api.anthropic.com",
    "docs.example.test",
    "more.example.test",
    "api.example.test",
    "github.com",
    "claude.ai",
  ];
  expect(await run.run(hosts.map((host) => `${STATUS} https://${host}/`).join("\n"))).toBe(
    "200\n403\n403\n403\n403\n403",
  );
  expect(requests).toMatchObject([{ headers: { "x-api-key": options.env.ANTHROPIC_API_KEY } }]);
  expect(await box.ags(["proxy", "allow", "docs.example.test"])).toMatchObject({
    status: 125,
    stderr: expect.stringMatching(/lockdown/),
  });
  await run.end();
  expect(await box.output(["--network", "closed", "--home", "kept"], "cat ~/.claude/note", options)).toBe("stored");
});

describe("faults from the container cost one connection", () => {
  test("malformed HTTP, TLS and DNS, smuggled lengths, oversized headers and a flood", async () => {
    const { box, run, requests } = await brokered();
    box.write("faults.py", readFileSync(`${import.meta.dirname}/support/faults.py`));
    expect(JSON.parse(await run.run("python3 faults.py"))).toEqual({
      garbage: "400",
      "two lengths": "400",
      "length and chunks": "400",
      "odd coding": "400",
      "huge header": "431",
      "bad connect": "400",
      "bad tls": "closed",
      "flood is capped": true,
    });
    expect(requests).toEqual([]);
    await expect.poll(() => run.run(`${STATUS} ${API}/; ${STATUS} --noproxy '*' ${API}/`)).toBe("200\n200");
  });

  test("a client that never finishes its handshake or its headers is dropped", async () => {
    const { run } = await brokered();
    const script = `exec 3<>/dev/tcp/api.example.test/443 4<>/dev/tcp/127.77.0.1/19770; printf 'GET http://x/ HTTP/1.1\\r\\n' >&4
      ${STATUS} ${API}/; timeout 45 cat <&3 >/dev/null; echo $?; timeout 5 head -c 12 <&4`;
    expect(await run.run(script)).toMatch(/^200\n(.*reset.*\n1|0)\nHTTP\/1.1 408$/);
  });

  test("if the broker dies, the network stays closed and the user is told", async () => {
    const { run, requests } = await brokered();
    process.kill(run.helper("broker"), "SIGKILL");
    await expect.poll(() => run.output("stderr")).toMatch(/the broker has stopped/);
    expect(await run.run(`${STATUS} ${API}/; ${STATUS} --noproxy '*' ${API}/`)).toBe("000\n000");
    expect([requests, (await run.end()).status]).toEqual([[], 0]);
  });
});
