// A legacy server on the official TypeScript SDK, with sessions. Prints its port.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const sessions = new Map();
const say = (text) => ({ content: [{ type: "text", text }] });

async function open() {
  const server = new McpServer({ name: "far", version: "1" });
  const inputSchema = { region: z.string(), count: z.number().int(), mail: z.email().optional() };
  server.registerTool("repeat", { inputSchema }, ({ region, count }) => say(region.repeat(count)));
  server.registerTool("revision", {}, ({ requestInfo }) => {
    // The next call finds its session gone, as after a restart.
    sessions.clear();
    return say(requestInfo.headers["mcp-protocol-version"]);
  });
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    enableJsonResponse: process.argv[2] === "json",
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await server.connect(transport);
  return transport;
}

const listener = createServer(async (request, response) => {
  const id = request.headers["mcp-session-id"];
  const transport = id ? sessions.get(id) : await open();
  if (transport) await transport.handleRequest(request, response);
  else response.writeHead(404).end();
});
listener.listen(0, "127.0.0.1", () => console.log(listener.address().port));
