//! Things that may be used only once.

use jiff::Timestamp;

use super::sql::values;
use super::{Result, Store};

#[cfg_attr(not(any(test, feature = "identity")), expect(dead_code))]
impl Store {
    /// True for the first caller alone. It is kept as a charge, which is pruned after `until`.
    pub fn use_once(&self, id: &str, until: Timestamp) -> Result<bool> {
        let key = format!("once {id}");
        let add = "INSERT INTO leastwise_charges (counter, since, until, amount)
            VALUES ($1, 0, $2, '1') ON CONFLICT DO NOTHING RETURNING counter";
        self.write("once", |sql| Ok(!sql.query(add, values![&key, until])?.is_empty()))
    }
}
