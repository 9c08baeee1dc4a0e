//! Unified and git diffs.
//!
//! A hunk's body is skipped only where every tool agrees on it: its counts are right, it is not
//! indented, and it directly follows its header or another such hunk. Any other line may be a header.

use std::collections::HashSet;
use std::iter::Peekable;
use std::str::Lines;

use super::names::{self, Header};
use super::{Files, codex, strip_components};

const REGULAR_FILE: std::ops::RangeInclusive<u32> = 0o100_000..=0o100_777;
/// What git makes of `/dev/null` in a git header that lacks its `new` or `deleted file mode` line.
const NULL_AS_NAME: &str = "dev/null";
const MODE_LINES: [&str; 4] = ["new file mode ", "deleted file mode ", "old mode ", "new mode "];

/// Whether git or GNU patch could find a diff in text that is meant for another tool.
pub fn could_apply(text: &str) -> bool {
    text.lines().map(unindent).any(|line| {
        line.starts_with("@@ -") || line.starts_with("diff --git ") || line.starts_with("Index:")
    })
}

pub fn read(text: &str, files: &mut Files) -> Result<(), String> {
    let mut reader =
        Reader { files, section: Section::default(), seen_git: false, seen_hunk: false };
    let mut lines = text.lines().peekable();
    let mut recent = ["", ""];
    // Whether the previous line ended a hunk that was skipped.
    let mut after_hunk = false;
    while let Some(line) = lines.next() {
        let after_pair = recent[0].starts_with("--- ") && recent[1].starts_with("+++ ");
        if after_pair && line.starts_with("@@") {
            // The last hunk's counts may have swallowed this header, which some tools still use.
            recent.iter().try_for_each(|header| reader.line(header, ""))?;
        }
        reader.line(line, recent[1])?;
        let body = (after_pair || after_hunk).then(|| skip_hunk(line, lines.clone())).flatten();
        after_hunk = body.is_some();
        (lines, recent) = body.unwrap_or((lines, [recent[1], line]));
    }
    reader.finish(false)
}

type Rest<'a> = Peekable<Lines<'a>>;

/// What follows the hunk that `line` opens, and its last two lines; `None` if its counts are wrong.
fn skip_hunk<'a>(line: &'a str, mut lines: Rest<'a>) -> Option<(Rest<'a>, [&'a str; 2])> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let count =
        |range: &str| range.split_once(',').map_or(Some(1), |(_, n)| n.parse::<usize>().ok());
    let (mut old, mut new) = (count(old)?, count(new)?);
    let mut recent = ["", line];
    while old > 0 || new > 0 {
        let line = lines.next()?;
        match line.bytes().next() {
            Some(b' ') | None => (old, new) = (old.checked_sub(1)?, new.checked_sub(1)?),
            Some(b'-') => old = old.checked_sub(1)?,
            Some(b'+') => new = new.checked_sub(1)?,
            _ => return None,
        }
        recent = [recent[1], lines.next_if(|next| next.starts_with("\\ ")).unwrap_or(line)];
    }
    Some((lines, recent))
}

/// GNU patch skips these at the start of a line.
fn unindent(line: &str) -> &str {
    line.trim_start_matches([' ', '\t', 'X'])
}

/// The header lines since the last hunk.
#[derive(Default)]
struct Section {
    old: Vec<String>,
    new: Vec<String>,
    /// From `Index:` and `***` lines.
    other: Vec<String>,
    git: bool,
    /// The names after `diff --git` could not be told apart, so `rename` lines must give them.
    unsplit: bool,
    moved_to: bool,
    creates: bool,
    copies: bool,
    removes_old: bool,
    removes_all: bool,
    unreadable: bool,
}

struct Reader<'a> {
    files: &'a mut Files,
    section: Section,
    seen_git: bool,
    seen_hunk: bool,
}

