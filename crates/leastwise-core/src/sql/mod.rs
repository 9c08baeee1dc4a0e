//! The tables that SQL text reads and changes.
//!
//! `lex` splits the text as the server would, `limits` bounds it, `respell` rewrites what
//! sqlparser lacks, and `walk` visits every node of each parsed statement.

mod fields;
mod functions;
mod introspect;
mod lex;
mod limits;
mod names;
mod respell;
mod rows;
mod salvage;
mod schema;
mod scope;
mod walk;

use std::collections::BTreeSet;
use std::thread;

use sqlparser::dialect::{MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::text::quote;
pub use names::Table;

/// More sentences than this would tell the agent nothing new.
const MAX_SENTENCES: usize = 8;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Dialect {
    Postgres,
    Mysql,
    Sqlite,
}

impl Dialect {
    fn grammar(self) -> &'static dyn sqlparser::dialect::Dialect {
        match self {
            Self::Postgres => &PostgreSqlDialect {},
            Self::Mysql => &MySqlDialect {},
            Self::Sqlite => &SQLiteDialect {},
        }
    }
}

/// What a query would do. Each list of tables is sorted and has no repeats.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Touched {
    pub reads: Vec<Table>,
    pub changes: Vec<Table>,
    /// Sentences for the agent about what else the query might do.
    pub undetermined: Vec<String>,
    /// Why the query must not run, whatever the policy.
    pub refused: Option<String>,
}

/// Works out what `query`, which may hold several statements, would do.
pub fn analyse(query: &str, dialect: Dialect) -> Touched {
    let mut found = Findings::default();
    let refused = examine(query, dialect, &mut found).err();
    Touched {
        reads: found.reads.into_iter().collect(),
        changes: found.changes.into_iter().collect(),
        undetermined: found.undetermined,
        refused,
    }
}

#[derive(Default)]
struct Findings {
    reads: BTreeSet<Table>,
    changes: BTreeSet<Table>,
    undetermined: Vec<String>,
}

impl Findings {
    fn unknown(&mut self, sentence: impl Into<String>) {
        let sentence = sentence.into();
        if self.undetermined.len() < MAX_SENTENCES && !self.undetermined.contains(&sentence) {
            self.undetermined.push(sentence);
        }
    }
}

/// An error is the reason to refuse the query.
fn examine(query: &str, dialect: Dialect, found: &mut Findings) -> Result<(), String> {
    limits::check_length(query)?;
    let lexed = lex::split(query, dialect)?;
    if let Some(error) = lexed.error {
        found.unknown(format!("the SQL has {error}; correct it"));
    }
    let mut statements = Vec::new();
    for tokens in lexed.statements {
        functions::check_operators(&tokens, found);
        let rest = introspect::take(tokens, dialect, found);
        statements.extend(rest.map(|tokens| respell::respell(tokens, dialect)));
    }
    let stack = limits::stack_needed(&statements)?;
    let parse_all = || statements.into_iter().for_each(|tokens| statement(tokens, dialect, found));
    // Parsing, visiting and dropping a tree all recurse, so they get a stack sized for this query.
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(stack).spawn_scoped(scope, parse_all);
        let worker = worker.map_err(|error| format!("the SQL could not be analysed: {error}"))?;
        worker.join().map_err(|_| "the SQL parser failed on this query; rephrase it".to_owned())
    })
}

fn statement(tokens: Vec<TokenWithSpan>, dialect: Dialect, found: &mut Findings) {
    let mut walk = walk::Walk::new(&tokens, dialect, found);
    let mut parser = Parser::new(dialect.grammar())
        .with_recursion_limit(limits::MAX_RECURSION)
        .with_tokens_with_locations(tokens.clone());
    let parsed = parser.parse_statement().and_then(|statement| {
        walk.run(&statement);
        match parser.peek_token_ref() {
            end if end.token == Token::EOF => Ok(()),
            extra => parser.expected_ref("end of statement", extra),
        }
    });
    match parsed {
        Ok(()) if !walk.misread => return,
        Ok(()) => {}
        Err(ParserError::RecursionLimitExceeded) => {
            found.unknown("the SQL nests too deeply; flatten it with a WITH clause");
        }
        Err(ParserError::ParserError(error) | ParserError::TokenizerError(error)) => {
            let error = quote(&error);
            found.unknown(format!("the SQL was not understood ({error}); correct or simplify it"));
        }
    }
    salvage::salvage(&tokens, dialect, found);
}

/// Whether `token` is one of the space-separated `words`, unquoted and in any case.
fn is_word(token: &Token, words: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && is_among(&word.value, words))
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}
