//! The patterns of `run` rules.

mod compare;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::argument::Argument;
use crate::invocation::{Flag, MAX_OPERANDS, Operand, base_name, system_name};
use crate::pattern::Pattern;
use crate::programs::{Member, Parsed};
use crate::syntax::{self, Dialect, Form, Part};
use crate::{Invocation, Programs, collapse};

/// A rule that grants matches narrowly; one that restricts matches whatever it could mean.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Breadth {
    Narrow,
    Broad,
}

#[derive(Clone, Debug)]
pub struct RunPattern {
    wanted: Invocation,
    /// For a name with `*` in it.
    names: Option<Pattern>,
    /// Stands in for the rest.
    group: Option<Group>,
}

/// Each member is read when its program first turns up, as a hook meets only a few of hundreds.
#[derive(Clone, Debug)]
struct Group {
    members: &'static [Member],
    read: Arc<[OnceLock<Option<Box<RunPattern>>>]>,
}

impl Group {
    fn matches(&self, invocation: &Invocation, breadth: Breadth) -> bool {
        let first = self.members.partition_point(|(family, _)| *family < invocation.program());
        let members = self.members.iter().zip(&*self.read).skip(first);
        let members = members.take_while(|((family, _), _)| *family == invocation.program());
        // Git has many members, and reading one needs its subcommand's description.
        let is_git = invocation.program() == "git" && invocation.subcommands > 0;
        let first = invocation.operands.first().filter(|word| is_git && !word.doubtful);
        let command = first.and_then(|word| word.text.as_deref());
        let could_match = |text: &str| command.is_none() || text.split(' ').nth(1) == command;
        members.filter(|((_, text), _)| could_match(text)).any(|((_, text), read)| {
            let parse = || RunPattern::single(text, &Programs::default()).ok().map(Box::new);
            // A faulty member fails the tests. Were one shipped, it must restrict and not grant.
            let pattern = read.get_or_init(parse).as_ref();
            pattern.map_or(breadth == Breadth::Broad, |own| own.matches(invocation, breadth))
        })
    }
}

impl RunPattern {
    /// A group such as `@readers` may give several. The error is a sentence for the policy's author.
    pub fn parse(text: &str, programs: &Programs) -> Result<Vec<Self>, String> {
        match text.trim().strip_prefix('@') {
            Some(group) if programs.are_as_shipped() => {
                let members = programs.group(group)?;
                let read = members.iter().map(|_| OnceLock::new()).collect();
                let group = Some(Group { members, read });
                Ok(vec![Self { wanted: Invocation::default(), names: None, group }])
            }
            Some(group) => programs
                .group(group)?
                .iter()
                .map(|(_, text)| Self::single(text, programs))
                .collect(),
            None => Ok(vec![Self::single(text, programs)?]),
        }
    }

    fn single(text: &str, programs: &Programs) -> Result<Self, String> {
        let mut words = split(text).ok_or_else(|| {
            format!("`{text}` is not one plain command; write a program, then its leading operands")
        })?;
        // Later words are free anyway, so `git log *` means `git log`.
        while words.len() > 1 && words.last().is_some_and(|word| word.text == "*") {
            words.pop();
        }
        let (name, rest) = words.split_first().ok_or("a `run` pattern needs a program")?;
        let name = system_name(&name.text);
        if name.contains(':') && name.ends_with('*') {
            return Err(format!(
                "`{text}` can never match; drop the `:*`, as any words may follow"
            ));
        }
        let family = programs.family(base_name(name));
        let has_options = rest.iter().any(|word| word.text.starts_with('-'));
        let needs_description =
            !rest.is_empty() && programs.needs_description(base_name(name), has_options);
        let description = needs_description.then(|| programs.describe(base_name(name))).flatten();
        let wanted = Invocation::new(name, family, &Parsed::new(description, rest));
        if wanted.operands.len() >= MAX_OPERANDS {
            return Err(format!("a `run` pattern takes fewer than {MAX_OPERANDS} operands"));
        }
        Ok(Self { wanted, names: name.contains('*').then(|| Pattern::new(name)), group: None })
    }

    /// Ties a program's relative path to one folder, so that `cd` cannot change what it names.
    pub fn anchored(mut self, root: &Path, home: Option<&Path>) -> Self {
        let name = &self.wanted.name;
        if name.contains('/') {
            let in_home = name.strip_prefix("~/").and_then(|rest| Some(home?.join(rest)));
            let file = collapse(&in_home.unwrap_or_else(|| root.join(name)));
            self.names = self.names.map(|_| Pattern::new(&file.to_string_lossy()));
            self.wanted.file = Some(file);
        }
        self
    }

    /// The only [`Invocation::program`] that this can match, if there is just one.
    pub fn program(&self) -> Option<&str> {
        (self.names.is_none() && self.group.is_none()).then(|| self.wanted.program())
    }

    pub fn matches(&self, invocation: &Invocation, breadth: Breadth) -> bool {
        if let Some(group) = &self.group {
            return group.matches(invocation, breadth);
        }
        let wanted = &self.wanted;
        self.matches_program(invocation, breadth)
            && match breadth {
                Breadth::Narrow => leads_narrowly(&wanted.operands, &invocation.operands),
                Breadth::Broad => leads_broadly(&wanted.operands, invocation),
            }
            && wanted.flags.iter().filter(|flag| !flag.inferred).all(|flag| match breadth {
                Breadth::Narrow => has_narrowly(flag, invocation),
                Breadth::Broad => invocation.has_any_option || has_broadly(flag, invocation),
            })
    }

