//! Bounds on a query, checked before any tree is built.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::is_word;

const MAX_BYTES: usize = 4 << 20;
const MAX_TOKENS: usize = 200_000;
const MAX_BRACKETS: usize = 50;
/// The parser's own count, which each level of subquery raises by up to three.
pub const MAX_RECURSION: usize = 160;
/// The longest chain, in tokens. The parser builds `a OR b OR …` in a loop, as a tree that deep.
const MAX_CHAIN: usize = 10_000;
/// The parser recurses on joins, with large frames.
const JOIN_WEIGHT: usize = 20;

/// Several times what an unoptimised build uses. Untouched pages cost nothing.
const BASE_STACK: usize = 32 << 20;
const STACK_PER_LINK: usize = 16 << 10;

/// PostgreSQL cuts every name to this length.
pub const POSTGRES_NAME_BYTES: usize = 63;

pub fn check_length(query: &str) -> Result<(), String> {
    if query.len() > MAX_BYTES {
        return Err(format!("the SQL is longer than {} MiB; send it in parts", MAX_BYTES >> 20));
    }
    Ok(())
}

pub fn check_tokens(count: usize) -> Result<(), String> {
    if count > MAX_TOKENS {
        return Err(format!("the SQL has more than {MAX_TOKENS} tokens; send it in parts"));
    }
    Ok(())
}

/// The bytes of stack that the deepest of these statements could need.
pub fn stack_needed(statements: &[Vec<TokenWithSpan>]) -> Result<usize, String> {
    let mut longest = 0;
    for tokens in statements {
        longest = longest.max(chain(tokens)?);
    }
    if longest > MAX_CHAIN {
        return Err("the SQL chains too many operators, joins or unions; use an IN or VALUES \
                    list, or send it in parts"
            .to_owned());
    }
    Ok(BASE_STACK + longest * STACK_PER_LINK)
}

/// What lies directly between one pair of brackets.
#[derive(Default)]
struct Group {
    /// Tokens since the last comma.
    run: usize,
    longest_run: usize,
    /// Unions and joins, whose chains continue past commas.
    links: usize,
    deepest_inner: usize,
}

impl Group {
    fn depth(&self) -> usize {
        self.longest_run + self.links + self.deepest_inner
    }

    fn close_into(self, mut outer: Self) -> Self {
        outer.deepest_inner = outer.deepest_inner.max(self.depth());
        outer
    }
}

/// An upper bound on the depth of a statement's tree.
fn chain(tokens: &[TokenWithSpan]) -> Result<usize, String> {
    let (mut group, mut outer) = (Group::default(), Vec::new());
    for TokenWithSpan { token, .. } in tokens {
        group.run += 1;
        group.longest_run = group.longest_run.max(group.run);
        match token {
            Token::Comma => group.run = 0,
            Token::LParen | Token::LBracket => outer.push(std::mem::take(&mut group)),
            Token::RParen | Token::RBracket => {
                if let Some(parent) = outer.pop() {
                    group = group.close_into(parent);
                }
            }
            _ if is_word(token, "union except intersect minus") => {
                group.links += 1;
            }
            _ if is_word(token, "join straight_join") => {
                group.links += JOIN_WEIGHT;
            }
            _ => {}
        }
        if outer.len() > MAX_BRACKETS {
            return Err(format!(
                "the SQL nests brackets more than {MAX_BRACKETS} deep; flatten it with a WITH clause"
            ));
        }
    }
    Ok(outer.into_iter().rev().fold(group, Group::close_into).depth())
}
