//! Rewrites what sqlparser lacks or misreads as something that touches the same tables.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Dialect::{self, Mysql, Postgres, Sqlite};
use super::{is_any_word, is_word};

const BEFORE_QUERY: [&str; 6] = ["union", "except", "intersect", "all", "distinct", "explain"];
const MYSQL_WRITES: [&str; 4] = ["update", "delete", "insert", "replace"];
const MYSQL_MODIFIERS: [&str; 4] = ["low_priority", "high_priority", "delayed", "ignore"];

pub fn respell(tokens: Vec<TokenWithSpan>, dialect: Dialect) -> Vec<TokenWithSpan> {
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(TokenWithSpan { mut token, span }) = tokens.next() {
        let before = out.last().map_or(&Token::EOF, |last| &last.token);
        let after = tokens.peek().map_or(&Token::EOF, |next| &next.token);
        let is = |word| is_word(&token, word);
        if *before == Token::Period {
            // A word after a dot is a name, whatever else it spells.
            set_keyword(&mut token, Keyword::NoKeyword);
        } else if is("table") && dialect != Sqlite && starts_query(before) {
            out.push(TokenWithSpan::new(Token::make_keyword("SELECT"), span));
            out.push(TokenWithSpan::new(Token::Mul, span));
            token = Token::make_keyword("FROM");
        } else if is_noise(before, &token, dialect) {
            continue;
        } else if dialect == Mysql && (is("div") || is("mod") && *after != Token::LParen) {
            token = Token::Div;
        } else if dialect == Sqlite && (is("glob") || is("regexp") || is("match")) {
            set_keyword(&mut token, Keyword::LIKE);
        }
        out.push(TokenWithSpan::new(token, span));
    }
    out
}

fn starts_query(before: &Token) -> bool {
    matches!(before, Token::EOF | Token::LParen | Token::RParen)
        || is_any_word(before, &BEFORE_QUERY)
}

/// A word that changes how a statement runs, but not what it touches.
fn is_noise(before: &Token, token: &Token, dialect: Dialect) -> bool {
    match dialect {
        Postgres => {
            is_word(before, "between") && is_any_word(token, &["symmetric", "asymmetric"])
                || matches!(before, Token::LParen | Token::Comma) && is_word(token, "variadic")
        }
        Mysql => {
            is_any_word(before, &MYSQL_WRITES) && is_any_word(token, &MYSQL_MODIFIERS)
                || is_word(before, "delete") && is_word(token, "quick")
        }
        Sqlite => false,
    }
}

fn set_keyword(token: &mut Token, keyword: Keyword) {
    if let Token::Word(word) = token {
        word.keyword = keyword;
    }
}
