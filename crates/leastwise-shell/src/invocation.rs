//! One start of a program, in the form that `run` patterns are matched against.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::programs::{Given, Parsed, Problem};

/// A pattern may name this many leading operands.
pub(crate) const MAX_OPERANDS: usize = 16;

const SYSTEM_FOLDERS: [&str; 7] = [
    "/bin",
    "/sbin",
    "/usr/bin",
    "/usr/sbin",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/opt/homebrew/bin",
];

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Invocation {
    /// As written, less a system folder.
    pub(crate) name: String,
    pub(crate) family: String,
    /// For a program outside the system folders: its absolute path, if that is known.
    pub(crate) file: Option<PathBuf>,
    /// Other programs that this might turn out to be, or to start.
    pub(crate) suspects: Vec<String>,
    pub(crate) operands: Vec<Operand>,
    pub(crate) subcommands: usize,
    pub(crate) flags: Vec<Flag>,
    pub(crate) opaque: bool,
    /// An unknown word is accepted as harmless, though it could be any option.
    pub(crate) has_any_option: bool,
    pub(crate) implied: bool,
    pub(crate) arguments: Vec<Option<String>>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Operand {
    pub text: Option<String>,
    /// It follows an unlisted option, whose value it might be.
    pub doubtful: bool,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Flag {
    /// Every spelling, between bars.
    pub names: Arc<str>,
    pub value: Option<String>,
    pub listed: bool,
    /// Not written, but something that is has the same force.
    pub inferred: bool,
}

/// Drops a system folder from a program's path. What still has a `/` is a local file.
pub(crate) fn system_name(written: &str) -> &str {
    match written.rsplit_once('/') {
        Some((folder, name)) if SYSTEM_FOLDERS.contains(&folder) => name,
        _ => written,
    }
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Invocation {
    pub(crate) fn new(name: &str, family: &str, parsed: &Parsed) -> Self {
        let flag = |given: &Given| Flag {
            names: given.names.clone(),
            value: given.values.first().and_then(|value| value.value()).map(str::to_owned),
            listed: given.spec.is_some(),
            inferred: false,
        };
        let mut invocation = Self {
            name: if name == "[" { "test" } else { name }.to_owned(),
            family: family.to_ascii_lowercase(),
            operands: parsed.leading.clone(),
            subcommands: parsed.subcommands,
            flags: parsed.options.iter().map(flag).collect(),
            opaque: parsed.description.opaque,
            has_any_option: parsed.description.inert
                && parsed.problems.iter().any(|problem| matches!(problem, Problem::Doubt(_))),
            ..Self::default()
        };
        for name in parsed.counts_as() {
            invocation.infer(name);
        }
        invocation
    }

    pub(crate) fn infer(&mut self, names: &str) {
        self.flags.push(Flag { names: names.into(), value: None, listed: true, inferred: true });
    }

    /// The program's name with no folder. Names of one program share it: `python3` is `python`.
    pub fn program(&self) -> &str {
        &self.family
    }

    /// For a program outside the system folders: its absolute path, if that is known.
    pub fn file(&self) -> Option<&std::path::Path> {
        self.file.as_deref()
    }

    /// What `run` patterns take for its leading operands. One that is not known, or that may be
    /// an option's value, is `None`.
    pub fn operands(&self) -> impl Iterator<Item = Option<&str>> {
        self.operands.iter().map(|word| word.text.as_deref().filter(|_| !word.doubtful))
    }

    /// The words after the program's name. One that is not fully known is `None`.
    pub fn arguments(&self) -> &[Option<String>] {
        &self.arguments
    }

    /// Whether an option with this among its spellings is given.
    pub fn has_option(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.names.split('|').any(|spelling| spelling == name))
    }

    /// Whether this needs no rule to allow it, though a rule can still restrict it: a wrapper
    /// that is looked through, or what an opaque launcher such as `npx` starts.
    pub fn is_implied(&self) -> bool {
        self.implied
    }

    /// Whether it may do more than its effects say, as a program with no description does.
    pub fn is_opaque(&self) -> bool {
        self.opaque
    }

    /// Whether this could start `name`, under any path or through any launcher.
    pub fn could_start(&self, name: &str) -> bool {
        // A launcher may add a version or a submodule: `name@1`, `name.cli`.
        let mut names = self.suspects.iter().chain([&self.family]);
        names.any(|own| {
            own.strip_prefix(name)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['@', '.', '=']))
        })
    }
}

/// The program and its subcommand, for messages: `git push`.
impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        let subcommands = self.operands.iter().filter(|word| !word.doubtful).take(self.subcommands);
        subcommands.filter_map(|word| word.text.as_ref()).try_for_each(|word| write!(f, " {word}"))
    }
}
