mod hostile;
#[path = "../../../../../tests/support/postgres.rs"]
mod postgres;
mod servers;

use leastwise_core::sql::Dialect::{self, Mysql, Postgres, Sqlite};
use leastwise_core::sql::{Table, Touched, analyse};

/// A line of `understood.txt`, in one of its dialects.
struct Fixture {
    dialect: Dialect,
    reads: &'static str,
    changes: &'static str,
    sql: String,
}

fn fixtures() -> Vec<Fixture> {
    let lines = include_str!("understood.txt").lines();
    let mut fixtures = Vec::new();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let fields: Vec<_> = line.splitn(4, '|').map(str::trim).collect();
        let [letters, reads, changes, sql] = fields.try_into().unwrap();
        let sql = sql.replace('⏎', "\n").replace('␍', "\r");
        fixtures.extend(dialects(letters).map(|dialect| Fixture {
            dialect,
            reads,
            changes,
            sql: sql.clone(),
        }));
    }
    fixtures
}

fn dialects(letters: &str) -> impl Iterator<Item = Dialect> {
    letters.chars().map(|letter| match letter {
        'p' => Postgres,
        'm' => Mysql,
        's' => Sqlite,
        _ => panic!("no dialect {letter}"),
    })
}

fn names(tables: &[Table]) -> String {
    let mut names: Vec<_> = tables.iter().map(Table::to_string).collect();
    names.sort();
    names.join(" ")
}

fn is_understood(touched: &Touched) -> bool {
    touched.undetermined.is_empty() && touched.refused.is_none()
}

#[test]
fn finds_exactly_the_tables_of_ordinary_statements() {
    for Fixture { dialect, reads, changes, sql } in fixtures() {
        let touched = analyse(&sql, dialect);
        assert!(is_understood(&touched), "{dialect:?}: {sql}\n{touched:?}");
        let found = (names(&touched.reads), names(&touched.changes));
        assert_eq!(found, (reads.into(), changes.into()), "{dialect:?}: {sql}");
    }
}

