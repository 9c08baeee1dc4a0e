//! What each conversation has been told and has read, for data flow.

use std::time::Duration;

use jiff::Timestamp;
use leastwise_core::flow::{Memory, Notes};

use super::sql::{Sql, values};
use super::{Result, Store, StoreError};

/// A memory with nothing new is written again once this part of its life has passed.
const RENEWALS: u32 = 20;

impl Store {
    /// Creates no database.
    pub fn memory(&self, key: &str, now: Timestamp) -> Result<Memory> {
        Ok(self.read(|sql| find(sql, key, now))?.map(|(memory, _)| memory).unwrap_or_default())
    }

    /// Adds to a memory, which then lasts for `life`.
    pub fn remember(&self, key: &str, notes: &Notes, now: Timestamp, life: Duration) -> Result<()> {
        let after = |time: Duration| now.checked_add(time).unwrap_or(Timestamp::MAX);
        // A memory only grows, so one that has these notes needs no lock.
        if let Some((mut memory, until)) = self.read(|sql| find(sql, key, now))?
            && !memory.absorb(notes)
            && until > after(life - life / RENEWALS)
        {
            return Ok(());
        }
        self.write(key, |sql| {
            let mut memory = find(sql, key, now)?.map(|(memory, _)| memory).unwrap_or_default();
            memory.absorb(notes);
            let text = serde_json::to_string(&memory).map_err(fault)?;
            let save = "INSERT INTO leastwise_memories (conversation, until, memory)
                VALUES ($1, $2, $3) ON CONFLICT (conversation) DO UPDATE SET until = $2, memory = $3";
            sql.query(save, values![key, after(life), &text])?;
            Ok(())
        })
    }
}

fn find(sql: &mut dyn Sql, key: &str, now: Timestamp) -> Result<Option<(Memory, Timestamp)>> {
    let find =
        "SELECT memory, until FROM leastwise_memories WHERE conversation = $1 AND until > $2";
    let Some(mut row) = sql.query(find, values![key, now])?.pop() else { return Ok(None) };
    Ok(Some((serde_json::from_str(&row.text()?).map_err(fault)?, row.time()?)))
}

fn fault(error: serde_json::Error) -> StoreError {
    StoreError(format!("a conversation's memory is damaged: {error}"))
}
