//! Patterns over slash-separated names: file paths, URL paths and `use` names.

mod compare;

use leastwise_shell::Breadth;
use unicode_normalization::UnicodeNormalization;
use wildmatch::WildMatch;

use crate::Principal;
use crate::call::Claim;

/// A text as it is, and as a system that ignores case and accent encoding sees it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spelling {
    exact: String,
    folded: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Exact,
    Folded,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Segments(Vec<Segment>);

#[derive(Clone, Debug, PartialEq)]
enum Segment {
    Literal(Spelling),
    Wildcard {
        exact: WildMatch,
        folded: WildMatch,
    },
    /// `{user}` or `{tenant}`, with the text around it.
    Claim {
        before: String,
        claim: Claim,
        after: String,
    },
    /// `**`
    AnyDepth,
}

/// How to compare, for one match.
#[derive(Clone, Copy)]
pub(super) struct Comparison<'a> {
    pub form: Form,
    pub breadth: Breadth,
    pub principal: &'a Principal,
}

/// The names in which some patterns end, to pass quickly over all the others.
#[derive(Default)]
pub(crate) struct Endings(Vec<Segment>);

impl Endings {
    pub fn could_be(&self, name: &str) -> bool {
        let needs_folding = name.bytes().any(|byte| !byte.is_ascii() || byte.is_ascii_uppercase());
        let folded = needs_folding.then(|| fold(name));
        let how = Comparison::cautious(Breadth::Broad, &NOBODY);
        self.0.iter().any(|ending| {
            ending.matches(folded.as_deref().unwrap_or(name), how)
                || matches!(ending, Segment::Wildcard { exact, .. } if needs_folding && exact.matches(name))
        })
    }
}

static NOBODY: std::sync::LazyLock<Principal> = std::sync::LazyLock::new(Principal::default);

impl Spelling {
    pub fn new(exact: impl Into<String>) -> Self {
        let exact = exact.into();
        let is_folded = exact.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
        Self { folded: (!is_folded).then(|| fold(&exact)), exact }
    }

    pub fn of_path(path: &std::path::Path) -> Self {
        Self::new(path.to_string_lossy())
    }

    pub fn exact(&self) -> &str {
        &self.exact
    }

    pub(super) fn get(&self, form: Form) -> &str {
        self.folded.as_ref().filter(|_| form == Form::Folded).unwrap_or(&self.exact)
    }

    /// Gives the keys of every pattern that could match: see [`Segments::key`].
    pub(super) fn keys(&self, each: &mut dyn FnMut(&str)) {
        let mut prefix = String::with_capacity(self.exact.len() + 1);
        for name in names(self.get(Form::Folded)) {
            prefix.extend(["/", name]);
            each(&prefix);
            each(name);
        }
    }
}

fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Through upper case, so that `ſ` meets `s` as it does on a case-blind disk.
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc().collect()
}

fn names(text: &str) -> impl Iterator<Item = &str> + Clone {
    // For names this short, a set of characters is quicker than the search for one.
    text.split(['/']).filter(|name| !name.is_empty())
}

pub(super) fn is_literal(name: &str) -> bool {
    !name.contains(['*', '?', '{', '}'])
}

impl Segments {
    /// Takes every character at its word, for a folder whose name may hold a `*`.
    pub fn literal(text: &str) -> Self {
        let mut segments = Vec::with_capacity(names(text).count());
        segments.extend(names(text).map(|name| Segment::Literal(Spelling::new(name))));
        Self(segments)
    }

