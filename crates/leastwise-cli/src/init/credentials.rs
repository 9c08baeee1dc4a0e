//! Telling a credential from an ordinary setting.

use std::ops::Range;

use leastwise::mask_credentials;
use leastwise_core::text::names_secret;
use serde_json::Value;

const SCHEMES: [&str; 4] = ["bearer ", "basic ", "token ", "apikey "];
const MIN_RANDOM_RUN: usize = 20;

/// Whether the agent puts a variable's value into this text.
pub fn has_variable(text: &str) -> bool {
    text.match_indices('$').any(|(at, _)| {
        let (before, after) = text.split_at(at);
        let mut words = after.split(|next: char| !next.is_ascii_alphanumeric() && next != '_');
        let name = words.nth(1).unwrap_or_default();
        // A password may hold a dollar too.
        let is_bare_name = name.starts_with(|first: char| first.is_ascii_uppercase())
            && !name.contains(char::is_lowercase)
            && !before.ends_with(char::is_alphanumeric);
        after.starts_with("${") || is_bare_name
    })
}

/// Wider than the log's test, since here a miss leaves a credential within the agent's reach.
pub fn is_credential_name(name: &str) -> bool {
    const LAST_WORDS: [&str; 9] =
        ["auth", "bearer", "dsn", "jwt", "key", "pass", "pat", "pw", "webhook"];
    let name = name.to_ascii_lowercase();
    let stem = name.trim_end_matches(|end: char| end.is_ascii_digit() || end == '_');
    let last = stem.rsplit(['_', '-', '.']).next().unwrap_or_default();
    names_secret(&name) || LAST_WORDS.contains(&last) || name.ends_with("_pwd")
}

/// The credential in the value of a variable, a header or an option called `name`.
pub fn in_value<'t>(name: &str, text: &'t str) -> Option<&'t str> {
    let value = without_scheme(text).trim();
    let is_setting =
        ["", "true", "false", "none", "oauth", "0", "1"].contains(&&*value.to_lowercase());
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        && !value.split('/').any(looks_random);
    let is_named = is_credential_name(name) && !is_setting && !is_path && !has_variable(value);
    let is_identifier = name.to_ascii_lowercase().ends_with("id");
    let in_address = value.starts_with("http") && !in_url(value).is_empty();
    let is_shaped = mask_credentials(value) != value;
    (is_named || is_shaped || in_address || (looks_random(value) && !is_identifier))
        .then_some(value)
}

/// The credential in a word of a command line.
pub fn in_word<'t>(previous: &str, word: &'t str) -> Option<&'t str> {
    let is_name =
        |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
    let is_option =
        |word: &str| word.starts_with('-') && is_name(word) && !word.starts_with("--no-");
    let is_value = is_option(previous) && !word.starts_with('-');
    if is_value && is_credential_name(previous) {
        return in_value(previous, word);
    }
    match word.split_once(['=', ':']).filter(|(name, _)| is_name(name)) {
        Some((name, value)) if !value.starts_with("//") => {
            in_value(name, value.trim_start()).or_else(|| in_word("", value))
        }
        _ => in_value(if is_value { previous } else { "" }, word),
    }
}

/// The names of a URL's path, and the values of its query, that are credentials.
pub fn in_url(url: &str) -> Vec<Range<usize>> {
    let query = url.find('?').unwrap_or(url.len());
    let (mut found, mut start) = (Vec::new(), 0);
    for piece in url.split(['/', '?', '&']) {
        let end = start + piece.len();
        let credential = match piece.split_once('=').filter(|_| start > query) {
            // A value may hold slashes.
            Some((name, _)) => {
                let rest = url.get(start + name.len() + 1..).unwrap_or_default();
                let value = rest.split('&').next().unwrap_or_default();
                let is_credential = !value.starts_with("http") && in_value(name, value).is_some();
                is_credential.then(|| url.len() - rest.len()).map(|from| from..from + value.len())
            }
            None => (start < query && looks_random(piece)).then_some(start..end),
        };
        let is_new =
            |span: &Range<usize>| found.last().is_none_or(|last: &Range<_>| last.end <= span.start);
        found.extend(credential.filter(is_new));
        start = end + 1;
    }
    found
}