#[test]
fn wider_effects_are_undetermined_with_their_cause() {
    for (letters, cause, sql) in [
        ("pms", "'nextval'", "SELECT nextval('s')"),
        ("pms", "'sleep'", "SELECT 1 FROM t ORDER BY abs(sleep(1))"),
        ("pm", "'app.lower'", "SELECT app.lower(a) FROM t"),
        ("p", "LOWER", r#"SELECT "LOWER"(a) FROM t"#),
        ("p", "'query_to_xml'", "SELECT query_to_xml('SELECT 1', true, true, '')"),
        ("p", "'pg_ls_dir'", "SELECT * FROM t, LATERAL pg_ls_dir('.')"),
        ("p", "'nextval'", "CREATE TABLE t (a int DEFAULT nextval('s'))"),
        ("p", "'pg_read_file'", "SELECT ('f'::text).pg_read_file"),
        ("p", "'pg_read_file'", "SELECT a[1].pg_read_file FROM t"),
        ("p", "'pg_read_file'", "SELECT f.pg_read_file FROM unnest(ARRAY['f']) f"),
        ("p", "'pg_read_file'", "SELECT f.pg_read_file FROM current_user f"),
        ("p", "'==='", "SELECT 1 === 2"),
        ("p", "OPERATOR(app", "SELECT 1 OPERATOR(app.+) 2"),
        ("m", "'LOAD_FILE'", "SELECT LOAD_FILE('f')"),
        ("s", "'fsdir'", "SELECT * FROM fsdir('.')"),
        ("s", "'pragma_optimize'", "SELECT * FROM pragma_optimize"),
        ("pm", "lock rows", "SELECT * FROM (SELECT * FROM t FOR UPDATE) x"),
        ("m", "INTO", "SELECT 1 INTO OUTFILE 'f'"),
        ("m", "INTO", "SELECT * FROM t INTO @a"),
        ("m", ":=", "SELECT @a := 1"),
        ("pms", "transaction", "COMMIT; SELECT 1"),
        ("pms", "transaction", "BEGIN"),
        ("p", "'SET search_path'", "SET search_path = private"),
        ("m", "'USE private'", "USE private"),
        ("s", "'ATTACH DATABASE'", "ATTACH DATABASE 'f' AS f"),
        ("s", "PRAGMA", "PRAGMA user_version = 2"),
        ("s", "PRAGMA", "PRAGMA journal_mode(off)"),
        ("s", "PRAGMA", "PRAGMA optimize"),
        ("m", "SHOW", "SHOW PROCESSLIST"),
        ("p", "COPY", "COPY t TO PROGRAM 'true'"),
        ("pm", "'CALL p'", "CALL p()"),
        ("p", "DO", "DO $$ BEGIN END $$"),
        ("p", "'GRANT", "GRANT ALL ON t TO PUBLIC"),
        ("p", "CASCADE", "TRUNCATE t CASCADE"),
        ("p", "CASCADE", "DROP TABLE t CASCADE"),
        ("p", "CASCADE", "ALTER TABLE t DROP COLUMN a CASCADE"),
        ("p", "ALTER TABLE", "ALTER TABLE t DISABLE ROW LEVEL SECURITY"),
        ("p", "parent", "CREATE TABLE t () INHERITS (u)"),
        ("pms", "view", "CREATE VIEW v AS SELECT * FROM t"),
        ("m", "storage", "CREATE TABLE t (a int) ENGINE=MERGE UNION=(u)"),
        ("m", "WITH name", "WITH c AS (SELECT * FROM t) UPDATE c SET a = 1"),
        ("p", "system table", "UPDATE pg_settings SET setting = 'a'"),
        ("s", "system table", "DELETE FROM sqlite_master"),
        ("p", "ambiguous", r#"SELECT * FROM "analytics.x".t"#),
        ("pms", "end of statement", "SELECT 1 END DELETE FROM t"),
        ("pms", "never closed", "SELECT 'a"),
        ("pm", "never closed", "SELECT 1 /* a"),
        ("pms", "unexpected", "SELECT 1.from t"),
        ("pms", "unexpected", "SELECT 1 \\! true"),
        ("s", "unexpected", "SELECT $a(') FROM t --')"),
        ("m", "unexpected", "SELECT $$'$$ FROM t -- '"),
    ] {
        for dialect in dialects(letters) {
            let said = analyse(sql, dialect).undetermined.join("\n");
            assert!(said.contains(cause), "{dialect:?}: {sql}\n{said}");
        }
    }
}

#[test]
fn known_tables_are_reported_beside_what_is_undetermined() {
    for (sql, reads, changes) in [
        ("SELECT nextval('s') FROM a", "a", ""),
        ("nonsense; DELETE FROM a; SELECT 'open", "", "a"),
        ("DROP TABLE a CASCADE", "", "a"),
        ("COPY a FROM 'f'", "", "a"),
        ("CREATE VIEW v AS SELECT * FROM a", "a", "v"),
        ("SELECT extract(day FROM d) FROM a JOIN s.b ON true FOR NO KEY UPDATE", "a s.b", ""),
        ("WITH c AS (SELECT 1) DELETE FROM a WHERE 1 IN (SELECT 1 FROM c) AND", "", "a"),
    ] {
        let touched = analyse(sql, Postgres);
        assert!(!touched.undetermined.is_empty(), "{sql}");
        let found = (names(&touched.reads), names(&touched.changes));
        assert_eq!(found, (reads.into(), changes.into()), "{sql}");
    }
}

#[test]
fn text_that_servers_read_in_different_ways_is_refused() {
    for (letters, cause, sql) in [
        ("m", "/*!", "SELECT 1 /*! INTO OUTFILE 'marker' */"),
        ("m", "/*!", "SELECT 1 /*M!100000 FROM salaries */"),
        ("m", "hint", "SELECT /*+ SET_VAR(sql_mode = ansi) */ 1"),
        ("pm", "backslash", r"SELECT 'a\', note FROM salaries -- '"),
        ("pm", "backslash", r"SELECT 'a\' -- ' FROM salaries"),
        ("m", "backslash", r#"SELECT 1 AS "a\" FROM salaries -- ""#),
        ("m", "backslash", r"SELECT 'a\'; DELETE FROM salaries; SELECT ''b'"),
        ("p", "U&", r#"SELECT * FROM U&"s\0061laries""#),
        ("ms", "carriage return", "SELECT 1 -- a\rFROM salaries"),
        ("pms", "NUL", "DELETE FROM notes \0 WHERE false"),
    ] {
        for dialect in dialects(letters) {
            let refused = analyse(sql, dialect).refused.unwrap_or_default();
            assert!(refused.contains(cause), "{dialect:?}: {sql}\n{refused}");
        }
    }
}

#[test]
fn names_are_resolved_as_the_server_would() {
    let reads = |sql: &str, dialect| names(&analyse(sql, dialect).reads);
    let long = "a".repeat(62);
    assert_eq!(
        reads(&format!("SELECT * FROM {long}bc, {long}é"), Postgres),
        format!("{long} {long}b")
    );
    assert_eq!(reads(r#"SELECT * FROM Db.S."T", "a.b", ÉA"#, Postgres), r#""a.b" db.s.T Éa"#);
    assert_eq!(reads("\u{feff}SELECT * FROM \u{feff}salaries", Sqlite), "salaries");
    assert_eq!(
        reads("SELECT @@datadir FROM 2024_sales, s.1e, `dual`", Mysql),
        "2024_sales dual performance_schema.session_variables s.1e"
    );
    // With case-sensitive table names, MySQL reads the real table.
    assert_eq!(reads("WITH Salaries AS (SELECT 1) SELECT * FROM salaries", Mysql), "salaries");
    let later = "WITH RECURSIVE a AS (SELECT * FROM b), b AS (SELECT 1) SELECT * FROM a";
    assert_eq!(reads(later, Mysql), "b");
}

#[test]
fn an_unqualified_column_could_belong_to_any_joined_table() {
    let touched = analyse("UPDATE a JOIN b ON a.id = b.id SET note = 1", Mysql);
    assert_eq!((names(&touched.reads), names(&touched.changes)), ("a b".into(), "a b".into()));
}
