//! The database in the state folder.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::types::{Value as Stored, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::sql::{Cells, Sql, Value, only};
use super::{Result, StoreError};
use crate::audit::folder;

/// How long another process may hold the database.
const PATIENCE: Duration = Duration::from_secs(3);
/// SQLite's own pauses grow to 100 ms, in which busier processes always get in first.
const PAUSE: Duration = Duration::from_millis(2);

pub(super) struct Sqlite {
    connection: Connection,
    path: PathBuf,
    identity: (u64, u64),
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let identity = create(path).map_err(|error| fault(path, error))?;
        let connection = connect(path).map_err(|error| fault(path, error))?;
        Ok(Self { connection, path: path.into(), identity })
    }

    fn rows(&self, statement: &str, parameters: &[Value]) -> rusqlite::Result<Vec<Cells>> {
        // To SQLite `$2` is a name, numbered by where it first stands.
        let mut statement = self.connection.prepare(&statement.replace('$', "?"))?;
        let columns = statement.column_count();
        let parameters = parameters.iter().map(|value| match value {
            Value::Integer(number) => Stored::Integer(*number),
            Value::Text(text) => Stored::Text(text.clone()),
        });
        let rows = statement.query_map(rusqlite::params_from_iter(parameters), |row| {
            let cell = |index| match row.get_ref(index)? {
                ValueRef::Integer(number) => Ok(Value::Integer(number)),
                _ => row.get(index).map(Value::Text),
            };
            (0..columns).map(cell).collect::<rusqlite::Result<_>>().map(Cells::new)
        })?;
        rows.collect()
    }
}

/// Makes the file private before SQLite sees it; its journals take the same mode. It is never
/// open under its real name, as closing any descriptor of it drops all of this process's locks.
fn create(path: &Path) -> io::Result<(u64, u64)> {
    if let Some(state) = path.parent().filter(|_| !path.exists()) {
        folder::create_private(state)?;
        let draft = tempfile::NamedTempFile::new_in(state)?.into_temp_path();
        match draft.persist_noclobber(path) {
            Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => return Err(lost.error),
            _ => {}
        }
    }
    let file = std::fs::metadata(path)?;
    file.is_file().then(|| folder::identity(&file)).ok_or(io::Error::other("not a regular file"))
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    let mut since = Instant::now();
    connection.busy_handler(Some(move |attempts| {
        if attempts == 0 {
            since = Instant::now();
        }
        std::thread::sleep(PAUSE);
        since.elapsed() < PATIENCE
    }))?;
    // The checkpoint on closing stays on: hooks write once each, and would never restart the WAL.
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -1024;
        PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 4194304";
    let start = Instant::now();
    loop {
        match connection.execute_batch(setup) {
            // When two processes switch a new file to WAL, the busy handler is not asked.
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && start.elapsed() < PATIENCE =>
            {
                std::thread::sleep(PAUSE);
            }
            done => return done.map(|()| connection),
        }
    }
}

fn fault(path: &Path, error: impl std::fmt::Display) -> StoreError {
    StoreError(format!("{}: {error}", path.display()))
}

impl Sql for Sqlite {
    fn begin(&mut self, _: &str) -> Result<()> {
        self.batch("BEGIN IMMEDIATE")
    }

    fn batch(&mut self, statements: &str) -> Result<()> {
        self.connection.execute_batch(statements).map_err(|error| fault(&self.path, error))
    }

    fn query(&mut self, statement: &str, parameters: &[Value]) -> Result<Vec<Cells>> {
        self.rows(statement, parameters).map_err(|error| fault(&self.path, error))
    }

    fn version(&mut self) -> Result<i64> {
        only(self.query("PRAGMA user_version", &[])?)?.integer()
    }

    fn set_version(&mut self, version: i64) -> Result<()> {
        self.batch(&format!("PRAGMA user_version = {version}"))
    }

    fn is_current(&self) -> bool {
        std::fs::metadata(&self.path).is_ok_and(|now| folder::identity(&now) == self.identity)
    }
}
