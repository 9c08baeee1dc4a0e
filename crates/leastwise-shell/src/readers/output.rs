//! What programs print, where that follows from their words alone.

use std::rc::Rc;

use super::filter::prefix;
use crate::argument::{Argument, Certainty};
use crate::eval::{Call, Evaluator, Listing, Source, Stream, World};
use crate::pattern::Pattern;
use crate::programs::{Parsed, Prints};
use crate::walk::{Repository, Rule};
use crate::{Filter, limits, resolve};

pub fn prints_number(parsed: &Parsed) -> Stream {
    let is_epoch = matches!(parsed.operands.as_slice(), [only] if only.value() == Some("+%s"));
    let is_plain = parsed.operands.is_empty() && parsed.problems.is_empty();
    if (is_epoch && parsed.options.is_empty())
        || (is_plain && parsed.mode().prints == Some(Prints::Number))
    {
        Stream::Number
    } else {
        Stream::Unknown
    }
}

/// `wc -l` on its input, or `grep -c` on one file: neither prints a name.
fn prints_count(call: &Call, files: &[Argument]) -> bool {
    let parsed = &call.parsed;
    let only = |names| parsed.options.iter().all(|given| given.is(names));
    parsed.problems.is_empty()
        && match (call.name, files) {
            ("wc", []) => parsed.options.len() == 1 && only("-l -c -m -w -L"),
            ("grep", [] | [_]) => {
                files.iter().all(Argument::is_single)
                    && parsed.has("-c")
                    && only("-c -e -i -v -w -x -s -E -F -P")
            }
            _ => false,
        }
}

/// The output of `echo` and its like, when every version gives the same.
pub fn printed(name: &str, words: &[Argument], world: &World) -> Option<Stream> {
    let texts: Vec<&str> = words.iter().map(Argument::value).collect::<Option<_>>()?;
    if words.iter().any(|word| word.certainty != Certainty::Known) {
        return listed(name, words, world);
    }
    let is_plain = |text: &str| !text.starts_with('-') && !text.is_empty();
    let text = match (name, texts.as_slice()) {
        ("echo", all) if all.iter().any(|text| text.contains('\\')) => return None,
        ("echo", [first, ..]) if first.starts_with('-') => return None,
        ("echo", all) => all.join(" ") + "\n",
        ("printf", [format, values @ ..]) if is_plain(format) => formatted(format, values)?,
        ("pwd", []) => format!("{}\n", world.cwd.as_ref()?.to_str()?),
        ("basename", [path, suffix @ ..])
            if is_plain(path) && suffix.len() <= 1 && suffix.iter().all(|s| is_plain(s)) =>
        {
            let name = path.split('/').rfind(|name| !name.is_empty()).unwrap_or("/");
            let stem = suffix.first().and_then(|suffix| name.strip_suffix(suffix));
            format!("{}\n", stem.filter(|stem| !stem.is_empty()).unwrap_or(name))
        }
        ("dirname", [path]) if is_plain(path) => {
            let folder = path
                .trim_end_matches('/')
                .rsplit_once('/')
                .map(|(above, _)| above.trim_end_matches('/'));
            let top = if path.starts_with('/') { "/" } else { "." };
            format!("{}\n", folder.filter(|folder| !folder.is_empty()).unwrap_or(top))
        }
        ("seq", [last]) => counted("1", last)?,
        ("seq", [first, last]) => counted(first, last)?,
        _ => return None,
    };
    Some(Stream::Text(text.into()))
}

/// `printf '%s\n' *.txt`
fn listed(name: &str, words: &[Argument], world: &World) -> Option<Stream> {
    let (format, names) = words.split_first().filter(|_| name == "printf")?;
    let separator = match format.text.as_str() {
        "%s\\n" => '\n',
        "%s\\0" => '\0',
        _ => return None,
    };
    Some(names_stream(
        names.iter().map(|name| Source::Name(name.text.clone())).collect(),
        separator,
        world,
    ))
}

fn names_stream(sources: Vec<Source>, separator: char, world: &World) -> Stream {
    Stream::Names(Rc::new(Listing { sources, separator, world: world.clone() }))
}

fn counted(first: &str, last: &str) -> Option<String> {
    let (first, last) = (first.parse::<u16>().ok()?, last.parse::<u16>().ok()?);
    (first <= last && last - first < 1000)
        .then(|| (first..=last).map(|n| format!("{n}\n")).collect())
}

/// A format that has only `%s`, `%%` and the plainest escapes.
fn formatted(format: &str, values: &[&str]) -> Option<String> {
    let mut text = String::new();
    let mut values = values.iter();
    loop {
        let before = values.len();
        let mut chars = format.chars().peekable();
        while let Some(c) = chars.next() {
            match (c, chars.next_if(|_| c == '%' || c == '\\')) {
                ('%', Some('s')) => text.push_str(values.next().unwrap_or(&"")),
                ('%', Some('%')) | ('\\', Some('\\')) => text.push(c),
                ('\\', Some('n')) => text.push('\n'),
                ('\\', Some('t')) => text.push('\t'),
                ('\\', Some('0')) if !chars.peek().is_some_and(char::is_ascii_digit) => {
                    text.push('\0')
                }
                ('%' | '\\', _) => return None,
                _ => text.push(c),
            }
        }
        if values.len() == 0 || values.len() == before || text.len() > limits::COMMAND_BYTES {
            return (text.len() <= limits::COMMAND_BYTES).then_some(text);
        }
    }
}

