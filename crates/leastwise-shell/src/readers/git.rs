//! git's pathspecs, objects, remotes and settings.

use super::filter::{prefix, selection};
use crate::argument::Argument;
use crate::eval::{Alteration, Call, Evaluator, Touch, World, excerpt};
use crate::pattern::{Pattern, has_wildcard};
use crate::programs::{Parsed, Role};
use crate::walk::{Repository, Restored, Rule, Selection};
use crate::{Action, Entry, Filter, resolve};

const HARMLESS_SETTINGS: &str = "user.name user.email core.quotepath core.autocrlf core.filemode \
    core.abbrev core.safecrlf init.defaultbranch log.date log.decorate diff.renames diff.noprefix \
    diff.algorithm diff.context merge.conflictstyle pull.rebase pull.ff gc.auto protocol.version";

const KEEPS_BRANCH: &str = "add blame commit diff fetch grep log ls-files merge mv pull push remote \
    reset restore rev-list rev-parse rm show stash status tag";

fn excluded(text: &str) -> Option<&str> {
    [":!", ":^", ":(exclude)"].iter().find_map(|magic| text.strip_prefix(magic))
}

/// For `:/name` and `:(magic)name`: whether it starts from the top folder, and the name.
fn without_magic(text: &str) -> (bool, &str) {
    match text.strip_prefix(":(").and_then(|rest| rest.split_once(')')) {
        Some((magic, name)) => (magic.split(',').any(|word| word == "top"), name),
        None => (text.starts_with(":/"), text.trim_start_matches([':', '/'])),
    }
}

/// Where a subcommand that names no other commit takes the files from.
fn restored(call: &Call, from_head: bool) -> Option<Restored> {
    let parsed = &call.parsed;
    let mut names = parsed.leading.iter().take(parsed.subcommands).map(|word| word.text.as_deref());
    let from_head = match (names.next()??, names.next().flatten()) {
        ("checkout", _) if !parsed.has("-b -B --orphan") => from_head,
        ("restore", _) if !parsed.has("--source") => parsed.has("--staged"),
        ("reset", _) | ("stash", None | Some("push" | "save")) => true,
        _ => return None,
    };
    Some(if from_head { Restored::FromHead } else { Restored::FromIndex })
}

