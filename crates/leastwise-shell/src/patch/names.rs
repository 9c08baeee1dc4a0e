//! File names in diff headers. `None` means that a name cannot be read.

use super::strip_components;

/// What follows `---`, `+++` or `Index:`.
pub struct Header {
    /// Each name that some tool would take; none for `/dev/null`.
    pub names: Vec<String>,
    /// `/dev/null`, or the date that `diff -N` gives to a missing file.
    pub absent: bool,
}

pub fn header(text: &str, under_git_header: bool) -> Option<Header> {
    let text = text.trim_ascii_start();
    let (mut names, date) = if text.starts_with('"') {
        let (name, date) = unquote(text)?;
        (vec![name], date)
    } else if let Some((name, date)) = text.split_once('\t') {
        // Git keeps the tab in the name when a second one leads to a date.
        if let (dated, end) = split_date(text)
            && !end.is_empty()
            && dated.contains('\t')
        {
            return None;
        }
        (vec![name.to_owned(), name.trim_ascii_end().to_owned()], date)
    } else {
        // With no tab, GNU patch stops at the first space, and git at the date or, under its own
        // header, at the end of the line.
        let (name, date) = split_date(text);
        let first = text.split(is_space).next().unwrap_or_default();
        let longest = if under_git_header { text } else { name };
        ([longest, name.trim_ascii_end(), first].map(str::to_owned).into(), date)
    };
    let null = names.iter().any(|name| name == "/dev/null");
    names.retain(|name| !name.is_empty() && name.trim_ascii_end() != "/dev/null");
    names.dedup();
    Some(Header { names, absent: null || date.contains("1970") || date.contains("1969") })
}

/// The two names after `diff --git`. Unquoted names with spaces can be told apart only if equal.
pub fn git_pair(text: &str) -> Option<(String, String)> {
    let text = text.trim_ascii();
    if text.starts_with('"') {
        let (old, rest) = unquote(text)?;
        return Some((old, whole(rest.trim_ascii_start())?));
    }
    if let Some(quote) = text.find(" \"") {
        let (old, new) = text.split_at(quote);
        return Some((old.trim_ascii_end().to_owned(), whole(new.trim_ascii_start())?));
    }
    if let [old, new] = text.split(is_space).filter(|word| !word.is_empty()).collect::<Vec<_>>()[..]
    {
        return Some((old.to_owned(), new.to_owned()));
    }
    let (old, new) = text.split_at_checked(text.len() / 2)?;
    let new = new.strip_prefix(' ')?;
    let same = old == new || strip_components(old, 1)? == strip_components(new, 1)?;
    same.then(|| (old.to_owned(), new.to_owned()))
}

/// A name that fills the rest of its line.
pub fn whole(text: &str) -> Option<String> {
    if text.starts_with('"') { Some(unquote(text)?.0) } else { Some(text.to_owned()) }
}

fn is_space(character: char) -> bool {
    character.is_ascii_whitespace() || character == '\x0b'
}

/// Cuts off a final `2024-01-31 12:00:00.000 +0100`, of which the time and zone are optional.
fn split_date(text: &str) -> (&str, &str) {
    let strip = |text: &'_ str, shapes: &[&str]| -> Option<usize> {
        let (before, word) = text.rsplit_once([' ', '\t'])?;
        let shape = word.replace(|c: char| c.is_ascii_digit(), "0");
        let shape = match shape.split_once('.') {
            Some((time @ "00:00:00", fraction)) if fraction.bytes().all(|b| b == b'0') => time,
            _ => &shape,
        };
        shapes.contains(&shape).then_some(before.len())
    };
    let up_to = |end| text.split_at(end).0;
    let end = strip(text, &["+0000", "-0000", "+00:00", "-00:00"]).unwrap_or(text.len());
    let end = strip(up_to(end), &["00:00:00"]).unwrap_or(end);
    text.split_at(strip(up_to(end), &["0000-00-00", "00-00-00"]).unwrap_or(text.len()))
}

/// A C string as git writes one, and the text after it.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut rest = text.strip_prefix('"')?;
    let mut name = Vec::new();
    loop {
        let (plain, special) = rest.split_at(rest.find(['"', '\\'])?);
        name.extend(plain.bytes());
        let Some(escape) = special.strip_prefix('\\') else {
            return Some((String::from_utf8(name).ok()?, special.strip_prefix('"')?));
        };
        // The other escapes spell control characters, which no name here may hold.
        let (byte, length) = match escape.bytes().next()? {
            byte @ (b'"' | b'\\') => (byte, 1),
            b'0'..=b'3' => (u8::from_str_radix(escape.get(..3)?, 8).ok()?, 3),
            _ => return None,
        };
        name.push(byte);
        rest = escape.get(length..)?;
    }
}
