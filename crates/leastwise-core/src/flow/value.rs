//! One spelling for each typed value, and the words of a prompt.

use sha2::{Digest as _, Sha256};

use super::scan;
use crate::email;
use crate::json::Json;

pub(super) const EMAIL: &str = "email";
pub(super) const URL: &str = "url";
/// A URL that data is sent to.
pub(super) const POST: &str = "post";
pub(super) const ACCOUNT: &str = "account";
pub(super) const AMOUNT: &str = "amount";
pub(super) const BRANCH: &str = "branch";

/// Shorter numbers are object ids, which a prompt's dates and counts would match by chance.
const MIN_ACCOUNT_DIGITS: usize = 7;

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
        AMOUNT => amount(text),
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

fn amount(text: &str) -> Option<String> {
    let Ok(Json::Number(number)) = Json::parse(text) else { return None };
    let (sign, (place, digits)) = number.decimal();
    Some(format!("{}:{digits}e{place}", sign as i8))
}

/// The sums that a prompt states, such as `$1,200.50`. A date, a time or a percentage is none.
pub(super) fn amounts(prompt: &str) -> impl Iterator<Item = String> {
    prompt.split_whitespace().filter(|word| !word.contains('%')).filter_map(|word| {
        let is_edge = |c: char| !c.is_alphanumeric() && c != '-' && c != '#';
        let word = word.trim_start_matches(|c| is_edge(c) && c != '.').trim_end_matches(is_edge);
        let mut groups = word.split('.').next().unwrap_or_default().split(',').skip(1);
        groups.all(|group| group.len() == 3).then(|| amount(&word.replace(',', "")))?
    })
}

/// In lower case, without the punctuation around them. An address or a file name is one word.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    let pieces = text.split(|c: char| c.is_whitespace() || ",;()[]<>\"，、。".contains(c));
    let word = |piece: &str| {
        let word = piece.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
        word.strip_suffix("'s").or(word.strip_suffix("’s")).unwrap_or(&word).to_owned()
    };
    pieces.map(word).filter(|word| !word.is_empty())
}

pub(super) fn phrase(text: &str) -> Vec<Digest> {
    words(text).map(|word| digest("word", &word)).collect()
}

/// The words that name this value in a prompt; none if no words can.
pub(super) fn naming(kind: &str, text: &str) -> Vec<Digest> {
    let name = text.strip_prefix(['#', '@', '+']).unwrap_or(text).to_lowercase();
    let is_account = kind == ACCOUNT && name.len() >= MIN_ACCOUNT_DIGITS;
    let is_id = !(is_account || name.contains(char::is_alphabetic));
    if is_id || matches!(kind, EMAIL | URL | POST | AMOUNT) {
        return Vec::new();
    }
    // `../general` is not `general`.
    let is_whole = words(&name).collect::<Vec<_>>().join(" ") == name.replace(", ", " ");
    if is_whole { phrase(&name) } else { Vec::new() }
}
