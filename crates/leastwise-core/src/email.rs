//! Recipients. The built-in sender uses this parser too, so it mails exactly who was judged.

use lettre::Address;
use lettre::message::Mailbox;

use crate::json::Json;
use crate::text::quote;

const MAX_MAILBOX_BYTES: usize = 1000;

/// Every recipient of a `to`, `cc` or `bcc` value.
pub fn mailboxes(value: &Json) -> Result<Vec<Mailbox>, String> {
    let mut all = Vec::new();
    for item in value.items().iter().filter(|item| !item.is_absent()) {
        for text in split(address_list(item)?) {
            all.push(mailbox(text)?);
        }
    }
    Ok(all)
}

/// The addresses in a string, or in an object such as `{"name": "Bo", "email": "bo@x.example"}`.
pub(crate) fn address_list(item: &Json) -> Result<&str, String> {
    let list = match item {
        Json::Object(object) => {
            let address = object.get("email").or(object.get("address")).and_then(Json::as_str);
            let address = address.unwrap_or_default();
            let is_name = |key: &str, value: &Json| {
                key == "name"
                    && (value.is_absent()
                        || value.as_str().is_some_and(|name| is_plain_name(name, address)))
            };
            let mut members = object.iter().filter(|(key, value)| !is_name(key, value));
            match (members.next(), members.next()) {
                (Some(("email" | "address", Json::String(list))), None) => list,
                _ => return Err("a recipient object holds an 'email' and a plain 'name'".into()),
            }
        }
        Json::String(list) => list,
        other => return Err(format!("a recipient must be a string, not {}", other.kind())),
    };
    if list.contains(breaks_header) {
        return Err(format!("the recipient {} holds a line break or control code", quote(list)));
    }
    if split(list).next().is_none() {
        return Err(format!("{} names no recipient", quote(list)));
    }
    Ok(list)
}

/// Splits at each comma or semicolon outside quotes.
pub(crate) fn split(list: &str) -> impl Iterator<Item = &str> {
    let (mut quoted, mut escaped) = (false, false);
    let separates = move |character| {
        let literal = std::mem::take(&mut escaped);
        escaped = quoted && !literal && character == '\\';
        quoted ^= !literal && character == '"';
        !quoted && matches!(character, ',' | ';')
    };
    list.split(separates).map(str::trim).filter(|text| !text.is_empty())
}

/// One recipient, with its domain in lower-case ASCII.
pub(crate) fn mailbox(text: &str) -> Result<Mailbox, String> {
    let unreadable = || {
        format!("{} is not a plain address; write name@domain or Name <name@domain>", quote(text))
    };
    if text.len() > MAX_MAILBOX_BYTES {
        return Err(unreadable());
    }
    let bracketed = text.strip_suffix('>').and_then(|text| text.rsplit_once('<'));
    let (name, written) =
        bracketed.map_or(("", text), |(name, address)| (name.trim(), address.trim()));
    let email = written.parse::<Mailbox>().map_err(|_| unreadable())?.email;
    // The parser forgives quotes and spaces inside an address; another might not.
    let verbatim = written == AsRef::<str>::as_ref(&email);
    let name = match bracketed.map(|_| text.parse::<Mailbox>()) {
        None => None,
        Some(Ok(mailbox)) => mailbox.name,
        // Not to the letter of RFC 5322, but no parser can find another address in it.
        Some(Err(_)) if is_plain_name(name, written) => Some(name.to_owned()),
        Some(Err(_)) => return Err(unreadable()),
    };
    // `%` and `!` ask a relay to pass the mail on, and `=?` starts an encoded word.
    let relayed = email.user().contains(['%', '!']) || email.user().contains("=?");
    let hides_address = name.as_deref().is_some_and(|name| name.contains("=?"));
    if !verbatim || relayed || hides_address {
        return Err(unreadable());
    }
    let domain = ascii_domain(email.domain()).ok_or_else(unreadable)?;
    if domain == email.domain() {
        return Ok(Mailbox::new(name, email));
    }
    Ok(Mailbox::new(name, Address::new(email.user(), domain).map_err(|_| unreadable())?))
}

/// `None` for look-alike characters, which only some mail systems would map to the plain ones.
pub(crate) fn ascii_domain(domain: &str) -> Option<String> {
    if domain.is_ascii() {
        return Some(domain.to_ascii_lowercase());
    }
    let ascii = idna::domain_to_ascii(domain).ok()?;
    let unchanged = idna::domain_to_unicode(&ascii).0 == domain.to_lowercase();
    (unchanged && !ascii.eq(&domain.to_lowercase())).then_some(ascii)
}

/// Whatever some library takes for the end of a line, and other control codes.
pub(crate) fn breaks_header(character: char) -> bool {
    (character.is_control() && character != '\t') || matches!(character, '\u{2028}' | '\u{2029}')
}

/// A tool may paste a name into a header unquoted.
fn is_plain_name(name: &str, address: &str) -> bool {
    name.eq_ignore_ascii_case(address)
        || !(name.contains(breaks_header) || name.contains(['@', '<', '>', '"', '\\']))
}

/// Whatever looks like an address in a text that cannot be read, so that a known deny still wins.
pub(crate) fn glimpse(text: &str) -> Vec<String> {
    let bare = text.replace(['"', '\\'], "").to_lowercase();
    let words = bare.split(|c: char| c.is_whitespace() || "<>()[],;:".contains(c));
    let address = |word: &str| {
        let (user, domain) = word.trim_end_matches('.').rsplit_once('@')?;
        Some(format!("{user}@{}", idna::domain_to_ascii(domain).ok()?))
    };
    words.filter(|word| word.len() <= MAX_MAILBOX_BYTES).filter_map(address).collect()
}
