//! The patterns of `read` and `write` rules.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use leastwise_shell::{Breadth, Disk, collapse, resolve};

use super::extent::{Extent, SAMPLE};
use super::segments::{Comparison, Form, Segments, is_literal};
use super::{Overlap, Pattern, Scene, Spelling};
use crate::Principal;

/// What relative patterns start from.
#[derive(Clone, Copy)]
pub(crate) struct Anchors<'a> {
    pub root: &'a Path,
    pub home: Option<&'a Path>,
    pub disk: &'a dyn Disk,
}

/// A path, and all beneath it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PathPattern {
    /// The literal folders that it starts with; `/` for one that matches anywhere.
    base: Arc<Path>,
    /// What follows the base, as written; empty for a plain path.
    rest: Arc<str>,
    segments: Arc<Segments>,
}

impl PathPattern {
    /// The pattern as written and, if its literal part goes through a link, where that leads.
    pub fn parse(text: &str, anchors: Anchors) -> Result<Vec<Self>, String> {
        Self::parse_following(text, anchors, true)
    }

    /// A link that is excepted must not carry the exception over to its target.
    pub fn parse_exception(text: &str, anchors: Anchors) -> Result<Vec<Self>, String> {
        Self::parse_following(text.strip_suffix('/').unwrap_or(text), anchors, false)
    }

    fn parse_following(text: &str, anchors: Anchors, follow: bool) -> Result<Vec<Self>, String> {
        if text.starts_with('$') || text.contains("${") {
            return Err("variables are not expanded; write `~` for the home folder".into());
        }
        if text.contains('\\') {
            return Err("separate folders with `/`".into());
        }
        if text.starts_with('!') {
            return Err("to leave something out, write `{ pattern = ..., except = [...] }`".into());
        }
        let (start, text) = match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                (anchors.home.ok_or("`~` needs HOME to be set")?, rest)
            }
            Some(_) => return Err("`~name` is not expanded; write the full path".into()),
            None if text.starts_with('/') || text.starts_with("**/") => (Path::new("/"), text),
            None => (anchors.root, text),
        };
        let names: Vec<&str> = text.split('/').filter(|name| !name.is_empty()).collect();
        let (literal, rest) = names.split_at(names.iter().take_while(|n| is_literal(n)).count());
        let mut base = PathBuf::with_capacity(start.as_os_str().len() + 1 + text.len());
        base.push(start);
        base.extend(literal);
        Self::beneath(&base, &rest.join("/"), anchors.disk, follow || !rest.is_empty())
    }

    /// `**/name`, which needs no look at the disk.
    pub fn anywhere(name: &str) -> Option<Self> {
        let rest = format!("**/{name}");
        let segments = Segments::default().then(&rest).ok()?.into();
        Some(Self { base: Path::new("/").into(), rest: rest.into(), segments })
    }

    /// A path whose characters are no wildcards.
    pub fn literal(path: &Path, disk: &dyn Disk) -> Vec<Self> {
        Self::beneath(path, "", disk, true).unwrap_or_default()
    }

    fn beneath(
        base: &Path,
        rest: &str,
        disk: &dyn Disk,
        follow: bool,
    ) -> Result<Vec<Self>, String> {
        let mut bases = vec![collapse(base)];
        if base.parent().is_some()
            && let Ok(resolved) = resolve(disk, base, follow)
        {
            bases.extend(resolved.aliases);
            bases.push(resolved.real);
        }
        bases.dedup_by(|one, other| one.as_os_str() == other.as_os_str());
        let pattern = |base: PathBuf| {
            let segments = Segments::literal(&base.to_string_lossy()).then(rest)?.into();
            Ok(Self { base: base.into(), rest: rest.into(), segments })
        };
        bases.into_iter().map(pattern).collect()
    }

    pub fn base(&self) -> &Path {
        &self.base
    }

    /// The path that it starts with for this principal, and whether no wildcard follows.
    pub fn spelled(&self, principal: &Principal) -> (PathBuf, bool) {
        let (names, is_whole) = self.segments.spelled(self.base.iter().skip(1).count(), principal);
        (names.iter().fold(self.base.to_path_buf(), |path, name| path.join(name)), is_whole)
    }

    pub fn add_ending(&self, endings: &mut super::Endings) {
        self.segments.add_ending(endings);
    }

    pub fn reaches_beneath(&self, folder: &Spelling, principal: &Principal) -> bool {
        self.segments.reaches_beneath(folder, principal)
    }
}

impl Pattern for PathPattern {
    type Target = Spelling;
    const ASK_OPENS: Breadth = Breadth::Narrow;

    fn key(&self) -> Option<String> {
        self.segments.key()
    }

    fn overlap(&self, other: &Self) -> Overlap {
        if other.rest.is_empty() && self.base.starts_with(&other.base) {
            Overlap::Covered
        } else if self.base.starts_with(&other.base) || other.base.starts_with(&self.base) {
            Overlap::Possible
        } else {
            Overlap::None
        }
    }

    fn keys(path: &Spelling, each: &mut dyn FnMut(&str)) {
        path.keys(each);
    }

    fn matches(&self, path: &Spelling, breadth: Breadth, scene: Scene) -> bool {
        let as_form = |form| {
            self.segments.matches(
                path,
                true,
                Comparison { form, breadth, principal: scene.principal },
            )
        };
        let minds_case = || !scene.disk.ignores_case(Path::new(path.exact()));
        if path.exact().is_ascii() {
            // What matches exactly also matches folded, so most patterns are tried only once.
            return as_form(Form::Folded) && (as_form(Form::Exact) || !minds_case());
        }
        // Some tools and disks take both encodings of an accent for one name.
        as_form(Form::Exact)
            || (as_form(Form::Folded) && (breadth == Breadth::Broad || !minds_case()))
    }
}

impl PathPattern {
    /// Whether it matches `folder` with all that is in it.
    pub fn holds_all_of(&self, folder: &Path) -> bool {
        let inside = Segments::literal(&folder.to_string_lossy()).then("*");
        inside.is_ok_and(|inside| self.segments.cover(&inside))
    }
}

impl Extent for PathPattern {
    fn covers(&self, other: &Self, _: Breadth) -> bool {
        self.segments.cover(&other.segments)
    }

    fn is_apart_from(&self, other: &Self) -> bool {
        self.segments.are_apart_from(&other.segments)
    }

    fn is_everything(&self) -> bool {
        self.holds_all_of(Path::new("/"))
    }

    fn examples(&self) -> Vec<String> {
        let own = Path::new("/").join(self.segments.example());
        let inside = own.join(format!("{SAMPLE}.txt"));
        let is_file = own.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'.'));
        let paths = if is_file || self.rest.ends_with('*') { [own, inside] } else { [inside, own] };
        paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
    }
}
