//! The branches that `git push` would update.

use crate::eval::{Call, Evaluator, Touch};
use crate::programs::Parsed;
use crate::{Action, Invocation};

pub(super) fn infer_options(parsed: &Parsed, invocation: &mut Invocation) {
    if parsed.operands.iter().any(|word| word.text.starts_with('+')) {
        invocation.infer("-f|--force");
    }
    if parsed
        .operands
        .iter()
        .any(|word| word.text.trim_start_matches('+').starts_with(':') && word.text.len() > 1)
    {
        invocation.infer("-d|--delete");
    }
}

impl Evaluator<'_> {
    pub(super) fn git_push(&mut self, call: &Call) {
        let (parsed, world, disk) = (&call.parsed, &call.world, self.context.disk);
        for remote in parsed.operands.first().into_iter().chain(parsed.values("--repo")) {
            if !remote.is_single() {
                self.undetermined(remote.doubt("a remote or a branch"));
            }
            self.git_remote(remote, Touch::Write, world);
        }
        if parsed.has("--dry-run") {
            return;
        }
        let repository = self.repository(world);
        let redirected = repository
            .as_ref()
            .is_some_and(|found| found.redirects_pushes(disk, self.context.home));
        let current = self.current_branch(world);

        let mut branches = Vec::new();
        let mut refspecs = parsed.operands.iter().skip(1);
        while let Some(refspec) = refspecs.next() {
            let Some(text) = self.require(refspec, "any branch") else {
                branches.push(None);
                continue;
            };
            let text = text.strip_prefix('+').unwrap_or(text);
            let (destination, is_named) =
                text.rsplit_once(':').map_or((text, false), |(_, to)| (to, true));
            branches.push(match destination {
                "tag" if !is_named && refspecs.len() > 0 => {
                    refspecs.next().map(|tag| format!("refs/tags/{}", tag.text))
                }
                "HEAD" | "@" | "head" => current.clone().filter(|_| !is_named),
                _ if destination.is_empty()
                    || destination.contains(['*', '@', '^', '~'])
                    || destination.ends_with("HEAD") =>
                {
                    None
                }
                _ => Some(
                    ["refs/heads/", "heads/"]
                        .iter()
                        .find_map(|p| destination.strip_prefix(p))
                        .unwrap_or(destination)
                        .to_owned(),
                ),
            });
            if redirected && !is_named {
                branches.push(None);
            }
        }
        if parsed.has("--all --mirror --prune") {
            branches.push(None);
        }
        if parsed.has("--tags") {
            branches.push(Some("refs/tags/*".to_owned()));
        }
        if branches.is_empty() {
            branches.push(current);
            branches.extend(redirected.then_some(None));
        }
        branches.into_iter().for_each(|branch| self.emit(Action::Push(branch)));
    }
}
