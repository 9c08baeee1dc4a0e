//! Rewrites what sqlparser lacks or misreads as something that touches the same tables.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Dialect::{self, Mysql, Postgres, Sqlite};
use super::is_word;

/// Keywords of other databases, which sqlparser heeds everywhere. Here they are plain names.
const FOREIGN_KEYWORDS: &str = "anti apply asof cluster connect directory distribute global map \
    match_condition match_recognize openjson output overwrite pivot prewhere prior qualify \
    safe_cast sample semi settings sort struct top try_cast try_convert unpivot";
const MYSQL_UNITS: &str = "day_hour day_microsecond day_minute day_second hour_microsecond \
    hour_minute hour_second minute_microsecond minute_second second_microsecond year_month";

pub fn respell(tokens: Vec<TokenWithSpan>, dialect: Dialect) -> Vec<TokenWithSpan> {
    let starts = |word| tokens.first().is_some_and(|first| is_word(&first.token, word));
    let inserts = starts("insert");
    let mut lists_targets = dialect == Mysql && starts("update");
    let mut depth = 0_usize;
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(TokenWithSpan { mut token, span }) = tokens.next() {
        let before = out.last().map_or(&Token::EOF, |last| &last.token);
        let after = tokens.peek().map_or(&Token::EOF, |next| &next.token);
        match token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            Token::Comma if lists_targets && depth == 0 => token = Token::make_keyword("JOIN"),
            // A word after a dot is a name, whatever else it spells.
            _ if *before == Token::Period => set_keyword(&mut token, Keyword::NoKeyword),
            _ if is_word(&token, "set") => lists_targets = false,
            _ if is_word(&token, "table") && dialect != Sqlite && starts_query(before, inserts) => {
                out.push(TokenWithSpan::new(Token::make_keyword("SELECT"), span));
                out.push(TokenWithSpan::new(Token::Mul, span));
                token = Token::make_keyword("FROM");
            }
            _ if is_noise(before, &token, after, dialect) => continue,
            _ if dialect == Mysql && is_division(&token, after) => token = Token::Div,
            _ => {
                if let Some(keyword) = keyword_for(&token, after, dialect) {
                    set_keyword(&mut token, keyword);
                }
            }
        }
        out.push(TokenWithSpan::new(token, span));
    }
    out
}

/// Whether `TABLE t` after this token is short for `SELECT * FROM t`.
fn starts_query(before: &Token, inserts: bool) -> bool {
    matches!(before, Token::EOF | Token::LParen | Token::RParen)
        || is_word(before, "union except intersect all distinct explain")
        || inserts && !is_word(before, "insert into as")
}

/// A word that changes how a statement runs, but not what it touches.
fn is_noise(before: &Token, token: &Token, after: &Token, dialect: Dialect) -> bool {
    match dialect {
        Postgres => {
            is_word(before, "between") && is_word(token, "symmetric asymmetric")
                || matches!(before, Token::LParen | Token::Comma) && is_word(token, "variadic")
        }
        Mysql => {
            is_word(before, "update delete insert replace")
                && is_word(token, "low_priority high_priority delayed ignore")
                || is_word(before, "delete") && is_word(token, "quick")
        }
        Sqlite => {
            is_word(before, "as")
                && (is_word(token, "not") && is_word(after, "materialized")
                    || is_word(token, "materialized") && *after == Token::LParen)
        }
    }
}

/// sqlparser lacks infix `MOD`, and copies the whole left side at each `DIV`.
fn is_division(token: &Token, after: &Token) -> bool {
    is_word(token, "div") || is_word(token, "mod") && *after != Token::LParen
}

/// The keyword to parse a word as. Its text stays, in case it turns out to be a name.
fn keyword_for(token: &Token, after: &Token, dialect: Dialect) -> Option<Keyword> {
    let is = |words| is_word(token, words);
    match dialect {
        _ if is(FOREIGN_KEYWORDS) => Some(Keyword::NoKeyword),
        Postgres if is("interval") && is_word(after, "from") => Some(Keyword::NoKeyword),
        Sqlite if is("interval unnest") => Some(Keyword::NoKeyword),
        Sqlite if is("glob regexp match") => Some(Keyword::LIKE),
        Postgres | Sqlite if is("isnull") => Some(Keyword::NOTNULL),
        Mysql if is(MYSQL_UNITS) => Some(Keyword::DAY),
        _ => None,
    }
}

fn set_keyword(token: &mut Token, keyword: Keyword) {
    if let Token::Word(word) = token {
        word.keyword = keyword;
    }
}
