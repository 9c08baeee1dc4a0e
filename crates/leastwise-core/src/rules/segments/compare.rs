//! Comparing one pattern of segments with another.

use super::{Form, Segment, Segments};
use crate::rules::extent::{glob_covers, globs_are_apart, sample};

impl Segments {
    /// Whether all that `other` matches is, or lies beneath, something that these match.
    pub fn cover(&self, other: &Self) -> bool {
        // How many of the other's segments can have been used up so far, in rising order.
        let mut used = vec![0];
        for segment in &self.0 {
            used = match (segment, used.first()) {
                (_, None) => return false,
                (Segment::AnyDepth, Some(least)) => (*least..=other.0.len()).collect(),
                _ => {
                    let fits = |at: &usize| other.0.get(*at).is_some_and(|s| segment.covers(s));
                    used.into_iter().filter(fits).map(|at| at + 1).collect()
                }
            };
        }
        !used.is_empty()
    }

    pub fn are_apart_from(&self, other: &Self) -> bool {
        let pairs = self.0.iter().zip(&other.0);
        pairs
            .take_while(|(a, b)| **a != Segment::AnyDepth && **b != Segment::AnyDepth)
            .any(|(a, b)| a.is_apart_from(b))
    }

    /// The segments that are more than a bare wildcard.
    pub fn count_fixed(&self) -> usize {
        self.0.iter().filter(|segment| !segment.is_any() && **segment != Segment::AnyDepth).count()
    }

    pub fn example(&self) -> String {
        let name = |segment: &Segment| match segment {
            Segment::Literal(name) => Some(name.exact.clone()),
            Segment::Wildcard { exact, .. } => Some(sample(&exact.pattern())),
            Segment::Claim { before, claim, after } => {
                Some(format!("{before}{{{}}}{after}", claim.name()))
            }
            Segment::AnyDepth => None,
        };
        self.0.iter().filter_map(name).collect::<Vec<_>>().join("/")
    }
}

impl Segment {
    fn is_any(&self) -> bool {
        matches!(self, Self::Wildcard { exact, .. } if exact.pattern_chars() == ['*'])
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::AnyDepth) => false,
            (Self::Wildcard { exact, folded }, Self::Literal(name)) => {
                exact.matches(&name.exact) && folded.matches(name.get(Form::Folded))
            }
            (Self::Wildcard { exact: own, .. }, Self::Wildcard { exact, .. }) => {
                glob_covers(own, exact)
            }
            _ => self == other || self.is_any(),
        }
    }

    fn is_apart_from(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Literal(a), Self::Literal(b)) => a.get(Form::Folded) != b.get(Form::Folded),
            (Self::Wildcard { folded, exact }, Self::Literal(name))
            | (Self::Literal(name), Self::Wildcard { folded, exact }) => {
                !folded.matches(name.get(Form::Folded)) && !exact.matches(&name.exact)
            }
            (Self::Wildcard { folded: a, .. }, Self::Wildcard { folded: b, .. }) => {
                globs_are_apart(a, b)
            }
            _ => false,
        }
    }
}