impl Reader<'_> {
    fn line(&mut self, raw: &str, previous: &str) -> Result<(), String> {
        let line = unindent(raw);
        let section = &mut self.section;
        let named = !(section.old.is_empty() && section.new.is_empty() && section.other.is_empty());
        let in_body = self.seen_hunk && !named && raw != line;
        if line.starts_with("@@") {
            self.seen_hunk = true;
            return self.finish(true);
        } else if let Some(pair) = line.strip_prefix("diff --git ") {
            self.start_git(pair)?;
        } else if is_ed_command(line) && !in_body {
            return Err(other_format("an ed script or a plain diff"));
        } else if line.starts_with("*** ") && unindent(previous).starts_with("********") {
            return Err(other_format("a context diff"));
        } else if let Some(text) = line.strip_prefix("--- ") {
            let Header { names, absent } = section.header(text);
            if absent && names.is_empty() && section.git && !section.creates {
                section.old.push(format!("a/{NULL_AS_NAME}"));
            }
            section.old.extend(names);
        } else if let Some(text) = line.strip_prefix("+++ ") {
            let Header { names, absent } = section.header(text);
            if absent && names.is_empty() && section.git && !section.removes_all {
                section.new.push(format!("b/{NULL_AS_NAME}"));
            }
            section.new.extend(names);
            section.removes_all |= absent;
        } else if let Some(text) = line.strip_prefix("Index:").or(line.strip_prefix("*** ")) {
            if !codex::is_marker(line) {
                let names = section.header(text).names;
                section.other.extend(names);
            }
        } else if line.trim_start_matches("- ").starts_with("--- ") {
            // GNU patch undoes this mail quoting, in the body too.
            section.unreadable = true;
        } else if self.seen_git {
            check_mode(line)?;
            section.extended_header(line);
        }
        Ok(())
    }

    fn start_git(&mut self, pair: &str) -> Result<(), String> {
        // GNU patch carries an `Index:` name over to the next hunk.
        let other = std::mem::take(&mut self.section.other);
        self.finish(false)?;
        let names = names::git_pair(pair);
        self.seen_git = true;
        self.section = Section { other, git: true, unsplit: names.is_none(), ..Section::default() };
        if let Some((old, new)) = names {
            self.section.old.push(old);
            self.section.new.push(new);
        }
        Ok(())
    }

    /// Outside a git header, a name counts only once a hunk follows it.
    fn finish(&mut self, at_hunk: bool) -> Result<(), String> {
        let section = std::mem::take(&mut self.section);
        if !at_hunk && !section.git {
            return Ok(());
        }
        if section.unreadable || section.unsplit && !section.moved_to {
            return Err(
                "a file name in the patch cannot be read for certain; write the headers as \
                        `git diff` does"
                    .to_owned(),
            );
        }
        let paired = section.old.iter().all(|name| name.starts_with("a/"))
            && section.new.iter().all(|name| name.starts_with("b/"));
        let prefixed = |name: &str, prefix| paired || section.git && name.starts_with(prefix);
        // Under a git header, two different names make a rename even with no `rename` line.
        let [old, new] = [&section.old, &section.new].map(|names| {
            names.iter().map(|name| strip_components(name, 1)).collect::<HashSet<_>>()
        });
        let renames = section.removes_old || section.git && !section.copies && old != new;
        for name in &section.old {
            self.files.add(name, section.removes_all || renames, prefixed(name, "a/"))?;
        }
        for name in &section.new {
            self.files.add(name, section.removes_all, prefixed(name, "b/"))?;
        }
        section.other.iter().try_for_each(|name| self.files.add(name, section.removes_all, false))
    }
}

impl Section {
    fn header(&mut self, text: &str) -> Header {
        names::header(text, self.git).unwrap_or_else(|| {
            self.unreadable = true;
            Header { names: Vec::new(), absent: false }
        })
    }

    fn extended_header(&mut self, line: &str) {
        let mut words = line.splitn(3, ' ');
        let (true, Some(verb), Some(side), Some(name)) =
            (self.git, words.next(), words.next(), words.next())
        else {
            return;
        };
        let (list, prefix) = match (verb, side) {
            ("rename", "from" | "old") | ("copy", "from") => (&mut self.old, "a"),
            ("rename", "to" | "new") | ("copy", "to") => (&mut self.new, "b"),
            ("new", "file") => return self.creates = true,
            ("deleted", "file") => return self.removes_all = true,
            _ => return,
        };
        match names::whole(name) {
            Some(name) => list.push(format!("{prefix}/{name}")),
            None => self.unreadable = true,
        }
        self.removes_old |= verb == "rename";
        self.copies |= verb == "copy";
        self.moved_to |= prefix == "b" && !self.old.is_empty();
    }
}

/// A link made by one part of a patch could lead a later part, or a later call, anywhere.
fn check_mode(line: &str) -> Result<(), String> {
    let mode = MODE_LINES.iter().find_map(|start| line.strip_prefix(start)).or_else(|| {
        let (hashes, mode) = line.strip_prefix("index ")?.split_once(char::is_whitespace)?;
        hashes.contains("..").then_some(mode)
    });
    let mode = mode.and_then(|mode| mode.split_whitespace().next()).unwrap_or_default();
    let is_number = mode.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-');
    if is_number && !u32::from_str_radix(mode, 8).is_ok_and(|mode| REGULAR_FILE.contains(&mode)) {
        return Err("the patch makes or changes a symbolic link or a submodule; patch regular \
                    files only"
            .to_owned());
    }
    Ok(())
}

/// `3,4d`, `a`, `2c2,3` and the like.
fn is_ed_command(line: &str) -> bool {
    let range = |c: char| c.is_ascii_digit() || c == ',';
    let command = line.trim_ascii_end().trim_start_matches(range);
    let addressed = line.starts_with(|c: char| c.is_ascii_digit());
    let command = if addressed { command.trim_end_matches(range) } else { command };
    matches!(command, "a" | "c" | "d" | "i" | "s/.//")
}

fn other_format(format: &str) -> String {
    format!("the patch holds {format}; send a unified diff, as from `git diff` or `diff -u`")
}
