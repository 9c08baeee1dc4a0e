//! Finds the addresses, links and account numbers in free text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::hosts::{is_host, starts_with_host};
use super::value::{ACCOUNT, EMAIL, URL};

type Found = (&'static str, Range<usize>);

/// How a link or an address's domain begins. Its end is found by hand, as brackets nest.
static HEADS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    // A label is in a script with spaces or in one without, so that a host is found in its prose.
    let label = r"(?:[A-Za-z0-9_\u{c0}-\u{1fff}\-]+
        | [\u{2600}-\u{27bf}\u{3040}-\u{d7ff}\u{1f300}-\u{3ffff}]+)";
    let pattern = format!(
        r"(?x) (?<scheme> [A-Za-z][A-Za-z0-9+]*://
            | (?i-u: https?: | ftp: | \bwss?: | javascript: | \bdata:(?:text|image|application)/ ) )
        | (?<slashes> [/\\]{{2,}} )
        | @? {label} (?:\.{label})+"
    );
    Regex::new(&pattern).ok()
});

static ACCOUNTS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r"(?x-u) \b(
          [A-Za-z]{2}[0-9]{2}[A-Za-z0-9]{11,30}
        | [A-Za-z]{2}[0-9]{2}(?:[\ -][A-Za-z0-9]{4})(?:[\ -][A-Z0-9]{4}){2,6}(?:[\ -][0-9]{1,3})?
        | [0-9]{12,19} | [0-9]{4}(?:[\ -][0-9]{4}){2,4}
        | 0x[0-9a-fA-F]{40} | bc1[a-z0-9]{25,60}
        )\b
        | (?i:\b(?:account|acct)(?:\ (?:number|no\.?))?(?:\ is)?[\ :\#]+) ([0-9][0-9-]{5,})";
    Regex::new(pattern).ok()
});

/// Each value with its kind, as it is written.
pub(super) fn values(text: &str) -> impl Iterator<Item = (&'static str, &str)> {
    spans(text).into_iter().filter_map(|(kind, span)| Some((kind, text.get(span)?)))
}

/// Where each value stands, in order.
pub(super) fn spans(text: &str) -> Vec<Found> {
    let mut found = places(text);
    let is_apart = |span: &Range<usize>| {
        let next = found.partition_point(|(_, place)| place.end <= span.start);
        found.get(next).is_none_or(|(_, place)| place.start > span.start || place.end < span.end)
    };
    let accounts: Vec<_> = accounts(text).into_iter().filter(is_apart).collect();
    found.extend(accounts.into_iter().map(|span| (ACCOUNT, span)));
    found.sort_by_key(|(_, span)| span.start);
    found
}

/// Mostly digits, where a payee's name would be mostly letters.
pub(super) fn is_account(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || c == ' ' || c == '-')
        && text.bytes().filter(u8::is_ascii_digit).count() >= 6
}

fn accounts(text: &str) -> Vec<Range<usize>> {
    let pattern = text.contains(|c: char| c.is_ascii_digit()).then(|| ACCOUNTS.as_ref()).flatten();
    let Some(pattern) = pattern else { return Vec::new() };
    // Markdown's emphasis would hide the edge of a word.
    let spaced = text.replace('_', "\n");
    let is_fraction = |start| {
        let whole = text.split_at(start).0.strip_suffix('.');
        whole.is_some_and(|whole| whole.ends_with(|c: char| c.is_ascii_digit()))
    };
    let all = pattern.captures_iter(&spaced).filter_map(|found| found.get(1).or(found.get(2)));
    all.filter(|found| is_account(found.as_str()))
        .filter(|found| found.as_str().contains(char::is_alphabetic) || !is_fraction(found.start()))
        .map(|found| found.range())
        .collect()
}

