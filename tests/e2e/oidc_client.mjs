// An official TypeScript client that is given only a URL, and logs in when it is challenged.
// Arguments: the client, the URL and a tool. Prints its token, the tools and the call's result.
const [kind, url, tool] = process.argv.slice(2);
const modules =
  kind === "typescript-1"
    ? ["index", "streamableHttp", "auth"].map((name) => `@modelcontextprotocol/sdk/client/${name}.js`)
    : ["@modelcontextprotocol/client"];
const { Client, StreamableHTTPClientTransport, UnauthorizedError } = Object.assign(
  {},
  ...(await Promise.all(modules.map((name) => import(name)))),
);

// Nothing listens here: the browser below stops when it is sent this way.
const redirectUrl = "http://127.0.0.1/callback";

async function browse(address) {
  const cookies = new Map();
  while (!address.href.startsWith(redirectUrl)) {
    const cookie = [...cookies].map((pair) => pair.join("=")).join("; ");
    const response = await fetch(address, { redirect: "manual", headers: { cookie } });
    for (const line of response.headers.getSetCookie()) cookies.set(...line.split(";")[0].split("="));
    if (!response.headers.has("location")) throw new Error(await response.text());
    address = new URL(response.headers.get("location"), address);
  }
  if (!address.searchParams.has("code")) throw new Error(address.search);
  return address.searchParams;
}

const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => (kept.discovery = discovery),
  redirectToAuthorization: async (address) => (kept.callback = await browse(address)),
};

// A 401 or a 403 sends the user to log in, after which the client starts again.
for (let logins = 0; ; logins++) {
  const options = kind === "typescript-2-modern" ? { versionNegotiation: { mode: "auto" } } : {};
  const client = new Client({ name: "e2e", version: "0" }, options);
  const transport = new StreamableHTTPClientTransport(new URL(url), { authProvider });
  try {
    await client.connect(transport);
    const tools = (await client.listTools()).tools.map(({ name }) => name);
    const result = await client.callTool({ name: tool, arguments: {} });
    const modern = client.getProtocolEra?.() === "modern";
    console.log(JSON.stringify({ modern, tools, result, token: kept.tokens.access_token }));
    break;
  } catch (error) {
    if (!(error instanceof UnauthorizedError) || logins === 2) throw error;
    await transport.finishAuth(kind === "typescript-1" ? kept.callback.get("code") : kept.callback);
  } finally {
    await client.close();
  }
}