/// Every credential that is written out anywhere in some settings.
pub fn within<'v>(name: &str, value: &'v Value) -> Vec<&'v str> {
    match value {
        Value::String(text) if name == "command" || name.ends_with("_env_var") => {
            Some(&**text).filter(|text| mask_credentials(text) != *text).into_iter().collect()
        }
        Value::String(text) => in_value(name, text).into_iter().collect(),
        // These hold the names of variables.
        _ if name == "env_http_headers" || name == "env_vars" => Vec::new(),
        Value::Object(members) => members.iter().flat_map(|(key, one)| within(key, one)).collect(),
        Value::Array(items) => {
            let previous =
                [""].into_iter().chain(items.iter().map(|item| item.as_str().unwrap_or("")));
            let found = |(previous, item): (&str, &'v Value)| match item.as_str() {
                Some(word) => in_word(previous, word).into_iter().collect(),
                None => within("", item),
            };
            previous.zip(items).flat_map(found).collect()
        }
        _ => Vec::new(),
    }
}

pub fn without_scheme(text: &str) -> &str {
    let after = |scheme: &&str| {
        let (start, rest) = text.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme).then_some(rest)
    };
    SCHEMES.iter().find_map(after).unwrap_or(text)
}

/// One word with a long run of mixed letters and digits, as keys have and names do not.
fn looks_random(text: &str) -> bool {
    let is_mixed = |run: &str| {
        run.len() >= MIN_RANDOM_RUN
            && run.bytes().filter(u8::is_ascii_digit).count() > 1
            && run.bytes().any(|byte| byte.is_ascii_alphabetic())
    };
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-=+%".contains(&byte))
        && text.split(['_', '-']).any(is_mixed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANDOM: &str = "a1b2c3d4e5f6a7b8c9d0e1f2";

    #[test]
    fn finds_credentials_in_values() {
        for (name, text, expected) in [
            ("GITHUB_TOKEN", "dummy-value", Some("dummy-value")),
            ("DB_PASS", "dummy-value", Some("dummy-value")),
            ("API_KEY_2", "dummy-value", Some("dummy-value")),
            ("Authorization", "Bearer dummy-value", Some("dummy-value")),
            ("DATABASE_URL", "postgres://a:pw@db/x", Some("postgres://a:pw@db/x")),
            ("ANYTHING", RANDOM, Some(RANDOM)),
            ("PAGE_ID", RANDOM, None),
            ("DATABASE_URL", "postgres://db/x", None),
            ("GITHUB_TOKEN", "${GITHUB_TOKEN}", None),
            ("GITHUB_TOKEN", "${env:GITHUB_TOKEN}", None),
            ("GITHUB_TOKEN", "$GITHUB_TOKEN", None),
            ("Authorization", "Bearer ${TOKEN}", None),
            ("PASSWORD", "pa$Sword", Some("pa$Sword")),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/home/ana/key.json", None),
            ("USE_AUTH", "true", None),
            ("MAX_TOKENS", "100000", None),
        ] {
            assert_eq!(in_value(name, text), expected, "{name}={text}");
        }
    }

    #[test]
    fn finds_credentials_in_command_lines() {
        for (previous, word, expected) in [
            ("--api-key", "dummy-value", Some("dummy-value")),
            ("--api-key", "dummy=value", Some("dummy=value")),
            ("-y", "--token=dummy-value", Some("dummy-value")),
            ("-e", "API_TOKEN=dummy-value", Some("dummy-value")),
            ("--header", "Authorization: Bearer dummy-value", Some("dummy-value")),
            ("-y", "https://x.example/?key=dummy", Some("https://x.example/?key=dummy")),
            ("--header", "Authorization:${AUTH}", None),
            ("--no-auth", "serve", None),
            ("--auth", "--verbose", None),
            ("-e", "GITHUB_TOKEN", None),
            ("-y", "@modelcontextprotocol/server-filesystem@2026.8.31", None),
            ("--rm", "image@sha256:a1b2c3d4e5f6a7b8c9d0e1f2", None),
        ] {
            assert_eq!(in_word(previous, word), expected, "{previous} {word}");
        }
    }

    #[test]
    fn finds_credentials_in_urls() {
        let url = format!("/s/{RANDOM}/mcp?tools=a&apiKey=du/mm=y&profile=b");
        let found: Vec<_> = in_url(&url).into_iter().filter_map(|span| url.get(span)).collect();
        assert_eq!(found, [RANDOM, "du/mm=y"]);
    }
}
