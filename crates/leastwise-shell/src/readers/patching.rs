//! `patch`, `git apply` and `apply_patch`, which change the files that their input names.

use crate::argument::Argument;
use crate::eval::{Alteration, Call, Evaluator, Touch, World};
use crate::programs::Role;
use crate::{patched_files, strip_components};

impl Evaluator<'_> {
    pub(super) fn patch(&mut self, call: &Call) {
        let parsed = &call.parsed;
        if self.context.programs.family(call.name) == "apply_patch" {
            return self.codex_patch(call);
        }
        let is_git = call.name == "git";
        let (original, patches) = match parsed.operands.split_first() {
            Some((original, rest)) if !is_git => (Some(original), rest),
            _ => (None, parsed.operands.as_slice()),
        };
        let only_reads = parsed.has("--dry-run --check --stat --numstat --summary --output")
            && !parsed.has("--apply");
        if let Some(original) = original {
            if !original.is_single() {
                self.undetermined(original.doubt("the file to patch"));
            }
            self.apply(if only_reads { Role::Read } else { Role::Edit }, original, false, call);
            return patches
                .iter()
                .chain(parsed.values("--input"))
                .for_each(|file| self.apply(Role::Read, file, false, call));
        }
        let strip =
            match parsed.values("-p").last().map(|count| count.value().map(str::parse::<usize>)) {
                None => is_git.then_some(1),
                Some(Some(Ok(count))) => Some(count),
                Some(_) => {
                    return self
                        .undetermined("the count after `-p` is not a plain number; write it out");
                }
            };
        let standard_input = [Argument::known("-")];
        let named: Vec<_> = patches.iter().chain(parsed.values("--input")).cloned().collect();
        // Git takes some headers from the top of the repository, and others from the working folder.
        let top = self.repository(&call.world).filter(|_| is_git);
        let top = top.map(|found| World { cwd: Some(found.top.into()), ..call.world.clone() });
        let worlds: Vec<&World> = [&call.world]
            .into_iter()
            .chain(top.iter().filter(|top| top.cwd != call.world.cwd))
            .collect();
        for file in if named.is_empty() { &standard_input[..] } else { &named } {
            for text in self.script_file(file, call).unwrap_or_default() {
                worlds.iter().for_each(|world| self.patch_text(&text, strip, only_reads, world));
            }
        }
    }

    fn codex_patch(&mut self, call: &Call) {
        let operands = &call.parsed.operands;
        let texts = match operands.is_empty() {
            true => self.script_file(&Argument::known("-"), call).unwrap_or_default(),
            false => {
                let known = operands.iter().filter_map(|word| self.require(word, "any patch"));
                known.map(Into::into).collect()
            }
        };
        texts.iter().for_each(|text| self.patch_text(text, Some(0), false, &call.world));
    }

    fn patch_text(&mut self, text: &str, strip: Option<usize>, only_reads: bool, world: &World) {
        let files = match patched_files(text) {
            Ok(files) => files,
            Err(problem) => {
                return self.undetermined(format!("the patch cannot be read: {problem}"));
            }
        };
        let makes_links = text.contains(" 120000");
        let moves = text.contains("\nrename ") || text.contains("\ncopy ");
        for file in &files {
            let path = file.path.as_str();
            let names = match strip {
                // The names in a rename's headers are read the same under any `-p`.
                Some(count) => [
                    strip_components(path, count).or(Some(path)),
                    strip_components(path, 1).filter(|_| moves && file.prefixed),
                ],
                // With no `-p`, versions differ.
                None => [path.rsplit('/').next(), Some(path)],
            };
            for name in names.into_iter().flatten().map(Argument::known) {
                self.touch(&name, Touch::Read, None, world);
                let written =
                    if only_reads { None } else { self.touch(&name, Touch::Write, None, world) };
                written
                    .filter(|_| makes_links)
                    .inspect(|path| self.alter(path, Alteration::Relinked));
            }
        }
    }
}
