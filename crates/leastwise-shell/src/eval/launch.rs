//! Starts a program: finds its description, and has its words read accordingly.

use std::path::Path;

use super::{Evaluator, Stream, Touch, World, excerpt};
use crate::argument::{Argument, Certainty};
use crate::invocation::{base_name, system_name};
use crate::programs::{Description, Mode, Parsed, Problem, Reader, Role};
use crate::{Action, Invocation, collapse, readers, resolve};

/// One start of a described or opaque program.
pub struct Call<'c> {
    pub name: &'c str,
    /// Every word after the name.
    pub words: &'c [Argument],
    pub parsed: Parsed<'c>,
    pub mode: Mode,
    pub world: World,
    pub input: Stream,
}

impl Evaluator<'_> {
    /// Follows a program, never a builtin that changes the shell. Gives what it prints.
    pub fn launch(&mut self, arguments: &[Argument], world: &World, input: Stream) -> Stream {
        let Some((first, words)) = arguments.split_first() else { return Stream::Unknown };
        if !self.spend(arguments.iter().map(|word| 1 + word.text.len() / 16).sum()) {
            return Stream::Unknown;
        }
        if first.certainty != Certainty::Known {
            self.undetermined(first.doubt("any program"));
        }
        let Some(written) = first.value() else { return Stream::Unknown };
        self.history.step();
        self.deeper(|this| this.start(system_name(written), words, world, input))
    }

    /// Follows what an opaque launcher starts. The launcher's rule allows it.
    pub fn launch_implied(&mut self, arguments: &[Argument], world: &World, input: Stream) {
        let outer = std::mem::replace(&mut self.implied, true);
        self.launch(arguments, world, input);
        self.implied = outer;
    }

    /// An inherited credential that a command expands is as good as printed.
    pub fn note_expansion(&mut self, name: &str, world: &World) {
        const WORDS: [&str; 7] =
            ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "KEY", "CREDENTIALS", "PAT"];
        let is_credential = name.contains('_') && name.split('_').any(|word| WORDS.contains(&word));
        if is_credential && world.get(name).is_none() {
            self.note_printenv(&[Argument::known(name)]);
        }
    }

    /// Notes that these variables are shown or, with none, that any may be.
    pub fn note_printenv(&mut self, names: &[Argument]) {
        let invocation = Invocation::new("printenv", "printenv", &Parsed::new(None, names));
        self.run(Invocation { implied: true, ..invocation }, names);
    }

    /// Notes a builtin's start.
    pub(super) fn announce(&mut self, arguments: &[Argument], implied: bool) {
        let Some((first, words)) = arguments.split_first() else { return };
        self.history.step();
        let name = if first.text == "." { "source" } else { &first.text };
        let mut invocation = Invocation::new(name, name, &Parsed::new(None, words));
        invocation.implied = implied;
        self.run(invocation, words);
    }

    fn run(&mut self, mut invocation: Invocation, words: &[Argument]) {
        invocation.implied |= self.implied;
        invocation.arguments = words.iter().map(|word| word.value().map(str::to_owned)).collect();
        self.emit(Action::Run(invocation));
    }

    fn start(&mut self, name: &str, words: &[Argument], world: &World, input: Stream) -> Stream {
        let programs = self.context.programs;
        let (base, is_local) = (base_name(name), name.contains('/'));
        let description = programs.describe(base);
        let spelled = description.and_then(|d| readers::respell(d.reader?, words));
        let parsed = Parsed::new(description, spelled.as_deref().unwrap_or(words));
        let mut invocation = Invocation::new(name, programs.family(base), &parsed);
        invocation.implied = !is_local && readers::is_looked_through(base, &parsed);
        readers::infer_options(&parsed, &mut invocation);
        if base == "git" && self.checks_out_files(&parsed, world) {
            invocation.infer("-f|--force|--discard-changes");
        }
        if is_local {
            self.locate(name, world, &mut invocation);
        }
        if description.is_none() {
            // It may be a launcher that is not described: `strace leastwise approve`.
            let pairs = parsed.operands.split_last().into_iter().flat_map(|(_, before)| before);
            invocation.suspects.extend(pairs.take(4).map(|word| base_name(&word.text).to_owned()));
        }
        let origin = invocation.file.as_ref().and_then(|file| self.history.origins.get(file));
        let origin = origin.map(|path| Argument::known(path.to_string_lossy()));
        self.run(invocation, words);
        // A copy that the command has made does what its original does.
        if let Some(origin) = origin {
            let origins = std::mem::take(&mut self.history.origins);
            self.launch(&[&[origin], words].concat(), world, Stream::Unknown);
            self.history.origins.extend(origins);
        }

        // A local file is not the system's program of that name, but it may be a copy.
        let only_guess = is_local && !parsed.description.opaque;
        if only_guess {
            self.follow(base, words, Parsed::new(None, words), world, Stream::Unknown);
            if base == "test" {
                return Stream::Unknown;
            }
        }
        let outer = self.guessing;
        self.guessing |= only_guess;
        let output = self.follow(base, words, parsed, world, input);
        self.guessing = outer;
        if is_local { Stream::Unknown } else { output }
    }

    fn locate(&mut self, name: &str, world: &World, invocation: &mut Invocation) {
        let Some(path) = world.absolute(name) else { return };
        self.record(super::Use::Path, &path, name);
        let real =
            |path: &Path| resolve(self.context.disk, path, true).ok().map(|found| found.real);
        let (plain, target) = (collapse(&path), real(&path));
        let target_name = target.as_deref().and_then(|target| target.file_name()?.to_str());
        invocation.suspects.extend(target_name.map(str::to_owned));
        // After a link, `..` leads somewhere else than the text says.
        invocation.file =
            if !name.contains("..") || real(&plain) == target { Some(plain) } else { target };
    }

    fn follow(
        &mut self,
        name: &str,
        words: &[Argument],
        parsed: Parsed,
        world: &World,
        input: Stream,
    ) -> Stream {
        let description: &Description = parsed.description;
        if matches!(name, "test" | "[") && !description.opaque {
            self.test(words, world);
        }
        // Reading an operand may look through all the options.
        if !self.spend(parsed.options.len() * parsed.operands.len() / 16) {
            return Stream::Unknown;
        }
        if name == "basename" && words.len() > 1 && self.history.has_stand_ins {
            return Stream::Unknown;
        }
        if name == "getconf" && description.inert && words == [Argument::known("_NPROCESSORS_ONLN")]
        {
            return Stream::Number;
        }
        if description.inert {
            return readers::printed(name, words, world)
                .unwrap_or_else(|| readers::prints_number(&parsed));
        }
        let only_explains = matches!(words, [only]
            if only.certainty == Certainty::Known && matches!(&*only.text, "--help" | "--version"));
        // The options are looked through again for each operand.
        let (options, operands) = (parsed.options.len(), parsed.operands.len());
        if (only_explains && !description.opaque)
            || !self.spend(options.saturating_mul(operands + options / 16) / 4)
        {
            return Stream::Unknown;
        }
        if description.reader != Some(Reader::Find) {
            parsed.problems.iter().take(4).for_each(|problem| self.report(name, problem));
        }
        let (mut world, mut moved) = (world.clone(), false);
        for (_, folder) in
            parsed.options.iter().flat_map(|o| o.roles()).filter(|(r, _)| *r == Role::Chdir)
        {
            (world, moved) = (self.moved_to(folder, &world), true);
        }
        if (description.opaque || name == "git") && !moved {
            self.touch(&Argument::known("."), Touch::Read, None, &world);
        }
        if name == "git" {
            self.doubt_bare_repository(&world);
        }
        let before = self.effects.len();
        let call = Call { name, words, mode: parsed.mode(), parsed, world, input };
        let output = readers::read(self, &call);

        // With no file to work on, a program turns to its input.
        let has_files = self.effects.len() > before && !words.iter().any(|word| word.text == "-");
        let always_reads = matches!(name, "tee" | "xargs" | "dd" | "patch" | "split");
        self.loop_input_taken |= matches!(call.input, Stream::Loop) && (always_reads || !has_files);
        if name == "git" {
            self.note_branch_switch(&call);
        }
        output
    }

    fn report(&mut self, name: &str, problem: &Problem) {
        self.undetermined(match problem {
            Problem::Doubt(word) => word.doubt(&format!("an option of `{name}`")),
            Problem::Unlisted(option) => {
                let option = excerpt(option);
                format!("`{name}` has no described option `{option}`; do without it")
            }
            Problem::Abbreviated { written, names } => {
                let full = names.rsplit('|').next().unwrap_or_default();
                format!("`{name} {written}` is an abbreviation; write `{full}` in full")
            }
            Problem::Subcommand(command) => {
                let command = excerpt(command);
                format!("`{name} {command}` is not described and could be an alias; use a common subcommand")
            }
        });
    }
}
