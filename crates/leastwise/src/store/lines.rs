//! Copies of each replica's log, and the anchors of their chains. Only PostgreSQL is shared, so
//! only it is asked.

use std::time::Duration;

use super::sql::{Cells, Sql, Value, only, values};
use super::{Result, Store};
use crate::audit::{Anchor, Copied, Replica, Scan, Spot};

/// One read takes no more, apart from its last line, however large the table and its lines.
const READ_LINES: i64 = 2000;
const READ_BYTES: i64 = 2 << 20;
const PRUNE_LINES: i64 = 5000;
const PRUNE_BYTES: i64 = 64 << 20;
/// How many lines past a decision its outcome is looked for.
const OUTCOME_REACH: i64 = 20_000;

/// By the database's clock, so that one replica with a wrong one cannot empty the table.
const NOW: &str = "CAST(extract(epoch FROM now()) * 1000000 AS BIGINT)";

/// Lines of one replica, each of which follows the one before.
pub(crate) struct Shipment {
    /// The hash of the anchor that the first line follows. The last line takes its place.
    pub replaces: Option<String>,
    pub anchor: Anchor,
    pub lines: Vec<Copied>,
}

impl Store {
    /// Oldest first.
    pub fn anchors(&self, gate: &str) -> Result<Vec<Anchor>> {
        let find = "SELECT stamp, replica, seq, hash FROM leastwise_anchors WHERE gate = $1
            ORDER BY stamp, replica, seq";
        let anchor = |mut row: Cells| Ok(Anchor { spot: spot(&mut row)?, hash: row.text()? });
        self.read(|sql| sql.query(find, values![gate])?.into_iter().map(anchor).collect())
    }

    /// False, with nothing done, if the anchor to be replaced is gone: another process has moved
    /// it, or the database was restored. A line that is there already stays as it is.
    pub fn ship(&self, gate: &str, shipment: &Shipment, keep: Duration) -> Result<bool> {
        let Shipment { replaces, anchor: Anchor { spot, hash }, lines } = shipment;
        let (replica, seq) = (spot.replica.0, spot.seq.cast_signed());
        let lift = "DELETE FROM leastwise_anchors WHERE gate = $1 AND replica = $2 AND hash = $3
            RETURNING seq";
        let set = "INSERT INTO leastwise_anchors (gate, replica, hash, seq, stamp)
            VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        let add = format!(
            "INSERT INTO leastwise_lines (gate, replica, seq, stamp, rule, line)
             SELECT $1, $2, seq, stamp, coalesce(rule, ''), line FROM unnest(
                CAST(string_to_array($3, chr(10)) AS BIGINT[]),
                CAST(string_to_array($4, chr(10)) AS BIGINT[]),
                string_to_array($5, chr(10)), string_to_array($6, chr(10))
             ) AS shipped (seq, stamp, rule, line)
             WHERE stamp >= {NOW} - $7 ON CONFLICT DO NOTHING"
        );
        let column = |cell: fn(&Copied) -> String| {
            Value::Text(lines.iter().map(cell).collect::<Vec<_>>().join("\n"))
        };
        let columns = values![
            gate,
            replica,
            column(|it| it.spot.seq.cast_signed().to_string()),
            column(|it| it.spot.time.as_microsecond().to_string()),
            column(|it| it.rule.replace(['\n', '\0'], " ")),
            column(|it| it.line.trim_end().into()),
            micros(keep),
        ];
        self.write(&format!("lines {replica}"), |sql| {
            if let Some(old) = replaces
                && sql.query(lift, values![gate, replica, old])?.is_empty()
            {
                return Ok(false);
            }
            sql.query(set, values![gate, replica, hash, seq, spot.time])?;
            sql.query(&add, columns).map(|_| true)
        })
    }

