//! Whether a stored line matches a query, found out with as little parsing as is safe.

use std::borrow::Cow;

use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Kind, Query, Sight};
use crate::audit::record::needles;

/// What the chart counts of a line.
#[derive(Clone, Copy)]
pub(super) struct Glance {
    pub kind: Kind,
    pub observed: bool,
}

pub(super) struct Sieve<'q> {
    sight: &'q Sight,
    query: &'q Query,
    /// A line that lacks one of these cannot match.
    needles: Vec<Finder<'static>>,
    words: Vec<Regex>,
    verdict: Finder<'static>,
    principal: Finder<'static>,
    observe: Finder<'static>,
    sent: Finder<'static>,
}

/// Only what everyone who sees the line may see, so that a search reveals nothing more.
#[derive(Deserialize)]
struct Fields<'a> {
    event: &'a str,
    decision: Option<&'a str>,
    status: Option<&'a str>,
    #[serde(default)]
    observe: bool,
    #[serde(borrow)]
    tool: Option<Name<'a>>,
    #[serde(borrow, default)]
    principal: Who<'a>,
    id: Option<&'a RawValue>,
    request: Option<&'a RawValue>,
    args: Option<&'a RawValue>,
    reason: Option<&'a RawValue>,
    note: Option<&'a RawValue>,
    url: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Who<'a> {
    #[serde(borrow)]
    user: Option<Name<'a>>,
    #[serde(borrow)]
    tenant: Option<Name<'a>>,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'q> Sieve<'q> {
    pub fn new(sight: &'q Sight, query: &'q Query) -> Result<Self, regex::Error> {
        let own = match sight {
            Sight::All => None,
            Sight::Tenant(tenant) => tenant.as_ref(),
            Sight::Own { user, .. } => Some(user),
        };
        let needles = needles(own.into_iter().chain(&query.user).chain(&query.tool));
        let word = |word: &str| {
            let stored = word.replace('\\', r"\\").replace('"', r#"\""#);
            RegexBuilder::new(&regex::escape(&stored)).case_insensitive(true).build()
        };
        Ok(Self {
            sight,
            query,
            needles: needles.iter().map(|needle| Finder::new(needle).into_owned()).collect(),
            words: query.text.split_whitespace().map(word).collect::<Result<_, _>>()?,
            verdict: Finder::new(br#"},"decision":""#),
            principal: Finder::new(br#","principal":"#),
            observe: Finder::new(br#""observe":true"#),
            sent: Finder::new(br#""sent":{"#),
        })
    }

    pub fn needles(&self) -> Vec<String> {
        self.needles.iter().map(|it| String::from_utf8_lossy(it.needle()).into()).collect()
    }

    /// False if no line among these bytes can match.
    pub fn could_match(&self, bytes: &[u8]) -> bool {
        self.needles.iter().all(|needle| needle.find(bytes).is_some())
            && self.words.iter().all(|word| word.is_match(bytes))
    }

    /// `event` is the rest of the line, from the name of its event.
    pub fn sift(&self, line: &[u8], event: &[u8]) -> Option<Glance> {
        if event.starts_with(b"outcome\"") || !self.could_match(line) {
            return None;
        }
        let is_simple = self.words.is_empty() && self.query.tool.is_none();
        let skimmed = (is_simple && event.starts_with(b"decision\"")).then(|| self.skim(event));
        let glance = skimmed.flatten().unwrap_or_else(|| self.parse(line))?;
        self.is_wanted(glance).then_some(glance)
    }

    /// Reads the fields where they stand. Arguments can imitate a field, which then stands there
    /// twice; the outer `None` leaves such a line to the parser.
    fn skim(&self, line: &[u8]) -> Option<Option<Glance>> {
        let after_only = |finder: &Finder, bytes| {
            let rest = <[u8]>::get(bytes, finder.find(bytes)? + finder.needle().len()..)?;
            finder.find(rest).is_none().then_some(rest)
        };
        let rest = after_only(&self.verdict, line)?;
        let kind = match rest.first_chunk()? {
            b"allo" => Kind::Allow,
            b"ask\"" => Kind::Ask,
            b"deny" => Kind::Deny,
            _ => return None,
        };
        let observed = self.observe.find(rest).is_some();
        if observed && self.sent.find(rest).is_some() {
            return None;
        }
        let glance = Glance { kind, observed };
        if *self.sight == Sight::All && self.query.user.is_none() {
            return Some(Some(glance));
        }
        let principal = after_only(&self.principal, rest)?;
        let who = Who::deserialize(&mut serde_json::Deserializer::from_slice(principal)).ok()?;
        Some(self.admits(&who).then_some(glance))
    }

    pub fn parse(&self, line: &[u8]) -> Option<Glance> {
        let fields: Fields = serde_json::from_slice(line).ok()?;
        let kind = Kind::of(fields.event, fields.decision, fields.status)?;
        let Fields { id, request, args, reason, note, url, principal: who, .. } = &fields;
        let names = [&fields.tool, &who.user, &who.tenant].into_iter().filter_map(text);
        let values = [id, request, args, reason, note, url].into_iter().flatten();
        let searched = names.chain(values.map(|value| value.get()));
        let has = |word: &Regex| searched.clone().any(|text| word.is_match(text.as_bytes()));
        let is_tool = self.query.tool.as_deref().is_none_or(|it| text(&fields.tool) == Some(it));
        (is_tool && self.admits(who) && self.words.iter().all(has))
            .then_some(Glance { kind, observed: fields.observe })
    }

    pub fn is_wanted(&self, glance: Glance) -> bool {
        self.query.kind.is_none_or(|kind| kind == glance.kind)
            && (glance.observed || !self.query.observed)
    }

    fn admits(&self, who: &Who) -> bool {
        let (user, tenant) = (text(&who.user), text(&who.tenant));
        let sees = match self.sight {
            Sight::All => true,
            Sight::Tenant(own) => tenant == own.as_deref(),
            Sight::Own { user: own, tenant: of } => user == Some(own) && tenant == of.as_deref(),
        };
        sees && self.query.user.as_deref().is_none_or(|wanted| user == Some(wanted))
    }
}

fn text<'a>(name: &'a Option<Name>) -> Option<&'a str> {
    name.as_ref().map(|name| &*name.0)
}
