//! A query: the lexer, and the parser and walk that take its tokens.

#![no_main]

use leastwise_core::sql::Dialect::{Mysql, Postgres, Sqlite};
use leastwise_core::sql::{Touched, analyse};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((first, query)) = input.split_first() else { return };
    let dialect = match first {
        b'p' => Postgres,
        b'm' => Mysql,
        b's' => Sqlite,
        _ => return,
    };
    let query = leastwise_fuzz::text(query);
    // SQLite lets the end of the text close a comment.
    let text = format!("DELETE FROM first; {query}\n/**/; DELETE FROM last");
    let Touched { changes, undetermined, refused, .. } = analyse(&text, dialect);
    let is_seen = |name| changes.iter().any(|table| table.to_string() == name);
    if refused.is_none() {
        assert!(is_seen("first"), "an earlier statement is hidden");
        assert!(is_seen("last") || !undetermined.is_empty(), "a later statement is hidden");
    }
});
