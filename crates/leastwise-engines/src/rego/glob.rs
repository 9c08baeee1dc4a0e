//! `glob.match` as OPA means it. The interpreter's own reads `**` as `*` except between slashes,
//! so that a rule such as "deny `/srv/**.pem`" would let files through.

use anyhow::{Result, bail, ensure};
use regorus::Value;

/// The regular expression that matches the same whole strings.
pub(super) fn to_regex(pattern: &Value, delimiters: &Value) -> Result<String> {
    let delimiters: String = match delimiters {
        Value::Null => String::new(),
        Value::Array(none) if none.is_empty() => literal('.'),
        Value::Array(some) => {
            let one = |delimiter: &Value| Ok(literal(delimiter.as_string()?.parse()?));
            some.iter().map(one).collect::<Result<_>>()?
        }
        _ => bail!("the delimiters must be a list or null"),
    };
    let plain = if delimiters.is_empty() { ".".into() } else { format!("[^{delimiters}]") };
    let (mut regex, mut braces) = (String::from("(?s)^(?:"), 0);
    let mut letters = pattern.as_string()?.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '*' if letters.next_if_eq(&'*').is_some() => regex += ".*",
            '*' => regex += &format!("{plain}*"),
            '?' => regex += &plain,
            '\\' => regex.extend(letters.next().map(literal)),
            '[' => {
                regex += if letters.next_if_eq(&'!').is_some() { "[^" } else { "[" };
                while let Some(member) = letters.next_if(|member| *member != ']') {
                    match member {
                        '-' => regex.push('-'),
                        '\\' => regex.extend(letters.next().map(literal)),
                        _ => regex += &literal(member),
                    }
                }
                ensure!(letters.next().is_some(), "a `[` in the pattern is not closed");
                regex.push(']');
            }
            '{' => (regex, braces) = (regex + "(?:", braces + 1),
            ',' if braces > 0 => regex.push('|'),
            '}' if braces > 0 => (regex, braces) = (regex + ")", braces - 1),
            _ => regex += &literal(letter),
        }
    }
    ensure!(braces == 0, "a `{{` in the pattern is not closed");
    Ok(regex + ")$")
}

pub(super) fn literal(letter: char) -> String {
    if letter.is_ascii_punctuation() { format!("\\x{:02x}", letter as u32) } else { letter.into() }
}
