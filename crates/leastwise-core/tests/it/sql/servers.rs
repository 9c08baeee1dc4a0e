//! The fixtures, run on real databases to check the tables that they name.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use leastwise_core::sql::{Dialect, Table, analyse};
use serde_json::json;

use super::postgres::{Postgres, succeed};
use super::{Fixture, fixtures};

const TABLES: [&str; 6] =
    ["orders", "customers", "notes", "salaries", "analytics.visits", "\"Mixed\""];

fn create_tables() -> String {
    let create = |table| {
        format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, note text); INSERT INTO {table} VALUES (1, 'a');"
        )
    };
    TABLES.map(create).concat()
}

fn fixtures_in(dialect: Dialect) -> impl Iterator<Item = Fixture> {
    fixtures().into_iter().filter(move |fixture| fixture.dialect == dialect)
}

impl Postgres {
    /// Runs `sql` as a role that has only these tables, and keeps nothing.
    fn execute_with(&self, sql: &str, reads: &[Table], changes: &[Table]) -> Output {
        let existing = |tables: &[Table]| {
            let named =
                |name: &&str| tables.iter().any(|t| t.to_string() == name.trim_matches('"'));
            TABLES.into_iter().filter(named).collect::<Vec<_>>()
        };
        let mut grants = "BEGIN;".to_owned();
        for table in existing(reads) {
            grants += &format!("GRANT SELECT, REFERENCES ON {table} TO agent;");
        }
        // Only an owner may alter a table.
        for table in existing(changes) {
            grants += &format!("ALTER TABLE {table} OWNER TO agent;");
        }
        self.execute(&[&grants, "SET ROLE agent", sql])
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_needs_the_predicted_tables_and_no_others() {
    let server = Postgres::start();
    let role = "CREATE ROLE agent; CREATE SCHEMA analytics; GRANT ALL ON SCHEMA public, analytics TO agent";
    succeed(server.execute(&[role, &create_tables()]));
    for Fixture { sql, .. } in fixtures_in(Dialect::Postgres) {
        let touched = analyse(&sql, Dialect::Postgres);
        let run = server.execute_with(&sql, &touched.reads, &touched.changes);
        assert!(run.status.success(), "{sql}\n{}", String::from_utf8_lossy(&run.stderr));

        let ours = |table: &&Table| TABLES.iter().any(|t| t.trim_matches('"') == table.to_string());
        let only_read = touched.reads.iter().filter(|table| !touched.changes.contains(table));
        for withheld in only_read.chain(&touched.changes).filter(ours) {
            let without = |tables: &[Table]| -> Vec<_> {
                tables.iter().filter(|table| *table != withheld).cloned().collect()
            };
            // A table that is changed stays readable, which shows that reading is not enough.
            let mut reads = without(&touched.reads);
            reads.extend(touched.changes.contains(withheld).then(|| withheld.clone()));
            let run = server.execute_with(&sql, &reads, &without(&touched.changes));
            let error = String::from_utf8_lossy(&run.stderr);
            let denied = error.contains("permission denied") || error.contains("must be owner");
            assert!(denied, "{sql}\ndoes not need {withheld}: {error}");
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn sqlite_asks_its_authorizer_only_about_the_predicted_tables() {
    let cases: Vec<_> = fixtures_in(Dialect::Sqlite).collect();
    let queries: Vec<_> = cases.iter().map(|case| &case.sql).collect();
    let mut python = Command::new("python3")
        .args(["-c", include_str!("authorizer.py")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let input = json!({"setup": create_tables(), "queries": queries}).to_string();
    python.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let answers: Vec<[Vec<String>; 2]> =
        serde_json::from_str(&succeed(python.wait_with_output().unwrap())).unwrap();
    assert_eq!(answers.len(), cases.len());
    assert!(answers.iter().any(|[reads, changes]| !reads.is_empty() && !changes.is_empty()));

    for (Fixture { sql, .. }, [reads, changes]) in cases.iter().zip(answers) {
        let touched = analyse(sql, Dialect::Sqlite);
        let has = |tables: &[Table], name: &String| tables.iter().any(|table| table.name == *name);
        for name in &reads {
            assert!(
                has(&touched.reads, name) || has(&touched.changes, name),
                "{sql}\nreads {name}"
            );
        }
        for name in &changes {
            assert!(has(&touched.changes, name), "{sql}\nchanges {name}");
        }
    }
}