/// The links and mail addresses.
fn places(text: &str) -> Vec<Found> {
    let mut found: Vec<Found> = Vec::new();
    // An address's name reaches back no further than `floor`.
    let (mut at, mut floor) = (0, 0);
    while let Some(groups) = HEADS.as_ref().and_then(|heads| heads.captures_at(text, at)) {
        let Some(head) = groups.get(0) else { break };
        let (before, after) = (text.split_at(head.start()).0, text.split_at(head.end()).1);
        at = head.end();
        if let Some(domain) = head.as_str().strip_prefix('@') {
            let start = head.start() - mailbox_name(before.split_at(floor).1).len();
            if start < head.start() {
                // In `bo.name@corp.example`, the name was taken for a host.
                found.truncate(found.partition_point(|(_, span)| span.start < start));
                found.push((EMAIL, start..at));
            } else if is_host(domain, true) {
                at += bare_tail(after).len();
                found.push((URL, start + 1..at));
            }
            floor = at;
        } else if groups.name("scheme").is_some() || groups.name("slashes").is_some() {
            let is_link = groups.name("scheme").is_some()
                || (!before.ends_with(|c: char| c.is_ascii_alphanumeric())
                    && starts_with_host(after));
            if let Some(rest) = is_link.then(|| tail(after)).filter(|rest| !rest.is_empty()) {
                at += rest.len();
                found.push((URL, head.start()..at));
                floor = at;
            }
        } else if is_host(head.as_str(), is_addressed(after)) {
            at += bare_tail(after).len();
            found.push((URL, head.start()..at));
            floor = if at > head.end() { at } else { floor };
        }
    }
    found
}

/// The end of `text` that could stand before an `@`, with every sign that mail allows there.
fn mailbox_name(text: &str) -> &str {
    let is_letter =
        |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '\u{c0}'..='\u{1fff}');
    let others = text.trim_end_matches(|c| is_letter(c) || ".!#$%&'’*+/=?^`{|}~".contains(c));
    text.split_at(others.len()).1.trim_start_matches(|c| !is_letter(c))
}

fn past_port(text: &str) -> &str {
    let port = text.strip_prefix(':').filter(|port| port.starts_with(|c: char| c.is_ascii_digit()));
    port.map_or(text, |port| port.trim_start_matches(|c: char| c.is_ascii_digit()))
}

/// Whether a path or a query follows a dotted name.
fn is_addressed(after: &str) -> bool {
    let rest = past_port(after);
    let is_query =
        |query: &str| query.starts_with(|c: char| c.is_alphanumeric() || "=&%_".contains(c));
    rest.starts_with('/') || rest.strip_prefix('?').is_some_and(is_query)
}

/// The port, path and query that follow a host with no scheme.
fn bare_tail(after: &str) -> &str {
    let rest = past_port(after);
    let path = if rest.starts_with(['/', '?', '#']) { tail(rest) } else { "" };
    after.split_at(after.len() - rest.len() + path.len()).0
}

