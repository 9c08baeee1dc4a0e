//! Revocations that gates with different state folders tell each other.

use super::sql::{only, values};
use super::{Result, Store};

#[cfg_attr(not(any(test, feature = "identity")), expect(dead_code))]
impl Store {
    pub fn revoke(&self, gate: &str, entry: &str) -> Result<()> {
        let add = "INSERT INTO leastwise_revocations (gate, entry) VALUES ($1, $2)
            ON CONFLICT DO NOTHING";
        self.write("revocations", |sql| sql.query(add, values![gate, entry]).map(drop))
    }

    /// All of them, or `None` if there are still as many as `known`: they are never removed.
    pub fn revocations(&self, gate: &str, known: usize) -> Result<Option<Vec<String>>> {
        let count = "SELECT count(*) FROM leastwise_revocations WHERE gate = $1";
        let find = "SELECT entry FROM leastwise_revocations WHERE gate = $1";
        // A database with no tables yet gives the default, which must not mean "unchanged".
        let (is_unchanged, entries) = self.read(|sql| {
            if only(sql.query(count, values![gate])?)?.integer()? == known as i64 {
                return Ok((true, Vec::new()));
            }
            let rows = sql.query(find, values![gate])?.into_iter();
            Ok((false, rows.map(|mut row| row.text()).collect::<Result<_>>()?))
        })?;
        Ok((!is_unchanged).then_some(entries))
    }
}
