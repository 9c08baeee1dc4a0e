//! The fields that readers look at, and searching by them.

use jiff::Timestamp;
use serde::Deserialize;

use super::Scan;

/// One line, of any event. Fields that are not named here are passed over.
#[derive(Deserialize)]
pub struct Record {
    pub timestamp: Timestamp,
    pub event: String,
    pub id: Option<String>,
    pub parent: Option<String>,
    pub tool: Option<String>,
    pub decision: Option<String>,
    pub principal: Option<Who>,
}

#[derive(Deserialize)]
pub struct Who {
    pub user: Option<String>,
    pub tenant: Option<String>,
}

/// A line matches if it has each value that is set.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub user: Option<String>,
    pub tenant: Option<String>,
    pub tool: Option<String>,
    pub decision: Option<String>,
    /// A call's id. The lookups made for that call match too.
    pub id: Option<String>,
    /// Inclusive.
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
}

impl Record {
    /// `None` for torn bytes and for a line damaged beyond reading. This does not verify the line.
    pub fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}

/// Text that a stored line must hold to have each of these values.
pub(super) fn needles<'a>(values: impl Iterator<Item = &'a String>) -> Vec<String> {
    // Other characters may be stored as escapes.
    let is_plain = |byte| matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte);
    values.filter(|value| value.bytes().all(is_plain)).map(|value| format!("\"{value}\"")).collect()
}

impl Filter {
    /// A pass over a store's copies that takes in every line that matches, and few others.
    pub fn scan(&self) -> Scan {
        let values = [&self.user, &self.tenant, &self.tool, &self.decision, &self.id];
        let needles = needles(values.into_iter().flatten());
        Scan { since: self.since, until: self.until, needles, ..Scan::default() }
    }

    pub fn matches(&self, record: &Record) -> bool {
        let is = |wanted: &Option<String>, found: Option<&String>| {
            wanted.is_none() || wanted.as_ref() == found
        };
        let who = record.principal.as_ref();
        is(&self.user, who.and_then(|who| who.user.as_ref()))
            && is(&self.tenant, who.and_then(|who| who.tenant.as_ref()))
            && is(&self.tool, record.tool.as_ref())
            && is(&self.decision, record.decision.as_ref())
            && (is(&self.id, record.id.as_ref()) || is(&self.id, record.parent.as_ref()))
            && self.since.is_none_or(|since| record.timestamp >= since)
            && self.until.is_none_or(|until| record.timestamp < until)
    }
}