impl Evaluator<'_> {
    /// `files` are the operands after the leading ones.
    pub(super) fn output_of(
        &mut self,
        call: &Call,
        files: &[Argument],
        default: Option<&Argument>,
    ) -> Stream {
        let parsed = &call.parsed;
        let reads_input = files.is_empty() && default.is_none();
        match (call.mode.prints.filter(|_| parsed.problems.is_empty()), &call.input) {
            _ if prints_count(call, files) => Stream::Count,
            (Some(Prints::Input), Stream::Loop) => Stream::Unknown,
            (Some(Prints::Input), input) if reads_input && parsed.options.is_empty() => {
                input.clone()
            }
            (Some(Prints::Input), _) if parsed.options.is_empty() => match files {
                [only]
                    if only.certainty == Certainty::Known
                        && only.text != "-"
                        && !only.text.starts_with("/dev/") =>
                {
                    call.world
                        .absolute(&only.text)
                        .map_or(Stream::Unknown, |path| Stream::File(path.into()))
                }
                _ => Stream::Unknown,
            },
            (Some(Prints::Lines), Stream::Names(listing))
                if reads_input && listing.separator == '\n' =>
            {
                call.input.clone()
            }
            (Some(Prints::Lines), Stream::Text(text)) if reads_input && !text.contains('\0') => {
                names_stream(
                    vec![Source::Name(text.trim_end_matches('\n').to_owned())],
                    '\n',
                    &call.world,
                )
            }
            (Some(Prints::Names), _) => self.names(call, files, default).unwrap_or_default(),
            _ if call.name == "git" => self
                .git_answer(call)
                .map_or(Stream::Unknown, |text| Stream::Text(format!("{text}\n").into())),
            _ if call.name == "date" => prints_number(parsed),
            _ => Stream::Unknown,
        }
    }

    fn names(
        &mut self,
        call: &Call,
        files: &[Argument],
        default: Option<&Argument>,
    ) -> Option<Stream> {
        let mut sources = Vec::new();
        for (at, file) in files.iter().chain(default).enumerate() {
            let text = file.value().filter(|text| *text != "-")?;
            let root = call.world.absolute(text)?;
            let folder = if at < files.len() {
                format!("{}/", text.trim_end_matches('/'))
            } else {
                String::new()
            };
            if call.name == "ls" {
                // With several operands, folders get headings.
                let is_folder =
                    self.kind(&root, true) == Some(crate::Kind::Folder) && !call.parsed.has("-d");
                if is_folder && files.len() > 1 {
                    return None;
                }
                let children =
                    if is_folder { Source::Children(root) } else { Source::Name(text.to_owned()) };
                sources.push(children);
            } else if call.name == "git" {
                // Every pathspec picks among the tracked files beneath the working folder.
                let pattern = Pattern::new(
                    prefix(text).filter(|_| !text.contains([':', '\\']))?.trim_end_matches('/'),
                );
                let mut filter = Filter::git_tracked();
                let picks = [pattern, Pattern::new(&text.replace('[', "\\["))]
                    .map(|pattern| Rule::Pathspec { pattern, admits: true });
                filter.rules.extend(
                    picks.into_iter().filter(|_| prefix(text).is_some_and(|p| !p.is_empty())),
                );
                sources.push(Source::Walk {
                    root: call.world.absolute(".")?,
                    prefix: String::new(),
                    filter,
                });
            } else if let Some(filter) = self.filter(file, call) {
                sources.push(Source::Walk { root, prefix: folder, filter });
            } else {
                sources.push(Source::Name(text.to_owned()));
            }
        }
        let ends_with_zero =
            call.parsed.has("--null") || (call.name == "git" && call.parsed.has("-z"));
        Some(names_stream(sources, if ends_with_zero { '\0' } else { '\n' }, &call.world))
    }

    /// The top folder or the current branch, where git is sure to print it.
    fn git_answer(&mut self, call: &Call) -> Option<String> {
        let words: Vec<&str> = call.words.iter().map(Argument::value).collect::<Option<_>>()?;
        let wants_top = match words.as_slice() {
            ["rev-parse", "--show-toplevel"] => true,
            ["rev-parse", "--abbrev-ref", "HEAD"] | ["branch", "--show-current"] => false,
            _ => return None,
        };
        let cwd = resolve(self.context.disk, call.world.cwd.as_ref()?, true).ok()?.real;
        let repository = Repository::enclosing(self.context.disk, &cwd)?;
        let is_inside = !cwd.iter().any(|name| name == ".git") && self.history.write_count() == 0;
        (is_inside && repository.is_whole(self.context.disk)).then_some(())?;
        if wants_top {
            repository.top.into_os_string().into_string().ok()
        } else {
            self.current_branch(&call.world)
        }
    }
}
