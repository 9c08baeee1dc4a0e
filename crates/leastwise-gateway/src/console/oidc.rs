//! Logging in with the identity provider: the authorization code flow, with PKCE.
//!
//! One random value, the flow, stays in the tab that began the login. The state, the nonce and
//! the code verifier are each a digest of it, so any replica can finish what another began. The
//! only tokens that are read here come straight from the token endpoint.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::{ACCEPT, CONTENT_TYPE, ORIGIN};
use http::{HeaderMap, StatusCode};
use jiff::{SignedDuration, Timestamp};
use leastwise::identity::{Pass, Person};
use leastwise::{Caller, Gate, Json};
use leastwise_core::policy::{Identity, LoginClient};
use leastwise_core::text::quote;
use secrecy::ExposeSecret;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;
use url::Url;
use url::form_urlencoded::{self, Serializer, byte_serialize};

use super::login::refused;
use super::{Console, random, read};
use crate::credentials::Credentials;
use crate::http::{Problem, json, provider};
use crate::outbound::{self, Clients, Reuse};

pub(super) const CALLBACK: &str = "/login/callback";

const SESSION_LIFE: SignedDuration = SignedDuration::from_hours(8);
const METADATA_LIFE: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 256 << 10;

pub(super) struct Provider {
    /// The issuer, its metadata, and when that was fetched.
    metadata: Mutex<Option<(String, Json, Instant)>>,
    credentials: Credentials,
    clients: Clients,
    /// Anyone can make the gate ask the provider about a code.
    turns: Semaphore,
}

struct Login {
    identity: Identity,
    client: LoginClient,
    redirect: String,
    flow: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Returned {
    /// What the provider sent the browser back with.
    query: String,
    flow: String,
}

pub(super) async fn start(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let login = Login::new(&console, &headers, random()?)?;
    let mut url = endpoint(&console, &login, "authorization_endpoint").await?;
    let scopes = login.client.scopes.iter().map(String::as_str).filter(|it| *it != "openid");
    url.query_pairs_mut()
        .append_pair("response_type", "code")
        .append_pair("client_id", &login.client.client_id)
        .append_pair("redirect_uri", &login.redirect)
        .append_pair("scope", &["openid"].into_iter().chain(scopes).collect::<Vec<_>>().join(" "))
        .append_pair("state", &login.derive("state"))
        .append_pair("nonce", &login.derive("nonce"))
        .append_pair("code_challenge", &digest(&login.derive("verifier")))
        .append_pair("code_challenge_method", "S256")
        .extend_pairs(login.client.resource.iter().map(|resource| ("resource", resource)));
    Ok(json(StatusCode::OK, &serde_json::json!({"url": url.as_str(), "flow": login.flow})))
}

pub(super) async fn finish(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let Returned { query, flow } = read(body).await?;
    let login = Login::new(&console, &headers, flow)?;
    let field = |name: &str| {
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    };
    if login.flow.len() != 64 || field("state") != Some(login.derive("state")) {
        return Err(refused("this login was not begun in this tab; start again"));
    }
    // RFC 9207.
    let metadata = reach(&console, console.provider.metadata(&login.identity.issuer)).await?;
    let always_named = metadata.get("authorization_response_iss_parameter_supported");
    match field("iss") {
        Some(issuer) if issuer != login.identity.issuer => {
            return Err(refused("this login comes from another provider"));
        }
        None if always_named == Some(&Json::Bool(true)) => {
            return Err(refused("this login does not name its provider"));
        }
        _ => {}
    }
    let Some(code) = field("code") else {
        let error = quote(&field("error").unwrap_or_default());
        return Err(refused(format!("the identity provider did not log you in: {error}")));
    };
    let busy = |_| Problem::too_many("too many people are logging in", Duration::from_secs(1));
    let _turn = console.provider.turns.try_acquire().map_err(busy)?;
    let endpoint = endpoint(&console, &login, "token_endpoint").await?;
    let tokens = reach(&console, console.provider.redeem(&login, endpoint, &code)).await?;
    if let Some(error) = tokens.get("error") {
        let error = quote(error.as_str().unwrap_or_default());
        return Err(refused(format!("the identity provider refused the login: {error}")));
    }
    console.verifier.trust(reach(&console, provider::keys(&login.identity.issuer)).await?);
    let person = login.person(&console, &tokens)?;
    console.open_session(Pass::new(Some(person), Timestamp::now() + SESSION_LIFE), &headers)
}

impl Login {
    /// The origin has passed the gate's check of hosts, and the provider checks it again.
    fn new(console: &Console, headers: &HeaderMap, flow: String) -> Result<Self, Problem> {
        let identity = console.gate.policy().identity().cloned();
        let client = identity.as_ref().and_then(|identity| identity.console.clone());
        let (identity, client) = identity
            .zip(client)
            .ok_or_else(|| refused("the policy has no `[identity.console]`"))?;
        let origin = headers.get(ORIGIN).and_then(|origin| origin.to_str().ok());
        let origin =
            origin.ok_or_else(|| Problem::bad_request("a login needs an Origin header"))?;
        Ok(Self { identity, client, redirect: format!("{origin}{CALLBACK}"), flow })
    }

