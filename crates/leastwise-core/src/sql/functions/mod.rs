//! The functions and operators known to change nothing and to read no table or file.

use std::collections::HashSet;
use std::sync::LazyLock;

use sqlparser::ast::{Ident, ObjectName};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Dialect, Findings, Table, is_among, is_word};
use crate::text::quote;

type Names = LazyLock<HashSet<&'static str>>;

static COMMON: Names = LazyLock::new(|| names(include_str!("common.txt")));
static POSTGRES: Names = LazyLock::new(|| names(include_str!("postgres.txt")));
static MYSQL: Names = LazyLock::new(|| names(include_str!("mysql.txt")));
static SQLITE: Names = LazyLock::new(|| names(include_str!("sqlite.txt")));

const SQLITE_GENERATORS: [&str; 5] =
    ["json_each", "json_tree", "jsonb_each", "jsonb_tree", "generate_series"];

/// Operators of PostgreSQL, pg_trgm and pgvector that sqlparser has no token for.
const OPERATORS: &str =
    "-|- <<= >>= @@@ ~<~ ~<=~ ~>~ ~>=~ <#> <+> <~> <%> <% %> <<% %>> <<-> <->> #=";

fn names(list: &str) -> HashSet<&str> {
    list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect()
}

pub fn is_pure(name: &str, dialect: Dialect) -> bool {
    let own = match dialect {
        Dialect::Postgres => &POSTGRES,
        Dialect::Mysql => &MYSQL,
        Dialect::Sqlite => &SQLITE,
    };
    COMMON.contains(name) || own.contains(name)
}

pub fn is_sqlite_generator(name: &str) -> bool {
    SQLITE_GENERATORS.contains(&name)
}

/// `@@name`, other than the server's version.
pub fn is_mysql_setting(name: &Ident) -> bool {
    let name = name.value.strip_prefix("@@").filter(|_| name.quote_style.is_none());
    name.is_some_and(|name| !name.to_ascii_lowercase().starts_with("version"))
}

pub fn check_call(name: &ObjectName, dialect: Dialect, found: &mut Findings) {
    let pure = Table::from_name(name, dialect).is_some_and(|Table { schema, name }| {
        schema.is_none_or(|schema| dialect == Dialect::Postgres && schema == "pg_catalog")
            && is_pure(&name, dialect)
    });
    if !pure {
        unknown_call(name, found);
    }
}

pub fn unknown_call(name: &ObjectName, found: &mut Findings) {
    found.unknown(format!(
        "the function {} is not known to be free of side effects; use built-in functions that \
         only compute a value",
        quote(&name.to_string())
    ));
}

/// A PostgreSQL operator that someone defined is a call of their function.
pub fn check_operators(tokens: &[TokenWithSpan], found: &mut Findings) {
    let mut unknown = |operator: &str| {
        let operator = quote(operator);
        found.unknown(format!("the operator {operator} is not built in; use a built-in one"));
    };
    for TokenWithSpan { token, .. } in tokens {
        if let Token::CustomBinaryOperator(operator) = token
            && !is_among(operator, OPERATORS)
        {
            unknown(operator);
        }
    }
    for [word, bracket, schema, dot] in tokens.array_windows() {
        if is_word(&word.token, "operator")
            && (&bracket.token, &dot.token) == (&Token::LParen, &Token::Period)
            && !is_word(&schema.token, "pg_catalog")
        {
            unknown(&format!("OPERATOR({}.…)", schema.token));
        }
    }
}
