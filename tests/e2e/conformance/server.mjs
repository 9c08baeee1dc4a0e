// The server that the conformance suite tests, alone and behind the gate. It speaks the one
// revision that its argument names, over HTTP on loopback, and prints its URL.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { TEMPLATE, prompts, properties, read, resources, tools } from "./features.mjs";

const revision = process.argv[2];
const modern = revision >= "2026";
const KEY = "io.modelcontextprotocol/";
const info = { name: "fixture", version: "1" };
const listChanged = true;
const capabilities = {
  tools: { listChanged },
  prompts: { listChanged },
  resources: { subscribe: !modern },
  logging: {},
  completions: {},
};
const NEEDS = { "elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots" };
const STATUS = { "-32601": 404, "-32020": 400, "-32021": 400, "-32022": 400 };

const sessions = new Map();
const questions = new Map();
/** For each `requestState` given out, the answers of the rounds before it. */
const states = new Map();
const listeners = new Set();

const fault = (code, message, data, status) => ({ error: { code, message, data }, status });
const cached = (result) => (modern ? { ...result, ttlMs: 0, cacheScope: "private" } : result);
const described = (table, more) =>
  Object.keys(table).map((name) => ({ name, description: name, ...more(name) }));
const schema = (name) => ({ inputSchema: { type: "object", properties: properties[name] ?? {} } });
const run = (table) => (c) => {
  if (!Object.hasOwn(table, c.params.name)) throw fault(-32602, "unknown name");
  return table[c.params.name](c);
};

const methods = {
  "tools/list": () => cached({ tools: described(tools, schema) }),
  "tools/call": run(tools),
  "prompts/list": () => cached({ prompts: described(prompts, () => ({})) }),
  "prompts/get": run(prompts),
  "resources/list": () => cached({ resources: described(resources, (uri) => ({ uri })) }),
  "resources/templates/list": () => cached({ resourceTemplates: [{ name: "data", uriTemplate: TEMPLATE }] }),
  "resources/read": ({ params: { uri } }) => {
    if (!read(uri)) throw fault(modern ? -32602 : -32002, "Resource not found", { uri });
    return cached({ contents: [{ uri, ...read(uri) }] });
  },
  "completion/complete": () => ({ completion: { values: ["paris", "park"] } }),
};
const modernMethods = {
  "server/discover": () =>
    cached({ supportedVersions: [revision], capabilities, _meta: { [`${KEY}serverInfo`]: info } }),
  "subscriptions/listen": ({ id, params: { notifications }, send, response }) => {
    const _meta = { [`${KEY}subscriptionId`]: id };
    send({ method: "notifications/subscriptions/acknowledged", params: { _meta, notifications } });
    const listener = (feature) =>
      notifications[`${feature}ListChanged`] &&
      send({ method: `notifications/${feature}/list_changed`, params: { _meta } });
    listeners.add(listener);
    response.on("close", () => listeners.delete(listener));
    return new Promise(() => {});
  },
};
const legacyMethods = {
  initialize: ({ params, response }) => {
    const id = randomUUID();
    sessions.set(id, params.capabilities);
    response.setHeader("mcp-session-id", id);
    return { protocolVersion: revision, capabilities, serverInfo: info };
  },
  ping: () => ({}),
  "logging/setLevel": () => ({}),
  "resources/subscribe": () => ({}),
  "resources/unsubscribe": () => ({}),
};
Object.assign(methods, modern ? modernMethods : legacyMethods);

function decoded(header) {
  const encoded = header?.match(/^=\?base64\?(.*)\?=$/)?.[1];
  const bytes = Buffer.from(encoded ?? "", "base64");
  return encoded === undefined ? header : bytes.toString("base64") === encoded && bytes.toString();
}

function checkEnvelope({ method, params }, headers) {
  const [requested, declared] = ["protocolVersion", "clientCapabilities"].map((key) => params?._meta?.[KEY + key]);
  if (!requested || !declared) throw fault(-32602, "incomplete _meta", undefined, 400);
  const named = ["tools/call", "prompts/get", "resources/read"].includes(method);
  if (
    headers["mcp-protocol-version"] !== requested ||
    headers["mcp-method"] !== method ||
    (named && headers["mcp-name"] !== (params.name ?? params.uri)) ||
    decoded(headers["mcp-param-region"]) !== params.arguments?.region
  ) {
    throw fault(-32020, "header mismatch");
  }
  if (requested !== revision) throw fault(-32022, "unsupported", { supported: [revision], requested });
}

function contextOf({ id, params = {} }, headers, response) {
  const meta = params._meta ?? {};
  const capabilities = modern ? meta[`${KEY}clientCapabilities`] : sessions.get(headers["mcp-session-id"]);
  const send = (message) => {
    if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
    response.write(`data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`);
  };
  if (params.requestState && !states.has(params.requestState)) throw fault(-32602, "unknown state");
  const known = { ...params.inputResponses, ...states.get(params.requestState) };

  async function ask(requests) {
    const answers = {};
    for (const [key, request] of Object.entries(requests)) {
      const needed = NEEDS[request.method];
      if (!capabilities?.[needed]) throw fault(-32021, `needs ${needed}`, { requiredCapabilities: { [needed]: {} } });
      const id = randomUUID();
      if (!modern) send({ id, ...request });
      answers[key] = modern ? known[key] : await new Promise((settle) => questions.set(id, settle));
    }
    if (Object.values(answers).every((answer) => typeof answer === "object")) return answers;
    if (!modern) throw fault(-32603, "the client did not answer");
    const requestState = randomUUID();
    states.set(requestState, Object.fromEntries(Object.entries(known).filter(([key]) => !(key in requests))));
    throw { result: { resultType: "input_required", inputRequests: requests, requestState } };
  }
  const { progressToken } = meta;
  return {
    ...{ id, params, args: params.arguments ?? {}, capabilities, response, send, ask },
    announce: (feature) => listeners.forEach((listener) => listener(feature)),
    progress: (progress, total) =>
      progressToken !== undefined && send({ method: "notifications/progress", params: { progressToken, progress, total } }),
    log: (data) =>
      (!modern || meta[`${KEY}logLevel`]) && send({ method: "notifications/message", params: { level: "info", data } }),
  };
}

async function answer(message, headers, response) {
  try {
    if (modern) checkEnvelope(message, headers);
    if (!Object.hasOwn(methods, message.method)) throw fault(-32601, "no such method");
    const result = await methods[message.method](contextOf(message, headers, response));
    return { result: modern ? { resultType: "complete", ...result } : result };
  } catch (thrown) {
    if (thrown instanceof Error) throw thrown;
    return thrown;
  }
}

const server = createServer(async (request, response) => {
  const { host, origin = "http://localhost" } = request.headers;
  const isLocal = (url) => ["localhost", "127.0.0.1"].includes(new URL(url).hostname);
  if (!isLocal(`http://${host}`) || !isLocal(origin)) return response.writeHead(403).end();
  if (request.method !== "POST") return response.writeHead(405).end();
  const message = await json(request);
  if (!message.method) questions.get(message.id)?.(message.result);
  if (!message.method || message.id === undefined) return response.writeHead(202).end();

  const { status, ...reply } = await answer(message, request.headers, response);
  const body = JSON.stringify({ jsonrpc: "2.0", id: message.id, ...reply });
  if (response.headersSent) return response.end(`data: ${body}\n\n`);
  const code = status ?? ((modern && STATUS[reply.error?.code]) || 200);
  response.writeHead(code, { "content-type": "application/json" }).end(body);
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
