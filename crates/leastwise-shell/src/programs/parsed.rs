//! Sorts a program's words into options and operands, as `getopt_long` would.

use std::slice::Iter;
use std::sync::Arc;

use super::description::{OptionSpec, When};
use super::{Description, Mode, Reader, Role};
use crate::argument::{Argument, Certainty};
use crate::invocation::{MAX_OPERANDS, Operand};

pub struct Parsed<'d> {
    /// Of the innermost subcommand.
    pub description: &'d Description,
    pub subcommands: usize,
    pub options: Vec<Given<'d>>,
    pub operands: Vec<Argument>,
    /// How many operands came before `--`.
    pub before_dashes: Option<usize>,
    /// What `run` patterns take for the leading operands.
    pub leading: Vec<Operand>,
    pub problems: Vec<Problem>,
    /// An opaque program's own options may also follow its subcommand.
    outer: Option<&'d Description>,
    options_ended: bool,
    after_unlisted: bool,
    firm_operands: usize,
}

pub struct Given<'d> {
    pub names: Arc<str>,
    pub spec: Option<&'d OptionSpec>,
    pub values: Vec<Argument>,
    /// How many operands came before it.
    pub position: usize,
    level: usize,
}

pub enum Problem {
    Unlisted(String),
    Abbreviated {
        written: String,
        names: Arc<str>,
    },
    Subcommand(String),
    /// A word that is not known stands where an option could.
    Doubt(Argument),
}

impl Given<'_> {
    /// `names` are separated by spaces.
    pub fn is(&self, names: &str) -> bool {
        self.names.split('|').any(|own| names.split(' ').any(|name| name == own))
    }

    pub fn roles(&self) -> impl Iterator<Item = (Role, &Argument)> {
        let roles = self.spec.map_or(&[Role::Guess][..], |spec| &spec.roles);
        roles.iter().copied().zip(&self.values)
    }
}

impl<'d> Parsed<'d> {
    pub fn new(description: Option<&'d Description>, arguments: &[Argument]) -> Self {
        let mut parsed = Self {
            description: description.unwrap_or_else(|| Description::undescribed()),
            subcommands: 0,
            options: Vec::new(),
            operands: Vec::new(),
            before_dashes: None,
            leading: Vec::new(),
            problems: Vec::new(),
            outer: None,
            options_ended: false,
            after_unlisted: false,
            firm_operands: 0,
        };
        let mut rest = arguments.iter();
        while let Some(argument) = rest.next() {
            parsed.word(argument, &mut rest);
        }
        parsed
    }

    pub fn has(&self, names: &str) -> bool {
        self.all(names).next().is_some()
    }

