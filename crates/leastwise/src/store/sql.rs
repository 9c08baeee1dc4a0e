//! The little that the operations ask of a database.

use jiff::Timestamp;

use super::{Result, StoreError};

pub(super) trait Sql: Send {
    /// Starts a transaction that excludes all others with this `lock`.
    fn begin(&mut self, lock: &str) -> Result<()>;
    fn batch(&mut self, statements: &str) -> Result<()>;
    /// Parameters are `$1`, `$2` and so on.
    fn query(&mut self, statement: &str, parameters: &[Value]) -> Result<Vec<Cells>>;
    /// The last migration that was applied; zero for none.
    fn version(&mut self) -> Result<i64>;
    fn set_version(&mut self, version: i64) -> Result<()>;
    /// False once the connection has dropped, or its file has been replaced.
    fn is_current(&self) -> bool;
}

#[derive(Clone)]
pub(super) enum Value {
    Integer(i64),
    Text(String),
}

/// One row, which is read from left to right.
pub(super) struct Cells(std::vec::IntoIter<Value>);

impl Cells {
    pub fn new(values: Vec<Value>) -> Self {
        Self(values.into_iter())
    }

    pub fn integer(&mut self) -> Result<i64> {
        match self.0.next() {
            Some(Value::Integer(number)) => Ok(number),
            _ => Err(damaged()),
        }
    }

    pub fn text(&mut self) -> Result<String> {
        match self.0.next() {
            Some(Value::Text(text)) => Ok(text),
            _ => Err(damaged()),
        }
    }

    pub fn time(&mut self) -> Result<Timestamp> {
        Timestamp::from_microsecond(self.integer()?).map_err(|_| damaged())
    }

    pub fn parsed<T: std::str::FromStr>(&mut self) -> Result<T> {
        self.text()?.parse().map_err(|_| damaged())
    }
}

/// The first row, which a query for a count always has.
pub(super) fn only(rows: Vec<Cells>) -> Result<Cells> {
    rows.into_iter().next().ok_or_else(damaged)
}

fn damaged() -> StoreError {
    StoreError("the database holds a row that the gate did not write".into())
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<Timestamp> for Value {
    fn from(time: Timestamp) -> Self {
        Self::Integer(time.as_microsecond())
    }
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { &[$($crate::store::sql::Value::from($value)),*] };
}
pub(super) use values;
