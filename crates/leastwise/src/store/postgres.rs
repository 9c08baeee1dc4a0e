//! A PostgreSQL connection that any thread can use and drop, even one that runs async tasks.
//!
//! The blocking `postgres` crate would panic there, and it cannot time a query out. So its async
//! core runs on a thread of its own.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use leastwise_core::policy::Database;
use leastwise_core::text::quote;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;
use tokio_postgres::error::{DbError, Severity};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};

use super::sql::{Cells, Sql, Value, only};
use super::{Result, StoreError, tls};
use crate::secrets::Secrets;

/// For a connection, or one statement.
const PATIENCE: Duration = Duration::from_secs(4);

/// Set for each transaction, so that a pooler in between does no harm. A frozen gate must not
/// keep its lock, and each statement must see what the lock's last holder wrote.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = '3s';
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL synchronous_commit = on";

/// With the process that started it: a forked child has none of its threads.
static RUNTIME: Mutex<Option<(u32, &'static Runtime)>> = Mutex::new(None);

pub(super) struct Postgres {
    client: Arc<Client>,
    driver: AbortHandle,
    has_dropped: bool,
}

impl Postgres {
    pub fn connect(database: &Database, secrets: &Secrets) -> Result<Self> {
        Self::at(&fill(database, secrets)?)
    }

    fn at(url: &str) -> Result<Self> {
        let (config, tls) = configure(url)?;
        let connecting = async move {
            let (client, connection) = config.connect(tls).await?;
            Ok::<_, tokio_postgres::Error>((client, tokio::spawn(connection).abort_handle()))
        };
        let (client, driver) = finish(connecting)?.map_err(fault)?;
        Ok(Self { client: Arc::new(client), driver, has_dropped: false })
    }

    fn run<T: Send + 'static>(
        &mut self,
        work: impl Future<Output = std::result::Result<T, tokio_postgres::Error>> + Send + 'static,
    ) -> Result<T> {
        finish(work)?.map_err(|error| {
            // Unlike `severity`, this is not in the server's language.
            let severity = error.as_db_error().and_then(DbError::parsed_severity);
            self.has_dropped = severity != Some(Severity::Error);
            fault(error)
        })
    }
}

fn runtime() -> std::io::Result<&'static Runtime> {
    let mut kept = RUNTIME.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, runtime)) = kept.filter(|(process, _)| *process == std::process::id()) {
        return Ok(runtime);
    }
    let runtime =
        Builder::new_multi_thread().worker_threads(1).thread_name("store").enable_all().build()?;
    Ok(kept.insert((std::process::id(), Box::leak(Box::new(runtime)))).1)
}

fn finish<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let runtime = runtime().map_err(|error| StoreError(error.to_string()))?;
    let (sender, receiver) = mpsc::channel();
    let task = runtime.spawn(async move { drop(sender.send(work.await)) });
    receiver.recv_timeout(PATIENCE).map_err(|error| {
        task.abort();
        StoreError(match error {
            RecvTimeoutError::Timeout => format!("PostgreSQL gave no answer within {PATIENCE:?}"),
            RecvTimeoutError::Disconnected => "the PostgreSQL client failed".into(),
        })
    })
}

/// Read anew for each connection, so that a rotated password is followed.
fn fill(database: &Database, secrets: &Secrets) -> Result<String> {
    let (mut url, parts) = (String::new(), &database.url.parts);
    let following = parts.iter().skip(1).map(|(text, _)| text).chain([&database.url.end]);
    for ((before, secret), after) in parts.iter().zip(following) {
        let value = secrets.read_at_hand(secret).map_err(|cause| {
            StoreError(format!("the secret {} cannot be used: {cause}", quote(&secret.name)))
        })?;
        url += before;
        if (before.ends_with(':') && after.starts_with('@')) || before.ends_with("password=") {
            url.extend(utf8_percent_encode(value.expose_secret(), NON_ALPHANUMERIC));
        } else {
            url += value.expose_secret();
        }
    }
    Ok(url + &database.url.end)
}

/// The client library knows neither `verify-full` nor `sslrootcert`, so TLS is set up here.
fn configure(url: &str) -> Result<(Config, tls::Connector)> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut mode, mut roots, mut others) = ("prefer", None, Vec::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=') {
            Some(("sslmode", value)) => mode = value,
            Some(("sslrootcert", path)) => {
                roots = Some(percent_decode_str(path).decode_utf8_lossy())
            }
            _ => others.push(pair),
        }
    }
    // The parser's own message could quote a piece of the password.
    let mut config: Config = format!("{address}?{}", others.join("&")).parse().map_err(|_| {
        StoreError("`[store] url` is not a valid PostgreSQL URL, or has an unknown option".into())
    })?;
    let (mode, connector) = tls::connector(mode, roots.as_deref())?;
    config.ssl_mode(mode);
    if config.get_application_name().is_none() {
        config.application_name("leastwise");
    }
    Ok((config, connector))
}

