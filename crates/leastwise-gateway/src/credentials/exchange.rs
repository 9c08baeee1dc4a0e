//! RFC 8693 token exchange. The token endpoint is the only place that a caller's token goes.

use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE};
use jiff::{SignedDuration, Timestamp};
use leastwise::Caller;
use leastwise::secrets::{MAX_SECRET_BYTES, clean};
use leastwise_core::json::Json;
use leastwise_core::policy::{SecretText, TokenExchange};
use leastwise_core::text::quote;
use secrecy::{ExposeSecret, SecretString};
use url::form_urlencoded::{Serializer, byte_serialize};

use super::Credentials;
use super::cache::{Issued, from_now};
use crate::outbound::{self, Reuse};

const GRANT: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const JWT: &str = "urn:ietf:params:oauth:token-type:jwt";

/// A token must outlast the request that it is sent with.
const MARGIN: SignedDuration = SignedDuration::from_secs(30);
/// For a provider that does not say when its token expires.
const ASSUMED_LIFE: SignedDuration = SignedDuration::from_secs(60);
const ASSUMED_DANGER: SignedDuration = SignedDuration::from_hours(24);

impl Credentials {
    pub(super) async fn exchange(
        &self,
        exchange: &TokenExchange,
        caller: &Caller,
    ) -> Result<Issued, String> {
        let subject = caller.token.as_ref().map(ExposeSecret::expose_secret).ok_or(
            "it is exchanged for the caller's token, and this caller did not log in with the \
             identity provider",
        )?;
        let last_use = caller.principal.valid_until.unwrap_or(Timestamp::MAX);
        if last_use <= Timestamp::now() {
            return Err("the caller's token has expired".into());
        }
        self.secrets.remember_token(caller);
        let late = |_| format!("the token endpoint did not answer within {:?}", exchange.timeout);
        let answer = tokio::time::timeout(exchange.timeout, self.ask(exchange, subject)).await;
        let answer = answer.map_err(late)??;

        let token = answer.get("access_token").and_then(Json::as_str);
        let value = clean(token.ok_or("the token endpoint sent no token")?.as_bytes())?;
        if !is_bearer_access_token(&answer) {
            return Err("the token endpoint sent something other than a bearer access token".into());
        }
        if value.expose_secret() == subject {
            return Err("the token endpoint sent back the caller's own token".into());
        }
        let seconds = answer.get("expires_in").and_then(|life| life.as_word()?.parse().ok());
        let life = seconds.and_then(|seconds| SignedDuration::try_from_secs_f64(seconds).ok());
        let usable = life.map_or(ASSUMED_LIFE, |life| life - MARGIN.min(life / 10));
        Ok(Issued {
            value,
            renew: from_now(usable).min(last_use),
            expires: Some(from_now(life.unwrap_or(ASSUMED_DANGER))),
        })
    }

    /// Boxed, since filling in one secret here leads to filling in another.
    fn client_secret<'a>(
        &'a self,
        text: &'a SecretText,
    ) -> BoxFuture<'a, Result<SecretString, String>> {
        Box::pin(async { self.fill(text, &Caller::default()).await })
    }

    async fn ask(&self, exchange: &TokenExchange, subject: &str) -> Result<Json, String> {
        let client = self.clients.get(&exchange.endpoint, Reuse::Never).await?;
        let mut request = (client.post(exchange.endpoint.clone()))
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form(exchange, subject));
        if let Some(text) = &exchange.client_secret {
            let password = self.client_secret(text).await?;
            // RFC 6749, section 2.3.1.
            let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
            let password = encode(password.expose_secret());
            self.secrets.remember(&password, None);
            request = request.basic_auth(encode(&exchange.client_id), Some(password));
        }
        let unreachable = |cause| format!("the token endpoint failed: {cause}");
        let response = request.send().await.map_err(outbound::cause).map_err(unreachable)?;
        let status = response.status();
        let body = outbound::text(response, 4 * MAX_SECRET_BYTES).await.map_err(unreachable)?;
        let answer = Json::parse(body).unwrap_or_default();
        // Its description is left out, as it may quote part of a token.
        match answer.get("error").and_then(Json::as_str) {
            _ if status.is_success() => Ok(answer),
            Some(code) => {
                Err(format!("the token endpoint refused: {}", quote(&self.secrets.redact(code))))
            }
            None => Err(format!("the token endpoint answered {status}")),
        }
    }
}

/// The member `access_token` carries whatever was issued, even a refresh token. Some providers
/// leave out the members that say which.
fn is_bearer_access_token(answer: &Json) -> bool {
    let said = |name| answer.get(name).and_then(Json::as_str);
    said("issued_token_type").is_none_or(|kind| [ACCESS_TOKEN, JWT].contains(&kind))
        && said("token_type").is_none_or(|kind| kind.eq_ignore_ascii_case("bearer"))
}

fn form(exchange: &TokenExchange, subject: &str) -> String {
    let scope = exchange.scopes.join(" ");
    let fields = [
        ("grant_type", Some(GRANT)),
        ("subject_token", Some(subject)),
        ("subject_token_type", Some(ACCESS_TOKEN)),
        ("requested_token_type", Some(ACCESS_TOKEN)),
        ("audience", exchange.audience.as_deref()),
        ("resource", exchange.resource.as_deref()),
        ("scope", Some(&*scope).filter(|scope| !scope.is_empty())),
        ("client_id", Some(&*exchange.client_id).filter(|_| exchange.client_secret.is_none())),
    ];
    let given = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Serializer::new(String::new()).extend_pairs(given).finish()
}
