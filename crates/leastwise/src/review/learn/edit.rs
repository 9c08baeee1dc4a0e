//! Adds to a policy's text. Text is only ever inserted, so comments, order and line endings stay.

use std::io;

use toml_edit::{Array, Document, Item, Key, TableLike, Value};

use super::Grant;

const WIDTH: usize = 100;

pub(super) fn string(text: &str) -> String {
    Value::from(text).to_string()
}

pub(super) fn key(name: &str) -> String {
    Key::new(name).display_repr().into()
}

/// The grants of one verb stand together.
pub(super) fn grant(text: &str, grants: &[Grant]) -> io::Result<String> {
    let mut text = text.to_owned();
    for grants in grants.chunk_by(|a, b| a.verb == b.verb) {
        let verb = grants.first().map_or("", |grant| grant.verb);
        let items: Vec<String> = grants.iter().map(item).collect();
        let page = Page::parse(&text)?;
        let list = page.document.get("allow").and_then(|allow| allow.get(verb));
        text = match list.map(Item::as_array) {
            Some(Some(list)) => page.extend(list, &items),
            Some(None) => {
                return Err(io::Error::other(format!("write `allow.{verb}` as a list in `[...]`")));
            }
            None => {
                let mut member = format!("{verb} = [{}]", items.join(", "));
                if member.chars().count() > WIDTH {
                    member = format!("{verb} = [\n{}]", rows("  ", &items));
                }
                page.insert(&["allow"], &[member], &[])
            }
        };
    }
    Ok(text)
}

/// Puts `key = value` members into the table at `path`, and `comments` above it if it is new.
pub(super) fn insert(
    text: &str,
    path: &[&str],
    members: &[String],
    comments: &[String],
) -> io::Result<String> {
    Ok(Page::parse(text)?.insert(path, members, comments))
}

fn item(grant: &Grant) -> String {
    let except: Vec<String> = grant.except.iter().map(|pattern| string(pattern)).collect();
    match except.as_slice() {
        [] => string(&grant.pattern),
        _ => {
            format!("{{ pattern = {}, except = [{}] }}", string(&grant.pattern), except.join(", "))
        }
    }
}

/// Full lines, each item with a comma after it.
fn rows(indent: &str, items: &[String]) -> String {
    let mut rows = Vec::<String>::new();
    for item in items {
        match rows.last_mut().filter(|row| row.len() + item.len() + 2 <= WIDTH) {
            Some(row) => *row += &format!(" {item},"),
            None => rows.push(format!("{indent}{item},")),
        }
    }
    rows.into_iter().map(|row| row + "\n").collect()
}

struct Page<'a> {
    mark: &'a str,
    text: &'a str,
    document: Document<&'a str>,
}

impl<'a> Page<'a> {
    fn parse(whole: &'a str) -> io::Result<Self> {
        let text = whole.strip_prefix('\u{feff}').unwrap_or(whole);
        let (mark, _) = whole.split_at(whole.len() - text.len());
        let document =
            Document::parse(text).map_err(|fault| io::Error::other(fault.message().to_owned()))?;
        Ok(Self { mark, text, document })
    }

    fn extend(&self, list: &Array, items: &[String]) -> String {
        let close = list.span().map_or(0, |span| span.end.saturating_sub(1));
        let Some(last) = list.iter().last().and_then(Value::span) else {
            let is_short = close - self.line_start(close) + items.join(", ").len() < WIDTH;
            let added =
                if is_short { items.join(", ") } else { format!("\n{}", rows("  ", items)) };
            return self.splice(&[(close, added)]);
        };
        let last_line = self.text.get(self.line_start(last.start)..).unwrap_or_default();
        let indent =
            last_line.strip_suffix(last_line.trim_start_matches([' ', '\t'])).unwrap_or_default();
        let indent = if indent.is_empty() { "  " } else { indent };
        let own_line = self.line_start(close);
        if own_line > last.end
            && self.text.get(own_line..close).is_some_and(|gap| gap.trim().is_empty())
        {
            let comma = if list.trailing_comma() { "" } else { "," };
            return self.splice(&[(last.end, comma.into()), (own_line, rows(indent, items))]);
        }
        let added = match last.end - self.line_start(last.end) + items.join(", ").len() + 3 <= WIDTH
        {
            true => format!(", {}", items.join(", ")),
            false => format!(",\n{}", rows(indent, items).trim_end_matches(['\n', ','])),
        };
        self.splice(&[(last.end, added)])
    }