    /// Adds the segments of a pattern.
    pub fn then(mut self, pattern: &str) -> Result<Self, String> {
        // A hook pays for each page that its policy's hundreds of patterns touch.
        self.0.reserve_exact(names(pattern).count());
        for name in names(pattern).filter(|name| *name != ".") {
            self.0.push(Segment::parse(name)?);
        }
        Ok(self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ends_in_wildcard(&self) -> bool {
        match self.0.last() {
            Some(Segment::Wildcard { exact, .. }) => exact.pattern_chars().ends_with(&['*']),
            last => last == Some(&Segment::AnyDepth),
        }
    }

    /// The leading literal names as one path, or else any one literal name.
    pub fn key(&self) -> Option<String> {
        let mut literals = self.0.iter().map(|segment| match segment {
            Segment::Literal(name) => Some(name.get(Form::Folded)),
            _ => None,
        });
        let prefix: String =
            literals.clone().map_while(|name| Some(["/", name?])).flatten().collect();
        if prefix.is_empty() {
            literals.rfind(Option::is_some)?.map(Into::into)
        } else {
            Some(prefix)
        }
    }

    /// Whether `target` matches or, with `beneath`, lies under something that does.
    pub fn matches(&self, target: &Spelling, beneath: bool, how: Comparison) -> bool {
        let (mut segments, mut names) = (self.0.iter(), names(target.get(how.form)));
        // The last `**`, and the names that it has not swallowed yet.
        let mut retry = None;
        loop {
            let fits = match segments.next() {
                Some(Segment::AnyDepth) => {
                    retry = Some((segments.clone(), names.clone()));
                    true
                }
                Some(segment) => names.next().is_some_and(|name| segment.matches(name, how)),
                None if beneath || names.next().is_none() => return true,
                None => false,
            };
            if !fits {
                let Some((after, rest)) = &mut retry else { return false };
                if rest.next().is_none() {
                    return false;
                }
                (segments, names) = (after.clone(), rest.clone());
            }
        }
    }

    pub fn add_ending(&self, endings: &mut Endings) {
        let last = self.0.iter().rfind(|segment| **segment != Segment::AnyDepth);
        endings.0.extend(last.filter(|last| !endings.0.contains(last)).cloned());
    }

    /// The names after the first `skipped`, as far as they are fixed; and whether that is all.
    pub fn spelled(&self, skipped: usize, principal: &Principal) -> (Vec<String>, bool) {
        let how = Comparison::cautious(Breadth::Narrow, principal);
        let name = |segment: &Segment| match segment {
            Segment::Literal(name) => Some(name.exact.clone()),
            Segment::Claim { before, claim, after } => {
                Some([before, claim.of(principal)?, after].concat())
                    .filter(|name| segment.matches(name, how))
            }
            _ => None,
        };
        let names: Vec<String> = self.0.iter().skip(skipped).map_while(name).collect();
        let is_whole =
            self.0.iter().skip(skipped + names.len()).all(|rest| *rest == Segment::AnyDepth);
        (names, is_whole)
    }

    /// Whether anything under `folder` could match.
    pub fn reaches_beneath(&self, folder: &Spelling, principal: &Principal) -> bool {
        let how = Comparison { form: Form::Folded, breadth: Breadth::Broad, principal };
        let fixed = self.0.iter().take_while(|segment| **segment != Segment::AnyDepth);
        fixed.zip(names(folder.get(how.form))).all(|(segment, name)| match segment {
            // Whose folder it is depends on whether the rule grants or restricts.
            Segment::Claim { .. } => true,
            _ => segment.matches(name, how),
        })
    }
}

impl Segment {
    fn parse(name: &str) -> Result<Self, String> {
        if name == "**" {
            return Ok(Self::AnyDepth);
        }
        if name == ".." {
            return Err("`..` cannot follow a wildcard or placeholder".into());
        }
        if is_literal(name) {
            return Ok(Self::Literal(Spelling::new(name)));
        }
        if name.contains("**") {
            return Err("`**` must stand alone between slashes, as in `**/*.pem`".into());
        }
        if !name.contains(['{', '}']) {
            let (exact, folded) = (WildMatch::new(name), WildMatch::new(&fold(name)));
            return Ok(Self::Wildcard { exact, folded });
        }
        let placeholder = [("{user}", Claim::User), ("{tenant}", Claim::Tenant)]
            .into_iter()
            .find_map(|(word, claim)| Some((name.split_once(word)?, claim)));
        match placeholder {
            Some(((before, after), claim)) if is_literal(before) && is_literal(after) => {
                Ok(Self::Claim { before: before.into(), claim, after: after.into() })
            }
            Some(_) => Err("a placeholder cannot share a name with a wildcard or another".into()),
            None if name.contains(',') => Err("write one pattern for each alternative".into()),
            None => Err("the placeholders are `{user}` and `{tenant}`".into()),
        }
    }

    fn matches(&self, name: &str, how: Comparison) -> bool {
        match self {
            Self::Literal(literal) => literal.get(how.form) == name,
            Self::Wildcard { exact, .. } if how.form == Form::Exact => exact.matches(name),
            Self::Wildcard { folded, .. } => folded.matches(name),
            Self::Claim { before, claim, after } => {
                let usable = |value: &&str| !value.contains('/') && !matches!(*value, "." | "..");
                match claim.of(how.principal).filter(usable) {
                    Some(value) => {
                        Spelling::new([before, value, after].concat()).get(how.form) == name
                    }
                    // With no usable value it grants nothing, and restricts everyone's.
                    None => how.breadth == Breadth::Broad,
                }
            }
            Self::AnyDepth => true,
        }
    }
}

impl<'a> Comparison<'a> {
    /// For names that some services take case-blind: a grant is exact, and a restriction is not.
    pub fn cautious(breadth: Breadth, principal: &'a Principal) -> Self {
        let form = if breadth == Breadth::Narrow { Form::Exact } else { Form::Folded };
        Self { form, breadth, principal }
    }
}
