//! Visits every node of a statement, noting tables and anything whose effect is unknown.

use std::collections::HashSet;
use std::ops::ControlFlow::{self, Continue};
use std::ptr;

use sqlparser::ast::{
    BinaryOperator, CopySource, Expr, FunctionArg, FunctionArgExpr, Ident, InTarget, ObjectName,
    Query, Select, SetExpr, Statement, TableAlias, TableFactor, Value, Visit, Visitor,
};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::fields::Fields;
use super::introspect::{self, Argument};
use super::scope::Scopes;
use super::{Dialect, Findings, Table, functions, is_among, is_word, names};
use crate::text::quote;

/// No server takes these for names, but sqlparser can, and then misses the clause they begin.
const RESERVED: &str = "select from join into table union using where update delete insert";
/// PostgreSQL calls these without brackets, in `FROM` too.
const BARE_FUNCTIONS: &str =
    "current_catalog current_role current_schema current_user session_user system_user user";

pub struct Walk<'a> {
    pub dialect: Dialect,
    pub found: &'a mut Findings,
    /// A keyword was parsed as a name, so the tree may lack tables.
    pub misread: bool,
    /// The tables in `FROM` position that a statement changes, known by address.
    targets: HashSet<*const TableFactor>,
    scopes: Scopes,
    fields: Fields,
    reserved: HashSet<Location>,
    /// The statement's first words, for messages.
    opening: String,
}

impl<'a> Walk<'a> {
    pub fn new(tokens: &[TokenWithSpan], dialect: Dialect, found: &'a mut Findings) -> Self {
        let also = match dialect {
            Dialect::Postgres => "only lateral returning for",
            Dialect::Mysql => "straight_join ignore low_priority for",
            Dialect::Sqlite => "returning",
        };
        let reserved = tokens.iter().zip(tokens.iter().skip(1)).filter_map(|(before, word)| {
            let is_label = before.token == Token::Period || is_word(&before.token, "as");
            let is_reserved = is_word(&word.token, RESERVED) || is_word(&word.token, also);
            (is_reserved && !is_label).then_some(word.span.start)
        });
        let opening: Vec<_> = tokens.iter().take(2).map(|word| word.token.to_string()).collect();
        Self {
            dialect,
            found,
            misread: false,
            targets: HashSet::new(),
            scopes: Scopes::new(dialect),
            fields: Fields::default(),
            reserved: reserved.collect(),
            opening: opening.join(" "),
        }
    }

    pub fn run(&mut self, statement: &Statement) {
        let Continue(()) = statement.visit(self);
        if self.dialect == Dialect::Postgres {
            self.fields.check(self.found);
        }
    }

    pub fn table(&mut self, name: &ObjectName) -> Option<Table> {
        let table = Table::from_name(name, self.dialect);
        if table.is_none() {
            let name = quote(&name.to_string());
            self.found.unknown(format!("the table name {name} is ambiguous; use a plain name"));
        }
        table
    }

    pub fn read(&mut self, name: &ObjectName) {
        let table = self.table(name);
        self.found.reads.extend(table);
    }

    pub fn change(&mut self, name: &ObjectName) {
        let Some(table) = self.table(name) else { return };
        if table.is_catalogue(self.dialect) {
            self.found.unknown(format!(
                "changing the system table {} reaches beyond that table; ask the user to do it",
                quote(&table.to_string())
            ));
        }
        self.found.changes.insert(table);
    }

    /// Keeps the visit of `factor` from counting as a read.
    pub fn mark_target(&mut self, factor: &TableFactor) {
        self.targets.insert(ptr::from_ref(factor));
    }

    pub fn is_with_name(&self, name: &ObjectName) -> bool {
        matches!(names::parts(name).as_deref(), Some([only]) if self.scopes.hides(only))
    }

    pub fn unsupported(&mut self, what: &str) {
        self.found.unknown(format!("{what} has effects that no table rule covers; leave it out"));
    }

    pub fn unsupported_statement(&mut self) {
        self.unsupported(&format!("the statement starting {}", quote(&self.opening)));
    }

    /// A table, `WITH` name or table function that rows come from.
    fn source(
        &mut self,
        name: &ObjectName,
        args: Option<&[FunctionArg]>,
        alias: Option<&TableAlias>,
    ) {
        if args.is_none() && self.is_with_name(name) {
            return;
        }
        let Some(table) = self.table(name) else { return };
        if self.dialect == Dialect::Sqlite {
            self.sqlite_source(table, name, args);
        } else if args.is_some() {
            self.fields.function(&table.name, alias);
            functions::check_call(name, self.dialect, self.found);
        } else if !(self.dialect == Dialect::Mysql && is_bare(name, "dual")) {
            if is_bare(name, BARE_FUNCTIONS) {
                self.fields.function(&table.name, alias);
            }
            self.found.reads.insert(table);
        }
    }

    /// In SQLite a table function is a virtual table, and its arguments are conditions.
    fn sqlite_source(&mut self, table: Table, name: &ObjectName, args: Option<&[FunctionArg]>) {
        let pragma = table.name.strip_prefix("pragma_").map(|pragma| {
            introspect::pragma_reads(pragma, table.schema.as_deref(), pragma_argument(args))
        });
        match pragma {
            Some(Some(described)) => {
                self.found.reads.insert(described);
            }
            None if args.is_some() && functions::is_sqlite_generator(&table.name) => {}
            _ => {
                if pragma.is_some() || args.is_some() {
                    functions::unknown_call(name, self.found);
                }
                self.found.reads.insert(table);
            }
        }
    }

