//! Which children a program looks at. Where programs differ, a filter admits too much.

use crate::Kind;
use crate::pattern::{PathPattern, Pattern, has_wildcard};

/// The default is all children, with links left unfollowed.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Filter {
    pub(crate) follows_links: bool,
    pub(crate) skips_hidden: bool,
    pub(crate) is_guess: bool,
    pub(crate) max_depth: Option<usize>,
    pub(crate) selection: Selection,
    pub(crate) rules: Vec<Rule>,
    /// Set when files are put back as git has them, which leaves most as they are.
    pub(crate) restores: Option<Restored>,
    /// The root as [`Rule::Glob`] and [`Rule::Pathspec`] see it: empty, or ending in `/`.
    pub(crate) prefix: String,
}

#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub(crate) enum Selection {
    #[default]
    All,
    /// What git's index lists.
    Tracked,
    /// Tracked files, and those that no ignore file excludes.
    Unignored,
    Untracked {
        with_ignored: bool,
    },
    /// What ripgrep's ignore files leave.
    Searched,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Restored {
    FromIndex,
    FromHead,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Rule {
    /// grep's `--include` and `--exclude`, over a file's name. The last that matches wins.
    File {
        pattern: Pattern,
        admits: bool,
    },
    SkipFolder(Pattern),
    /// Leaves out files and folders by name.
    Skip(Pattern),
    /// ripgrep's `--glob`, which overrides ignore files. The last that matches wins.
    Glob {
        pattern: PathPattern,
        admits: bool,
        folders_only: bool,
    },
    /// A file must match one of these, if there are any; it may then be hidden.
    Type(Pattern),
    /// git's pathspec, over the path or a folder above it.
    Pathspec {
        pattern: Pattern,
        admits: bool,
    },
}

impl Filter {
    pub fn following_links() -> Self {
        Self { follows_links: true, ..Self::default() }
    }

    /// What an archive could replace.
    pub(crate) fn unpacking() -> Self {
        Self { is_guess: true, ..Self::following_links() }
    }

    /// Whether it stands for some of these children, and nobody knows which.
    pub fn is_guess(&self) -> bool {
        self.is_guess
    }

    /// Files in the index of the enclosing git repository.
    pub fn git_tracked() -> Self {
        Self { selection: Selection::Tracked, ..Self::default() }
    }

    /// Tracked files, and those that no ignore file excludes.
    pub fn git_unignored() -> Self {
        Self { selection: Selection::Unignored, ..Self::default() }
    }

    /// What git would take `pathspec` to name beneath the folder that is walked, if this is one
    /// of git's filters and that is a pattern.
    pub fn matching(&self, pathspec: &str) -> Option<Self> {
        let is_git = matches!(self.selection, Selection::Tracked | Selection::Unignored);
        (is_git && (has_wildcard(pathspec) || pathspec.contains('\\'))).then(|| {
            // A longer one would be slow to try, so it stands for everything.
            let pattern = Pattern::new(if pathspec.len() <= 256 { pathspec } else { "*" });
            Self { rules: vec![Rule::Pathspec { pattern, admits: true }], ..self.clone() }
        })
    }

    /// Whether the program opens what links lead to. [`walk`](crate::walk) itself never does.
    pub fn follows_links(&self) -> bool {
        self.follows_links
    }

    pub fn admits_all(&self) -> bool {
        self.rules.is_empty() && !self.picks_files()
    }

    /// For when the ignore files on disk may not be the ones that the program reads.
    pub(crate) fn disregard_ignore_files(&mut self) {
        match self.selection {
            Selection::Searched => (self.selection, self.skips_hidden) = (Selection::All, false),
            Selection::Unignored | Selection::Untracked { .. } => {
                self.selection = Selection::All;
                self.rules.push(Rule::Skip(Pattern::new(".git")));
            }
            Selection::All | Selection::Tracked => {}
        }
    }

    pub(super) fn is_plain(&self) -> bool {
        *self == Self { follows_links: self.follows_links, ..Self::default() }
    }

    /// Whether a folder matters only for the files in it.
    pub(super) fn picks_files(&self) -> bool {
        self.selection != Selection::All
            || self.max_depth.is_some()
            || self.rules.iter().any(|rule| !matches!(rule, Rule::Skip(_)))
    }

    /// `ignored` gives the ignore files' answer, if they have one.
    pub(super) fn admits(
        &self,
        relative: &str,
        kind: Kind,
        ignored: &dyn Fn(Kind) -> Option<bool>,
    ) -> bool {
        if kind == Kind::Link && self.follows_links {
            return [Kind::File, Kind::Folder]
                .into_iter()
                .any(|kind| self.admits(relative, kind, ignored));
        }
        let name = relative.rsplit('/').next().unwrap_or(relative);
        let is_folder = kind == Kind::Folder;
        let is_git = !matches!(self.selection, Selection::All | Selection::Searched);
        let skips = |rule: &Rule| match rule {
            Rule::Skip(pattern) => pattern.matches(name),
            Rule::SkipFolder(pattern) => is_folder && pattern.matches(name),
            _ => false,
        };
        if (is_git && name == ".git") || self.rules.iter().any(skips) {
            return false;
        }
        if !(is_folder || (self.admits_name(name) && self.admits_tracked(relative))) {
            return false;
        }
        if let Some(admits) = self.glob_verdict(relative, is_folder) {
            return admits;
        }
        let ignored = ignored(kind);
        let mut types = self.rules.iter().filter_map(|rule| match rule {
            Rule::Type(pattern) if !is_folder => Some(pattern.could_match(name)),
            _ => None,
        });
        match (ignored, types.next()) {
            (Some(true), _) => false,
            (_, Some(first)) => first || types.any(|matches| matches),
            (Some(false), None) => true,
            (None, None) => !(self.skips_hidden && name.starts_with('.')),
        }
    }

    fn admits_name(&self, name: &str) -> bool {
        let mut verdict = None;
        for rule in &self.rules {
            if let Rule::File { pattern, admits } = rule {
                let matches =
                    if *admits { pattern.could_match(name) } else { pattern.matches(name) };
                // A name that matches no rule gets the opposite of the first.
                verdict = Some(if matches { *admits } else { verdict.unwrap_or(!admits) });
            }
        }
        verdict.unwrap_or(true)
    }

    fn glob_verdict(&self, relative: &str, is_folder: bool) -> Option<bool> {
        let mut unmatched = None;
        for rule in self.rules.iter().rev() {
            if let Rule::Glob { pattern, admits, folders_only } = rule {
                let path = format!("{}{relative}", self.prefix);
                if (is_folder || !folders_only) && pattern.matches(&path) {
                    return Some(*admits);
                }
                if *admits && !is_folder {
                    unmatched = Some(false);
                }
            }
        }
        unmatched
    }

    pub(super) fn admits_tracked(&self, relative: &str) -> bool {
        let mut verdict = None;
        for rule in &self.rules {
            if let Rule::Pathspec { pattern, admits } = rule {
                let path = format!("{}{relative}", self.prefix);
                let mut above = path.match_indices('/').filter_map(|(end, _)| path.get(..end));
                if *admits {
                    let matches = pattern.could_match(&path) || above.any(|p| pattern.matches(p));
                    verdict = Some(matches || verdict == Some(true));
                } else if pattern.matches(&path)
                    || (pattern.literal().is_some() && above.any(|p| pattern.matches(p)))
                {
                    return false;
                }
            }
        }
        verdict.unwrap_or(true)
    }
}
