//! `cp`, `mv`, `ln` and `rsync`: where each source lands, and what that does to later paths.

use std::path::Path;

use crate::argument::Argument;
use crate::eval::{Alteration, Call, Evaluator, Touch, Use};
use crate::programs::Reader;
use crate::{Filter, Kind, Tree, Visit, collapse, resolve, walk};

/// rsync's `host:path`.
fn is_remote(call: &Call, word: &Argument) -> bool {
    let first = word.text.split('/').next().unwrap_or_default();
    call.parsed.description.reader == Some(Reader::Rsync) && first.contains(':')
}

impl Evaluator<'_> {
    pub(super) fn transfer(&mut self, call: &Call) {
        let parsed = &call.parsed;
        for shell in parsed.values("--rsh") {
            let is_plain = |word: &str| {
                word.trim_start_matches("-p").bytes().all(|byte| byte.is_ascii_digit())
            };
            let options = shell.value().and_then(|text| text.strip_prefix("ssh"));
            if !options.is_some_and(|options| options.split(' ').all(is_plain)) {
                self.undetermined(
                    "`rsync -e` runs a program; keep to `-e ssh` or `-e 'ssh -p PORT'`",
                );
            }
        }
        let links = parsed.description.reader == Some(Reader::Link)
            || (call.name == "cp" && parsed.has("--symbolic-link --link"));
        let backs_up = call.name != "rsync" && parsed.has("-b --backup");
        if (links || backs_up) && call.name == "cp" && call.mode.recursive == Some(true) {
            self.undetermined("`cp -r` with links or backups is not followed; copy plainly");
        }
        let here = Argument::known("./");
        let folder = parsed.values("--target-directory").last();
        let (destination, sources) = match (folder, parsed.operands.as_slice()) {
            (Some(folder), all) => (folder, all),
            (None, only @ [_]) if parsed.description.reader == Some(Reader::Link) => (&here, only),
            (None, [sources @ .., last]) => (last, sources),
            (None, []) => return,
        };
        if !destination.is_single() {
            self.undetermined(destination.doubt(&format!("the destination of `{}`", call.name)));
        }
        if sources.is_empty() {
            self.touch(destination, Touch::Read, None, &call.world);
        }
        let (into, onto) = self.placements(
            call,
            destination,
            folder.is_some() || sources.iter().filter(|s| s.is_single()).count() > 1,
        );
        for source in sources {
            let Some(text) = self.require(source, "any path") else {
                self.touch(source, Touch::Read, Some(&Filter::default()), &call.world);
                continue;
            };
            let name = match text.split('/').rfind(|name| !name.is_empty()) {
                _ if parsed.has("--parents --relative") => text,
                _ if parsed.description.reader == Some(Reader::Rsync) && text.ends_with('/') => ".",
                Some("..") | None => ".",
                Some(name) => {
                    name.rsplit(':').next().filter(|_| is_remote(call, source)).unwrap_or(name)
                }
            };
            // BSD's `cp -R folder/` copies what is in the folder.
            let spills = cfg!(target_os = "macos") && call.name == "cp" && text.ends_with('/');
            let inside = into.then(|| {
                destination.with_text(format!("{}/{name}", destination.text.trim_end_matches('/')))
            });
            for landing in inside.iter().chain((onto || spills).then_some(destination)) {
                if backs_up {
                    self.back_up(landing, call);
                }
                if links {
                    self.link(source, landing, call);
                } else {
                    self.carry(source, landing, call);
                }
            }
        }
    }

    /// Whether a source could land inside the destination, and whether it could take its place.
    fn placements(
        &mut self,
        call: &Call,
        destination: &Argument,
        must_be_folder: bool,
    ) -> (bool, bool) {
        let path = destination.value().and_then(|text| call.world.absolute(text));
        let Some(path) = path.filter(|_| !call.parsed.has("--no-target-directory")) else {
            return (false, true);
        };
        let follows = !(call.name == "ln" && call.parsed.has("-n"));
        let is_folder = self.kind(&path, follows) == Some(Kind::Folder);
        let written = self.written_beneath(&path);
        let was_made = written
            .iter()
            .any(|(below, touch)| *touch == Touch::MakeFolder || !below.as_os_str().is_empty());
        let may_be_gone = self.history.may_have_removed(self.context.disk, &path);
        let is_rsync = call.parsed.description.reader == Some(Reader::Rsync);
        let into = must_be_folder
            || is_folder
            || was_made
            || is_rsync
            || self.history.is_altered(self.context.disk, &path);
        (into, !must_be_folder && (!is_folder || may_be_gone))
    }

    /// What is in the way is renamed. The environment decides which of two names it gets.
    fn back_up(&mut self, landing: &Argument, call: &Call) {
        let world = &call.world;
        let Some(path) = landing.value().and_then(|text| world.absolute(text)) else { return };
        let is_there = match self.kind(&path, false) {
            None => !self.written_beneath(&path).is_empty(),
            Some(Kind::File) => true,
            Some(Kind::Folder | Kind::Link) => {
                return self.undetermined("a backup of a link or folder is not followed; move it");
            }
        };
        if is_there {
            self.touch(landing, Touch::Read, None, world);
            for suffix in ["~", ".~1~"] {
                let backup = landing.with_text(format!("{}{suffix}", landing.text));
                self.touch(&backup, Touch::Replace, None, world);
            }
        }
    }

    fn link(&mut self, target: &Argument, link: &Argument, call: &Call) {
        let world = &call.world;
        if call.parsed.has("--symbolic --symbolic-link") {
            let folder = link.text.trim_end_matches('/').rsplit_once('/').map(|(folder, _)| folder);
            let from_link =
                folder.filter(|_| !target.text.starts_with('/') && !call.parsed.has("--relative"));
            let seen = from_link.map_or(target.clone(), |folder| {
                link.with_text(format!("{folder}/{}", target.text))
            });
            self.touch(&seen, Touch::Read, None, world);
        } else {
            // Under its second name, the file can be read and written where no rule sees it.
            self.touch(target, Touch::Read, None, world);
            self.touch(target, Touch::Write, None, world);
        }
        // Given a link, `cp` may follow it.
        if call.name == "cp" {
            self.touch(link, Touch::Write, None, world);
        }
        if let Some(path) = self.touch(link, Touch::Replace, None, world) {
            self.alter(&path, Alteration::Relinked);
        }
    }

    fn carry(&mut self, source: &Argument, landing: &Argument, call: &Call) {
        let world = &call.world;
        let moves = call.parsed.description.reader == Some(Reader::Move);
        let filter = self.filter(source, call);
        if is_remote(call, source) {
            return if is_remote(call, landing) {
            } else {
                self.unpack(landing, world)
            };
        }
        let is_folder = |this: &Self| {
            world
                .absolute(&source.text)
                .is_some_and(|p| this.kind(&p, !moves) == Some(Kind::Folder))
        };
        let tree = filter.as_ref().filter(|_| is_folder(self));
        let from =
            self.touch(source, if moves { Touch::ReadLink } else { Touch::Read }, tree, world);
        if moves {
            self.touch(source, Touch::Replace, tree, world);
        }
        if is_remote(call, landing) {
            return;
        }
        let touch = if moves { Touch::Replace } else { Touch::Write };
        let to = landing.value().and_then(|text| world.absolute(text));
        let (Some(from), Some(to)) = (from, to) else {
            return drop(self.touch(landing, touch, None, world));
        };
        if self.kind(&from, false) == Some(Kind::Link)
            && (filter.is_some() || call.parsed.has("--no-dereference -d"))
        {
            self.alter(&to, Alteration::Relinked);
        }
        match (tree, resolve(self.context.disk, &from, true)) {
            (Some(filter), Ok(real)) => {
                let alteration = if self.holds_links(&real.real) {
                    Alteration::Unpacked
                } else {
                    Alteration::Filled
                };
                self.access(
                    &to,
                    &landing.text,
                    touch,
                    Some(Tree { filter: filter.clone(), source: Some(real.real) }),
                );
                self.alter(&to, alteration);
            }
            _ => {
                self.touch(landing, touch, None, world);
                let from = collapse(&from);
                let origin = self.history.origins.get(&from).cloned().unwrap_or(from);
                self.history.origins.insert(collapse(&to), origin);
            }
        }
        if call.parsed.has("--delete") {
            self.touch(landing, Touch::Remove, Some(&Filter::default()), world);
        }
        if filter.is_some() {
            self.carry_new_files(&from, &to, source, landing, touch);
        }
    }

    /// What the command has made beneath the source is not on disk yet, but lands too.
    fn carry_new_files(
        &mut self,
        from: &Path,
        to: &Path,
        source: &Argument,
        landing: &Argument,
        touch: Touch,
    ) {
        self.record(Use::DeepListing, from, &source.text);
        for (below, made) in self.written_beneath(from) {
            if made == Touch::MakeFolder || (made != Touch::Remove && !below.as_os_str().is_empty())
            {
                let written = format!("{}/{}", landing.text, below.display());
                self.access(
                    &to.join(below),
                    &written,
                    if made == Touch::MakeFolder { made } else { touch },
                    None,
                );
            }
        }
    }

    fn holds_links(&mut self, folder: &Path) -> bool {
        let mut is_clear = true;
        let walked = walk(self.context.disk, folder, &Filter::default(), &mut |_, kind| {
            self.entries_left = self.entries_left.saturating_sub(1);
            is_clear = kind != Kind::Link && self.entries_left > 0;
            if is_clear { Visit::Continue } else { Visit::Stop }
        });
        !is_clear || walked.is_err()
    }
}
