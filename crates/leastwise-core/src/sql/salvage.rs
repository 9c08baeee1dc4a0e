//! The tables that plainly appear in a statement that did not parse.
//!
//! Such a statement is undetermined already. Naming its tables lets a rule that denies one win.

use std::collections::HashSet;

use sqlparser::ast::Ident;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Dialect, Findings, Table, is_word, names};

pub fn salvage(tokens: &[TokenWithSpan], dialect: Dialect, found: &mut Findings) {
    let with_names: HashSet<_> = tokens
        .array_windows()
        .filter(|[_, word, bracket]| is_word(&word.token, "as") && bracket.token == Token::LParen)
        .filter_map(|[name, ..]| Some(names::fold(&ident(name)?, dialect)))
        .collect();
    // Whether each open bracket holds a query, unlike that of `EXTRACT(day FROM x)`.
    let mut in_query = Vec::new();
    let (mut before, mut rest) = (&Token::EOF, tokens);
    while let Some((TokenWithSpan { token, .. }, after)) = rest.split_first() {
        match token {
            Token::LParen => {
                in_query.push(after.first().is_some_and(|t| is_word(&t.token, "select with")));
            }
            Token::RParen => drop(in_query.pop()),
            _ => {}
        }
        let changes = match before {
            Token::EOF => is_word(token, "update"),
            _ if is_word(token, "from") => is_word(before, "delete"),
            _ if is_word(token, "into") => is_word(before, "insert replace ignore merge"),
            _ => is_word(token, "table") && is_word(before, "alter create drop truncate"),
        };
        let reads = is_word(token, "join")
            || is_word(token, "from")
                && in_query.last() != Some(&false)
                && !is_word(before, "distinct");
        if changes {
            found.changes.extend(table(after, dialect, true));
        } else if reads {
            let is_real =
                |table: &Table| table.schema.is_some() || !with_names.contains(&table.name);
            found.reads.extend(table(after, dialect, false).filter(is_real));
        }
        (before, rest) = (token, after);
    }
}

/// The name that `tokens` start with. A bracket makes it a function's, unless it `has_columns`.
fn table(tokens: &[TokenWithSpan], dialect: Dialect, has_columns: bool) -> Option<Table> {
    let skipped = tokens.iter().take(3).take_while(|t| is_word(&t.token, "only if not exists"));
    let mut rest = tokens.get(skipped.count()..)?.iter();
    let first = rest.next().filter(|first| !is_word(&first.token, "lateral rows or"))?;
    let mut parts = vec![ident(first)?];
    loop {
        match rest.next().map(|next| &next.token) {
            Some(Token::Period) => parts.push(ident(rest.next()?)?),
            Some(Token::LParen) if !has_columns => return None,
            _ => return Table::from_parts(&parts, dialect),
        }
    }
}

fn ident(token: &TokenWithSpan) -> Option<Ident> {
    match &token.token {
        Token::Word(word) => Some(word.to_ident(token.span)),
        _ => None,
    }
}
