//! The patterns of `query` and `modify` rules.

use leastwise_shell::Breadth;
use wildmatch::WildMatch;

use super::extent::{Extent, glob_covers, globs_are_apart, sample};
use super::segments::is_literal;
use super::{Pattern, Scene};
use crate::sql::Table;

/// Where a table with no schema is looked for, unless the server is set up otherwise.
const DEFAULT_SCHEMAS: [&str; 2] = ["public", "main"];

#[derive(Clone)]
pub(crate) struct TablePattern {
    schema: Option<Identifier>,
    name: Identifier,
}

#[derive(Clone)]
struct Identifier {
    written: WildMatch,
    lower: WildMatch,
}

impl TablePattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.split('.').any(str::is_empty) || text.contains(['"', '`', ',', ';', '{', '}', '%'])
        {
            return Err("write one unquoted table, such as `orders` or `analytics.*`".into());
        }
        let (schema, name) = match text.rsplit_once('.') {
            Some((schema, name)) => (Some(Identifier::new(schema)), name),
            None => (None, text),
        };
        Ok(Self { schema, name: Identifier::new(name) })
    }

    fn schema_could_be(&self, table: &Table) -> bool {
        let Some(pattern) = &self.schema else { return true };
        let Some(schema) = &table.schema else {
            // `hr.salaries` restricts `salaries`, but `hr.*` cannot restrict every bare name.
            return !self.name.is_any()
                || DEFAULT_SCHEMAS.iter().any(|schema| pattern.could_be(schema))
                || (table.name.starts_with("pg_") && pattern.could_be("pg_catalog"));
        };
        // Either side may have a database's name in front.
        let last = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
        Identifier::new(&last(&pattern.written.pattern())).could_be(&last(schema))
    }
}

impl Identifier {
    fn new(text: &str) -> Self {
        Self { written: WildMatch::new(text), lower: WildMatch::new(&text.to_lowercase()) }
    }

    fn is_any(&self) -> bool {
        self.written.pattern_chars() == ['*']
    }

    /// A name that is not in lower case was quoted, and so is another table.
    fn is(&self, name: &str) -> bool {
        self.written.matches(name) || self.lower.matches(name)
    }

    fn could_be(&self, name: &str) -> bool {
        self.lower.matches(&name.to_lowercase())
    }
}

impl Pattern for TablePattern {
    type Target = Table;

    fn key(&self) -> Option<String> {
        Some(self.name.lower.pattern()).filter(|name| is_literal(name))
    }

    fn keys(table: &Table, each: &mut dyn FnMut(&str)) {
        each(&table.name.to_lowercase());
    }

    fn matches(&self, table: &Table, breadth: Breadth, _: Scene) -> bool {
        if breadth == Breadth::Broad {
            return self.name.could_be(&table.name) && self.schema_could_be(table);
        }
        self.name.is(&table.name)
            && match (&self.schema, &table.schema) {
                (Some(pattern), Some(schema)) => pattern.is(schema),
                (Some(pattern), None) => pattern.is_any(),
                (None, Some(_)) => self.name.is_any(),
                (None, None) => true,
            }
    }
}

impl Identifier {
    fn covers(&self, other: &Self) -> bool {
        glob_covers(&self.written, &other.written) && glob_covers(&self.lower, &other.lower)
    }
}

impl Extent for TablePattern {
    fn covers(&self, other: &Self, breadth: Breadth) -> bool {
        self.name.covers(&other.name)
            && match (&self.schema, &other.schema, breadth) {
                (None, None, _) | (None, Some(_), Breadth::Broad) => true,
                (None, Some(_), Breadth::Narrow) => self.name.is_any(),
                (Some(own), None, _) => own.is_any(),
                (Some(own), Some(inner), Breadth::Narrow) => own.covers(inner),
                (Some(own), Some(inner), Breadth::Broad) => {
                    own.lower.pattern() == inner.lower.pattern()
                        && self.name.is_any() == other.name.is_any()
                }
            }
    }

    fn is_apart_from(&self, other: &Self) -> bool {
        globs_are_apart(&self.name.lower, &other.name.lower)
    }

    fn is_exact(&self) -> bool {
        self.is_everything()
    }

    fn is_everything(&self) -> bool {
        self.name.is_any() && self.schema.as_ref().is_none_or(Identifier::is_any)
    }

    fn examples(&self) -> Vec<String> {
        let name = sample(&self.name.lower.pattern());
        match &self.schema {
            Some(schema) => vec![format!("{}.{name}", sample(&schema.lower.pattern()))],
            None => vec![name.clone(), format!("other.{name}")],
        }
    }
}
