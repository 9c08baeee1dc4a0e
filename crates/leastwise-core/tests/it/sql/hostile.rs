//! Input built to exhaust the stack or to confuse the lexer. Tests run on 2 MiB threads.

use leastwise_core::sql::Dialect::{Postgres, Sqlite};
use leastwise_core::sql::analyse;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{dialects, is_understood, names};

#[test]
fn the_longest_accepted_chains_fit_the_stack() {
    for (start, link, most) in [
        ("SELECT 1", " NOTNULL", 9_990),
        ("SELECT 1", " + 1", 4_990),
        ("SELECT 1", " UNION SELECT 1, 2", 9_990),
        ("SELECT 1 FROM a", " JOIN a", 450),
        ("UPDATE a", ", a", 450),
        ("SELECT 1::int", "[]", 9_990),
        ("", "EXPLAIN ", 9_990),
        ("", "IF 1 THEN ", 3_300),
        ("SELECT ", "NOT ", 9_990),
        ("SELECT ", "CASE WHEN ", 4_990),
    ] {
        for dialect in dialects("pms") {
            let refused = analyse(&format!("{start}{}", link.repeat(most)), dialect).refused;
            assert_eq!(refused, None, "{dialect:?}: {link}");
        }
    }
}

#[test]
fn queries_past_a_limit_are_refused() {
    for (sql, cause) in [
        (format!("SELECT 1{}", " OR 1".repeat(6_000)), "chains"),
        (format!("SELECT 1{}", " UNION SELECT 1, 2".repeat(11_000)), "chains"),
        (format!("SELECT 1 FROM a{}", " JOIN a, b".repeat(600)), "chains"),
        (format!("SELECT ({0}1){0}", "1 + ".repeat(3_000)), "chains"),
        (format!("SELECT {}1", "(".repeat(51)), "brackets"),
        (format!("SELECT 1{}", ",1".repeat(100_000)), "tokens"),
        (format!("SELECT '{}'", "a".repeat(4 << 20)), "MiB"),
    ] {
        let refused = analyse(&sql, Postgres).refused.unwrap_or_default();
        assert!(refused.contains(cause), "{cause}: {refused}");
    }
}

#[test]
fn large_ordinary_queries_are_understood() {
    for sql in [
        format!("SELECT * FROM {}a{}", "(SELECT * FROM ".repeat(50), ") x".repeat(50)),
        format!("SELECT * FROM a WHERE id IN (0{})", ", 1".repeat(20_000)),
        format!("SELECT * FROM a WHERE false{}", " OR id = 1".repeat(2_000)),
    ] {
        let touched = analyse(&sql, Sqlite);
        assert!(is_understood(&touched), "{touched:?}");
        assert_eq!(names(&touched.reads), "a");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn no_text_hides_an_earlier_statement(tail in r#"([-'"`\\/*#$@\[\](),;.:é\r\n 1e?&=u]|SELECT |FROM ){0,24}"#) {
        for dialect in dialects("pms") {
            let touched = analyse(&format!("DELETE FROM marker; {tail}"), dialect);
            match touched.refused {
                Some(reason) => prop_assert!(!reason.contains("parser failed")),
                None => prop_assert_eq!(names(&touched.changes), "marker"),
            }
        }
    }
}
