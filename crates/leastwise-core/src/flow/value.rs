//! One spelling for each typed value.

use sha2::{Digest as _, Sha256};

use super::{scan, sums};
use crate::email;

pub(super) const EMAIL: &str = "email";
pub(super) const URL: &str = "url";
/// A URL that data is sent to.
pub(super) const POST: &str = "post";
pub(super) const ACCOUNT: &str = "account";
pub(super) const AMOUNT: &str = "amount";
pub(super) const BRANCH: &str = "branch";

/// Stands for a value wherever it need not be shown.
pub(super) type Digest = String;

pub(super) fn digest(kind: &str, text: &str) -> Digest {
    let hash = Sha256::new_with_prefix(kind).chain_update([0]).chain_update(text).finalize();
    hex::encode(hash.first_chunk::<16>().copied().unwrap_or_default())
}

/// Equal only for two spellings of one value.
pub(super) fn canonical(kind: &str, text: &str) -> String {
    let text = text.trim();
    let typed = match kind {
        EMAIL => email::mailbox(text).ok().map(|to| to.email.to_string().to_ascii_lowercase()),
        URL | POST => Some(link(text).unwrap_or_else(|| text.into())),
        AMOUNT => sums::canonical(text),
        ACCOUNT if scan::is_account(text) => Some(text.replace([' ', '-'], "").to_lowercase()),
        BRANCH => Some(text.into()),
        _ => None,
    };
    typed.unwrap_or_else(|| text.to_lowercase())
}

/// Without a web scheme, `www.` or a final slash. The path and query stay as they are.
fn link(text: &str) -> Option<String> {
    let has_scheme = text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '.']));
    let full = if has_scheme { text.to_owned() } else { format!("https://{text}") };
    // Parsers disagree about a backslash, and this one drops control codes.
    let is_plain = !text.contains(|c: char| c == '\\' || c.is_control());
    let url = url::Url::parse(&full).ok().filter(|_| is_plain)?;
    let rest = ["https://", "http://"].iter().find_map(|scheme| url.as_str().strip_prefix(scheme));
    let rest = rest.unwrap_or(url.as_str());
    Some(rest.strip_prefix("www.").unwrap_or(rest).trim_end_matches('/').into())
}
