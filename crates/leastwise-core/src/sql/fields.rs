//! PostgreSQL reads `x.f` as the call `f(x)` when `x` has no such column.
//!
//! That reaches functions such as `pg_read_file` only where `x` can be a plain value: an
//! expression, or a function in `FROM`. After those, only known names pass.

use std::collections::{BTreeSet, HashMap, HashSet};

use sqlparser::ast::{AccessExpr, Expr, Ident, TableAlias};

use super::Dialect::Postgres;
use super::names::fold;
use super::{Findings, functions};
use crate::text::quote;

/// The columns that built-in table functions return.
const RESULT_COLUMNS: [&str; 6] = ["key", "value", "ordinality", "lexeme", "positions", "weights"];

#[derive(Default)]
pub struct Fields {
    /// The columns known for each function in `FROM`, by its alias.
    functions: HashMap<String, HashSet<String>>,
    /// Each field, and the name before it; `None` stands for an expression.
    uses: BTreeSet<(Option<String>, String)>,
}

impl Fields {
    pub fn function(&mut self, name: &str, alias: Option<&TableAlias>) {
        let names_its_column = name.starts_with("json");
        let name = alias.map_or_else(|| name.to_owned(), |alias| fold(&alias.name, Postgres));
        let listed = alias.iter().flat_map(|alias| &alias.columns);
        let mut columns: HashSet<_> = listed.map(|column| fold(&column.name, Postgres)).collect();
        // With no list, a plain result's column takes the alias as its name, unless it is `value`.
        if columns.is_empty() && !names_its_column {
            columns.insert(name.clone());
        }
        // An alias used twice vouches only for what both uses have.
        let known = self.functions.entry(name).or_insert_with(|| columns.clone());
        known.retain(|column| columns.contains(column));
    }

    pub fn expression(&mut self, expr: &Expr) {
        match expr {
            Expr::CompoundIdentifier(parts) => {
                if let [.., owner, field] = parts.as_slice() {
                    self.record(Some(owner), field);
                }
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                let mut owner = as_ident(root);
                for step in access_chain {
                    let field = match step {
                        AccessExpr::Dot(field) => as_ident(field),
                        AccessExpr::Subscript(_) => None,
                    };
                    if let Some(field) = field {
                        self.record(owner, field);
                    }
                    owner = owner.and(field);
                }
            }
            _ => {}
        }
    }

    fn record(&mut self, owner: Option<&Ident>, field: &Ident) {
        self.uses.insert((owner.map(|owner| fold(owner, Postgres)), fold(field, Postgres)));
    }

    pub fn check(&self, found: &mut Findings) {
        for (owner, field) in &self.uses {
            let is_column = owner.as_ref().is_some_and(|owner| {
                self.functions.get(owner).is_none_or(|columns| columns.contains(field))
            });
            if !is_column
                && !RESULT_COLUMNS.contains(&field.as_str())
                && !functions::is_pure(field, Postgres)
            {
                found.unknown(format!(
                    "the field {} could be a call of the function of that name; list the columns \
                     in an alias, as in `AS t(a, b)`, or select the whole value",
                    quote(field)
                ));
            }
        }
    }
}

fn as_ident(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(ident) => Some(ident),
        _ => None,
    }
}