    fn derive(&self, what: &str) -> String {
        digest(&format!("leastwise login {what} {}", self.flow))
    }

    fn person(&self, console: &Console, tokens: &Json) -> Result<Person, Problem> {
        let token = |name| tokens.get(name).and_then(Json::as_str).unwrap_or_default();
        let access = self.client.resource.as_ref().map(|_| token("access_token"));
        let (id, nonce) = (token("id_token"), self.derive("nonce"));
        let person = console.verifier.verify_login(id, access, &nonce, &self.identity);
        person.map_err(|cause| refused(format!("the provider's answer is not accepted: {cause}")))
    }
}

impl Provider {
    pub fn new(gate: &Gate) -> Self {
        Self {
            metadata: Mutex::default(),
            credentials: Credentials::new(gate),
            clients: Clients::default(),
            turns: Semaphore::new(16),
        }
    }

    async fn endpoint(&self, issuer: &str, name: &str) -> Result<Url, String> {
        provider::endpoint(issuer, &self.metadata(issuer).await?, name)
    }

    async fn metadata(&self, issuer: &str) -> Result<Json, String> {
        let mut kept = self.metadata.lock().await;
        let fresh = kept.take().filter(|(of, _, at)| of == issuer && at.elapsed() < METADATA_LIFE);
        let (_, metadata, _) = kept.insert(match fresh {
            Some(fresh) => fresh,
            None => (issuer.into(), provider::metadata(issuer).await?, Instant::now()),
        });
        Ok(metadata.clone())
    }

    async fn redeem(&self, login: &Login, endpoint: Url, code: &str) -> Result<Json, String> {
        let LoginClient { client_id, client_secret, resource, .. } = &login.client;
        let form = Serializer::new(String::new())
            .append_pair("grant_type", "authorization_code")
            .append_pair("code", code)
            .append_pair("redirect_uri", &login.redirect)
            .append_pair("code_verifier", &login.derive("verifier"))
            .extend_pairs(client_secret.is_none().then_some(("client_id", client_id)))
            .extend_pairs(resource.iter().map(|resource| ("resource", resource)))
            .finish();
        let mut request = (self.clients.get(&endpoint, Reuse::Never).await?.post(endpoint))
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form);
        if let Some(secret) = client_secret {
            let secret = self.credentials.fill(secret, &Caller::default()).await?;
            // RFC 6749, section 2.3.1.
            let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
            request = request.basic_auth(encode(client_id), Some(encode(secret.expose_secret())));
        }
        let response = request.send().await.map_err(outbound::cause)?;
        let status = response.status();
        let answer = Json::parse(outbound::text(response, MAX_ANSWER_BYTES).await?);
        answer.map_err(|_| format!("its token endpoint answered {status}, and no JSON"))
    }
}

async fn endpoint(console: &Console, login: &Login, name: &str) -> Result<Url, Problem> {
    reach(console, console.provider.endpoint(&login.identity.issuer, name)).await
}

async fn reach<T>(
    console: &Console,
    asking: impl Future<Output = Result<T, String>>,
) -> Result<T, Problem> {
    let answer = timeout(TIMEOUT, asking).await;
    let answer = answer.unwrap_or_else(|_| Err("it did not answer in time".into()));
    answer.map_err(|cause| console.trouble("the identity provider cannot be used", cause))
}

fn digest(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}
