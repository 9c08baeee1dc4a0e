//! Effects on things with a name: recipients, tables, branches and `use`.

use percent_encoding::percent_decode_str;

use super::Judge;
use crate::json::{Json, Object};
use crate::policy::Template;
use crate::rules::{Basis, Ruling, Spelling};
use crate::sql::{self, Dialect};
use crate::text::quote;
use crate::{Verb, Verdict, email};

const MAX_USES: usize = 1000;

impl Judge<'_> {
    pub(super) fn recipients(&mut self, value: &Json) {
        let list = match email::address_list(value) {
            Ok(list) => list,
            Err(fault) => return self.findings.reject(fault),
        };
        for text in email::split(list) {
            match email::mailbox(text) {
                Ok(mailbox) => {
                    let address = mailbox.email.to_string().to_ascii_lowercase();
                    let ruling = self.levels.judge(|rules| &rules.email, address.as_str());
                    self.findings.effect(Verb::Email, &address, ruling);
                    self.reaches_out(Verb::Email, &address);
                }
                Err(fault) => {
                    self.findings.undetermined(fault);
                    for address in email::glimpse(text) {
                        if let Some(ruling) =
                            self.levels.restriction(|rules| &rules.email, address.as_str())
                        {
                            self.findings.effect(Verb::Email, &address, ruling);
                        }
                    }
                }
            }
        }
    }

    pub(super) fn sql(&mut self, query: &str, dialect: Dialect) {
        let touched = sql::analyse(query, dialect);
        if let Some(fault) = touched.refused {
            self.findings.reject(fault);
        }
        for table in &touched.changes {
            let ruling = self.levels.judge(|rules| &rules.modify, table);
            self.findings.effect(Verb::Modify, &table.to_string(), ruling);
        }
        for table in &touched.reads {
            let ruling = self.levels.judge(|rules| &rules.query, table);
            self.findings.effect(Verb::Query, &table.to_string(), ruling);
        }
        for reason in touched.undetermined {
            self.findings.undetermined(reason);
        }
    }

    /// A `branch` argument, which a tool may well hand to `git push` as it is.
    pub(super) fn refspec(&mut self, text: &str) {
        if text.starts_with('-') || text.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return self.findings.reject(format!("{} is not a branch name", quote(text)));
        }
        let name = text.rsplit(':').next().unwrap_or(text).trim_start_matches('+');
        let name =
            ["refs/heads/", "heads/"].iter().find_map(|p| name.strip_prefix(p)).unwrap_or(name);
        let is_unknown = matches!(name, "" | "HEAD" | "@")
            || name.contains(['*', '~', '^'])
            || name.contains("@{");
        self.push(Some(name).filter(|_| !is_unknown));
        if text.starts_with(['+', ':']) {
            let reason =
                format!("{} would force or delete a branch; give its plain name", quote(text));
            self.findings.undetermined(reason);
        }
    }

    /// `None` for a push that could update any branch.
    pub(super) fn push(&mut self, branch: Option<&str>) {
        self.reaches_out(Verb::Push, branch.unwrap_or("*"));
        if let Some(branch) = branch {
            let ruling = self.levels.judge(|rules| &rules.push, branch);
            return self.findings.effect(Verb::Push, branch, ruling);
        }
        // No branch has this name, so only a rule for all of them matches it.
        let any = self.levels.judge(|rules| &rules.push, "*");
        let asked = self.levels.all().find_map(|rules| rules.push.ask.rules().first());
        let asked =
            asked.map(|rule| Ruling { verdict: Verdict::Ask, basis: Basis::Rule(&rule.label) });
        let could_be_denied = self.levels.all().any(|rules| !rules.push.deny.rules().is_empty());
        if could_be_denied || matches!(any.basis, Basis::Unlisted(_)) {
            let reason = "it is not clear which branch this push would update; name it, as in `git push origin BRANCH`";
            self.findings.undetermined(reason.into());
        }
        if !matches!(any.basis, Basis::Unlisted(_)) {
            let ruling = asked.into_iter().fold(any, Ruling::stricter);
            self.findings
                .effect_described(Verb::Push, "*".into(), ruling, || "an unnamed branch".into());
        }
    }

    pub(super) fn uses(&mut self, template: &Template, args: &Object) {
        let names = match fill(template, args) {
            Ok(names) => names,
            Err(fault) => return self.findings.reject(fault),
        };
        for name in names {
            let ruling = self.levels.judge(|rules| &rules.uses, &Spelling::new(&name));
            // A tool may put the value into a URL unescaped, or trim it.
            let decoded = percent_decode_str(&name).decode_utf8_lossy();
            let cut = decoded.split(['?', '#', ';']).next().unwrap_or_default();
            let cut = cut.split('/').map(str::trim).collect::<Vec<_>>().join("/");
            let restricted = self.levels.restriction(|rules| &rules.uses, &Spelling::new(cut));
            self.findings.effect(
                Verb::Use,
                &name,
                restricted.into_iter().fold(ruling, Ruling::stricter),
            );
        }
    }
}

/// One name for each combination of the arguments' values.
fn fill(template: &Template, args: &Object) -> Result<Vec<String>, String> {
    let mut names = vec![String::new()];
    for (before, argument) in &template.parts {
        let (first, rest) =
            argument.split_once('.').map_or((&**argument, None), |(a, b)| (a, Some(b)));
        let value =
            args.get(first).and_then(|value| rest.map_or(Some(value), |rest| value.reach(rest)));
        let value = value.filter(|value| !value.is_absent());
        let values = value
            .ok_or_else(|| format!("the call needs the argument {}", quote(argument)))?
            .items();
        if names.len() * values.len() > MAX_USES {
            return Err(format!("a call can use at most {MAX_USES} things"));
        }
        let words = values.iter().map(|value| value.as_word().filter(|word| is_one_name(word)));
        let words: Option<Vec<&str>> = words.collect();
        let words =
            words.ok_or_else(|| format!("{} must be one name, with no slash", quote(argument)))?;
        let extend = |name: String| words.iter().map(move |word| format!("{name}{before}{word}"));
        names = names.into_iter().flat_map(extend).collect();
    }
    Ok(names.into_iter().map(|name| name + &template.end).collect())
}

fn is_one_name(word: &str) -> bool {
    let decoded = percent_decode_str(word).decode_utf8_lossy();
    word.len() <= 1024
        && !matches!(decoded.trim(), "" | "." | "..")
        && !decoded.contains(|c: char| matches!(c, '/' | '\\') || c.is_control())
}
