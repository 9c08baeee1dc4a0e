// Drives one official TypeScript client through calls that need approval. Reads {client, binary,
// env, url, token, steps} on standard input; test_approvals.py says what a step holds.
import { execFileSync } from "node:child_process";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

const { client: kind, binary, env, url, token, steps } = await json(process.stdin);
const old = kind === "typescript-1";
const sdk = (path, newer = "") =>
  import(old ? `@modelcontextprotocol/sdk/${path}.js` : `@modelcontextprotocol/client${newer}`);
const { Client } = await sdk("client/index");
const { StdioClientTransport } = await sdk("client/stdio", "/stdio");
const { StreamableHTTPClientTransport } = await sdk("client/streamableHttp");

function approve() {
  const { id } = JSON.parse(execFileSync(binary, ["approvals", "--json"]));
  execFileSync(binary, ["approve", id]);
}

const options = { capabilities: { elicitation: { form: {}, url: {} } } };
if (kind === "typescript-2-modern") options.versionNegotiation = { mode: "auto" };
const client = new Client({ name: "e2e", version: "0" }, options);
const [asked, texts] = [[], []];
let step;
client.setRequestHandler(old ? (await sdk("types")).ElicitRequestSchema : "elicitation/create", ({ params }) => {
  asked.push(params.url ?? params.message);
  if (step.approve === "when asked") approve();
  return step.answer;
});

const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(
  url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit })
    : new StdioClientTransport({ command: binary, args: ["mcp"], env }),
);
for (step of steps) {
  // The client is still sending its cancellation.
  if (step.approve === "before") await setTimeout(500).then(approve);
  const call = { name: "write_file", arguments: { path: step.path, content: "new" } };
  const settings = { timeout: (step.timeout ?? 60) * 1000, onprogress: () => {} };
  try {
    texts.push((await client.callTool(call, ...(old ? [undefined, settings] : [settings]))).content[0].text);
  } catch (error) {
    texts.push(error.message);
  }
}
const modern = client.getProtocolEra?.() === "modern";
await client.close();
console.log(JSON.stringify({ modern, asked, texts }));
