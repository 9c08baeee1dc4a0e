// A real OpenID provider on loopback, with token exchange, beside an API that takes only exchanged
// tokens. Prints its URL. POST /rotate replaces its signing key; /billing/whoami is the API.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createLocalJWKSet, jwtVerify } from "jose";
import Provider, { errors } from "oidc-provider";

const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const SCOPES = ["billing:read", "billing:admin"];

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
let provider, publicKeys;

const resourceServer = (audience) => ({
  audience,
  scope: SCOPES.join(" "),
  accessTokenFormat: "jwt",
});

function rotate() {
  const pair = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const kid = randomUUID();
  const keySet = (key) => ({ keys: [{ ...key.export({ format: "jwk" }), kid }] });
  publicKeys = createLocalJWKSet(keySet(pair.publicKey));
  const gate = { client_id: "gate", client_secret: process.env.GATE_CLIENT_SECRET };
  provider = new Provider(issuer, {
    jwks: keySet(pair.privateKey),
    cookies: { keys: [randomUUID()] },
    clients: [{ ...gate, grant_types: [EXCHANGE], response_types: [], redirect_uris: [] }],
    scopes: ["openid", "offline_access", ...SCOPES],
    // Clients register with the scopes that they first want, and would be held to those.
    extraClientMetadata: { properties: ["scope"], validator: (_, key, __, all) => void delete all[key] },
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId, org_id: "acme" }) }),
    claims: { openid: ["sub", "org_id"] },
    extraTokenClaims: () => ({ org_id: "acme" }),
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, RefreshToken: 600, Session: 600 },
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      resourceIndicators: { getResourceServerInfo: (_, resource) => resourceServer(resource) },
    },
  });
  const fields = ["subject_token", "subject_token_type", "requested_token_type", "audience", "scope"];
  provider.registerGrantType(EXCHANGE, exchange, fields);
}

async function exchange(context) {
  const { client, params } = context.oidc;
  const subject = await jwtVerify(params.subject_token, publicKeys, { issuer }).catch(() => {
    throw new errors.InvalidRequest("the subject token is not valid");
  });
  const token = new provider.AccessToken({
    accountId: subject.payload.sub,
    client,
    scope: params.scope,
    resourceServer: new provider.ResourceServer(params.audience, resourceServer(params.audience)),
  });
  context.body = {
    access_token: await token.save(),
    issued_token_type: "urn:ietf:params:oauth:token-type:access_token",
    token_type: "Bearer",
    expires_in: token.expiration,
  };
}

// Stands in for a person who logs in as ana and agrees to what is asked.
async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "ana", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  if (params.resource) grant.addResourceScope(params.resource, params.scope);
  const result = { login: { accountId: "ana" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

async function whoami(request, response) {
  const token = request.headers.authorization.replace("Bearer ", "");
  const { payload } = await jwtVerify(token, publicKeys, { issuer, audience: "billing" });
  const { sub, scope, client_id } = payload;
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ sub, scope, client_id, token }));
}

async function route(request, response) {
  if (request.url.startsWith("/interaction/")) return interact(request, response);
  if (request.url === "/billing/whoami") return whoami(request, response);
  if (request.url !== "/rotate") return provider.callback()(request, response);
  rotate();
  response.end();
}

rotate();
server.on("request", (request, response) =>
  route(request, response).catch((error) => response.writeHead(400).end(String(error))),
);
console.log(issuer);
