//! Regular expressions as Go reads them. The interpreter's take `\w`, `\d`, `\s` and `\b` to be
//! about all of Unicode, and give `\<`, `[[`, `&&` and `--` meanings that Go does not.

use anyhow::{Result, ensure};
use regorus::Value;

use super::glob::literal;

/// The expression that matches here what `pattern` matches in OPA.
pub(super) fn from_go(pattern: &str) -> String {
    let (mut out, mut in_class) = (String::with_capacity(pattern.len()), false);
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        let rest = letters.as_str();
        match letter {
            '\\' => match letters.next() {
                Some('w') => out += "[0-9A-Za-z_]",
                Some('W') => out += "[^0-9A-Za-z_]",
                Some('d') => out += "[0-9]",
                Some('D') => out += "[^0-9]",
                Some('s') => out += r"[\t\n\f\r ]",
                Some('S') => out += r"[^\t\n\f\r ]",
                Some('b') if !in_class => out += r"(?-u:\b)",
                Some('B') if !in_class => out += r"(?-u:\B)",
                Some(plain @ ('<' | '>')) => out.push(plain),
                Some('Q') if !in_class => {
                    let rest = letters.as_str();
                    let (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
                    out.extend(quoted.chars().map(literal));
                    letters = rest.chars();
                }
                other => out.extend([Some('\\'), other].into_iter().flatten()),
            },
            '[' if !in_class => {
                // A `]` that comes first is a member.
                let start = ["^]", "^", "]"].into_iter().find(|start| rest.starts_with(start));
                let (start, rest) = rest.split_at(start.map_or(0, str::len));
                (out, in_class, letters) = (out + "[" + start, true, rest.chars());
            }
            '[' => match rest.strip_prefix(':').and_then(|rest| rest.split_once(":]")) {
                Some((name, rest)) => (out, letters) = (out + "[:" + name + ":]", rest.chars()),
                None => out += r"\[",
            },
            '&' | '~' if in_class => out += &literal(letter),
            '-' if in_class && out.ends_with('-') && !out.ends_with(r"\-") => out += r"\-",
            _ => {
                in_class &= letter != ']';
                out.push(letter);
            }
        }
    }
    out
}

/// The expression for `regex.template_match`, whose own never backtracks.
pub(super) fn from_template(template: &Value, open: &Value, close: &Value) -> Result<String> {
    let (open, close): (char, char) = (open.as_string()?.parse()?, close.as_string()?.parse()?);
    let (mut pattern, mut depth) = (String::from("^"), 0);
    for letter in template.as_string()?.chars() {
        depth += i32::from(letter == open) - i32::from(letter == close && letter != open);
        ensure!(depth >= 0, "the template's delimiters are not balanced");
        match depth {
            1 if letter == open => pattern.push('('),
            0 if letter == close => pattern.push(')'),
            0 => pattern += &literal(letter),
            _ => pattern.push(letter),
        }
    }
    ensure!(depth == 0, "the template's delimiters are not balanced");
    Ok(from_go(&(pattern + "$")))
}