    /// Deletes some of the lines that are older than `keep`, and says whether there were any.
    pub fn prune_lines(&self, gate: &str, keep: Duration) -> Result<bool> {
        let old = format!(
            "SELECT ctid AS place, stamp, replica, seq, line FROM leastwise_lines
             WHERE gate = $1 AND stamp < {NOW} - $2"
        );
        let old = bounded(&old, "stamp, replica, seq", PRUNE_LINES, PRUNE_BYTES);
        let delete = format!(
            "WITH gone AS (DELETE FROM leastwise_lines
                WHERE ctid = ANY (ARRAY (SELECT place FROM {old})) RETURNING 1)
             SELECT count(*) FROM gone"
        );
        self.write("old lines", |sql| {
            Ok(only(sql.query(&delete, values![gate, micros(keep)])?)?.integer()? > 0)
        })
    }

    /// The next lines of `scan`; none at its end. A line that lacks a needle comes without its text.
    pub fn scan_lines(&self, gate: &str, scan: &Scan) -> Result<Vec<Copied>> {
        let (past, order, edge) = match scan.backward {
            true => ("<", "stamp DESC, replica DESC, seq DESC", i64::MAX),
            false => (">", "stamp, replica, seq", i64::MIN),
        };
        let (stamp, replica, seq) = scan.past.map_or((edge, 0, 0), |spot| {
            (spot.time.as_microsecond(), spot.replica.0, spot.seq.cast_signed())
        });
        let since = scan.since.map_or(i64::MIN, |time| time.as_microsecond());
        let until = scan.until.map_or(i64::MAX, |time| time.as_microsecond());
        let mut parameters = values![gate, stamp, replica, seq, since, until].to_vec();
        let mut wanted = String::from("TRUE");
        for needle in &scan.needles {
            parameters.push(needle.into());
            wanted += &format!(" AND strpos(line, ${}) > 0", parameters.len());
        }
        let rows = format!(
            "SELECT stamp, replica, seq, line FROM leastwise_lines WHERE gate = $1
             AND (stamp, replica, seq) {past} ($2, $3, $4) AND stamp >= $5 AND stamp < $6"
        );
        let find = format!(
            "SELECT stamp, replica, seq, '', CASE WHEN {wanted} THEN line ELSE '' END FROM {}",
            bounded(&rows, order, READ_LINES, READ_BYTES)
        );
        self.read(|sql| copies(sql, &find, &parameters))
    }

    /// The next lines of one replica, in the order of its chain.
    pub fn lines_after(&self, gate: &str, replica: Replica, seq: u64) -> Result<Vec<Copied>> {
        let rows = "SELECT stamp, replica, seq, line FROM leastwise_lines
            WHERE gate = $1 AND replica = $2 AND seq > $3";
        let rows = bounded(rows, "seq, stamp", READ_LINES, READ_BYTES);
        let find = format!("SELECT stamp, replica, seq, '', line FROM {rows}");
        self.read(|sql| copies(sql, &find, values![gate, replica.0, seq.cast_signed()]))
    }

    pub fn line_at(&self, gate: &str, spot: Spot) -> Result<Option<Copied>> {
        let find = "SELECT stamp, replica, seq, rule, line FROM leastwise_lines
            WHERE gate = $1 AND replica = $2 AND seq = $3 AND stamp = $4";
        let key = values![gate, spot.replica.0, spot.seq.cast_signed(), spot.time];
        self.read(|sql| Ok(copies(sql, find, key)?.pop()))
    }

    /// The first line soon after `spot` in its chain that reads `event` from its event's name on.
    pub fn line_soon_after(&self, gate: &str, spot: Spot, event: &str) -> Result<Option<Copied>> {
        let find = r#"SELECT stamp, replica, seq, '', line FROM leastwise_lines
            WHERE gate = $1 AND replica = $2 AND seq > $3 AND seq <= $4 AND starts_with(
                substr(line, strpos(substr(line, 1, 200), ',"event":"') + 10, length($5)), $5)
            ORDER BY seq LIMIT 1"#;
        let seq = spot.seq.cast_signed();
        let key = values![gate, spot.replica.0, seq, seq.saturating_add(OUTCOME_REACH), event];
        self.read(|sql| Ok(copies(sql, find, key)?.pop()))
    }
}

/// What follows `FROM` to take the first of `rows`, within both limits.
fn bounded(rows: &str, order: &str, lines: i64, bytes: i64) -> String {
    format!(
        "(SELECT *, sum(octet_length(line)) OVER (ORDER BY {order}) - octet_length(line) AS earlier
          FROM ({rows} ORDER BY {order} LIMIT {lines}) AS taken) AS weighed
         WHERE earlier < {bytes} ORDER BY {order}"
    )
}

fn copies(sql: &mut dyn Sql, find: &str, parameters: &[Value]) -> Result<Vec<Copied>> {
    let copied =
        |mut row| Ok(Copied { spot: spot(&mut row)?, rule: row.text()?, line: row.text()? });
    sql.query(find, parameters)?.into_iter().map(copied).collect()
}

fn spot(row: &mut Cells) -> Result<Spot> {
    let (time, replica) = (row.time()?, Replica(row.integer()?));
    Ok(Spot { time, replica, seq: row.integer()?.cast_unsigned() })
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}