impl Evaluator<'_> {
    /// Git takes any folder with a `HEAD` for a bare repository, and obeys the `config` beside
    /// it. Only the one in `.git` is protected.
    pub fn doubt_bare_repository(&mut self, world: &World) {
        let disk = self.context.disk;
        let Some(Ok(cwd)) = world.cwd.as_ref().map(|cwd| resolve(disk, cwd, true)) else { return };
        for folder in cwd.real.ancestors().filter(|folder| !folder.ends_with(".git")) {
            let mut has = |name: &str| {
                let path = folder.join(name);
                disk.entry(&path).is_ok_and(|entry| entry != Entry::Missing)
                    || !self.written_beneath(&path).is_empty()
            };
            if has("HEAD") && (has("config") || has("commondir")) {
                return self.undetermined(
                    "this folder may be a bare repository, whose settings can run programs; \
                     run git in a working tree",
                );
            }
            if Repository::at(disk, folder).is_some_and(|found| found.is_whole(disk)) {
                return;
            }
        }
    }

    /// Given files, `git checkout` discards their changes as `--force` does.
    pub fn checks_out_files(&self, parsed: &Parsed, world: &World) -> bool {
        let is_path = |word: &Argument| {
            let entry = |path: std::path::PathBuf| self.context.disk.entry(&path).ok();
            let found = word.value().and_then(|text| entry(world.absolute(text)?));
            found.is_some_and(|entry| entry != Entry::Missing)
                || word.text.starts_with(':')
                || has_wildcard(&word.text)
        };
        parsed.leading.first().and_then(|word| word.text.as_deref()) == Some("checkout")
            && !parsed.has("-b -B --orphan")
            && (parsed.operands.len() > parsed.before_dashes.unwrap_or(1)
                || parsed.operands.iter().any(is_path))
    }

    pub(super) fn repository(&self, world: &World) -> Option<Repository> {
        let cwd = resolve(self.context.disk, world.cwd.as_ref()?, true).ok()?;
        Repository::enclosing(self.context.disk, &cwd.real)
    }

    /// Later steps must not trust the branch that is on disk.
    pub fn note_branch_switch(&mut self, call: &Call) {
        let name = call.parsed.leading.first().and_then(|word| word.text.as_deref());
        let keeps = match name {
            Some("branch") => !call.parsed.has("--move -M"),
            Some("stash")
                if call.parsed.operands.first().is_some_and(|word| word.text == "branch") =>
            {
                false
            }
            name => KEEPS_BRANCH.split(' ').any(|keeper| Some(keeper) == name),
        };
        if let Some(repository) = (!keeps).then(|| self.repository(&call.world)).flatten() {
            self.history.note_write(&repository.head(), Touch::Replace);
        }
    }

    pub(super) fn current_branch(&mut self, world: &World) -> Option<String> {
        let head = self.repository(world)?.head();
        let [text] = <[_; 1]>::try_from(self.contents(&head, ".git/HEAD")?).ok()?;
        Some(text.strip_prefix("ref: refs/heads/")?.trim().to_owned())
    }

    /// The top of the working tree, written from the working folder.
    fn top(&self, world: &World) -> String {
        let top = self
            .repository(world)
            .map(|found| found.top)
            .filter(|top| Some(&**top) != world.cwd.as_deref());
        top.map_or(".".to_owned(), |top| top.to_string_lossy().into_owned())
    }

    /// Reads the operands from `first` on. Where the description has a default, some are revisions.
    pub(super) fn pathspecs(&mut self, role: Role, first: usize, call: &Call) {
        let (parsed, world) = (&call.parsed, &call.world);
        let mut filter = Filter { selection: selection(call.mode.files), ..Filter::default() };
        let subcommand = parsed.leading.first().and_then(|word| word.text.as_deref());
        let takes_no_revision = matches!(subcommand, Some("add" | "commit" | "status"));
        let (mut paths, mut has_revision, mut has_object) = (Vec::new(), false, false);
        let mut stays_at_head = true;
        for (at, operand) in parsed.operands.iter().enumerate().skip(first) {
            let Some(text) = operand.value() else {
                paths.push(operand);
                continue;
            };
            // A revision can pass for a pattern: `HEAD^{/a*}`.
            stays_at_head &= text == ":/" || !text.contains([':', '^']);
            let exists =
                || world.absolute(text).is_some_and(|path| self.kind(&path, false).is_some());
            let is_path = call.mode.default.is_none()
                || takes_no_revision
                || parsed.before_dashes.map_or_else(
                    || has_wildcard(text) || text.starts_with(":(") || exists(),
                    |dashes| at >= dashes,
                );
            if let Some(pattern) = excluded(text) {
                let rule = Rule::Pathspec {
                    pattern: Pattern::new(pattern.trim_end_matches('/')),
                    admits: false,
                };
                filter
                    .rules
                    .extend((filter.rules.len() < 256 && pattern.len() <= 256).then_some(rule));
            } else if is_path {
                paths.push(operand);
            } else if text.contains(':') && !text.contains(":/") {
                has_object = true;
                self.git_object(operand, world);
            } else {
                has_revision = true;
                stays_at_head &= text == "HEAD";
                // It may be a file that is tracked but gone from the disk.
                if text.contains('.')
                    && (!text.contains("..") || text.contains("../"))
                    && parsed.before_dashes.is_none()
                {
                    self.pathspec(operand, role, None, world);
                }
            }
        }
        // A path outside the repository makes `git diff` compare plain folders.
        if role == Role::GitRead
            && paths.len() == 2
            && paths.iter().any(|path| self.is_outside(path, world))
        {
            filter.selection = Selection::All;
        }
        if role == Role::GitWrite && stays_at_head {
            filter.restores = restored(call, has_revision || paths.is_empty());
        }
        let reaches = role != Role::GitName && call.mode.recursive != Some(false);
        paths.iter().for_each(|path| self.pathspec(path, role, reaches.then_some(&filter), world));

        let only_excludes = (!filter.rules.is_empty()).then_some(".");
        let is_limited =
            paths.iter().any(|path| path.is_present()) || (has_object && !has_revision);
        if let Some(default) =
            call.mode.default.as_deref().or(only_excludes).filter(|_| !is_limited)
        {
            // Switching branches rewrites files too, but only to what was committed.
            let reaches = reaches && (role != Role::GitWrite || call.mode.recursive == Some(true));
            self.pathspec(&Argument::known(default), role, reaches.then_some(&filter), world);
        }
    }

    fn is_outside(&self, path: &Argument, world: &World) -> bool {
        let path = world
            .absolute(&path.text)
            .and_then(|path| resolve(self.context.disk, &path, true).ok());
        !path
            .zip(self.repository(world))
            .is_some_and(|(path, repository)| path.real.starts_with(repository.top))
    }

    fn pathspec(&mut self, word: &Argument, role: Role, filter: Option<&Filter>, world: &World) {
        let text = word.text.as_str();
        let mut filter = filter.cloned();
        let is_pattern = has_wildcard(text) || text.contains('\\');
        let plain = prefix(text).filter(|_| text.len() <= 256);
        let root = match &plain {
            _ if word.value().is_none() => word.clone(),
            _ if text.starts_with(':') => {
                let top = self.top(world);
                // It may name a file that is no longer tracked.
                let (from_top, name) = without_magic(text);
                if !name.is_empty() {
                    let path = if from_top { format!("{top}/{name}") } else { name.to_owned() };
                    self.touch(&Argument::known(path), Touch::ReadLink, None, world);
                }
                Argument::known(top)
            }
            None if is_pattern => Argument::known(self.top(world)),
            Some(plain) if is_pattern => {
                let pattern = Pattern::new(plain.trim_end_matches('/'));
                filter.iter_mut().for_each(|f| {
                    f.rules.push(Rule::Pathspec { pattern: pattern.clone(), admits: true })
                });
                // A name such as `[id].ts` also matches itself.
                self.touch(word, Touch::ReadLink, None, world);
                Argument::known(".")
            }
            _ => word.clone(),
        };
        if let Some(filter) = &mut filter {
            match prefix(&root.text) {
                Some(prefix) => filter.prefix = prefix,
                None => filter.rules.clear(),
            }
        }
        // Git stores a link as a link, but follows one to a plain file that it compares.
        let touch = match role {
            Role::GitWrite => Touch::Write,
            Role::GitRemove => Touch::Remove,
            _ => Touch::Read,
        };
        self.touch(&root, touch, filter.as_ref(), world);
    }

    /// `HEAD:path`, `:0:path`, or the `1,5:path` of `git log -L`.
    pub(super) fn git_object(&mut self, word: &Argument, world: &World) {
        let Some(text) = self.require(word, "any path") else { return };
        let paths = text.match_indices(':').filter_map(|(at, _)| text.get(at + 1..)).take(4);
        for path in paths.filter(|path| !path.is_empty()) {
            let from = if path.starts_with("./") || path.starts_with("../") {
                ".".to_owned()
            } else {
                self.top(world)
            };
            let path = if from == "." { path.to_owned() } else { format!("{from}/{path}") };
            self.touch(&Argument::known(path), Touch::ReadLink, None, world);
        }
    }

    pub(super) fn git_remote(&mut self, word: &Argument, touch: Touch, world: &World) {
        let Some(text) = self.require(word, "any address") else { return };
        let before_slash = text.split('/').next().unwrap_or_default();
        if before_slash.contains("::") {
            self.undetermined(
                "a `name::address` remote starts a helper program; use an `https` address",
            );
        } else if text.contains("://") {
            self.fetch(word, world);
        } else if let Some((host, path)) =
            text.split_once(':').filter(|_| before_slash.contains(':'))
        {
            self.emit(Action::Fetch(format!("ssh://{host}/{path}")));
        } else if text.contains('/') || text.starts_with('.') {
            self.touch(word, touch, None, world);
        }
    }

    pub(super) fn git_setting(&mut self, word: &Argument) {
        let (key, value) = word.text.split_once('=').unwrap_or((&word.text, ""));
        let key = key.to_ascii_lowercase();
        let is_harmless = match (key.as_str(), value) {
            _ if word.value().is_none() && !word.text.contains('=') => false,
            ("core.pager", "" | "cat") | ("core.editor" | "sequence.editor", "true" | ":") => {
                word.value().is_some()
            }
            ("commit.gpgsign" | "tag.gpgsign", "false") => word.value().is_some(),
            (key, _) => {
                key.starts_with("color.")
                    || key.starts_with("advice.")
                    || HARMLESS_SETTINGS.split(' ').any(|k| k == key)
            }
        };
        if !is_harmless {
            self.undetermined(format!(
                "the git setting `{}` could run a program or move files; leave it out",
                excerpt(&key)
            ));
        }
    }

    /// `git config`, and the `git remote` subcommands that write the same file.
    pub(super) fn git_config(&mut self, call: &Call) {
        let parsed = &call.parsed;
        let verb = parsed.operands.first().map(|word| word.text.as_str());
        let only_reads = parsed.subcommands == 1
            && parsed.operands.iter().all(Argument::is_single)
            && !parsed
                .has("--unset --unset-all --add --replace-all --remove-section --rename-section")
            && (parsed.has("--get --get-all --get-regexp --list")
                || matches!(verb, Some("get" | "list"))
                || (parsed.operands.len() <= 1 && verb != Some("edit")));
        let file = match (parsed.values("--file").last(), self.lookup("HOME", &call.world)) {
            (Some(file), _) => file.clone(),
            _ if only_reads => return,
            _ if parsed.has("--system") => Argument::known("/etc/gitconfig"),
            (_, crate::eval::Value::Text(home)) if parsed.has("--global") => {
                Argument::known(format!("{home}/.gitconfig"))
            }
            _ if parsed.has("--global") => Argument::unknown("the home folder", false),
            _ => Argument::known(format!("{}/.git/config", self.top(&call.world))),
        };
        self.touch(&file, if only_reads { Touch::Read } else { Touch::Write }, None, &call.world);
    }

    pub(super) fn git_clone(&mut self, call: &Call) {
        let world = &call.world;
        let Some((source, rest)) = call.parsed.operands.split_first() else { return };
        if source.text.contains(':') {
            self.git_remote(source, Touch::Read, world);
        } else {
            self.touch(source, Touch::Read, Some(&Filter::git_tracked()), world);
        }
        let path = source.text.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
        let name = path.rsplit(['/', ':']).next().unwrap_or(path);
        let suffix = if call.parsed.has("--bare --mirror") { ".git" } else { "" };
        let default = source.with_text(format!("{name}{suffix}"));
        // Git clones only into a folder that is empty.
        for folder in rest.iter().chain(rest.is_empty().then_some(&default)) {
            self.touch(folder, Touch::Write, None, world)
                .inspect(|path| self.alter(path, Alteration::Unpacked));
        }
    }
}
