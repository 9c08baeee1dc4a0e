//! Posting a notification. No error names the URL, which may be a secret.

use std::time::Duration;

use aws_lc_rs::hmac;
use http::header::CONTENT_TYPE;
use leastwise::Caller;
use leastwise_core::policy::SecretText;
use secrecy::ExposeSecret;
use url::Url;

use crate::credentials::Credentials;
use crate::outbound::{Clients, Reuse, cause};

const PATIENCE: Duration = Duration::from_secs(10);

pub async fn post(
    url: &SecretText,
    secret: Option<&SecretText>,
    body: String,
    credentials: &Credentials,
    clients: &Clients,
) -> Result<(), String> {
    let nobody = Caller::default();
    let url = Url::parse(credentials.fill(url, &nobody).await?.expose_secret()).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("the webhook's URL is not an http or https URL")?;
    let mut request = clients.get(&url, Reuse::Never).await?.post(url).timeout(PATIENCE);
    if let Some(secret) = secret {
        let secret = credentials.fill(secret, &nobody).await?;
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose_secret().as_bytes());
        let now = jiff::Timestamp::now().as_second();
        let signature = hex::encode(hmac::sign(&key, format!("{now}.{body}").as_bytes()));
        request = request.header("Leastwise-Timestamp", now);
        request = request.header("Leastwise-Signature", format!("v1={signature}"));
    }
    match request.header(CONTENT_TYPE, "application/json").body(body).send().await {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(format!("the webhook answered {}", response.status())),
        Err(error) => Err(format!("the webhook failed: {}", cause(error.without_url()))),
    }
}
