//! Short-lived messages from one replica to another, which need not know each other's addresses.

use jiff::{SignedDuration, Timestamp};

use super::sql::values;
use super::{Result, Store};

const LIFE: SignedDuration = SignedDuration::from_secs(30);

impl Store {
    /// Sending an `id` again, while it has not been collected, does nothing.
    pub fn post_letter(&self, mailbox: &str, id: &str, body: &str, now: Timestamp) -> Result<()> {
        let add = "INSERT INTO leastwise_letters (mailbox, id, until, body)
            VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let until = now.checked_add(LIFE).unwrap_or(Timestamp::MAX);
        self.write("letters", |sql| {
            sql.query("DELETE FROM leastwise_letters WHERE until <= $1", values![now])?;
            sql.query(add, values![mailbox, id, until, body]).map(drop)
        })
    }

    /// Takes the letters out, in the order of their ids.
    pub fn collect_letters(&self, mailbox: &str, now: Timestamp) -> Result<Vec<String>> {
        let any = "SELECT id FROM leastwise_letters WHERE mailbox = $1 AND until > $2 LIMIT 1";
        if self.read(|sql| sql.query(any, values![mailbox, now]))?.is_empty() {
            return Ok(Vec::new());
        }
        let take =
            "DELETE FROM leastwise_letters WHERE mailbox = $1 AND until > $2 RETURNING id, body";
        let rows = self.write(mailbox, |sql| sql.query(take, values![mailbox, now]))?;
        let letters = rows.into_iter().map(|mut row| Ok((row.text()?, row.text()?)));
        let mut letters = letters.collect::<Result<Vec<_>>>()?;
        letters.sort();
        Ok(letters.into_iter().map(|(_, body)| body).collect())
    }
}