    fn matches_program(&self, found: &Invocation, breadth: Breadth) -> bool {
        let wanted = &self.wanted;
        match (&self.names, breadth) {
            (Some(_), _) if wanted.name == "*" => true,
            (Some(names), _) if wanted.name.contains('/') => match (&wanted.file, &found.file) {
                (Some(_), Some(file)) => names.matches(&file.to_string_lossy()),
                _ => !found.name.contains("..") && names.matches(&found.name),
            },
            (Some(names), Breadth::Narrow) => {
                !found.name.contains('/') && names.matches(&found.name)
            }
            (Some(names), Breadth::Broad) => names.matches(base_name(&found.name)),
            (None, Breadth::Broad) => wanted.family == found.family,
            (None, Breadth::Narrow) if wanted.file.is_some() => wanted.file == found.file,
            (None, Breadth::Narrow) => {
                same_text(&wanted.name, &found.name, wanted.name.contains('/'))
                    && wanted.name.contains('/') == found.name.contains('/')
            }
        }
    }
}

fn split(text: &str) -> Option<Vec<Argument>> {
    if !text.contains(['\'', '"', '\\', ';', '&', '|', '<', '>', '(', ')', '$', '`', '=', '\n']) {
        return Some(text.split_whitespace().map(Argument::known).collect());
    }
    let (list, None) = syntax::parse(text, Dialect::Bash, 0, None) else { return None };
    let [item] = list.as_slice() else { return None };
    let [command] = item.first.commands.as_slice() else { return None };
    let Form::Simple { assignments, words } = &command.form else { return None };
    let plain = |part: &Part| match part {
        Part::Bare(text) | Part::Quoted(text) => Some(text.clone()),
        _ => None,
    };
    let word = |word: &Vec<Part>| word.iter().map(plain).collect::<Option<String>>();
    let is_alone = item.rest.is_empty() && assignments.is_empty() && command.redirects.is_empty();
    words.iter().map(|parts| word(parts).filter(|_| is_alone).map(Argument::known)).collect()
}

fn same_text(wanted: &str, found: &str, is_path: bool) -> bool {
    wanted == found
        || (is_path && wanted.trim_start_matches("./") == found.trim_start_matches("./"))
}

fn accepts(wanted: Option<&String>, found: Option<&String>) -> bool {
    wanted.zip(found).is_some_and(|(wanted, found)| {
        same_text(wanted, found, true)
            || (wanted.contains('*') && Pattern::new(wanted).matches(found))
    })
}

fn leads_narrowly(wanted: &[Operand], found: &[Operand]) -> bool {
    wanted.len() <= found.len()
        && wanted.iter().zip(found).all(|(wanted, found)| {
            let climbs = |word: &Operand| word.text.as_ref().is_some_and(|t| t.contains("../"));
            accepts(wanted.text.as_ref(), found.text.as_ref())
                && (wanted.doubtful || !found.doubtful)
                && (climbs(wanted) || !climbs(found))
        })
}

fn leads_broadly(wanted: &[Operand], invocation: &Invocation) -> bool {
    let values = || invocation.flags.iter().map(|flag| flag.value.as_ref());
    let operands = || invocation.operands.iter().map(|word| word.text.as_ref());
    let mut found = invocation.operands.iter();
    wanted.iter().all(|wanted| {
        let fits = |text: Option<&String>| {
            accepts(wanted.text.as_ref(), text) || (text.is_none() && invocation.has_any_option)
        };
        // What may be an option's value in the pattern may stand anywhere in the command.
        if wanted.doubtful {
            return values().chain(operands()).any(fits);
        }
        let next = found.find(|word| fits(word.text.as_ref()) || !word.doubtful);
        next.is_some_and(|word| fits(word.text.as_ref()))
    })
}

fn is_named(wanted: &Flag, found: &Flag) -> bool {
    let name = wanted.names.rsplit('|').next().unwrap_or_default();
    found.names.split('|').any(|spelling| spelling == name)
}

fn has_value(wanted: &Flag, found: &Flag) -> bool {
    wanted.value.is_none() || accepts(wanted.value.as_ref(), found.value.as_ref())
}

/// A repeated option must have the value each time, since the last usually wins.
fn has_narrowly(wanted: &Flag, invocation: &Invocation) -> bool {
    let mut named =
        invocation.flags.iter().filter(|f| !f.inferred && is_named(wanted, f)).peekable();
    named.peek().is_some() && named.all(|found| has_value(wanted, found))
}

fn has_broadly(wanted: &Flag, invocation: &Invocation) -> bool {
    let unlisted = || invocation.flags.iter().filter(|flag| !flag.listed);
    let abbreviates = |found: &Flag| {
        let is_long = !found.listed && found.names.len() > 2 && found.names.starts_with("--");
        is_long && wanted.names.split('|').any(|name| name.starts_with(&*found.names))
    };
    let is_short = |name: &&str| !name.starts_with("--");
    let bundled = |letter: char| {
        unlisted().map(|flag| &*flag.names).filter(is_short).any(|name| name.contains(letter))
            || invocation
                .flags
                .iter()
                .any(|f| f.names.split('|').any(|n| n == format!("-{letter}")))
    };
    let mut bundles = wanted.names.split('|').filter(is_short).filter(|name| name.len() <= 5);
    invocation.flags.iter().any(|found| {
        let value_apart = !found.listed && found.value.is_none();
        (is_named(wanted, found) || abbreviates(found)) && (value_apart || has_value(wanted, found))
    }) || (invocation.opaque
        && wanted.value.is_none()
        && bundles.any(|name| name.chars().skip(1).all(bundled)))
}
