//! Statements that change rows.
//!
//! Choosing rows of the changed table is part of changing it. It is also read only where its
//! values can leave it: through `RETURNING`, or into a second changed table.

use std::collections::HashSet;

use sqlparser::ast::{
    AssignmentTarget, Delete, FromTable, Insert, Merge, ObjectName, TableFactor, TableObject,
    TableWithJoins, Update,
};

use super::walk::Walk;
use super::{Dialect, names};

impl Walk<'_> {
    pub fn insert(&mut self, insert: &Insert) {
        let TableObject::TableName(name) = &insert.table else {
            return self.unsupported_statement();
        };
        self.change(name);
        if insert.returning.is_some() {
            self.read(name);
        }
        if insert.output.is_some() || insert.overwrite || insert.multi_table_insert_type.is_some() {
            self.unsupported_statement();
        }
    }

    pub fn update(&mut self, update: &Update) {
        let columns = update.assignments.iter().flat_map(|assignment| match &assignment.target {
            AssignmentTarget::ColumnName(column) => std::slice::from_ref(column),
            AssignmentTarget::Tuple(columns) => columns,
        });
        let owners: Option<Vec<_>> = columns.map(|column| part_from_end(column, 1)).collect();
        let tables = flatten(std::slice::from_ref(&update.table));
        self.change_among(&tables, owners, update.returning.is_some());
        if update.output.is_some() {
            self.unsupported_statement();
        }
    }

    pub fn delete(&mut self, delete: &Delete) {
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
        let from = flatten(from);
        let returns = delete.returning.is_some();
        match (&delete.using, self.dialect) {
            // MySQL's `DELETE FROM a USING t AS a, u`: the first list only points into the second.
            (Some(using), Dialect::Mysql) => {
                from.iter().for_each(|factor| self.mark_target(factor));
                let chosen = from.iter().map(|factor| part_from_end(table_name(factor)?, 0));
                self.change_among(&flatten(using), chosen.collect(), returns);
            }
            _ if delete.tables.is_empty() => self.change_among(&from, None, returns),
            _ => {
                let chosen = delete.tables.iter().map(|name| part_from_end(name, 0));
                self.change_among(&from, chosen.collect(), returns);
            }
        }
        if delete.output.is_some() {
            self.unsupported_statement();
        }
    }

    pub fn merge(&mut self, merge: &Merge) {
        self.change_among(&[&merge.table], None, merge.output.is_some());
    }

    /// Changes those of `tables` that go by the `chosen` names, or all if that is not certain.
    fn change_among(
        &mut self,
        tables: &[&TableFactor],
        chosen: Option<Vec<String>>,
        returns: bool,
    ) {
        let labels: Vec<_> = tables.iter().map(|factor| label(factor)).collect();
        let known: HashSet<_> = labels.iter().flatten().collect();
        let chosen: Option<HashSet<_>> = chosen
            .filter(|chosen| chosen.iter().all(|name| known.contains(name)))
            .map(|chosen| chosen.into_iter().collect());
        let mut targets = Vec::new();
        for (factor, label) in tables.iter().zip(&labels) {
            let is_chosen = match &chosen {
                Some(chosen) => label.as_ref().is_some_and(|label| chosen.contains(label)),
                // Beside a real table, a subquery or `WITH` name only supplies rows.
                None => {
                    tables.len() == 1 || table_name(factor).is_some_and(|n| !self.is_with_name(n))
                }
            };
            if is_chosen {
                targets.push(*factor);
            }
        }
        if targets.is_empty() {
            self.unsupported_statement();
        }
        for target in &targets {
            let Some(name) = table_name(target) else {
                self.unsupported("changing rows through a subquery or function");
                continue;
            };
            self.mark_target(target);
            self.change(name);
            if returns || targets.len() > 1 {
                self.read(name);
            }
            if self.dialect == Dialect::Mysql && self.is_with_name(name) {
                self.unsupported("changing rows through a WITH name");
            }
        }
    }
}

/// Every item of a `FROM` list, with joins taken apart.
fn flatten(from: &[TableWithJoins]) -> Vec<&TableFactor> {
    let mut pending: Vec<_> = from.iter().collect();
    let mut factors = Vec::new();
    while let Some(TableWithJoins { relation, joins }) = pending.pop() {
        for factor in std::iter::once(relation).chain(joins.iter().map(|join| &join.relation)) {
            match factor {
                TableFactor::NestedJoin { table_with_joins, .. } => pending.push(table_with_joins),
                _ => factors.push(factor),
            }
        }
    }
    factors
}

fn table_name(factor: &TableFactor) -> Option<&ObjectName> {
    match factor {
        TableFactor::Table { name, args: None, .. } => Some(name),
        _ => None,
    }
}

/// What the rest of the statement calls this item. Case is ignored, which can only match more.
fn label(factor: &TableFactor) -> Option<String> {
    match factor {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. } => Some(alias.name.value.to_lowercase()),
        _ => part_from_end(table_name(factor)?, 0),
    }
}

fn part_from_end(name: &ObjectName, place: usize) -> Option<String> {
    names::parts(name)?.iter().rev().nth(place).map(|part| part.value.to_lowercase())
}
