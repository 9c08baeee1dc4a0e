//! The key with which all replicas of a gate sign their tokens.

use super::sql::{Sql, only, values};
use super::{Result, Store};

#[cfg_attr(not(any(test, feature = "identity")), expect(dead_code))]
impl Store {
    /// If the gate has none yet, the first caller's `candidate` becomes its key.
    pub fn key(&self, gate: &str, candidate: &str) -> Result<String> {
        let find = |sql: &mut dyn Sql| {
            sql.query("SELECT secret FROM leastwise_keys WHERE gate = $1", values![gate])
        };
        if let Some(mut row) = self.read(find)?.pop() {
            return row.text();
        }
        let add =
            "INSERT INTO leastwise_keys (gate, secret) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.write("keys", |sql| {
            sql.query(add, values![gate, candidate])?;
            only(find(sql)?)?.text()
        })
    }

    pub fn discard_key(&self, gate: &str) -> Result<()> {
        let remove = "DELETE FROM leastwise_keys WHERE gate = $1";
        self.write("keys", |sql| sql.query(remove, values![gate]).map(drop))
    }
}
