//! `tar`, whose `-C` and `--exclude` apply only to the operands after them.

use crate::Filter;
use crate::argument::Argument;
use crate::eval::{Call, Evaluator, Touch};
use crate::pattern::{PathPattern, Pattern};
use crate::walk::Rule;

/// Spells `tar czf a.tgz src` as `tar -c -z -f a.tgz src`.
pub(super) fn with_dashes(words: &[Argument]) -> Option<Vec<Argument>> {
    let (first, rest) = words.split_first()?;
    let letters = first.value().filter(|text| !text.starts_with('-') && text.len() <= 32)?;
    let mut rest = rest.iter().cloned();
    let mut spelled = Vec::new();
    for letter in letters.chars() {
        spelled.push(first.with_text(format!("-{letter}")));
        if "bCfFgHIKLNTVX".contains(letter) {
            spelled.extend(rest.next());
        }
    }
    spelled.extend(rest);
    Some(spelled)
}

impl Evaluator<'_> {
    pub(super) fn tar(&mut self, call: &Call) {
        let parsed = &call.parsed;
        let packs = parsed.has("--create --append --update");
        let unpacks = parsed.has("--extract") && !parsed.has("--to-stdout");
        for archive in parsed.values("--file").filter(|archive| archive.value() != Some("-")) {
            if archive.text.split('/').next().is_some_and(|first| first.contains(':'))
                && !parsed.has("--force-local")
            {
                self.undetermined(
                    "`tar` takes a name with `:` for another host's; start it with `./`",
                );
            }
            let touch = if packs || parsed.has("--delete") { Touch::Write } else { Touch::Read };
            self.touch(archive, touch, None, &call.world);
        }

        let here = Argument::known(".");
        let mut world = call.world.clone();
        let mut filter = Filter { follows_links: parsed.has("--dereference"), ..Filter::default() };
        let mut options = parsed.options.iter().peekable();
        for position in 0..=parsed.operands.len() {
            while let Some(given) = options.next_if(|given| given.position == position) {
                match given.values.first() {
                    Some(folder) if given.is("--directory") => {
                        world = self.moved_to(folder, &world)
                    }
                    Some(pattern) if given.is("--exclude") && filter.rules.len() < 256 => {
                        filter.rules.extend(exclusion(pattern))
                    }
                    None if given.is("--exclude-vcs") => {
                        filter.rules.push(Rule::Skip(Pattern::new(".git")))
                    }
                    _ => {}
                }
            }
            match parsed.operands.get(position) {
                Some(member) if packs || parsed.has("--compare") => {
                    let mut filter = filter.clone();
                    // A pattern such as `./build` fits only names that start the same way.
                    if member.text != "." || filter.follows_links {
                        filter.rules.retain(|rule| matches!(rule, Rule::Skip(_)));
                    }
                    let member = member.with_text(member.text.trim_start_matches('@'));
                    self.touch(&member, Touch::Read, Some(&filter), &world);
                }
                // BSD's tar extracts into the last folder, wherever it is named.
                _ if unpacks => self.unpack(&here, &world),
                _ => {}
            }
        }
    }
}

fn exclusion(pattern: &Argument) -> Option<Rule> {
    let text = pattern.value().filter(|text| text.len() <= 256 && !text.ends_with('/'))?;
    match text.strip_prefix('.').filter(|rest| rest.starts_with('/')) {
        Some(anchored) if !text.contains("**") => Some(Rule::Glob {
            pattern: PathPattern::new(anchored, false),
            admits: false,
            folders_only: false,
        }),
        _ => (!text.contains('/')).then(|| Rule::Skip(Pattern::new(text))),
    }
}
