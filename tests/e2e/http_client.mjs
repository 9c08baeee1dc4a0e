// Drives one official TypeScript client over HTTP. Reads {client, url, token, calls} on standard
// input, accepts every form, and prints what it saw.
import { json } from "node:stream/consumers";

const { client: kind, url, token, calls } = await json(process.stdin);
const old = kind === "typescript-1";
const sdk = (path) => import(old ? `@modelcontextprotocol/sdk/${path}.js` : "@modelcontextprotocol/client");
const { Client } = await sdk("client/index");
const { StreamableHTTPClientTransport } = await sdk("client/streamableHttp");

const options = { capabilities: { elicitation: { form: {} } } };
if (kind === "typescript-2-modern") options.versionNegotiation = { mode: "auto" };
const client = new Client({ name: "e2e", version: "0" }, options);
const elicit = old ? (await sdk("types")).ElicitRequestSchema : "elicitation/create";
client.setRequestHandler(elicit, ({ params }) => {
  const [field] = Object.keys(params.requestedSchema.properties);
  return { action: "accept", content: { [field]: `my ${field}` } };
});

const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const [texts, progress] = [[], []];
const watching = { onprogress: (report) => progress.push(report.progress) };
for (const [name, args] of calls) {
  const result = await client.callTool({ name, arguments: args }, ...(old ? [undefined, watching] : [watching]));
  texts.push(result.content[0].text);
}
const modern = client.getProtocolEra?.() === "modern";
await client.close();
console.log(JSON.stringify({ modern, tools, texts, progress }));
