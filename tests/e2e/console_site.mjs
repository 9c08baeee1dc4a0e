// A scratch gate, agents that call it, and Chromium, for the console's tests and screenshots.
import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const HERE = new URL(".", import.meta.url).pathname;
export const BINARY = resolve(process.env.LEASTWISE_BIN ?? join(HERE, "../../target/debug/leastwise"));

const FILES = join(HERE, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");

export const POLICY = `builtin = ["read_file", "write_file", "run_shell", "send_email"]

[approvals]
wait = "0s"

[allow]
files = ["."]
run   = ["@readers", "git status"]
email = ["*@acme.example"]

[ask]
run   = ["rm"]
email = ["*@customer.example"]
write = ["src"]

[deny]
files = ["**/.env*"]

[tools.send_email]
undo = false

[servers.files]
command = ["node", ${JSON.stringify(FILES)}, "."]
pack    = "filesystem"
prefix  = "fs_"
tools.edit_file.undo     = "git restore src"
tools.move_file.confirm  = true
tools.move_file.approver = "files:approve"
`;

export function launch() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const found = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? found.find(existsSync);
  if (!executablePath) throw new Error("needs Chromium on the path, or named by CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

export class Site {
  top = realpathSync(mkdtempSync(join(tmpdir(), "console-")));
  root = join(this.top, "app");
  env = { PATH: process.env.PATH, HOME: this.top, LEASTWISE_STATE: join(this.top, "state") };
  children = [];

  constructor(policy = POLICY) {
    mkdirSync(join(this.root, "src"), { recursive: true });
    this.write("notes.txt", "hello\n");
    this.write("leastwise.toml", policy);
  }

  write(name, text) {
    writeFileSync(join(this.root, name), text);
  }

  run(args, input) {
    return execFileSync(BINARY, args, { cwd: this.root, env: this.env, input, encoding: "utf8" }).trim();
  }

  // Gives the first address that the program prints.
  async start(program, ...args) {
    const child = spawn(program, args, { cwd: this.root, env: this.env, stdio: ["ignore", "pipe", "inherit"] });
    this.children.push(child);
    for await (const line of createInterface(child.stdout)) {
      if (line.includes("http://127.0.0.1:")) return line.split(" ").at(-1);
    }
    throw new Error(`${program} printed no address`);
  }

  async serve() {
    this.url = await this.start(BINARY, "serve", "--listen", "127.0.0.1:0");
    return this;
  }

  link(flags = "") {
    return this.run(["console", "--url", this.url, ...flags.split(" ").filter(Boolean)]);
  }

  // Calls a tool as an agent of `user`, and gives the text of the answer.
  async call(name, args, user = "ana") {
    this.tokens ??= {};
    this.tokens[user] ??= this.run(["token", "--user", user, "--tenant", "acme", "--agent", "helper"]);
    const response = await fetch(`${this.url}/mcp`, {
      method: "POST",
      headers: { Authorization: `Bearer ${this.tokens[user]}`, "Content-Type": "application/json", Accept: "application/json" },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: args } }),
    });
    const answer = await response.json();
    return answer.result?.content[0].text ?? JSON.stringify(answer);
  }

  async close() {
    const running = this.children.filter((child) => child.exitCode === null && !child.signalCode);
    await Promise.all(running.map((child) => new Promise((done) => child.once("exit", done).kill("SIGKILL"))));
    rmSync(this.top, { recursive: true, force: true });
  }
}