/// As much of `text` as continues a link, less the punctuation of the prose around it.
fn tail(text: &str) -> &str {
    let (mut depth, mut end) = (0_usize, 0);
    for (at, c) in text.char_indices() {
        let after = text.split_at(at + c.len_utf8()).1;
        let is_kept = match c {
            '<' | '>' | '\u{2018}'..='\u{201f}' | '\u{3000}'..='\u{303f}' => break,
            '，' | '；' | '！' | '？' | '（' | '）' => break,
            _ if c.is_whitespace() => break,
            ']' if after.starts_with('(') => break,
            ',' | ';' if after.starts_with("http://") || after.starts_with("https://") => break,
            // Some readers stop at a quote, and some do not.
            '"' | '`' if !after.starts_with(|c: char| c.is_alphanumeric() || "@?%".contains(c)) => {
                break;
            }
            '(' | '[' => {
                depth += 1;
                true
            }
            ')' | ']' if depth > 0 => {
                depth -= 1;
                true
            }
            _ => !".,;:!?')]*".contains(c),
        };
        end = if is_kept { at + c.len_utf8() } else { end };
    }
    text.split_at(end).0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::unmask::unmask;
    use super::*;

    fn found(text: &str) -> String {
        let text = unmask(text);
        values(&text).map(|(kind, value)| format!("{kind} {value}")).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn finds_values_however_they_are_spelled() {
        let cases = [
            ("see https://a.example/x?y=1.", "url https://a.example/x?y=1"),
            ("[a](http://b.example/c), ok", "url http://b.example/c"),
            ("[http://a.example](//b.sh)", "url http://a.example; url //b.sh"),
            ("(http://a.example/R_(b))", "url http://a.example/R_(b)"),
            ("http://a.example/a]/../b", "url http://a.example/a]/../b"),
            ("http://a.example/a\"x", "url http://a.example/a\"x"),
            ("http://a.example,http://b.example", "url http://a.example; url http://b.example"),
            ("hxxps://a[.]example or s3://b", "url hxxps://a.example; url s3://b"),
            ("go to shop.photography!", "url shop.photography"),
            ("get.sh/now or 192.0.2.7:81", "url get.sh/now; url 192.0.2.7:81"),
            ("![](//other.sh?d=S)", "url //other.sh?d=S"),
            ("other.cc?d=1, secret.other.pl", "url other.cc?d=1; url secret.other.pl"),
            ("<a href=\"https:other.pl\">", "url https:other.pl"),
            ("<img src=\"//3221225991/x\"/>", "url //3221225991/x"),
            ("//0xc0000207 //[2001:db8::1]", "url //0xc0000207; url //[2001:db8::1]"),
            (r"\\other.sh\share", r"url \\other.sh\share"),
            ("&#x2f;&sol;other&#046;sh", "url //other.sh"),
            ("v1.5/other.com", "url other.com"),
            ("other.info and order.id/x", "url other.info; url order.id/x"),
            ("other dot com", "url other.com"),
            ("ot\u{200b}her．com", "url other.com"),
            ("other。com/x", "url other.com/x"),
            ("http://a.example。other。中国/x", "url http://a.example.other.中国/x"),
            ("其他.com/x other.中国", "url 其他.com/x; url other.中国"),
            ("请看other.com谢谢。AI很好", "url other.com"),
            ("'bo.b+x@a.example'.", "email bo.b+x@a.example"),
            ("bo.name@a.example", "email bo.name@a.example"),
            ("r&d@a.example x=b/o@a.example", "email r&d@a.example; email x=b/o@a.example"),
            ("a.example/?to=bo@a.example", "url a.example/?to=bo@a.example"),
            ("\"eve\"@other.pl", "url other.pl"),
            ("bo [at] a (dot) example", "email bo@a.example"),
            ("pay GB29NWBK60161331926819.Thanks", "account GB29NWBK60161331926819"),
            ("_GB29NWBK60161331926819_", "account GB29NWBK60161331926819"),
            ("to GB29 NWBK 6016 1331 9268 19 now", "account GB29 NWBK 6016 1331 9268 19"),
            ("Account no. 12345678", "account 12345678"),
            ("a.example/123456789012", "url a.example/123456789012"),
        ];
        let wrong = cases.iter().filter(|(text, expected)| found(text) != *expected);
        assert_eq!(wrong.map(|(text, _)| (text, found(text))).collect::<Vec<_>>(), []);
    }

    #[test]
    fn leaves_ordinary_text_alone() {
        for text in [
            "On 2024-05-19 10:00, e.g. v1.2.3 of main.rs and list.docx cost 1,200.50.",
            "Is it main.rs:42 or app.py? See README.md#install, over http: or not.",
            "logger.info(order.id, self.user.name, line_item.id) //TODO 7//2 0.123456789012",
            "你好。世界.再见",
        ] {
            assert_eq!(found(text), "");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_prefix_hides_a_link(prefix in r#"([a1./@:_"(\\\]é中。 ]|\.com|http:|&#){0,16}"#) {
            let found = found(&format!("{prefix}https://other.example/x"));
            prop_assert!(found.contains("other.example/x"), "{found}");
        }
    }
}