    fn insert(&self, path: &[&str], members: &[String], comments: &[String]) -> String {
        let mut found = vec![self.document.as_item()];
        while let Some(next) = path.get(found.len() - 1).and_then(|name| found.last()?.get(*name)) {
            found.push(next);
        }
        // The innermost table that has a header or braces of its own.
        let is_holder = |item: &&Item| match item {
            Item::Table(table) => !table.is_dotted() && !table.is_implicit(),
            other => other.as_inline_table().is_some_and(|table| !table.is_dotted()),
        };
        let depth = found.iter().rposition(is_holder).unwrap_or(0);
        let dotted = |names: &[&str]| names.iter().map(|name| key(name) + ".").collect::<String>();
        let prefix = dotted(path.get(depth..).unwrap_or_default());
        let comments: String = comments.iter().map(|comment| format!("# {comment}\n")).collect();

        if let Some(braces) = found.get(depth).and_then(|item| item.as_inline_table()) {
            let members: Vec<_> =
                members.iter().map(|member| format!("{prefix}{member}")).collect();
            let span = braces.span().unwrap_or_default();
            let added = match last_end(braces) {
                Some(end) => (end, format!(", {}", members.join(", "))),
                None => (span.start + 1, format!(" {} ", members.join(", "))),
            };
            let below = (!comments.is_empty()).then(|| self.below(span.end, &comments));
            return self.splice(&[Some(added), below].into_iter().flatten().collect::<Vec<_>>());
        }
        let table = found.get(path.len()).and_then(|item| item.as_table());
        match table.filter(|table| table.is_dotted() || !table.is_implicit()) {
            Some(table) => {
                let end = last_end(table).or(table.span().map(|header| header.end)).unwrap_or(0);
                let lines: String =
                    members.iter().map(|member| format!("{prefix}{member}\n")).collect();
                self.splice(&[self.below(end, &lines)])
            }
            None => {
                let (header, members) = (dotted(path), members.join("\n"));
                let gap = if self.text.trim().is_empty() { "" } else { "\n" };
                let header = header.strip_suffix('.').unwrap_or_default();
                self.splice(&[
                    self.below(self.text.len(), &format!("{gap}{comments}[{header}]\n{members}\n"))
                ])
            }
        }
    }

    /// Whole lines, after the line that holds `offset`.
    fn below(&self, offset: usize, lines: &str) -> (usize, String) {
        match self.text.get(offset..).and_then(|rest| rest.find('\n')) {
            Some(end) => (offset + end + 1, lines.into()),
            None if self.text.is_empty() || self.text.ends_with('\n') => {
                (self.text.len(), lines.into())
            }
            None => (self.text.len(), format!("\n{lines}")),
        }
    }

    fn line_start(&self, offset: usize) -> usize {
        self.text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1)
    }

    /// The insertions are in the order of the text.
    fn splice(&self, insertions: &[(usize, String)]) -> String {
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut text = self.text.to_owned();
        for (offset, added) in insertions.iter().rev() {
            text.insert_str(text.floor_char_boundary(*offset), &added.replace('\n', newline));
        }
        format!("{}{text}", self.mark)
    }
}

/// Where the last value that is written in a table's own body ends.
fn last_end(table: &dyn TableLike) -> Option<usize> {
    let end = |(_, item): (&str, &Item)| match item.as_table_like() {
        Some(inner) if inner.is_dotted() => last_end(inner),
        _ => Some(item.as_value()?.span()?.end),
    };
    table.iter().filter_map(end).max()
}

#[cfg(test)]
mod tests {
    use super::super::Count;
    use super::*;

    #[test]
    fn only_inserts_however_the_table_is_written() {
        let cases = [
            ("", "[allow]\nrun = [\"ls\"]\n"),
            ("a = 1", "a = 1\n\n[allow]\nrun = [\"ls\"]\n"),
            ("[allow] # x\n[deny]\n", "[allow] # x\nrun = [\"ls\"]\n[deny]\n"),
            (
                "[allow]\nread = [] # x\n\n# y\n[deny]",
                "[allow]\nread = [] # x\nrun = [\"ls\"]\n\n# y\n[deny]",
            ),
            ("[allow]\nrun = []", "[allow]\nrun = [\"ls\"]"),
            ("[allow]\nrun  = ['é'] # x\n", "[allow]\nrun  = ['é', \"ls\"] # x\n"),
            ("allow.run = [\n\t'a' # x\n]\n", "allow.run = [\n\t'a', # x\n\t\"ls\",\n]\n"),
            ("allow.read = []\nb = 1\n", "allow.read = []\nallow.run = [\"ls\"]\nb = 1\n"),
            ("allow = { read = [] }\n", "allow = { read = [], run = [\"ls\"] }\n"),
            ("allow = {}\n", "allow = { run = [\"ls\"] }\n"),
            (
                "\u{feff}[allow]\r\nread = []\r\n",
                "\u{feff}[allow]\r\nread = []\r\nrun = [\"ls\"]\r\n",
            ),
        ];
        for (before, after) in cases {
            let ls = Grant {
                verb: "run",
                pattern: "ls".into(),
                except: Vec::new(),
                count: Count::default(),
                distinct: 1,
                examples: Vec::new(),
                warning: None,
            };
            assert_eq!(grant(before, &[ls]).unwrap(), after);
        }
    }

    #[test]
    fn declares_a_tool_inside_braces() {
        let added =
            insert("s = { t.a = {} }\n", &["s", "t", "b c"], &["x = 1".into()], &["see".into()]);
        assert_eq!(added.unwrap(), "s = { t.a = {}, t.\"b c\".x = 1 }\n# see\n");
    }
}
