//! Working out what `init` would change.

use std::path::Path;

use anyhow::{Context, bail};
use leastwise::OpenError;
use leastwise_core::text::visible;
use serde_json::Value;

use super::draft::{Draft, Kind};
use super::journal::Notes;
use super::site::Site;
use super::{Args, agents, hooks, server};
use crate::hook::{Host, wiring};

/// Each kind of project, the files that mark it, and its toolchain's group in the sandbox.
const PROJECTS: [(&str, &[&str], Option<&str>); 6] = [
    ("Rust", &["Cargo.toml"], Some("@rust")),
    ("Node", &["package.json"], Some("@node")),
    ("Python", &["pyproject.toml", "requirements.txt", "setup.py"], Some("@python")),
    ("Go", &["go.mod"], None),
    ("Java", &["pom.xml", "build.gradle", "build.gradle.kts"], None),
    ("Ruby", &["Gemfile"], None),
];

pub struct Plan<'a> {
    pub args: &'a Args,
    pub site: &'a Site,
    pub draft: Draft,
    pub notes: Notes,
    /// The agents whose hooks will be in place.
    pub wired: Vec<Host>,
    pub found: Vec<String>,
    /// Servers that go behind the gateway, and those that do not.
    pub moved: Vec<String>,
    pub left: Vec<String>,
    /// Files that could not be read or written. The others are still changed.
    pub faults: Vec<String>,
}

impl<'a> Plan<'a> {
    pub fn new(args: &'a Args, site: &'a Site) -> anyhow::Result<Self> {
        let mut plan = Self {
            args,
            site,
            draft: Draft::default(),
            notes: Notes::default(),
            wired: Vec::new(),
            found: Vec::new(),
            moved: Vec::new(),
            left: Vec::new(),
            faults: Vec::new(),
        };
        let is_chosen = |host: &Host| match args.agents.is_empty() {
            true => agents::is_present(*host, site),
            false => args.agents.contains(host),
        };
        let hosts: Vec<Host> = Host::ALL.into_iter().filter(is_chosen).collect();
        hosts.iter().try_for_each(|host| plan.expect_same_files(*host))?;
        plan.provide_policy()?;
        for host in hosts {
            plan.found.push(format!(
                "{}, with hooks in {}",
                host.title(),
                site.show(&site.hook_file(host))
            ));
            match plan.wire_hooks(host) {
                Ok(()) => plan.wired.push(host),
                Err(error) => plan.faults.push(format!("{error:#}")),
            }
            for file in agents::server_files(host, site) {
                if let Err(error) = plan.wire_servers(&file) {
                    plan.faults.push(format!("{error:#}"));
                }
            }
        }
        plan.faults.dedup();
        Ok(plan)
    }

    /// What only the user can do.
    pub fn steps(&self) -> Vec<String> {
        let mut steps = Vec::new();
        for host in &self.wired {
            for (file, switch) in agents::hook_switches(*host, self.site, &self.draft) {
                let (title, file) = (host.title(), self.site.show(&file));
                steps.push(format!("{title} runs no hooks while {switch} in {file}; remove that."));
            }
        }
        if self.wired.contains(&Host::Codex) {
            steps.push(
                "Codex skips a new or changed hook until you trust it: run /hooks there.".into(),
            );
        }
        if self.wired.is_empty() && self.faults.is_empty() {
            steps.push(
                "No agent was found. Install one and run this again, or pass --agent.".into(),
            );
        } else if !self.draft.changes().is_empty() {
            steps.push("Restart any agent that is running.".into());
        }
        if !self.faults.is_empty() {
            steps.push("Mend the files that were left untouched, and run this again.".into());
        }
        if self.args.observe {
            steps.push(
                "This only observes. To enforce, run `leastwise init` without --observe.".into(),
            );
        }
        steps
    }