fn fault(error: tokio_postgres::Error) -> StoreError {
    // The server's detail can quote a row.
    StoreError(match (error.as_db_error(), std::error::Error::source(&error)) {
        (Some(said), _) => format!("PostgreSQL: {}", said.message()),
        (None, Some(cause)) => format!("PostgreSQL: {error}: {cause}"),
        (None, None) => format!("PostgreSQL: {error}"),
    })
}

fn cells(row: &Row) -> std::result::Result<Cells, tokio_postgres::Error> {
    let cell = |(index, column): (usize, &tokio_postgres::Column)| match column.type_() {
        &Type::INT8 => row.try_get(index).map(Value::Integer),
        _ => row.try_get(index).map(Value::Text),
    };
    let values: std::result::Result<_, _> = row.columns().iter().enumerate().map(cell).collect();
    values.map(Cells::new)
}

impl Sql for Postgres {
    fn begin(&mut self, lock: &str) -> Result<()> {
        let digest = Sha256::new().chain_update("leastwise ").chain_update(lock).finalize();
        let key = digest.iter().take(7).fold(0i64, |key, byte| key << 8 | i64::from(*byte));
        self.batch(&format!("{BEGIN}; SELECT pg_advisory_xact_lock({key})"))
    }

    fn batch(&mut self, statements: &str) -> Result<()> {
        let (client, statements) = (Arc::clone(&self.client), statements.to_owned());
        self.run(async move { client.batch_execute(&statements).await })
    }

    fn query(&mut self, statement: &str, parameters: &[Value]) -> Result<Vec<Cells>> {
        let (client, statement) = (Arc::clone(&self.client), statement.to_owned());
        let parameters = parameters.to_vec();
        self.run(async move {
            let typed: Vec<(&(dyn ToSql + Sync), Type)> = (parameters.iter())
                .map(|value| match value {
                    Value::Integer(number) => (number as &(dyn ToSql + Sync), Type::INT8),
                    Value::Text(text) => (text as &(dyn ToSql + Sync), Type::TEXT),
                })
                .collect();
            client.query_typed(&statement, &typed).await?.iter().map(cells).collect()
        })
    }

    fn version(&mut self) -> Result<i64> {
        // Unlike `to_regclass`, this reads no cache that could predate the lock.
        let tables = "SELECT count(*) FROM pg_catalog.pg_tables
            WHERE tablename = 'leastwise_schema' AND schemaname = current_schema()";
        if only(self.query(tables, &[])?)?.integer()? == 0 {
            return Ok(0);
        }
        only(self.query("SELECT version FROM leastwise_schema", &[])?)?.integer()
    }

    fn set_version(&mut self, version: i64) -> Result<()> {
        self.batch(&format!(
            "CREATE TABLE IF NOT EXISTS leastwise_schema (version BIGINT NOT NULL);
             DELETE FROM leastwise_schema; INSERT INTO leastwise_schema VALUES ({version})"
        ))
    }

    fn is_current(&self) -> bool {
        !self.has_dropped && !self.client.is_closed()
    }
}

impl Drop for Postgres {
    /// A healthy connection says goodbye by itself. One that hangs would stay for good.
    fn drop(&mut self) {
        let driver = self.driver.clone();
        if let Ok(runtime) = runtime() {
            runtime.spawn(async move {
                tokio::time::sleep(Duration::from_millis(200)).await;
                driver.abort();
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_fatal_error_ends_the_connection_in_any_language() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("postgres://gate@{}/db?sslmode=disable", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            let fields = "SВАЖНО\0VFATAL\0C57P01\0Mshutting down\0\0".as_bytes();
            let fatal = [b"E", &(fields.len() as u32 + 4).to_be_bytes()[..], fields].concat();
            for reply in [&b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I"[..], &fatal] {
                assert!(socket.read(&mut [0; 512]).unwrap() > 0);
                socket.write_all(reply).unwrap();
            }
            socket
        });
        let mut connection = Postgres::at(&url).unwrap();
        assert!(connection.batch("BEGIN").unwrap_err().0.contains("shutting down"));
        assert!(!connection.is_current());
        server.join().unwrap();
    }
}
