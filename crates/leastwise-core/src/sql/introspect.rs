//! `SHOW` and `PRAGMA`. Describing a table counts as reading it, and listing tables as reading
//! the catalogue.

use sqlparser::ast::Ident;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Dialect, Findings, Table, is_among, is_word};
use crate::text::quote;

const TABLE_PRAGMAS: &str = "table_info table_xinfo index_list foreign_key_list";
/// Harmless with or without an argument.
const CATALOGUE_PRAGMAS: &str =
    "table_list index_info index_xinfo integrity_check quick_check foreign_key_check";
/// Harmless without an argument; most assign one.
const SETTING_PRAGMAS: &str = "application_id auto_vacuum busy_timeout cache_size collation_list \
    compile_options data_version database_list encoding foreign_keys freelist_count function_list \
    journal_mode max_page_count module_list page_count page_size pragma_list query_only \
    schema_version synchronous temp_store user_version";

/// Judges the statement if it is one of these. Returns whatever is left to parse.
pub fn take(
    tokens: Vec<TokenWithSpan>,
    dialect: Dialect,
    found: &mut Findings,
) -> Option<Vec<TokenWithSpan>> {
    let mut cursor = Cursor { rest: &tokens, dialect };
    let (table, advice) = match dialect {
        Dialect::Sqlite if cursor.word("pragma") => {
            (cursor.pragma(), "only a PRAGMA that describes the database is a read")
        }
        Dialect::Mysql if cursor.word("show") => {
            (cursor.show(), "only a SHOW that describes tables or settings is a read")
        }
        Dialect::Postgres if cursor.word("show") => {
            while cursor.name().is_some() {}
            (Some(Table::new(Some("pg_catalog"), "pg_settings")), "SHOW takes a setting's name")
        }
        _ => return Some(tokens),
    };
    let understood = table.is_some();
    found.reads.extend(table);
    match cursor.rest {
        [] if understood => {}
        [filter, ..]
            if understood && dialect == Dialect::Mysql && is_word(&filter.token, "where") =>
        {
            let select = [Token::make_keyword("SELECT"), Token::make_keyword("NULL")];
            return Some([&select.map(TokenWithSpan::wrap), cursor.rest].concat());
        }
        _ => {
            let words: Vec<_> = tokens.iter().take(4).map(|t| t.token.to_string()).collect();
            found.unknown(format!(
                "{advice}, and {} is not one; leave it out",
                quote(&words.join(" "))
            ));
        }
    }
    None
}

/// What a pragma reads, in statement form or as a `pragma_…` table; `None` if it might do more.
pub fn pragma_reads(pragma: &str, schema: Option<&str>, argument: Argument) -> Option<Table> {
    let catalogue = Table::new(schema, "sqlite_master");
    match argument {
        Argument::Name(table) if is_among(pragma, TABLE_PRAGMAS) => {
            Some(Table::new(schema, &table.to_ascii_lowercase()))
        }
        _ if is_among(pragma, TABLE_PRAGMAS) || is_among(pragma, CATALOGUE_PRAGMAS) => {
            Some(catalogue)
        }
        Argument::None if is_among(pragma, SETTING_PRAGMAS) => Some(catalogue),
        _ => None,
    }
}

pub enum Argument<'a> {
    None,
    Name(&'a str),
    Other,
}

struct Cursor<'a> {
    rest: &'a [TokenWithSpan],
    dialect: Dialect,
}

impl Cursor<'_> {
    fn next_if<T>(&mut self, read: impl FnOnce(&Token) -> Option<T>) -> Option<T> {
        let (first, rest) = self.rest.split_first()?;
        let value = read(&first.token)?;
        self.rest = rest;
        Some(value)
    }

    fn word(&mut self, words: &str) -> bool {
        self.next_if(|token| is_word(token, words).then_some(())).is_some()
    }

    fn mark(&mut self, mark: &Token) -> bool {
        self.next_if(|token| (token == mark).then_some(())).is_some()
    }

    fn ident(&mut self) -> Option<Ident> {
        self.next_if(|token| match token {
            Token::Word(word) => Some(Ident::new(&word.value)),
            Token::SingleQuotedString(text) | Token::DoubleQuotedString(text) => {
                Some(Ident::new(text))
            }
            _ => None,
        })
    }

    fn name(&mut self) -> Option<Table> {
        let mut parts = vec![self.ident()?];
        while self.mark(&Token::Period) {
            parts.push(self.ident()?);
        }
        Table::from_parts(&parts, self.dialect)
    }

    fn pragma(&mut self) -> Option<Table> {
        let Table { schema, name } = self.name()?;
        let bracketed = self.mark(&Token::LParen);
        if !bracketed && !self.mark(&Token::Eq) {
            return pragma_reads(&name, schema.as_deref(), Argument::None);
        }
        let argument = self.ident()?;
        let table = pragma_reads(&name, schema.as_deref(), Argument::Name(&argument.value));
        table.filter(|_| !bracketed || self.mark(&Token::RParen))
    }

    fn show(&mut self) -> Option<Table> {
        while self.word("full extended global session") {}
        let catalogue = |name| Table::new(Some("information_schema"), name);
        let table = if self.word("create") {
            self.word("table view").then(|| self.name())??
        } else if self.word("columns fields index indexes keys") {
            let mut table = self.word("from in").then(|| self.name())??;
            if self.word("from in") {
                table.schema = Some(self.name()?.to_string());
            }
            table
        } else if self.word("tables") || self.word("table") && self.word("status") {
            if self.word("from in") {
                self.name()?;
            }
            catalogue("tables")
        } else if self.word("databases schemas") {
            catalogue("schemata")
        } else if self.word("variables") {
            mysql_settings()
        } else {
            return None;
        };
        if self.word("like") {
            self.ident()?;
        }
        Some(table)
    }
}

pub fn mysql_settings() -> Table {
    Table::new(Some("performance_schema"), "session_variables")
}