    fn provide_policy(&mut self) -> anyhow::Result<()> {
        let site = self.site;
        let has = |name: &&str| site.folders.iter().any(|folder| folder.join(name).exists());
        let kinds: Vec<_> = PROJECTS.iter().filter(|(_, marks, _)| marks.iter().any(has)).collect();
        if !kinds.is_empty() {
            let names: Vec<_> = kinds.iter().map(|(name, ..)| *name).collect();
            self.found.push(format!(
                "a project in {}: {}",
                site.show(&site.root),
                names.join(", ")
            ));
        }
        if has(&"leastwise.toml") && !site.is_policy_named {
            self.found
                .push("the project's leastwise.toml, which can only narrow your policy".into());
        }
        if site.is_policy_named {
            let folder = site.show(site.policy.parent().unwrap_or(Path::new("/")));
            self.found
                .push(format!("a named policy: for the hooks, \".\" is {folder} in every project"));
        }
        if let Some(text) = self.draft.read(&site.policy)? {
            // Hooks on a broken policy would deny everything.
            site.load(&text).map_err(OpenError::Invalid)?;
            self.found.push(format!(
                "your policy, {}, whose rules stay as they are",
                site.show(&site.policy)
            ));
            return Ok(());
        }
        let mut text = wiring::PRESET.to_owned();
        let groups: Vec<_> = kinds.iter().filter_map(|(.., group)| *group).collect();
        if !groups.is_empty() && !text.contains("[sandbox]") {
            text += &format!(
                "\n# The toolchains, caches and registries of commands that run in the sandbox.\n\
                 [sandbox]\nwrite = {groups:?}\nfetch = {groups:?}\n"
            );
        }
        self.draft.stage(&site.policy, Kind::Policy, Some(text))
    }

    /// Leaving an option out must not move a hook to another policy or log.
    fn expect_same_files(&self, host: Host) -> anyhow::Result<()> {
        let Ok(settings) = self.draft.open(&self.site.hook_file(host)) else { return Ok(()) };
        let words = hooks::commands(&settings.value()).into_iter().next().unwrap_or_default();
        for (option, usual) in &self.site.defaulted {
            let earlier = server::option(words.iter().map(String::as_str), option);
            if let Some(earlier) = earlier.filter(|earlier| Path::new(earlier) != usual) {
                bail!(
                    "{}'s hook has `{option} {}`; pass that to keep it, or `{option} {}` to change it",
                    host.title(),
                    visible(earlier),
                    visible(&usual.to_string_lossy())
                );
            }
        }
        Ok(())
    }

    fn wire_hooks(&mut self, host: Host) -> anyhow::Result<()> {
        let file = self.site.hook_file(host);
        let mut document = self.draft.open(&file)?;
        let before = document.value();
        let words = self.hook_command(host, &before)?;
        let command = shlex::try_join(words.iter().map(String::as_str))?;
        let wanted = wiring::settings(host, &command, words.iter().any(|word| word == "--exec"));
        let missing = wanted.as_object().into_iter().flatten();
        let mut missing = missing.filter(|(key, _)| *key != "hooks" && before.get(key).is_none());
        missing
            .try_for_each(|(key, value)| document.set(&[], key, Some(value)))
            .and_then(|()| hooks::set(&mut document, &hooks::own(&wanted)))
            .with_context(|| {
                format!(
                    "{}: `hooks` must hold a list for each event",
                    visible(&file.to_string_lossy())
                )
            })?;
        match document.value() == before {
            true => Ok(()),
            false => self.draft.stage(&file, Kind::Settings, Some(document.text())),
        }
    }

    /// Options that the user added to an earlier one are kept.
    fn hook_command(&self, host: Host, settings: &Value) -> anyhow::Result<Vec<String>> {
        let mut words = vec![self.site.program.clone(), "hook".into(), host.name().into()];
        words.extend(self.site.options(self.site.is_policy_named)?);
        let earlier = hooks::commands(settings).into_iter().next().unwrap_or_default();
        let is_sandboxed = self.args.exec || earlier.iter().any(|word| word == "--exec");
        let mut earlier = earlier.into_iter().skip(1);
        while let Some(word) = earlier.next() {
            match word.split('=').next().unwrap_or_default() {
                "--policy" | "--state" if !word.contains('=') => drop(earlier.next()),
                "--policy" | "--state" | "--observe" | "--exec" | "hook" => {}
                _ if word.parse::<Host>().is_ok() => {}
                _ => words.push(word),
            }
        }
        words.extend(self.args.observe.then(|| "--observe".into()));
        words.extend(is_sandboxed.then(|| "--exec".into()));
        Ok(words)
    }
}
