//! Judges what the shell crate says that a command would do.

use leastwise_shell::{Access, Action, Change, Context, Invocation};

use super::Judge;
use super::deletion::Losses;
use crate::rules::{Basis, Ruling};
use crate::sandbox::Written;
use crate::{Verb, Verdict};

impl Judge<'_> {
    pub(super) fn shell(&mut self, command: &str) {
        let context = Context {
            cwd: &self.cwd,
            home: self.policy.places.home.as_deref(),
            disk: self.disk(),
            programs: &self.policy.programs,
        };
        let mut losses = Losses::default();
        for effect in leastwise_shell::analyse(command, &context) {
            let questions = self.findings.questions;
            match effect.action {
                Action::Run(invocation) => {
                    losses.blanks = invocation.program() == "truncate";
                    self.run(&invocation);
                    self.footprint.runs.push(invocation);
                }
                Action::Read(access) => drop(self.access(&access, None)),
                Action::Look(access) => self.look(&access),
                Action::Scratch(path) => self.note_scratch(&path),
                Action::Write(access, change) => self.write(&access, change, &mut losses),
                Action::Fetch(url) => drop(self.fetch(&url)),
                Action::Push(branch) => self.push(branch.as_deref()),
                Action::SetEnv(name) => {
                    let ruling = self.levels.judge(|rules| &rules.env, name.as_str());
                    self.findings.effect(Verb::Env, &name, ruling);
                }
                Action::Undetermined(reason) => self.findings.undetermined(reason),
            }
            if let Some(text) =
                command.get(effect.span).filter(|_| self.findings.questions > questions)
            {
                self.findings.mark(text);
            }
        }
        self.emptied_folders(&losses, command);
    }

    fn write(&mut self, access: &Access, change: Change, losses: &mut Losses) {
        let path = self.access(access, Some(change));
        if let Some(path) = &path {
            self.note_loss(losses, access, path, change);
        }
        // The sandbox has a temporary folder of its own.
        let Some(path) = path.filter(|path| !self.is_scratch(path)) else { return };
        let removes_tree = change == Change::Remove && access.tree.is_some();
        let discarded = removes_tree && !self.holds_settings_in_use(&path);
        self.footprint.writes.push(Written { path, change, discarded });
    }

    fn run(&mut self, invocation: &Invocation) {
        let own_name =
            self.policy.places.binary.as_ref().and_then(|path| path.file_name()?.to_str());
        // An embedder's binary, such as `python3`, is not the gate's command.
        let renamed = own_name.filter(|name| name.starts_with("leastwise"));
        let ruling =
            if ["leastwise"].into_iter().chain(renamed).any(|name| invocation.could_start(name)) {
                Ruling {
                    verdict: Verdict::Deny,
                    basis: Basis::Protected(&self.policy.protection.command),
                }
            } else if invocation.is_implied() {
                let restriction = self.levels.restriction(|rules| &rules.run, invocation);
                let Some(ruling) = restriction else { return };
                ruling
            } else {
                self.levels.judge(|rules| &rules.run, invocation)
            };
        if let (Some(trace), Basis::Unlisted(_)) = (self.levels.trace, ruling.basis) {
            trace.borrow_mut().unlisted.push(invocation.clone());
        }
        self.findings.effect(Verb::Run, &invocation.to_string(), ruling);
    }
}
