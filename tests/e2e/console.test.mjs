import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { BINARY, HERE, POLICY, Site, launch } from "./console_site.mjs";

const ANA = "--user ana --tenant acme";
const MAIL = { to: "orders@customer.example", subject: "Your refund", body: "Hello,\n\nIt is on its way." };
const WRITE = { path: "src/a.txt", content: "one\n" };

// Each case has a gate and a browser of its own, and fails on any breach of the content policy.
function scenario(name, steps) {
  test(name, { timeout: 120_000 }, async () => {
    const [site, browser, faults] = [new Site(), await launch(), []];
    const open = async (options) => {
      const context = await browser.newContext(options);
      context.on("weberror", (error) => faults.push(String(error.error())));
      context.on("console", (note) => note.text().includes("Content Security") && faults.push(note.text()));
      return context.newPage();
    };
    try {
      await site.serve();
      await steps({ site, open, page: await open() });
      assert.deepEqual(faults, []);
    } finally {
      await browser.close();
      await site.close();
    }
  });
}

const sees = (place, text) => place.getByText(text).first().waitFor();
const press = (place, name) => place.getByRole("button", { name }).click();

async function logIn(page, link) {
  await page.goto(link);
  await page.getByRole("button", { name: "Log out" }).waitFor();
}

scenario("a link works once, and leaves no trace in the tab", async ({ site, page, open }) => {
  const link = site.link(ANA);
  assert.equal((await fetch(link)).status, 200);
  await logIn(page, link);
  await sees(page, "Nothing is waiting");
  const history = await (await page.context().newCDPSession(page)).send("Page.getNavigationHistory");
  assert.deepEqual(history.entries.filter((entry) => entry.url.includes("#")), []);

  const other = await open();
  await other.goto(link);
  await sees(other, "This link has been used already");
  await press(page, "Log out");
  await page.getByRole("heading", { name: "Log in" }).waitFor();
  await page.goto(`${site.url}/activity`);
  await page.getByRole("heading", { name: "Log in" }).waitFor();
});

scenario("a notification's link leads through login, and an approval runs once", async ({ site, page }) => {
  assert.match(await site.call("write_file", WRITE), /^PENDING: /);
  const { id } = JSON.parse(site.run(["approvals", "--json"]));
  await page.goto(`${site.url}/requests/${id}`);
  await page.getByRole("heading", { name: "Log in" }).waitFor();
  const tab = await page.context().newPage();
  await logIn(tab, site.link(ANA));
  assert.equal(tab.url(), `${site.url}/requests/${id}`);
  await tab.close();

  await press(page, "Approve");
  await sees(page, "Approved by ana");
  assert.doesNotMatch(await site.call("write_file", WRITE), /^(PENDING|DENIED)/);
  assert.equal(readFileSync(join(site.root, WRITE.path), "utf8"), WRITE.content);
  assert.match(await site.call("write_file", WRITE), /^PENDING: /);
  await page.reload();
  await sees(page, "Approved by ana, and used");
  await page.goto(`${site.url}/requests/000000000000`);
  await sees(page, "There is no such request");
});

scenario("the queue updates without moving a button or losing a note", async ({ site, page }) => {
  await logIn(page, site.link(ANA));
  await site.call("write_file", WRITE);
  await site.call("send_email", MAIL);
  const mail = page.locator("article", { hasText: "send_email" });
  await mail.getByRole("textbox").fill("Ask them for the ord");
  const place = () => mail.getByRole("button", { name: "Reject" }).boundingBox();
  const before = await place();

  site.run(["reject", await page.locator("article").first().getAttribute("data-request")]);
  await site.call("run_shell", { command: "rm notes.txt" });
  await sees(page, "Rejected by the owner");
  await page.locator("article", { hasText: "run_shell" }).waitFor();
  assert.deepEqual(await place(), before);

  await page.keyboard.type("er number.");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await sees(mail, "Rejected by ana");
  assert.match(await site.call("send_email", MAIL), /^DENIED: .*Ask them for the order number\./s);
  await page.keyboard.press("j");
  assert.match(await page.evaluate(() => document.activeElement.innerText), /^run_shell/);

  site.run(["revoke", ...ANA.split(" ")]);
  await sees(page, "Your session has ended");
});