    /// The innermost subcommand's options that have one of these names.
    pub fn all<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a Given<'d>> {
        self.options.iter().filter(move |given| given.level == self.subcommands && given.is(names))
    }

    pub fn values<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a Argument> {
        self.all(names).flat_map(|given| &given.values)
    }

    fn conditions(&self) -> impl Iterator<Item = &'d When> {
        self.description.when.iter().filter(|when| self.has(&when.any))
    }

    pub fn counts_as(&self) -> impl Iterator<Item = &'d str> {
        self.conditions().filter_map(|when| when.counts_as.as_deref())
    }

    pub fn mode(&self) -> Mode {
        let mut mode = self.description.mode.clone();
        self.conditions().for_each(|when| mode.overlay(&when.mode));
        mode
    }

    fn word(&mut self, argument: &Argument, rest: &mut Iter<Argument>) {
        let text = argument.text.as_str();
        let dashed = !self.options_ended && text.starts_with('-');
        let unclear = match argument.certainty {
            Certainty::Known | Certainty::Numbered | Certainty::Beneath(_) => false,
            Certainty::Maybe => dashed,
            Certainty::Unknown { splits, .. } => {
                let names_option = text.starts_with("--") && text.contains('=');
                !self.options_ended && (splits || text.is_empty() || (dashed && !names_option))
            }
        };
        if unclear {
            self.problems.push(Problem::Doubt(argument.clone()));
        }
        let doubtful = std::mem::take(&mut self.after_unlisted);
        if !dashed || text == "-" || (unclear && argument.value().is_none()) {
            self.operand(argument, doubtful);
        } else if text == "--" {
            self.options_ended = true;
            self.before_dashes = Some(self.operands.len());
        } else if let Some(spec) = self.spec(text) {
            self.take(spec, None, rest);
        } else if text.starts_with("--") {
            self.long(argument, rest);
        } else {
            self.bundle(argument, rest);
        }
    }

    fn operand(&mut self, argument: &Argument, doubtful: bool) {
        let description = self.description;
        let awaits_command =
            self.firm_operands == self.subcommands && !description.commands.is_empty();
        // `cargo +nightly test`
        if awaits_command
            && description.opaque
            && argument.value().is_some_and(|text| text.starts_with('+') && !text.contains('/'))
        {
            return self.give(argument.text.replace('|', "¦").into(), None, Vec::new());
        }
        let is_loose = !argument.is_single();
        let doubtful = doubtful || (awaits_command && argument.text.starts_with('+'));
        if awaits_command && is_loose {
            self.problems.push(Problem::Doubt(argument.clone()));
        }
        if awaits_command {
            let name = argument.value().unwrap_or_default();
            if let Some(command) = description.command(name) {
                self.lead(Some(command.family.as_deref().unwrap_or(name)), doubtful);
                self.firm_operands += usize::from(doubtful);
                self.outer = Some(description).filter(|outer| outer.opaque);
                self.description = command;
                self.subcommands += 1;
                self.options_ended = false;
                return;
            }
            if !description.opaque && description.mode.rest.is_none() {
                self.problems.push(match argument.value() {
                    Some(name) => Problem::Subcommand(name.to_owned()),
                    None => Problem::Doubt(argument.clone()),
                });
                self.description = Description::undescribed();
                self.subcommands += 1;
                return self.lead(argument.value(), doubtful);
            }
        }
        self.lead(argument.value(), doubtful || is_loose);
        self.options_ended |= description.options_first && !(doubtful && description.opaque);
        self.operands.push(argument.clone());
    }

    fn lead(&mut self, text: Option<&str>, doubtful: bool) {
        if self.firm_operands < MAX_OPERANDS {
            self.leading.push(Operand { text: text.map(str::to_owned), doubtful });
        }
        self.firm_operands += usize::from(!doubtful);
    }

    fn spec(&self, name: &str) -> Option<&'d OptionSpec> {
        let outer = || self.outer?.options.get(name);
        self.description.options.get(name).or_else(outer).map(|spec| &**spec)
    }

    fn long(&mut self, argument: &Argument, rest: &mut Iter<Argument>) {
        let (name, value) = match argument.text.split_once('=') {
            Some((name, value)) => (name, Some(argument.with_text(value))),
            None => (argument.text.as_str(), None),
        };
        if let Some(spec) = self.spec(name) {
            return self.take(spec, value, rest);
        }
        if matches!(name, "--help" | "--version") && value.is_none() {
            return self.give(name.into(), None, Vec::new());
        }
        // The program may have another option of this very name, so this is only a guess.
        let mut longer = self.description.options.iter().filter(|(full, _)| full.starts_with(name));
        if let Some((_, spec)) = longer.next()
            && !self.description.opaque
            && longer.all(|(_, other)| Arc::ptr_eq(spec, other))
        {
            let (written, names) = (name.to_owned(), spec.names.clone());
            self.problems.push(Problem::Abbreviated { written, names });
            return self.take(spec, value, rest);
        }
        self.unlisted(name, value);
    }

    fn bundle(&mut self, argument: &Argument, rest: &mut Iter<Argument>) {
        let text = argument.text.as_str();
        let whole_words = self.description.reader == Some(Reader::Find);
        let mut specs = Vec::new();
        for (at, letter) in text.char_indices().skip(1) {
            let mut name = [b'-'; 5];
            let length = name.get_mut(1..).map_or(0, |tail| letter.encode_utf8(tail).len());
            let name = name.get(..=length).and_then(|n| str::from_utf8(n).ok()).unwrap_or_default();
            let after = text.get(at + length..).unwrap_or_default();
            match self.spec(name) {
                Some(spec) if spec.roles.is_empty() => specs.push((spec, None)),
                Some(spec) => {
                    specs.push((spec, Some(after).filter(|after| !after.is_empty())));
                    break;
                }
                None if letter.is_ascii_digit() && self.description.numbers => {}
                None if self.description.opaque || whole_words => {
                    let (name, value) = text.split_once('=').unzip();
                    return self
                        .unlisted(name.unwrap_or(text), value.map(|v| argument.with_text(v)));
                }
                None => self.unlisted(name, None),
            }
        }
        for (spec, value) in specs {
            self.take(spec, value.map(|value| argument.with_text(value)), rest);
        }
    }

    fn take(
        &mut self,
        spec: &'d OptionSpec,
        attached: Option<Argument>,
        rest: &mut Iter<Argument>,
    ) {
        let mut values = Vec::from_iter(attached);
        if spec.roles.is_empty() && !values.is_empty() && !self.description.opaque {
            self.problems.push(Problem::Unlisted(format!("{}=", spec.names)));
        }
        if !spec.optional {
            let following = rest.by_ref().take(spec.roles.len().saturating_sub(values.len()));
            values.extend(following.cloned());
        }
        let unclear = values.iter().filter(|value| !value.is_single());
        self.problems.extend(unclear.cloned().map(Problem::Doubt));
        // `python -c CODE x.py` must not pass for `python x.py`.
        if matches!(spec.roles.first(), Some(Role::Code | Role::Launch)) {
            self.lead(spec.names.rsplit('|').next(), false);
            values.iter().for_each(|value| self.lead(value.value(), false));
        }
        self.options_ended |= spec.ends;
        self.give(spec.names.clone(), Some(spec), values);
    }

    fn unlisted(&mut self, name: &str, value: Option<Argument>) {
        if !self.description.opaque {
            self.problems.push(Problem::Unlisted(name.to_owned()));
        }
        self.after_unlisted = value.is_none();
        self.give(name.replace('|', "¦").into(), None, Vec::from_iter(value));
    }

    fn give(&mut self, names: Arc<str>, spec: Option<&'d OptionSpec>, values: Vec<Argument>) {
        let (position, level) = (self.operands.len(), self.subcommands);
        self.options.push(Given { names, spec, values, position, level });
    }
}
