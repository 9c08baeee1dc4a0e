//! Fills in `{secrets.NAME}`, once a call has been allowed.
//!
//! Every value is known to the redactor before it is returned, and no error holds one.

mod cache;
mod command;
mod exchange;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::{HeaderMap, HeaderName, HeaderValue};
use leastwise::secrets::Secrets;
use leastwise::{Caller, Gate};
use leastwise_core::policy::{Program, Remote, Secret, SecretSource, SecretText};
use leastwise_core::text::quote;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::outbound::Clients;
use cache::Cache;

const ROTATION_POLL: Duration = Duration::from_millis(250);

/// One serves every server and user.
pub struct Credentials {
    secrets: Arc<Secrets>,
    cache: Cache,
    clients: Clients,
}

impl Credentials {
    pub fn new(gate: &Gate) -> Self {
        let secrets = Arc::clone(gate.secrets());
        Self { secrets, cache: Cache::default(), clients: Clients::default() }
    }

    /// To be sent to `remote` alone. Ask anew for each request, since values rotate and expire.
    pub async fn headers(&self, remote: &Remote, caller: &Caller) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        for (name, text) in &remote.headers {
            let unfit =
                || format!("the header {} cannot hold its secret's characters", quote(name));
            let filled = self.fill(text, caller).await?;
            let mut value = HeaderValue::from_str(filled.expose_secret()).map_err(|_| unfit())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| unfit())?, value);
        }
        Ok(headers)
    }

    /// A secret can change the path and the query, and never the host.
    pub async fn url(&self, remote: &Remote, caller: &Caller) -> Result<Url, String> {
        let mut url = remote.url.clone();
        if let Some(text) = &remote.path {
            let filled = self.fill(text, caller).await?;
            let mut parts = filled.expose_secret().splitn(2, '?');
            url.set_path(parts.next().unwrap_or_default());
            url.set_query(parts.next());
        }
        Ok(url)
    }

    pub async fn env(
        &self,
        program: &Program,
        caller: &Caller,
    ) -> Result<BTreeMap<String, String>, String> {
        let mut env = BTreeMap::new();
        for (name, text) in &program.env {
            env.insert(name.clone(), self.fill(text, caller).await?.expose_secret().into());
        }
        Ok(env)
    }

    /// Ends when a secret file holds something other than what `env` was filled with.
    pub async fn rotated(&self, program: &Program, env: &BTreeMap<String, String>) {
        let texts = || program.env.values().zip(env.values());
        let files = || {
            texts().flat_map(|(text, filled)| {
                text.secrets().filter_map(move |secret| match &secret.source {
                    SecretSource::File(path) => Some((path, filled)),
                    _ => None,
                })
            })
        };
        while files().next().is_some() {
            tokio::time::sleep(ROTATION_POLL).await;
            let is_stale = |(path, filled): (&PathBuf, &String)| {
                self.secrets.read_file(path).is_ok_and(|now| !filled.contains(now.expose_secret()))
            };
            if files().any(is_stale) {
                return;
            }
        }
        std::future::pending().await
    }

    /// Ends when a token that `env` has just exchanged for `caller` is due for renewal.
    pub async fn expired(&self, program: &Program, caller: &Caller) {
        let secrets = program.env.values().flat_map(SecretText::secrets);
        let exchanged: Vec<_> = secrets.filter(|secret| secret.is_per_user()).collect();
        let renewals = join_all(exchanged.iter().map(|secret| self.cache.renewal(secret, caller)));
        let Some(due) = renewals.await.into_iter().min() else {
            return std::future::pending().await;
        };
        let left = due.duration_since(jiff::Timestamp::now());
        tokio::time::sleep(left.try_into().unwrap_or_default()).await;
    }

    /// `remote` answered 401, so what is cached for it may have been revoked.
    pub fn forget(&self, remote: &Remote, caller: &Caller) {
        for secret in remote.headers.values().chain(&remote.path).flat_map(SecretText::secrets) {
            self.cache.forget(secret, caller);
        }
    }

    pub async fn fill(&self, text: &SecretText, caller: &Caller) -> Result<SecretString, String> {
        let mut filled = String::new();
        for (before, secret) in &text.parts {
            let value = self.value(secret, caller).await.map_err(|cause| {
                format!("the secret {} cannot be used: {cause}", quote(&secret.name))
            })?;
            filled.extend([before, value.expose_secret()]);
        }
        Ok((filled + &text.end).into())
    }

    async fn value(&self, secret: &Arc<Secret>, caller: &Caller) -> Result<SecretString, String> {
        let issued = match &secret.source {
            SecretSource::Env(name) => return self.secrets.read_variable(name),
            SecretSource::File(path) => return self.secrets.read_file(path),
            SecretSource::Command(command) => {
                self.cache.get(secret, caller, command::run(command)).await?
            }
            SecretSource::Exchange(exchange) => {
                self.cache.get(secret, caller, self.exchange(exchange, caller)).await?
            }
        };
        self.secrets.remember(issued.value.expose_secret(), issued.expires);
        Ok(issued.value)
    }
}
