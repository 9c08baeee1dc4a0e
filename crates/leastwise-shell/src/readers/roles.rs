//! The effect of each role that a description can give to a word.

use crate::argument::Argument;
use crate::eval::{Alteration, Call, Evaluator, Stream, Touch, World, excerpt};
use crate::programs::Role;
use crate::syntax::{Dialect, is_name};
use crate::{Entry, Filter};

/// The text of each word with this role, in order.
pub(super) fn with_role<'c>(call: &'c Call, wanted: Role) -> impl Iterator<Item = &'c Argument> {
    let all = call.parsed.options.iter().flat_map(|given| given.roles());
    all.filter(move |(role, _)| *role == wanted).map(|(_, value)| value)
}

impl Evaluator<'_> {
    pub(super) fn options(&mut self, call: &Call) {
        for given in &call.parsed.options {
            if given.spec.is_some_and(|spec| spec.roles.contains(&Role::Refused)) {
                let name = given.names.rsplit('|').next().unwrap_or_default();
                self.undetermined(format!(
                    "what `{} {name}` does cannot be worked out; do without it",
                    call.name
                ));
            }
            for (role, value) in given.roles() {
                match role {
                    Role::Sed | Role::SedFile | Role::Launch => {}
                    _ => self.apply(role, value, false, call),
                }
            }
            // In `-I../include`, the path starts after the letter.
            let attached = given
                .names
                .get(2..)
                .filter(|_| given.spec.is_none() && !given.names.starts_with("--"));
            if let Some(path) = attached.filter(|path| path.starts_with(['/', '.'])) {
                self.guess_path(&Argument::known(path), &call.world);
            }
        }
        self.sed_options(call);
    }

    pub(super) fn operands(&mut self, call: &Call) -> Stream {
        let mut operands = call.parsed.operands.as_slice();
        // BSD's `sed -i ''`. GNU's takes the script for a file, and fails unless there is one.
        if let ([empty, rest @ ..], true) = (operands, call.name == "sed" && call.parsed.has("-i"))
            && empty.value() == Some("")
        {
            operands = rest;
            let exists = |word: &&Argument| {
                call.world.absolute(&word.text).is_some_and(|p| self.kind(&p, true).is_some())
            };
            rest.first().filter(exists).inspect(|file| self.apply(Role::Edit, file, true, call));
        }
        if let Some(module) = with_role(call, Role::Launch).next() {
            self.launch_implied(
                &[std::slice::from_ref(module), operands].concat(),
                &call.world,
                call.input.clone(),
            );
            return Stream::Unknown;
        }
        let leading = call.mode.leading.as_deref().unwrap_or_default();
        let rest_role = call.mode.rest.or(call.parsed.description.opaque.then_some(Role::Guess));
        let (first, rest) = operands.split_at(leading.len().min(operands.len()));
        for (&role, operand) in leading.iter().zip(first) {
            if !operand.is_single()
                && leading.iter().any(|&other| Some(other) != rest_role.or(Some(role)))
            {
                self.undetermined(operand.doubt(&format!("any operand of `{}`", call.name)));
            }
            self.apply(role, operand, role == Role::Refused, call);
        }
        let default =
            call.mode.default.as_deref().filter(|_| !rest.iter().any(Argument::is_present));
        let default = default.filter(|_| !self.searches_input(call)).map(Argument::known);
        match rest_role {
            Some(Role::Command) => {
                return self.launch(rest, &call.world, call.input.clone()).or_nothing();
            }
            Some(Role::Launch) => self.launch_implied(rest, &call.world, call.input.clone()),
            Some(Role::Script) => self.joined_script(rest, &call.world),
            Some(role @ (Role::GitRead | Role::GitName | Role::GitWrite | Role::GitRemove)) => {
                self.pathspecs(role, first.len(), call);
            }
            Some(role) => rest
                .iter()
                .chain(&default)
                .for_each(|operand| self.apply(role, operand, true, call)),
            None if rest.is_empty() => {}
            None => self.undetermined(format!(
                "`{}` has more operands than are described; drop the extra ones",
                call.name
            )),
        }
        if rest_role == Some(Role::Guess) {
            self.guess_outputs(call);
        }
        if call.mode.unpacks == Some(true) && with_role(call, Role::Unpack).next().is_none() {
            self.unpack(&Argument::known("."), &call.world);
        }
        self.output_of(call, rest, default.as_ref())
    }

    /// With no path, ripgrep searches its input if that is a pipe or a plain file.
    fn searches_input(&self, call: &Call) -> bool {
        let is_plain = |found: crate::Resolved| {
            found.entry != Entry::Folder && !found.real.starts_with("/dev")
        };
        call.name == "rg"
            && !call.parsed.has("--file --files")
            && match &call.input {
                Stream::Unknown | Stream::Loop => false,
                Stream::File(path) => {
                    crate::resolve(self.context.disk, path, true).is_ok_and(is_plain)
                }
                _ => true,
            }
    }

    pub(super) fn apply(&mut self, role: Role, word: &Argument, is_operand: bool, call: &Call) {
        let world = &call.world;
        let touch = |this: &mut Self, touch| {
            let filter = if is_operand { this.filter(word, call) } else { None };
            this.touch(word, touch, filter.as_ref(), world);
        };
        match role {
            Role::Read if word.value() == Some("-") => {}
            Role::Read => touch(self, Touch::Read),
            Role::Write => touch(self, Touch::Write),
            Role::Remove => touch(self, Touch::Remove),
            Role::Edit => {
                touch(self, Touch::Read);
                touch(self, Touch::Write);
                self.backup(word, call);
            }
            Role::Name | Role::Details => {
                let follows = call.mode.follows_links;
                self.look_at(word, role == Role::Name, follows, world);
                if follows == Some(true) && call.mode.recursive == Some(true) {
                    self.linked_folders(word, None, world);
                }
            }
            Role::Mkdir => {
                // With `-p`, the folders before each `..` are made too.
                let detours =
                    word.text.match_indices("/..").filter_map(|(at, _)| word.text.get(..at));
                for folder in detours.filter(|folder| !folder.ends_with('.')).chain([&*word.text]) {
                    self.touch(&word.with_text(folder), Touch::MakeFolder, None, world);
                    if !self.spend(word.text.len() / 16) {
                        break;
                    }
                }
            }
            Role::Prefix => drop(self.touch(
                &word.with_text(format!("{}aa", word.text)),
                Touch::Write,
                None,
                world,
            )),
            Role::Unpack => self.unpack(word, world),
            Role::Guess => self.guess_path(word, world),
            Role::Code => drop(self.require(word, "any code")),
            Role::Url => self.fetch(word, world),
            Role::Data => self.data(word, world),
            Role::Script => self.joined_script(std::slice::from_ref(word), world),
            Role::Assign => {
                if !self.assign_argument(word, true, &mut world.clone()) {
                    self.require(word, "any assignment");
                }
            }
            Role::Unset => {
                let name = self.require(word, "any variable");
                name.filter(|name| matches!(*name, "HOME" | "PATH"))
                    .inspect(|name| self.note_assignment(name, true, None));
            }
            Role::Sed | Role::Awk | Role::Jq => {
                if let Some(script) = self.require(word, "any script") {
                    self.small_language(role, script, world);
                }
            }
            Role::SedFile | Role::AwkFile | Role::JqFile => {
                for script in self.script_file(word, call).unwrap_or_default() {
                    self.small_language(role, &script, world);
                }
            }
            Role::AwkInput if word.text.split_once('=').is_some_and(|(name, _)| is_name(name)) => {}
            Role::AwkInput => self.apply(Role::Read, word, false, call),
            Role::GitRemote => self.git_remote(word, Touch::Read, world),
            Role::GitSetting => self.git_setting(word),
            Role::GitRead | Role::GitName | Role::GitWrite | Role::GitRemove => {
                self.git_object(word, world)
            }
            Role::Command | Role::Launch => {
                drop(self.launch(std::slice::from_ref(word), world, Stream::Unknown))
            }
            Role::Refused if is_operand => {
                let shown = excerpt(&word.text);
                self.undetermined(format!(
                    "what `{}` does with `{shown}` cannot be worked out; do without it",
                    call.name
                ));
            }
            // These act through the filter, the working folder or another role.
            Role::Text | Role::Refused | Role::Chdir | Role::Suffix | Role::Depth | Role::Type => {}
            Role::Include
            | Role::Exclude
            | Role::ExcludeFolder
            | Role::Skip
            | Role::Glob
            | Role::Iglob => {}
        }
    }

    fn small_language(&mut self, role: Role, script: &str, world: &World) {
        if !self.spend(script.len() / 16) {
            return;
        }
        match role {
            Role::Sed | Role::SedFile => self.sed(script, world),
            Role::Awk | Role::AwkFile => self.awk(script, world),
            _ => self.jq(script, world),
        }
    }

    /// Each text that a script or patch file could hold.
    pub(super) fn script_file(
        &mut self,
        file: &Argument,
        call: &Call,
    ) -> Option<Vec<std::rc::Rc<str>>> {
        let texts = match file.value() {
            Some("-" | "/dev/stdin") => self.texts(&call.input),
            _ => self
                .touch(file, Touch::Read, None, &call.world)
                .and_then(|path| self.contents(&path, &file.text)),
        };
        if texts.is_none() {
            let (name, shown) = (call.name, excerpt(&file.text));
            self.undetermined(format!("what `{name}` would read from `{shown}` is not known yet; write that file first, or use a heredoc"));
        }
        texts
    }

    fn backup(&mut self, file: &Argument, call: &Call) {
        for suffix in with_role(call, Role::Suffix) {
            match self.require(suffix, "any path") {
                Some(suffix) if suffix.contains(['/', '*']) => {
                    self.undetermined(
                        "a backup's suffix with `/` or `*` names another place; use a plain one",
                    );
                }
                Some(suffix) if file.value().is_some() && !suffix.is_empty() => {
                    self.touch(
                        &file.with_text(format!("{}{suffix}", file.text)),
                        Touch::Replace,
                        None,
                        &call.world,
                    );
                }
                _ => {}
            }
        }
    }

    /// An archive may replace anything in the folder, and may put links there.
    pub(super) fn unpack(&mut self, folder: &Argument, world: &World) {
        if let Some(path) = self.touch(folder, Touch::Write, Some(&Filter::unpacking()), world) {
            self.alter(&path, Alteration::Unpacked);
        }
    }

    fn data(&mut self, word: &Argument, world: &World) {
        match word.text.strip_prefix('@') {
            Some(file) if word.value().is_none() || file != "-" => {
                drop(self.touch(&word.with_text(file), Touch::Read, None, world))
            }
            None if word.text.is_empty() => drop(self.require(word, "`@` and a path")),
            _ => {}
        }
    }

    fn joined_script(&mut self, words: &[Argument], world: &World) {
        let words: Option<Vec<&str>> =
            words.iter().map(|word| self.require(word, "any command")).collect();
        if let Some(words) = words {
            self.child_script(&words.join(" "), Dialect::Posix, &[], world);
        }
    }
}
