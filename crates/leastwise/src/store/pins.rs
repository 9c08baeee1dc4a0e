//! The sheets of tool pins that replicas share. Their text is the `pins` module's affair.

use std::collections::BTreeMap;

use super::sql::{Sql, values};
use super::{Result, Store};

pub(crate) struct PinSheet {
    pub server: String,
    /// Differs after each change that is logged or accepted. Empty if there is none.
    pub news: String,
    pub text: String,
}

impl Store {
    pub fn pin_sheet(&self, gate: &str, scope: &str) -> Result<Option<String>> {
        self.read(|sql| find(sql, gate, scope))
    }

    /// Keeps what `edit` makes of the sheet, if anything. No other edit comes in between.
    pub fn edit_pin_sheet<E>(
        &self,
        gate: &str,
        scope: &str,
        edit: impl FnOnce(Option<String>) -> std::result::Result<PinSheet, E>,
    ) -> Result<std::result::Result<PinSheet, E>> {
        let save = "INSERT INTO leastwise_pins (gate, scope, server, news, sheet)
            VALUES ($1, $2, $3, $4, $5) ON CONFLICT (gate, scope) DO UPDATE SET news = $4, sheet = $5";
        self.write(scope, |sql| {
            let edited = edit(find(sql, gate, scope)?);
            if let Ok(PinSheet { server, news, text }) = &edited {
                sql.query(save, values![gate, scope, server, news, text])?;
            }
            Ok(edited)
        })
    }

    /// The scopes whose sheets may hold a change.
    pub fn pin_scopes_with_news(&self, gate: &str) -> Result<Vec<String>> {
        let find = "SELECT scope FROM leastwise_pins WHERE gate = $1 AND news <> ''";
        self.read(|sql| sql.query(find, values![gate])?.iter_mut().map(|row| row.text()).collect())
    }

    /// The news of all of each server's sheets.
    pub fn pin_news(&self, gate: &str) -> Result<BTreeMap<String, String>> {
        let find =
            "SELECT server, news FROM leastwise_pins WHERE gate = $1 AND news <> '' ORDER BY scope";
        let mut news = BTreeMap::<_, String>::new();
        for mut row in self.read(|sql| sql.query(find, values![gate]))? {
            news.entry(row.text()?).or_default().push_str(&row.text()?);
        }
        Ok(news)
    }
}

fn find(sql: &mut dyn Sql, gate: &str, scope: &str) -> Result<Option<String>> {
    let find = "SELECT sheet FROM leastwise_pins WHERE gate = $1 AND scope = $2";
    sql.query(find, values![gate, scope])?.pop().map(|mut row| row.text()).transpose()
}
