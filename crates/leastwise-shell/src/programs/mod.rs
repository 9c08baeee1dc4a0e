//! Descriptions of programs: their options, and what each operand is.

mod description;
mod examples;
mod parsed;
mod role;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

pub(crate) use description::{Description, Files, Mode, Prints, Reader};
pub(crate) use parsed::{Given, Parsed, Problem};
pub(crate) use role::Role;

// `FILES`, `GROUPS`, and `NAMES`: each name, in order, with its family and its file.
include!(concat!(env!("OUT_DIR"), "/shipped.rs"));

/// A pattern of a group, after its program's family. A group is sorted.
pub(crate) type Member = (&'static str, &'static str);

type Descriptions = HashMap<String, Arc<Description>>;

/// The shipped program descriptions, and the user's own.
#[derive(Debug, Default)]
pub struct Programs {
    /// Each name, with its family.
    added: HashMap<String, (String, Arc<Description>)>,
}

impl Programs {
    /// Adds the descriptions in a TOML file, in place of any with the same names, and checks the
    /// file's examples. The error is a sentence for the file's author.
    pub fn add(&mut self, toml: &str) -> Result<(), String> {
        let file = description::File::parse(toml.trim_start_matches('\u{feff}'))?;
        if file.programs.is_empty() {
            return Err(
                "it describes no program; start with a table such as `[my-tool]`".to_owned()
            );
        }
        let mut extended = Self { added: self.added.clone() };
        for (name, description) in file.programs {
            let family = description.family.as_deref().unwrap_or(self.family(&name)).to_owned();
            extended.added.insert(name, (family, description));
        }
        file.examples
            .iter()
            .try_for_each(|(command, effects)| examples::check(command, effects, &extended))?;
        *self = extended;
        Ok(())
    }

    /// The name that all names of one program share.
    pub(crate) fn family<'a>(&'a self, name: &'a str) -> &'a str {
        match self.added.get(name) {
            Some((family, _)) => family,
            None => shipped(name).map_or(name, |(_, family, _)| family),
        }
    }

    pub(crate) fn describe(&self, name: &str) -> Option<&Description> {
        if let Some((_, description)) = self.added.get(name) {
            return Some(description);
        }
        let (name, _, file) = *shipped(name)?;
        // A broken file fails the tests. Were one shipped, its programs must not turn opaque.
        Some(
            parsed_file(file)?.get(name).map_or(Description::unusable(), |description| description),
        )
    }

    /// Whether reading a pattern's words needs the description, which costs time to parse.
    pub(crate) fn needs_description(&self, name: &str, has_options: bool) -> bool {
        has_options || self.added.contains_key(name) || !is_continued(name)
    }

    pub(crate) fn group(&self, name: &str) -> Result<&'static [Member], String> {
        let found = GROUPS.iter().find(|(group, _)| *group == name);
        found.map(|(_, members)| *members).ok_or_else(|| {
            let known: Vec<String> = GROUPS.iter().map(|(name, _)| format!("@{name}")).collect();
            format!("there is no group `@{name}`; the groups are {}", known.join(", "))
        })
    }

    /// The patterns in a group that are about one [`program`](crate::Invocation::program).
    pub fn members(&self, group: &str, program: &str) -> Vec<&'static str> {
        let members = self.group(group).unwrap_or_default().iter();
        members.filter(|(family, _)| *family == program).map(|(_, text)| *text).collect()
    }

    pub(crate) fn are_as_shipped(&self) -> bool {
        self.added.is_empty()
    }
}

fn parsed_file(file: usize) -> Option<&'static Descriptions> {
    static PARSED: [OnceLock<Descriptions>; FILE_COUNT] = [const { OnceLock::new() }; FILE_COUNT];
    let text = FILES.get(file)?;
    Some(PARSED.get(file)?.get_or_init(|| {
        let mut programs = description::File::shipped(text).unwrap_or_default();
        for (name, description) in programs.iter_mut().filter(|(name, _)| is_continued(name)) {
            Arc::get_mut(description)
                .into_iter()
                .for_each(|own| own.continued_as = Some(name.clone()));
        }
        programs
    }))
}

/// Whether some of the program's subcommands are in files of their own.
fn is_continued(program: &str) -> bool {
    let prefix = format!("{program}/");
    let next = NAMES.get(NAMES.partition_point(|entry| entry.0 < prefix.as_str()));
    next.is_some_and(|entry| entry.0.starts_with(&prefix))
}

impl Description {
    pub(crate) fn command(&self, name: &str) -> Option<&Self> {
        let continued = || {
            let program = self.continued_as.as_ref()?;
            let (_, _, file) = *shipped(&format!("{program}/{name}"))?;
            parsed_file(file)?.get(program)?.commands.get(name)
        };
        self.commands.get(name).or_else(continued).map(|command| &**command)
    }
}

fn shipped(name: &str) -> Option<&'static (&'static str, &'static str, usize)> {
    let find = |name: &str| NAMES.get(NAMES.binary_search_by_key(&name, |entry| entry.0).ok()?);
    // `python3.12` is Python; and some disks find `cat` under the name `CAT`.
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_versioned = ["python", "pip", "pypy", "perl", "ruby", "php"].contains(&unversioned);
    find(name)
        .or_else(|| find(unversioned).filter(|_| is_versioned))
        .or_else(|| find(&name.to_ascii_lowercase()))
}
