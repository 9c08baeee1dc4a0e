//! Keeps credentials, and sheer bulk, out of the log.

use std::borrow::Cow;
use std::sync::LazyLock;

use leastwise_core::json::{Json, Object};
use leastwise_core::text::names_secret;
use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

use crate::secrets::Secrets;

const MASK: &str = "[masked]";
const MAX_STRING_BYTES: usize = 64 << 10;

/// Each value is a run of plain characters, so a mask can never hide shell syntax.
const SHAPES: &str = r#"(?x-u)
      (?<name>[A-Za-z_-][A-Za-z0-9_-]*) (?: =["']? | ["']?:[\ ]["']? | ":" )
          (?:(?:Bearer|Basic|[Tt]oken)[\ ])? (?<value>[A-Za-z0-9_.~+/@%:!=^,-]+)
    | (?:Bearer|Basic)[\ ] (?<scheme>[A-Za-z0-9_.~+/=-]{16,})
    | ://[A-Za-z0-9_.%+-]*: (?<password>[A-Za-z0-9_.~%+!=,-]+) @
    | \b(?<key>
          (?:AKIA|ASIA)[0-9A-Z]{16} | (?:gh[pousr]|github_pat|npm|[sr]k_live)_[A-Za-z0-9_]{20,}
        | (?:sk|glpat|xox[abeprs])-[A-Za-z0-9_-]{20,} | AIza[A-Za-z0-9_-]{35}
        | eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+ )
    | PRIVATE[\ ]KEY-----\s* (?<pem>(?:[A-Za-z0-9+/=]{4,}\r?\n)+)"#;

static SHAPE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(SHAPES).ok());

#[derive(Clone, Copy)]
pub(crate) struct Mask<'a> {
    secrets: &'a Secrets,
    longest: usize,
}

impl<'a> Mask<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, longest: MAX_STRING_BYTES }
    }

    /// For text whose reader sets a limit of its own.
    pub fn uncut(self) -> Self {
        Self { longest: usize::MAX, ..self }
    }

    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        // Known secrets go first: a mask or a cut could leave part of one unrecognisable.
        let masked = match self.secrets.redact(text) {
            Cow::Borrowed(text) => shapes(text, true),
            Cow::Owned(text) => shapes(&text, true).into_owned().into(),
        };
        if masked.len() <= self.longest {
            return masked;
        }
        let (kept, _) = masked.split_at(masked.floor_char_boundary(self.longest));
        let digest = hex::encode(Sha256::digest(text));
        format!("{kept}[cut: {} bytes in all, sha256 {digest}]", text.len()).into()
    }

    pub fn object(&self, object: &mut Object) {
        for (key, value) in object.iter_mut() {
            match value {
                Json::Bool(_) => {}
                _ if names_secret(key) && !value.is_absent() => *value = MASK.into(),
                _ => self.json(value),
            }
        }
    }

    pub fn string(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.text(text) {
            *text = masked;
        }
    }

    /// A quotation of `args` that was cut short may end in part of a secret, which no search finds.
    pub fn quotations(&self, text: &mut String, args: &Object) {
        if let (Some(start), Some(cut)) = (text.find('\''), text.rfind("…'"))
            && start < cut
            && matches!(
                self.secrets.redact_json(&serde_json::to_string(args).unwrap_or_default()),
                Cow::Owned(_)
            )
        {
            text.replace_range(start + 1..cut, MASK);
        }
    }

    fn json(&self, value: &mut Json) {
        match value {
            Json::String(text) => self.string(text),
            Json::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Json::Object(object) => self.object(object),
            _ => {}
        }
    }
}

/// Compiling the expression takes longer than all the rest of a hook, and few strings need it.
fn could_hold_credential(text: &str) -> bool {
    const STARTS: &str = "AKIA ASIA AIza eyJ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ npm_ sk_live_ \
        rk_live_ sk- glpat- xox";
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let starts_key = |start| {
        let begins_word =
            |at| !text.get(..at).is_some_and(|before: &str| before.ends_with(is_word));
        text.contains(start) && text.match_indices(start).any(|(at, _)| begins_word(at))
    };
    let follows_secret_name = |before: &str| {
        let before = before.strip_suffix(['"', '\'']).unwrap_or(before);
        before.rsplit(|c| !is_word(c) && c != '-').next().is_some_and(names_secret)
    };
    text.len() >= 8
        && (text.split(['=', ':']).rev().skip(1).any(follows_secret_name)
            || ["Bearer ", "Basic ", "PRIVATE KEY"].iter().any(|hint| text.contains(hint))
            || text.split_once("://").is_some_and(|(_, rest)| rest.contains('@'))
            || STARTS.split_whitespace().any(starts_key))
}

/// `look_inside` also searches the values of harmless names, as in `DB=postgres://a:pw@host`.
fn shapes(text: &str, look_inside: bool) -> Cow<'_, str> {
    if !could_hold_credential(text) {
        return text.into();
    }
    let Some(shape) = &*SHAPE else { return MASK.into() };
    shape.replace_all(text, |found: &Captures| {
        let whole = found.get_match();
        let secret = ["value", "scheme", "password", "key", "pem"]
            .iter()
            .find_map(|group| found.name(group));
        let Some(secret) = secret else { return whole.as_str().to_owned() };
        let shown = match found.name("name") {
            Some(name) if !names_secret(name.as_str()) && look_inside => {
                shapes(secret.as_str(), false)
            }
            Some(name) if !names_secret(name.as_str()) => secret.as_str().into(),
            _ => MASK.into(),
        };
        let part = |range| text.get(range).unwrap_or_default();
        [part(whole.start()..secret.start()), &shown, part(secret.end()..whole.end())].concat()
    })
}

/// Masks what has the shape of a credential.
pub fn mask_credentials(text: &str) -> Cow<'_, str> {
    shapes(text, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_credentials_and_nothing_else() {
        let cases = [
            ("API_TOKEN=dummy pytest -k a=b", "API_TOKEN=[masked] pytest -k a=b"),
            ("tool --password='hunter2' x", "tool --password='[masked]' x"),
            ("TOKEN=$(rm -r x)", "TOKEN=$(rm -r x)"),
            ("TOKEN=a;rm -r x", "TOKEN=[masked];rm -r x"),
            ("https://x.example/?a=1&api_key=abc", "https://x.example/?a=1&api_key=[masked]"),
            ("DB=postgres://ana:pw@db/x", "DB=postgres://ana:[masked]@db/x"),
            ("Authorization: Bearer 0123456789abcdef", "Authorization: Bearer [masked]"),
            ("X-Api-Key: abc", "X-Api-Key: [masked]"),
            (r#"{"password":"a1","user": "bo"}"#, r#"{"password":"[masked]","user": "bo"}"#),
            ("key AKIAAAAAAAAAAAAAAAAA.", "key [masked]."),
            (
                "-----BEGIN PRIVATE KEY-----\nAAAA\nBBBB\n-----END",
                "-----BEGIN PRIVATE KEY-----\n[masked]-----END",
            ),
            (
                "max_tokens=100 task-runner-for-long-running-jobs",
                "max_tokens=100 task-runner-for-long-running-jobs",
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(shapes(text, true), expected);
        }
    }
}
