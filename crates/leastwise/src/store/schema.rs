//! The tables, as a list of migrations. One that has been released is never edited.

use super::{Result, Sql, StoreError};

/// Times are microseconds since 1970, and amounts are decimal text.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE leastwise_requests (
        id TEXT PRIMARY KEY,
        gate TEXT NOT NULL,
        holder TEXT NOT NULL,
        digest TEXT NOT NULL,
        status TEXT NOT NULL,
        created BIGINT NOT NULL,
        expires BIGINT NOT NULL,
        waiters BIGINT NOT NULL,
        size BIGINT NOT NULL,
        answer TEXT NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX leastwise_requests_by_digest ON leastwise_requests (digest, expires);
    CREATE INDEX leastwise_requests_by_holder ON leastwise_requests (holder, status, expires, size);
    CREATE INDEX leastwise_requests_by_expiry ON leastwise_requests (expires);
    CREATE TABLE leastwise_charges (
        counter TEXT NOT NULL,
        since BIGINT NOT NULL,
        until BIGINT NOT NULL,
        amount TEXT NOT NULL,
        PRIMARY KEY (counter, since)
    );
    CREATE INDEX leastwise_charges_by_expiry ON leastwise_charges (until);
    CREATE TABLE leastwise_anchors (
        gate TEXT NOT NULL,
        replica BIGINT NOT NULL,
        hash TEXT NOT NULL,
        seq BIGINT NOT NULL,
        stamp BIGINT NOT NULL,
        PRIMARY KEY (gate, replica, hash)
    );
    CREATE TABLE leastwise_lines (
        gate TEXT NOT NULL,
        replica BIGINT NOT NULL,
        seq BIGINT NOT NULL,
        stamp BIGINT NOT NULL,
        rule TEXT NOT NULL,
        line TEXT NOT NULL,
        PRIMARY KEY (gate, replica, seq, stamp)
    );
    CREATE INDEX leastwise_lines_by_time ON leastwise_lines (gate, stamp, replica, seq);
    CREATE TABLE leastwise_keys (
        gate TEXT PRIMARY KEY,
        secret TEXT NOT NULL
    );
    CREATE TABLE leastwise_pins (
        gate TEXT NOT NULL,
        scope TEXT NOT NULL,
        server TEXT NOT NULL,
        news TEXT NOT NULL,
        sheet TEXT NOT NULL,
        PRIMARY KEY (gate, scope)
    );
    CREATE INDEX leastwise_pins_with_news ON leastwise_pins (gate) WHERE news <> '';
    CREATE TABLE leastwise_letters (
        mailbox TEXT NOT NULL,
        id TEXT NOT NULL,
        until BIGINT NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (mailbox, id)
    );
    CREATE TABLE leastwise_memories (
        conversation TEXT PRIMARY KEY,
        until BIGINT NOT NULL,
        memory TEXT NOT NULL
    );
    CREATE INDEX leastwise_memories_by_expiry ON leastwise_memories (until);
    CREATE TABLE leastwise_revocations (
        gate TEXT NOT NULL,
        entry TEXT NOT NULL,
        PRIMARY KEY (gate, entry)
    );
"];

const LATEST: i64 = MIGRATIONS.len() as i64;

/// Of several processes that open a new database at once, one does the work.
pub(super) fn migrate(sql: &mut dyn Sql) -> Result<()> {
    if known(sql.version()?)? == LATEST {
        return Ok(());
    }
    sql.begin("schema")?;
    for migration in MIGRATIONS.iter().skip(known(sql.version()?)? as usize) {
        sql.batch(migration)?;
    }
    sql.set_version(LATEST)?;
    sql.batch("COMMIT")
}

fn known(version: i64) -> Result<i64> {
    if (0..=LATEST).contains(&version) {
        return Ok(version);
    }
    Err(StoreError(format!(
        "a newer Leastwise wrote this database (schema {version}, and this one knows {LATEST}); upgrade"
    )))
}