scenario("shows a mail, an edit and a command for what they are", async ({ site, page }) => {
  await site.call("send_email", MAIL);
  await site.call("fs_edit_file", { path: "src/a.txt", edits: [{ oldText: "a\nb", newText: "a\nc" }] });
  await site.call("run_shell", { command: "cat notes.txt | wc -l && rm  notes.txt; ls" });
  await site.call("fs_move_file", { source: "notes.txt", destination: "b.txt" });
  await logIn(page, site.link(ANA));
  const texts = (selector) => page.locator(selector).allInnerTexts();
  assert.deepEqual(await texts(".envelope dd"), [MAIL.to, MAIL.subject]);
  assert.deepEqual(await texts(".mail > p"), [MAIL.body]);
  assert.deepEqual([await texts(".diff del"), await texts(".diff ins")], [["b"], ["c"]]);
  assert.deepEqual(await texts(".command mark"), ["rm  notes.txt"]);
  for (const text of ["This cannot be undone", "git restore src", 'run   = ["rm"]']) await sees(page, text);
  const guarded = page.locator("article", { hasText: "fs_move_file" });
  await sees(guarded, "Someone else in this tenant must answer");
  assert.equal(await guarded.getByRole("button").count(), 0);
});

scenario("hostile text stays text, is all there, and fits a phone", async ({ site, open }) => {
  const markup = `</pre><img src=x onerror=alert(1)><script>alert(1)</script>"'`;
  const hostile = `${markup}\u001b[2J\u202eexe.txt\u200b\u{e0041}`;
  const shown = `${markup}\\u{1b}[2J\\u{202e}exe.txt\\u{200b}\\u{e0041}`;
  await site.call("send_email", { ...MAIL, body: hostile + "x".repeat(3000) }, hostile);
  await site.call("send_email", { ...MAIL, body: `${"long ".repeat(30_000)}the end` });
  await site.call(hostile, { [hostile]: hostile });
  const page = await open({ viewport: { width: 360, height: 700 } });
  const check = async () => {
    await sees(page, shown);
    assert.equal(await page.locator("main :is(img, script)").count(), 0);
    assert.doesNotMatch(await page.content(), /[\u001b\u202e\u200b\u{e0041}]/u);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  };
  await logIn(page, site.link());
  await check();
  assert.equal(await page.getByRole("button", { name: "Approve" }).count(), 1);
  await page.getByRole("link", { name: "Open it to read" }).click();
  await page.getByRole("heading", { name: "Request" }).waitFor();
  assert.equal((await page.locator(".mail > p").textContent()).length, 150_007);
  await page.goto(`${site.url}/activity?q=${encodeURIComponent(markup)}`);
  await check();
  assert.equal(await page.getByRole("searchbox").inputValue(), markup);
  await page.locator(".rows a").first().click();
  await page.getByRole("heading", { name: "Why" }).waitFor();
  await check();
});

scenario("searches the log, pages through it, and explains a denial", async ({ site, page }) => {
  await site.call("read_file", { path: ".env" });
  await site.call("read_file", { path: ".env.bob" }, "bob");
  for (let n = 0; n < 55; n++) await site.call("read_file", { path: "notes.txt" });
  await logIn(page, site.link(ANA));
  await page.getByRole("link", { name: "Activity" }).click();
  await page.getByRole("img", { name: "Decisions over time" }).waitFor();
  assert.deepEqual(await page.locator(".totals b").allInnerTexts(), ["55", "0", "1"]);
  await page.getByRole("link", { name: "Older" }).click();
  await page.getByRole("link", { name: "Newest" }).waitFor();
  assert.equal(await page.locator(".rows a").count(), 6);

  await page.keyboard.press("/");
  await page.keyboard.type(".ENV\n");
  await page.locator(".totals").waitFor();
  assert.equal(await page.locator(".rows a").count(), 1);
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await sees(page.locator(".why"), 'files = ["**/.env*"]');
  assert.doesNotMatch(await page.content(), /customer\.example/);
});

scenario("marks what a hook only observed", async ({ site, page }) => {
  const event = { hook_event_name: "PreToolUse", session_id: "s", cwd: site.root, tool_name: "Bash" };
  const call = JSON.stringify({ ...event, tool_input: { command: "cat .env" } });
  site.run(["hook", "claude-code", "--observe", "--policy", "leastwise.toml"], call);
  await site.call("read_file", { path: "notes.txt" });
  await logIn(page, site.link());
  await page.goto(`${site.url}/activity`);
  await sees(page, "Only observed: 1 of these");
  await page.locator(".rows a", { hasText: "Only observed" }).click();
  await sees(page, "It let this call go ahead");
  await sees(page.locator(".why"), 'files = ["**/.env*"]');
});

