//! Which `WITH` names are in scope, and so hide a table of the same name.

use std::collections::HashMap;
use std::ptr;

use sqlparser::ast::{Ident, Query};

use super::{Dialect, names};

pub struct Scopes {
    dialect: Dialect,
    /// One for each query being visited, outermost first.
    frames: Vec<Frame>,
}

struct Frame {
    /// Each name's position in the `WITH` clause.
    names: HashMap<String, usize>,
    /// The same for each body, known by its address.
    bodies: HashMap<*const Query, usize>,
    recursive: bool,
    /// The body being visited, if any.
    inside: Option<usize>,
}

impl Scopes {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, frames: Vec::new() }
    }

    pub fn enter(&mut self, query: &Query) {
        if let Some(parent) = self.frames.last_mut() {
            parent.inside = parent.bodies.get(&ptr::from_ref(query)).copied();
        }
        let ctes = || query.with.iter().flat_map(|with| with.cte_tables.iter().enumerate());
        self.frames.push(Frame {
            names: ctes().map(|(index, cte)| (self.key(&cte.alias.name), index)).collect(),
            bodies: ctes().map(|(index, cte)| (ptr::from_ref(&*cte.query), index)).collect(),
            recursive: query.with.as_ref().is_some_and(|with| with.recursive),
            inside: None,
        });
    }

    pub fn leave(&mut self) {
        self.frames.pop();
        if let Some(parent) = self.frames.last_mut() {
            parent.inside = None;
        }
    }

    pub fn hides(&self, name: &Ident) -> bool {
        let key = self.key(name);
        // MariaDB looks no further out than the `WITH` whose body it is in, and reads the table.
        let outermost = match self.dialect {
            Dialect::Mysql => self.frames.iter().rposition(|frame| frame.inside.is_some()),
            _ => None,
        };
        self.frames.iter().skip(outermost.unwrap_or(0)).any(|frame| {
            let Some(&defined) = frame.names.get(&key) else { return false };
            let Some(inside) = frame.inside else { return true };
            match (self.dialect, frame.recursive) {
                (Dialect::Sqlite, _) | (Dialect::Postgres, true) => true,
                (Dialect::Mysql, true) => defined <= inside,
                (_, false) => defined < inside,
            }
        })
    }

    fn key(&self, name: &Ident) -> String {
        match self.dialect {
            // Whether MySQL ignores case here is a server setting.
            Dialect::Mysql => name.value.clone(),
            _ => names::fold(name, self.dialect),
        }
    }
}
