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

    /// All of them with a summary, or `None` if their summary is still `known`.
    pub fn revocations(&self, gate: &str, known: &str) -> Result<Option<(String, Vec<String>)>> {
        // Entries start with their time. A count alone would miss one that came after a restore.
        let summarise = "SELECT CAST(count(*) AS TEXT) || coalesce(max(entry), '')
            FROM leastwise_revocations WHERE gate = $1";
        let find = "SELECT entry FROM leastwise_revocations WHERE gate = $1";
        self.read(|sql| {
            let summary = only(sql.query(summarise, values![gate])?)?.text()?;
            if summary == known {
                return Ok(None);
            }
            let rows = sql.query(find, values![gate])?.into_iter();
            Ok(Some((summary, rows.map(|mut row| row.text()).collect::<Result<_>>()?)))
        })
    }
}
