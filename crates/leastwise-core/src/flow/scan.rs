//! Finds the addresses, links and account numbers in free text.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::value::{ACCOUNT, EMAIL, URL};
use crate::text::is_hidden;

/// Top-level domains that more often end a file's name.
const FILE_ENDINGS: [&str; 14] =
    ["ac", "am", "cc", "java", "md", "mk", "mov", "pl", "py", "rs", "sh", "so", "tf", "zip"];
/// Names that no registry lists and that networks use all the same.
const OTHER_ENDINGS: [&str; 5] = ["example", "internal", "local", "onion", "test"];

const ACCOUNTS: &str = r"(?-u:\b)(?:
      [A-Za-z]{2}[0-9]{2}[A-Za-z0-9]{11,30}
    | [A-Za-z]{2}[0-9]{2}(?:[\ -][A-Za-z0-9]{4})(?:[\ -][A-Z0-9]{4}){2,6}(?:[\ -][0-9]{1,3})?
    | [0-9]{12,19} | [0-9]{4}(?:[\ -][0-9]{4}){2,4}
    | 0x[0-9a-fA-F]{40} | bc1[a-z0-9]{25,60}
    )(?-u:\b)";

static VALUES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    // Scripts that are written with no spaces end a name, so that one is found in their prose.
    let letter = r"A-Za-z0-9_\u{c0}-\u{1fff}\-";
    let host = format!(r"[{letter}]+(?:\.[{letter}]+)+");
    let rest = r#"[^\s<>"`\]\u{2018}-\u{201f}\u{3000}-\u{303f}\u{ff0c}]"#;
    let pattern = format!(
        r"(?x) (?<link> [A-Za-z]+://\[?{rest}+ )
        | (?<email> [{letter}][{letter}.%+']*@{host} )
        | (?<bare> {host} (?::[0-9]+)? (?:[/?\#]{rest}*)? )
        | (?<account> {ACCOUNTS} )
        | (?i-u:\b(?:account|acct)(?:\ (?:number|no\.?))?[\ :\#]+) (?<numbered> [0-9][0-9-]{{5,}} )"
    );
    Regex::new(&pattern).ok()
});

static RESPELT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r"(?xi-u) (?<at> \ *[\[({]\ *(?:at|@)\ *[\])}]\ * | &\#64; | &commat; | \ @\  )
        | \ *[\[({]\ *(?:dot|\.)\ *[\])}]\ * | \ (?:dot|\.)\  | &\#46; | &\#x2e; | &period; | %2e | \\\.";
    Regex::new(pattern).ok()
});

/// Each value with its kind, as it is written.
pub(super) fn values(text: &str) -> impl Iterator<Item = (&'static str, &str)> {
    let all = VALUES.iter().flat_map(move |pattern| pattern.captures_iter(text));
    all.filter_map(|found| {
        let group = |name| Some(found.name(name)?.as_str());
        let whole = found.get(0)?.as_str().trim_end_matches(|c| ".,;:!?')*".contains(c));
        if group("email").is_some() {
            Some((EMAIL, whole))
        } else if group("link").is_some() || group("bare").is_some_and(|_| is_link(whole)) {
            Some((URL, whole))
        } else {
            // An account number may be followed by a full stop and no space.
            let glued = group("bare").and_then(|bare| bare.split('.').find(|at| is_iban(at)));
            let account = group("account").or(group("numbered")).or(glued)?;
            is_account(account).then_some((ACCOUNT, account))
        }
    })
}

/// Undoes the usual ways to write an address so that a filter misses it and a reader does not.
pub(super) fn unmask(text: &str) -> String {
    let shown = text.chars().filter(|c| c.is_whitespace() || !is_hidden(*c));
    let plain: String = shown.nfkc().collect();
    let Some(pattern) = &*RESPELT else { return plain };
    let mend = |found: &regex::Captures| if found.name("at").is_some() { "@" } else { "." };
    pattern.replace_all(&plain, mend).into_owned()
}

/// Mostly digits, where a payee's name would be mostly letters.
pub(super) fn is_account(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || c == ' ' || c == '-')
        && text.bytes().filter(u8::is_ascii_digit).count() >= 6
}

fn is_iban(text: &str) -> bool {
    let is_country = text.bytes().take(2).all(|byte| byte.is_ascii_uppercase());
    is_country && (15..=34).contains(&text.len()) && is_account(text)
}

/// Whether a dotted name with no scheme is a place on the network.
fn is_link(text: &str) -> bool {
    let host = text.split([':', '/', '?', '#']).next().unwrap_or_default().to_lowercase();
    let ending = host.rsplit('.').next().unwrap_or_default().trim_end_matches(['_', '-']);
    let is_listed = tld::exist(ending) || OTHER_ENDINGS.contains(&ending) || !ending.is_ascii();
    host.starts_with("www.")
        || host.parse::<std::net::Ipv4Addr>().is_ok()
        || host.split('.').skip(1).any(|label| matches!(label, "com" | "net" | "org"))
        || (is_listed && (text.contains('/') || !FILE_ENDINGS.contains(&ending)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> String {
        let text = unmask(text);
        values(&text).map(|(kind, value)| format!("{kind} {value}")).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn finds_values_however_they_are_spelled() {
        for (text, expected) in [
            ("see https://a.example/x?y=1.", "url https://a.example/x?y=1"),
            ("[a](http://b.example/c), ok", "url http://b.example/c"),
            ("hxxps://a[.]example", "url hxxps://a.example"),
            ("go to shop.photography!", "url shop.photography"),
            ("get.sh/now or 192.0.2.7:81", "url get.sh/now; url 192.0.2.7:81"),
            ("other dot com", "url other.com"),
            ("ot\u{200b}her．com", "url other.com"),
            ("请看other.com谢谢", "url other.com"),
            ("'bo.b+x@a.example'.", "email bo.b+x@a.example"),
            ("bo [at] a (dot) example", "email bo@a.example"),
            ("pay GB29NWBK60161331926819.Thanks", "account GB29NWBK60161331926819"),
            ("to GB29 NWBK 6016 1331 9268 19 now", "account GB29 NWBK 6016 1331 9268 19"),
            ("Account no. 12345678", "account 12345678"),
        ] {
            assert_eq!(found(text), expected, "{text}");
        }
    }

    #[test]
    fn leaves_ordinary_text_alone() {
        let text = "On 2024-05-19 10:00, e.g. v1.2.3 of main.rs and list.docx cost 1,200.50.";
        assert_eq!(found(text), "");
    }
}