    /// The visitor has no hook for `TABLE t`. Chains lean left, so only the right side recurses.
    fn table_commands(&mut self, mut body: &SetExpr) {
        while let SetExpr::SetOperation { left, right, .. } = body {
            self.table_commands(right);
            body = left;
        }
        if let SetExpr::Table(table) = body {
            let parts: Vec<_> =
                table.schema_name.iter().chain(&table.table_name).cloned().collect();
            self.source(&parts.into(), None, None);
        }
    }
}

impl Visitor for Walk<'_> {
    type Break = std::convert::Infallible;

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<Self::Break> {
        match statement {
            // What EXPLAIN holds is judged as if it ran.
            Statement::Query(_) | Statement::Explain { .. } => {}
            Statement::ExplainTable { table_name, .. } => self.read(table_name),
            Statement::Insert(insert) => self.insert(insert),
            Statement::Update(update) => self.update(update),
            Statement::Delete(delete) => self.delete(delete),
            Statement::Merge(merge) => self.merge(merge),
            Statement::Copy { source, to, .. } => {
                match source {
                    CopySource::Table { table_name, .. } if *to => self.read(table_name),
                    CopySource::Table { table_name, .. } => self.change(table_name),
                    CopySource::Query(_) => {}
                }
                self.found.unknown("COPY can reach files and programs; use SELECT or INSERT");
            }
            Statement::StartTransaction { .. }
            | Statement::Commit { .. }
            | Statement::Rollback { .. }
            | Statement::Savepoint { .. }
            | Statement::ReleaseSavepoint { .. } => self.found.unknown(
                "transaction control can end the tool's own transaction; send the statements \
                 without BEGIN, COMMIT or ROLLBACK",
            ),
            _ => self.definition(statement),
        }
        Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Self::Break> {
        self.scopes.enter(query);
        self.table_commands(&query.body);
        if !query.locks.is_empty() {
            self.found.unknown("FOR UPDATE and FOR SHARE lock rows; leave the clause out to read");
        }
        Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Self::Break> {
        self.scopes.leave();
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Self::Break> {
        for target in select.into.iter().flat_map(|into| &into.targets) {
            match (target, self.dialect) {
                (Expr::Identifier(name), Dialect::Postgres) => self.change(&name.clone().into()),
                (Expr::CompoundIdentifier(parts), Dialect::Postgres) => {
                    self.change(&parts.clone().into());
                }
                _ => self.unsupported("SELECT … INTO a file or variable"),
            }
        }
        if !select.lateral_views.is_empty() || !select.connect_by.is_empty() {
            self.unsupported("a clause from another SQL dialect");
        }
        Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Self::Break> {
        match factor {
            _ if self.targets.contains(&ptr::from_ref(factor)) => {}
            TableFactor::Table { name, args, alias, .. } => {
                self.source(name, args.as_ref().map(|args| args.args.as_slice()), alias.as_ref());
            }
            TableFactor::Function { name, args, alias, .. } => {
                self.source(name, Some(args), alias.as_ref());
            }
            TableFactor::UNNEST { alias, .. } => self.fields.function("unnest", alias.as_ref()),
            TableFactor::Derived { .. }
            | TableFactor::NestedJoin { .. }
            | TableFactor::JsonTable { .. }
            | TableFactor::XmlTable { .. } => {}
            _ => self.unsupported("a FROM item from another SQL dialect"),
        }
        Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        match expr {
            Expr::Function(call) => functions::check_call(&call.name, self.dialect, self.found),
            Expr::In { target: InTarget::Table { name, args }, .. } => {
                self.source(name, args.as_deref(), None);
            }
            Expr::BinaryOp { op: BinaryOperator::Assignment, .. } => {
                self.unsupported("assigning a variable with :=");
            }
            Expr::Identifier(name) if functions::is_mysql_setting(name) => {
                self.found.reads.insert(introspect::mysql_settings());
            }
            _ if self.dialect == Dialect::Postgres => self.fields.expression(expr),
            _ => {}
        }
        Continue(())
    }

    fn pre_visit_ident(&mut self, ident: &Ident) -> ControlFlow<Self::Break> {
        // `INSERT(…)` is also a MySQL string function.
        let is_function =
            self.dialect == Dialect::Mysql && ident.value.eq_ignore_ascii_case("insert");
        if self.reserved.contains(&ident.span.start) && !is_function {
            self.misread = true;
            self.found.unknown(format!(
                "the SQL near {} on line {} can be read in two ways; quote any name that is also \
                 a keyword",
                quote(&ident.value),
                ident.span.start.line
            ));
        }
        Continue(())
    }
}

/// Whether `name` is one of `words`, with no schema or quotes.
fn is_bare(name: &ObjectName, words: &str) -> bool {
    matches!(names::parts(name).as_deref(),
        Some([only]) if only.quote_style.is_none() && is_among(&only.value, words))
}

fn pragma_argument(args: Option<&[FunctionArg]>) -> Argument<'_> {
    match args {
        None | Some([]) => Argument::None,
        Some([FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(value)))]) => {
            match &value.value {
                Value::SingleQuotedString(name) => Argument::Name(name),
                _ => Argument::Other,
            }
        }
        Some(_) => Argument::Other,
    }
}