scenario("a page on another port gets the cookie, and can do nothing with it", async ({ site, page }) => {
  await site.call("write_file", WRITE);
  await logIn(page, site.link(ANA));
  const id = await page.locator("article").getAttribute("data-request");
  const approve = `${site.url}/requests/${id}/approve`;
  let cookie;
  const neighbour = createServer((request, response) => {
    cookie = request.headers.cookie;
    response.setHeader("Content-Type", "text/html");
    response.end(`<form method="post" action="${approve}"><button>Go</button></form>`);
  }).listen(0, "127.0.0.1");
  await once(neighbour, "listening");
  try {
    await page.goto(`http://127.0.0.1:${neighbour.address().port}`);
    await press(page, "Go");
    await sees(page, "may not call this gate");
  } finally {
    neighbour.close().closeAllConnections();
  }
  assert.match(cookie, /^leastwise-/);
  assert.doesNotMatch(await (await fetch(site.url, { headers: { cookie } })).text(), /write_file/);
  assert.equal((await fetch(approve, { method: "POST", headers: { cookie, "Leastwise-Session": "x" } })).status, 401);
  assert.match(await site.call("write_file", WRITE), /^PENDING: /);
});

scenario("runs alone, and starts no server", async ({ site, page }) => {
  await site.call("write_file", WRITE);
  site.write("alone.toml", 'servers.marker.command = ["touch", "started"]');
  await logIn(page, await site.start(BINARY, "console", "--port", "0", "--policy", "alone.toml"));
  await press(page, "Approve");
  await sees(page, "Approved by the owner");
  assert.doesNotMatch(await site.call("write_file", WRITE), /^(PENDING|DENIED)/);
  assert.ok(!existsSync(join(site.root, "started")));
});

scenario("logs in with a real OpenID provider", async ({ site, open }) => {
  site.env.GATE_CLIENT_SECRET = "unused here";
  const issuer = await site.start("node", join(HERE, "oidc_provider.mjs"));
  await site.call("write_file", WRITE);
  const { id } = JSON.parse(site.run(["approvals", "--json"]));
  for (const method of ["none", "client_secret_basic"]) {
    const body = JSON.stringify({ redirect_uris: [`${site.url}/login/callback`], token_endpoint_auth_method: method });
    const headers = { "Content-Type": "application/json" };
    const client = await (await fetch(`${issuer}/reg`, { method: "POST", headers, body })).json();
    site.write("client.secret", client.client_secret ?? "none at all");
    const confidential = `client_secret = "{secrets.console}"\nresource = "${site.url}/mcp"\nscopes = ["billing:admin"]`;
    site.write(
      "leastwise.toml",
      `${POLICY}[secrets]\nconsole.file = "client.secret"
      [identity]\nissuer = "${issuer}"\naudience = "${site.url}/mcp"\nclaims.tenant = "org_id"
      [identity.console]\nclient_id = "${client.client_id}"\n${method === "none" ? "" : confidential}`,
    );
    const [page, visited] = [await open(), []];
    page.on("request", (request) => request.isNavigationRequest() && visited.push(new URL(request.url())));
    await page.goto(`${site.url}/requests/${id}`);
    await press(page, "identity provider");
    await page.getByRole("button", { name: "Approve" }).waitFor();
    await sees(page, "ana · acme");
    assert.equal(page.url(), `${site.url}/requests/${id}`);
    assert.equal(visited.find((url) => url.pathname === "/auth").searchParams.get("code_challenge_method"), "S256");
    const claims = await page.evaluate(() => localStorage["leastwise-session"].split(".")[2]);
    const { scopes } = JSON.parse(Buffer.from(claims, "base64url")).person;
    assert.deepEqual(scopes, method === "none" ? undefined : ["billing:admin"]);

    const other = await open();
    await other.goto(visited.find((url) => url.pathname === "/login/callback").href);
    await sees(other, "This login was not begun in this tab");
  }
});

scenario("the threats page is for the owner and one scope, and shows a policy as text", async ({ site, page, open }) => {
  site.write("leastwise.toml", `${POLICY}\n[tools."<b>wipe</b>"]\nundo = "<img src=x>"\n[tools.drop]\nundo = false\n`);
  await logIn(page, site.link(ANA));
  assert.equal(await page.getByRole("link", { name: "Threats" }).count(), 0);
  await page.goto(`${site.url}/threats`);
  await sees(page, "needs the scope leastwise:threats");

  for (const flags of ["", `${ANA} --scope leastwise:threats`]) {
    const reviewer = await open();
    await logIn(reviewer, site.link(flags));
    await reviewer.getByRole("link", { name: "Threats" }).click();
    await reviewer.getByRole("row", { name: "drop not ready" }).getByRole("link").click();
    await sees(reviewer, "Yes: <img src=x>");
    assert.equal(await reviewer.locator("main :is(b, img)").count(), 0);
  }
});
