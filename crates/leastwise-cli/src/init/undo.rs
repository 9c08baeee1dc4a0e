//! Taking back every run, newest first, and keeping what has been edited since.

use std::path::Path;

use anyhow::Context;
use leastwise_core::text::quote;
use serde_json::Value;

use super::document::Document;
use super::draft::{Draft, Kind};
use super::journal::{File, Run};
use super::site::Site;
use super::{hooks, server};

#[derive(Default)]
pub struct Reversal {
    pub draft: Draft,
    /// What stays, and why.
    pub kept: Vec<String>,
    /// Whether some file could not simply be put back.
    pub has_merged: bool,
    /// The policy's servers that some entry still starts.
    in_use: Vec<String>,
}

impl Reversal {
    pub fn of(runs: &[Run], site: &Site) -> anyhow::Result<Self> {
        let mut reversal = Self::default();
        for run in runs {
            // Settings come first, since they decide what the policy must keep, and it the secrets.
            for file in run.files.iter().rev() {
                reversal.revert(run, file, site)?;
            }
        }
        reversal.kept.dedup();
        Ok(reversal)
    }

    fn revert(&mut self, run: &Run, file: &File, site: &Site) -> anyhow::Result<()> {
        let (before, after) = run.copies(file)?;
        let Some(now) = self.draft.read(&file.path)? else { return Ok(()) };
        if before.as_ref() == Some(&now) {
            return Ok(());
        }
        let is_untouched = after.as_ref() == Some(&now);
        self.has_merged |= !is_untouched;
        let place = site.show(&file.path);
        let text = match file.kind {
            Kind::Settings if is_untouched => before,
            Kind::Settings => {
                let [before, after] = [before, after].map(Option::unwrap_or_default);
                Some(self.settings(run, &file.path, [&before, &after, &now], &place)?)
            }
            Kind::Policy if is_untouched && self.in_use.is_empty() => before,
            Kind::Policy => {
                let mut first = after.unwrap_or_default();
                run.notes
                    .tables
                    .iter()
                    .for_each(|(_, tables)| first = first.replacen(tables, "", 1));
                let left = self.policy(run, now);
                let is_own = before.is_none() && left == first;
                if before.is_none() && !is_own {
                    self.kept.push(format!("{place} stays, since it has been edited or is in use"));
                }
                (!is_own).then_some(left)
            }
            Kind::Secret if is_untouched && !self.is_named(run, &file.path)? => before,
            Kind::Secret => {
                self.kept.push(format!("{place} stays, since it has been changed or is in use"));
                return Ok(());
            }
        };
        self.draft.stage(&file.path, file.kind, text)
    }

    fn settings(
        &mut self,
        run: &Run,
        path: &Path,
        texts: [&str; 3],
        place: &str,
    ) -> anyhow::Result<String> {
        let [before, after, document] = texts.map(|text| Document::parse(path, text));
        let (before, after) = (before?.value(), after?.value());
        let mut document = document.context("nothing was changed")?;
        let unfit = || format!("{place} no longer has the form that its agent reads");
        if hooks::own(&before) != hooks::own(&after) {
            hooks::restore(&mut document, &before).with_context(unfit)?;
        }
        let now = document.value();
        for (_, keys) in run.notes.entries.iter().filter(|(file, _)| file == path) {
            let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
            let reach = |top| keys.iter().try_fold(top, |value: &Value, key| value.get(key));
            let (Some(before), Some(after), Some(now)) =
                (reach(&before), reach(&after), reach(&now))
            else {
                continue;
            };
            match without_change(before, after, now) {
                Some(restored) => document.update(&keys, now, &restored).with_context(unfit)?,
                None if server::is_gateway(now) => {
                    let name = quote(keys.last().unwrap_or(&""));
                    self.kept.push(format!("{name} in {place} stays behind the gateway, since its entry has been edited"));
                }
                None => {}
            }
        }
        // Also an entry that has been renamed or copied.
        let hand_wired = served(&before);
        self.in_use.extend(served(&document.value()).into_iter().filter(|name| {
            run.notes.tables.iter().any(|(added, _)| added == name) || !hand_wired.contains(name)
        }));
        Ok(document.text())
    }

    /// The policy without the servers that the run added, unless they are edited or in use.
    fn policy(&mut self, run: &Run, mut text: String) -> String {
        for (name, tables) in run.notes.tables.iter().rev() {
            // A key written after the last table would fall to another.
            let ends_there = |(_, rest): &(&str, &str)| {
                let mut lines = rest.lines().map(str::trim).filter(|line| !line.is_empty());
                lines.find(|line| !line.starts_with('#')).is_none_or(|line| line.starts_with('['))
            };
            let is_extended = text.contains(&format!("[servers.{name}."));
            let is_free = !is_extended && !self.in_use.contains(name);
            match text.split_once(tables).filter(ends_there).filter(|_| is_free) {
                Some((start, rest)) => {
                    let gap = if start.ends_with('\n') || rest.is_empty() { "" } else { "\n" };
                    text = [start, gap, rest].concat();
                }
                None if text.contains(&format!("[servers.{name}")) => {
                    self.kept.push(format!("[servers.{name}] stays in the policy, since it has been edited or is in use"));
                }
                None => {}
            }
        }
        text
    }

    fn is_named(&self, run: &Run, secret: &Path) -> anyhow::Result<bool> {
        let name = secret.file_name().unwrap_or_default().to_string_lossy();
        let policy = run.files.iter().find(|file| file.kind == Kind::Policy);
        let text = policy.map(|policy| self.draft.read(&policy.path)).transpose()?.flatten();
        Ok(text.is_some_and(|text| text.contains(&format!("secrets/{name}"))))
    }
}

/// The entry `now` with the change from `before` to `after` taken out, unless a later edit is to
/// one of the same keys.
fn without_change(before: &Value, after: &Value, now: &Value) -> Option<Value> {
    let mut restored = now.as_object()?.clone();
    let keys = before.as_object()?.keys().chain(after.as_object()?.keys());
    for key in keys.filter(|key| before.get(key) != after.get(key)) {
        let is_empty = |value: &&Value| value.as_object().is_some_and(|table| table.is_empty());
        if now.get(key).filter(|value| !is_empty(value))
            != after.get(key).filter(|value| !is_empty(value))
        {
            return None;
        }
        match before.get(key) {
            Some(value) => restored.insert(key.clone(), value.clone()),
            None => restored.remove(key),
        };
    }
    Some(restored.into())
}

/// The names that entries anywhere in these settings give to `mcp --server`.
fn served(settings: &Value) -> Vec<String> {
    match server::is_gateway(settings) {
        true => {
            server::option(server::args(settings), "--server").map(Into::into).into_iter().collect()
        }
        false => {
            settings.as_object().into_iter().flat_map(|all| all.values()).flat_map(served).collect()
        }
    }
}
