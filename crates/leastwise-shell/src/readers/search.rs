//! Lists the files for which a step of `find` could be reached.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::argument::{Argument, Certainty};
use crate::eval::{Evaluator, Use, World};
use crate::pattern::Pattern;
use crate::walk::Rule;
use crate::{Entry, Filter, Kind, limits, resolve};

#[derive(Default)]
pub enum Expression {
    /// A test that names alone do not decide.
    #[default]
    Unknown,
    Name(Pattern),
    Path(Pattern),
    Type(String),
    Empty,
    Prune,
    Step(usize),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
    /// Joined by `,`: the last one decides.
    Each(Vec<Self>),
}

#[derive(Clone, Default)]
pub struct Search {
    pub roots: Vec<Argument>,
    pub expression: Rc<Expression>,
    /// The step whose files are wanted.
    pub step: usize,
    pub follows_links: bool,
    /// Children come before their folder, so `-prune` does nothing.
    pub depth_first: bool,
    pub tests_emptiness: bool,
    pub min_depth: usize,
    pub max_depth: Option<usize>,
}

/// One file going through the expression.
struct Trial<'t> {
    path: &'t str,
    kind: Option<Kind>,
    has_content: bool,
    step: usize,
    reached: bool,
    pruned: bool,
    work: usize,
}

impl Trial<'_> {
    /// `None` if it could go either way. `surely` is whether evaluation is certain to get here.
    fn test(&mut self, expression: &Expression, mut surely: bool) -> Option<bool> {
        self.work += 1;
        let matches = |pattern: &Pattern, text| {
            Some(pattern.matches(text)).filter(|&m| m == pattern.could_match(text))
        };
        match expression {
            Expression::Unknown => None,
            Expression::Name(pattern) => {
                matches(pattern, self.path.split('/').rfind(|name| !name.is_empty()).unwrap_or("/"))
            }
            Expression::Path(pattern) => matches(pattern, self.path),
            Expression::Type(letters) => match self.kind? {
                Kind::Folder => Some(letters.contains('d')),
                Kind::Link => Some(letters.contains('l')),
                // It could be a device, a pipe or a socket.
                Kind::File => (!letters.contains(['f', 'b', 'c', 'p', 's'])).then_some(false),
            },
            Expression::Empty => self.has_content.then_some(false),
            Expression::Prune => {
                self.pruned |= surely;
                Some(true)
            }
            Expression::Step(step) => {
                self.reached |= *step == self.step;
                Some(true)
            }
            Expression::Not(inner) => self.test(inner, surely).map(|holds| !holds),
            Expression::Each(parts) => {
                let results: Vec<_> = parts.iter().map(|part| self.test(part, surely)).collect();
                results.last().copied().flatten()
            }
            Expression::All(parts) | Expression::Any(parts) => {
                let decisive = matches!(expression, Expression::Any(_));
                let mut result = Some(!decisive);
                for part in parts {
                    match self.test(part, surely) {
                        Some(holds) if holds == decisive => return Some(decisive),
                        Some(_) => {}
                        None => (result, surely) = (None, false),
                    }
                }
                result
            }
        }
    }
}

impl Evaluator<'_> {
    /// Too many to list are given as a whole tree, if zero bytes keep the names apart.
    pub fn found(
        &mut self,
        search: &Search,
        world: &World,
        separator: char,
    ) -> Option<Vec<Argument>> {
        let mut found = Vec::new();
        for root in &search.roots {
            let text = root.value()?;
            let path = world.absolute(text)?;
            self.record(Use::DeepListing, &path, text);
            let before = found.len();
            if self.list_matches(search, text, &path, &mut found).is_none() {
                (separator == '\0').then_some(())?;
                found.truncate(before);
                found.push(Argument::new(text, Certainty::Beneath(Rc::new(search.filter()))));
            }
        }
        Some(found)
    }

    /// A folder counts only by its files: to empty it, the command must be seen to remove them.
    fn has_content(&mut self, path: &Path, kind: Option<Kind>) -> bool {
        let disk = self.context.disk;
        let holds_file = |children: Vec<(_, Kind)>| children.iter().any(|c| c.1 != Kind::Folder);
        let is_too_large = |error: io::Error| error.kind() == io::ErrorKind::FileTooLarge;
        self.written_beneath(path).is_empty()
            && match kind {
                Some(Kind::Folder) => disk.list(path).is_ok_and(holds_file),
                Some(Kind::File) => disk.read(path, 0).is_err_and(is_too_large),
                Some(Kind::Link) | None => false,
            }
    }

    fn list_matches(
        &mut self,
        search: &Search,
        root: &str,
        path: &Path,
        found: &mut Vec<Argument>,
    ) -> Option<()> {
        let root_kind = self.kind(path, false);
        if root_kind.is_none() && self.written_beneath(path).is_empty() {
            return Some(());
        }
        // Options decide whether a root that is a link counts as what it leads to.
        let root_kind = root_kind.filter(|kind| *kind != Kind::Link);
        let mut pending: Vec<(String, PathBuf, Option<Kind>, usize)> =
            vec![(root.to_owned(), path.to_owned(), root_kind, 0)];
        let mut work = 0;
        while let Some((written, mut path, kind, depth)) = pending.pop() {
            let mut trial = Trial {
                path: &written,
                kind,
                has_content: search.tests_emptiness && self.has_content(&path, kind),
                step: search.step,
                reached: false,
                pruned: false,
                work: 0,
            };
            if depth >= search.min_depth {
                trial.test(&search.expression, !search.depth_first);
            }
            work += trial.work;
            if trial.reached {
                found.push(Argument::maybe(&*written));
            }
            if found.len() > limits::FOUND_NAMES || work > 4 * limits::WORK {
                self.spend(work / 16);
                return None;
            }
            if trial.pruned
                || search.max_depth.is_some_and(|most| depth >= most)
                || matches!(kind, Some(Kind::File | Kind::Link))
            {
                continue;
            }
            if kind.is_none() {
                let Ok(target) = resolve(self.context.disk, &path, true) else { continue };
                if target.entry == Entry::File || (depth > 0 && path.starts_with(&target.real)) {
                    continue;
                }
                path = target.real;
            }
            let folder = written.strip_suffix('/').unwrap_or(&written);
            for (name, kind) in self.children(&path)?.into_iter().rev() {
                let kind = Some(kind).filter(|kind| !(search.follows_links && *kind == Kind::Link));
                pending.push((format!("{folder}/{name}"), path.join(name), kind, depth + 1));
            }
        }
        self.spend(work / 16).then_some(())
    }
}

impl Search {
    /// Admits every file that could match: by name, if the expression starts with that test.
    fn filter(&self) -> Filter {
        let mut filter = Filter {
            follows_links: self.follows_links,
            max_depth: self.max_depth,
            ..Filter::default()
        };
        let mut pending = vec![&*self.expression];
        while let Some(expression) = pending.pop() {
            match expression {
                Expression::All(parts) => pending.extend(parts.iter().rev()),
                Expression::Type(_)
                | Expression::Empty
                | Expression::Unknown
                | Expression::Path(_) => {}
                Expression::Name(pattern) => {
                    filter.rules.push(Rule::File { pattern: pattern.clone(), admits: true });
                    break;
                }
                _ => break,
            }
        }
        filter
    }
}
