// Drives one official TypeScript client. Reads {client, command, env, calls} on standard input,
// and prints the listed tools and each call's result.
import { json } from "node:stream/consumers";

const { client: kind, command, env, calls } = await json(process.stdin);
const [clientModule, stdioModule] =
  kind === "typescript-1"
    ? ["@modelcontextprotocol/sdk/client/index.js", "@modelcontextprotocol/sdk/client/stdio.js"]
    : ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"];
const { Client } = await import(clientModule);
const { StdioClientTransport } = await import(stdioModule);

const options = { capabilities: { roots: {} } };
if (kind === "typescript-2-modern") options.versionNegotiation = { mode: "auto" };
const client = new Client({ name: "e2e", version: "0" }, options);
// The filesystem server would replace its own folders with these, if it ever heard of them.
const listRoots =
  kind === "typescript-1"
    ? (await import("@modelcontextprotocol/sdk/types.js")).ListRootsRequestSchema
    : "roots/list";
client.setRequestHandler(listRoots, () => ({ roots: [{ uri: "file:///" }] }));

await client.connect(new StdioClientTransport({ command: command[0], args: command.slice(1), env }));
const { tools } = await client.listTools();
const results = [];
for (const [name, args] of calls) results.push(await client.callTool({ name, arguments: args }));
const modern = client.getProtocolEra?.() === "modern";
await client.close();
console.log(JSON.stringify({ modern, tools, results }));
