//! Names as the database resolves them.

use std::fmt;

use sqlparser::ast::{Ident, ObjectName};

use super::Dialect;
use super::limits::POSTGRES_NAME_BYTES;

/// A table or view. Names are in lower case, except those that PostgreSQL was given in quotes.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Table {
    /// All the leading parts, joined by dots.
    pub schema: Option<String>,
    pub name: String,
}

impl Table {
    pub(super) fn new(schema: Option<&str>, name: &str) -> Self {
        Self { schema: schema.map(str::to_owned), name: name.to_owned() }
    }

    /// `None` if the parts have no single spelling, as when a schema's own name holds a dot.
    pub(super) fn from_parts<'a>(
        parts: impl IntoIterator<Item = &'a Ident>,
        dialect: Dialect,
    ) -> Option<Self> {
        let mut parts: Vec<_> = parts.into_iter().map(|part| fold(part, dialect)).collect();
        let name = parts.pop()?;
        let schema = (!parts.is_empty()).then(|| parts.join("."));
        parts.iter().all(|part| !part.contains('.')).then_some(Self { schema, name })
    }

    pub(super) fn from_name(name: &ObjectName, dialect: Dialect) -> Option<Self> {
        Self::from_parts(parts(name)?, dialect)
    }

    /// Whether changing it would change settings, rights or the definition of other tables.
    pub(super) fn is_catalogue(&self, dialect: Dialect) -> bool {
        let schema = self.schema.as_deref().and_then(|schema| schema.rsplit('.').next());
        match dialect {
            Dialect::Postgres => {
                schema.is_none_or(|schema| schema == "pg_catalog") && self.name.starts_with("pg_")
            }
            Dialect::Mysql => matches!(schema, Some("mysql" | "performance_schema" | "sys")),
            Dialect::Sqlite => self.name.starts_with("sqlite_") && self.name != "sqlite_sequence",
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(out, "{schema}.")?;
        }
        if self.name.contains(['.', '"']) {
            write!(out, "\"{}\"", self.name.replace('"', "\"\""))
        } else {
            out.write_str(&self.name)
        }
    }
}

pub fn parts(name: &ObjectName) -> Option<Vec<&Ident>> {
    name.0.iter().map(|part| part.as_ident()).collect()
}

/// Only ASCII letters fold, as in the servers.
pub fn fold(ident: &Ident, dialect: Dialect) -> String {
    let mut name = ident.value.clone();
    if dialect != Dialect::Postgres || ident.quote_style.is_none() {
        name.make_ascii_lowercase();
    }
    if dialect == Dialect::Postgres {
        name.truncate(name.floor_char_boundary(POSTGRES_NAME_BYTES));
    }
    name
}
