//! Counters over sliding windows.

use jiff::Timestamp;
use leastwise_core::budget::{Amount, Charge, Spent};

use super::sql::{Sql, values};
use super::{Result, Store};

/// Charges that fall within this part of a window share a row and lapse with the last of them,
/// so a counter has a bounded number of rows.
const SLOTS: i32 = 200;

/// One user's budget, and what a call would take from it.
pub(crate) struct Counter<'a> {
    pub key: String,
    pub charge: &'a Charge,
}

/// For each counter, what still counts, in the order in which it lapses.
pub(crate) type Usage = Vec<Vec<Spent>>;

/// The rows that a call was charged to, and how much.
#[derive(Default)]
pub(crate) struct Receipt(Vec<(String, Timestamp, Amount)>);

impl Store {
    /// Charges nothing, and creates no database.
    pub fn usage(&self, counters: &[Counter], now: Timestamp) -> Result<Usage> {
        let mut found = self.read(|sql| usage(sql, counters, now))?;
        found.resize(counters.len(), Vec::new());
        Ok(found)
    }

    /// Takes back the charges of a call that could not be recorded, and so never ran.
    pub fn refund(&self, holder: &str, receipt: &Receipt) -> Result<()> {
        self.write(holder, |sql| {
            for (key, since, amount) in &receipt.0 {
                let find = "SELECT amount FROM leastwise_charges WHERE counter = $1 AND since = $2";
                let Some(mut row) = sql.query(find, values![key, *since])?.pop() else { continue };
                let rest = row.parsed::<Amount>()?.minus(*amount).to_string();
                sql.query(
                    "UPDATE leastwise_charges SET amount = $3 WHERE counter = $1 AND since = $2",
                    values![key, *since, &rest],
                )?;
            }
            Ok(())
        })
    }
}

pub(super) fn usage(sql: &mut dyn Sql, counters: &[Counter], now: Timestamp) -> Result<Usage> {
    let find = "SELECT amount, until FROM leastwise_charges
        WHERE counter = $1 AND until > $2 AND since > $3 ORDER BY until";
    let spent = |counter: &Counter| -> Result<Vec<Spent>> {
        // This only spares the database the rows that have not been pruned yet.
        let earliest = now.checked_sub(counter.charge.budget.window * 2).unwrap_or(Timestamp::MIN);
        let rows = sql.query(find, values![&counter.key, now, earliest])?.into_iter();
        rows.map(|mut row| Ok(Spent { amount: row.parsed()?, until: row.time()? })).collect()
    };
    counters.iter().map(spent).collect()
}

pub(super) fn charge(sql: &mut dyn Sql, counters: &[Counter], now: Timestamp) -> Result<Receipt> {
    let mut receipt = Receipt::default();
    for Counter { key, charge } in counters {
        let window = charge.budget.window;
        let mut until = now.checked_add(window).unwrap_or(Timestamp::MAX);
        let (mut since, mut amount) = (now, charge.amount);
        // A row from a clock that was ahead would make this charge last as long as itself.
        let recent = "SELECT since, until, amount FROM leastwise_charges
            WHERE counter = $1 AND since > $2 AND since <= $3 ORDER BY since LIMIT 1";
        let slot = now.checked_sub(window / SLOTS).unwrap_or(Timestamp::MIN);
        if let Some(mut row) = sql.query(recent, values![key, slot, now])?.pop() {
            (since, until) = (row.time()?, until.max(row.time()?));
            amount = amount.plus(row.parsed()?);
        }
        sql.query(
            "INSERT INTO leastwise_charges (counter, since, until, amount) VALUES ($1, $2, $3, $4)
             ON CONFLICT (counter, since) DO UPDATE SET until = $3, amount = $4",
            values![key, since, until, &amount.to_string()],
        )?;
        receipt.0.push((key.clone(), since, charge.amount));
    }
    Ok(receipt)
}
