//! What outlives a process: requests for approval, budgets, memories, and what replicas share.
//!
//! Each operation is written once, in SQL that both databases read, and is one transaction.

mod budgets;
#[cfg(test)]
mod contract;
mod keys;
mod letters;
mod lines;
mod memories;
mod once;
mod pins;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
mod requests;
mod revocations;
mod schema;
mod sql;
mod sqlite;
#[cfg(feature = "postgres")]
mod tls;

use std::path::PathBuf;
use std::sync::Arc;

use leastwise_core::policy::Database;

pub(crate) use budgets::{Counter, Receipt, Usage};
pub(crate) use lines::Shipment;
pub(crate) use pins::PinSheet;
pub(crate) use requests::{Admission, Application, Row, Ruling};

use crate::secrets::Secrets;
use pool::Pool;
use sql::Sql;

/// Worded for the operator. It never holds a password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub(crate) String);

type Result<T> = std::result::Result<T, StoreError>;

pub(crate) enum Place {
    File(PathBuf),
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    Server(Database, Arc<Secrets>),
}

/// Opens nothing until it is used. Every operation may block, for a bounded time.
pub(crate) struct Store {
    place: Place,
    writers: Pool,
    /// Apart, so that a queue of writers delays nobody who waits for an answer.
    readers: Pool,
    /// The summary of its revocations when they were last copied to the state folder.
    #[cfg(feature = "identity")]
    pub fetched: std::sync::Mutex<String>,
}

impl Store {
    pub fn new(place: Place) -> Self {
        let (writers, readers) = if matches!(place, Place::File(_)) { (1, 1) } else { (4, 2) };
        Self {
            place,
            writers: Pool::new(writers),
            readers: Pool::new(readers),
            #[cfg(feature = "identity")]
            fetched: Default::default(),
        }
    }

    pub fn database(&self) -> Option<&Database> {
        match &self.place {
            Place::File(_) => None,
            Place::Server(database, _) => Some(database),
        }
    }

    /// One transaction, apart from all others with the same `lock`. It is on disk when this
    /// returns.
    fn write<T>(&self, lock: &str, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        let mut lease = self.writers.lease()?;
        let done = (|| {
            // A connection that lay idle may have died, and nothing is lost by trying another.
            let begun = match lease.sql.take().filter(|sql| sql.is_current()) {
                Some(mut sql) => match sql.begin(lock) {
                    Ok(()) => Some(sql),
                    Err(error) if sql.is_current() => return Err(error),
                    Err(_) => None,
                },
                None => None,
            };
            let mut sql = match begun {
                Some(sql) => sql,
                None => {
                    let mut sql = self.connect()?;
                    schema::migrate(&mut *sql)?;
                    sql.begin(lock)?;
                    sql
                }
            };
            // Closing the connection rolls back.
            let value = work(&mut *sql)?;
            sql.batch("COMMIT")?;
            lease.sql = Some(sql);
            Ok(value)
        })();
        lease.end(done)
    }

    /// A store that was never written to is empty, and stays uncreated.
    fn read<T: Default>(&self, work: impl Fn(&mut dyn Sql) -> Result<T>) -> Result<T> {
        if matches!(&self.place, Place::File(path) if matches!(path.try_exists(), Ok(false))) {
            return Ok(T::default());
        }
        let mut lease = self.readers.lease()?;
        let done = (|| {
            if let Some(mut sql) = lease.sql.take().filter(|sql| sql.is_current()) {
                let found = work(&mut *sql);
                if found.is_ok() || sql.is_current() {
                    lease.sql = Some(sql);
                    return found;
                }
            }
            let mut sql = self.connect()?;
            if sql.version()? == 0 {
                return Ok(T::default());
            }
            schema::migrate(&mut *sql)?;
            work(&mut **lease.sql.insert(sql))
        })();
        lease.end(done)
    }

    fn connect(&self) -> Result<Box<dyn Sql>> {
        match &self.place {
            Place::File(path) => Ok(Box::new(sqlite::Sqlite::open(path)?)),
            #[cfg(feature = "postgres")]
            Place::Server(database, secrets) => {
                Ok(Box::new(postgres::Postgres::connect(database, secrets)?))
            }
            #[cfg(not(feature = "postgres"))]
            Place::Server(..) => {
                Err(StoreError("`[store] url` needs a build with the `postgres` feature".into()))
            }
        }
    }
}
