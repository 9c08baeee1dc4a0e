//! Requests for approval, and admitting a call that needs one or has a budget.
//!
//! A `record` argument writes the log inside the transaction: if it fails, nothing changes.

use std::collections::HashSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::budgets::{self, Counter, Receipt, Usage};
use super::sql::{Cells, Sql, only, values};
use super::{Result, Store};
use crate::approvals::Status;

/// Of one user's waiting requests together. Withdrawn ones count until they would have expired,
/// since an agent can cancel as fast as it can ask.
const MAX_PENDING_BYTES: i64 = 64 << 20;
/// So long after its end, a request can still be looked at.
const KEPT: SignedDuration = SignedDuration::from_hours(24);

const COLUMNS: &str = "id, gate, holder, status, created, expires, answer, body";

/// A call that needs a person's approval.
pub(crate) struct Application {
    /// For the request, if a new one is made.
    pub id: String,
    pub gate: String,
    /// Of everything that an approval is bound to.
    pub digest: String,
    pub body: String,
    pub lasts: Duration,
    pub most_pending: u64,
}

#[derive(Debug)]
pub(crate) struct Row {
    pub id: String,
    pub gate: String,
    pub holder: String,
    pub status: Status,
    pub created: Timestamp,
    pub expires: Timestamp,
    /// Empty until it is answered.
    pub answer: String,
    pub body: String,
}

/// A person's answer, and how long it holds.
pub(crate) struct Ruling {
    pub status: Status,
    pub answer: String,
    pub lasts: Duration,
}

pub(crate) enum Admission {
    /// The budgets are charged, and the approval, if one was needed, is spent.
    Run(Receipt, Option<Row>),
    Held {
        id: String,
        expires: Timestamp,
        is_new: bool,
    },
    Rejected(Row),
    QueueFull,
    OverBudget,
}

impl Store {
    /// Settles one call of `holder`. The clock is read once it is this call's turn.
    pub fn admit(
        &self,
        holder: &str,
        counters: &[Counter],
        application: Option<&Application>,
        clock: impl FnOnce() -> Timestamp,
        record: impl FnOnce() -> Result<()>,
    ) -> Result<(Admission, Usage)> {
        self.write(holder, |sql| {
            let now = clock();
            let usage = budgets::usage(sql, counters, now)?;
            if counters.iter().zip(&usage).any(|(counter, spent)| !counter.charge.is_within(spent))
            {
                return Ok((Admission::OverBudget, usage));
            }
            let admission = match application {
                None => Admission::Run(budgets::charge(sql, counters, now)?, None),
                Some(application) => match live(sql, &application.digest, now)? {
                    Some(row) if row.status == Status::Approved => {
                        set_status(sql, &row.id, Status::Spent)?;
                        Admission::Run(budgets::charge(sql, counters, now)?, Some(row))
                    }
                    Some(row) if row.status == Status::Rejected => Admission::Rejected(row),
                    Some(Row { id, expires, .. }) => {
                        let join =
                            "UPDATE leastwise_requests SET waiters = waiters + 1 WHERE id = $1";
                        sql.query(join, values![&id])?;
                        Admission::Held { id, expires, is_new: false }
                    }
                    None => open(sql, holder, application, now, record)?,
                },
            };
            Ok((admission, usage))
        })
    }

    /// Gives the status that the request had; only a pending one is changed.
    pub fn answer(
        &self,
        request: &Row,
        ruling: &Ruling,
        clock: impl FnOnce() -> Timestamp,
        record: impl FnOnce() -> Result<()>,
    ) -> Result<Status> {
        self.write(&request.holder, |sql| {
            let now = clock();
            let (status, _) = standing(sql, &request.id, now)?;
            if status == Status::Pending {
                sql.query(
                    "UPDATE leastwise_requests SET status = $2, answer = $3, expires = $4 WHERE id = $1",
                    values![&request.id, ruling.status.name(), &ruling.answer, after(now, ruling.lasts)],
                )?;
                record()?;
            }
            Ok(status)
        })
    }

    /// One call that was held has been cancelled. With the last, its request or approval ends,
    /// and this is true.
    pub fn withdraw(&self, request: &Row, now: Timestamp) -> Result<bool> {
        self.write(&request.holder, |sql| match standing(sql, &request.id, now)? {
            (Status::Pending | Status::Approved, ..=1) => {
                set_status(sql, &request.id, Status::Withdrawn).map(|()| true)
            }
            (Status::Pending | Status::Approved, _) => {
                let leave = "UPDATE leastwise_requests SET waiters = waiters - 1 WHERE id = $1";
                sql.query(leave, values![&request.id]).map(|_| false)
            }
            _ => Ok(false),
        })
    }

    pub fn request(&self, id: &str, now: Timestamp) -> Result<Option<Row>> {
        if !is_id(id) {
            return Ok(None);
        }
        let find = format!("SELECT {COLUMNS} FROM leastwise_requests WHERE id = $1");
        self.read(|sql| {
            sql.query(&find, values![id])?.pop().map(|cells| row(cells, now)).transpose()
        })
    }

    /// Oldest first. Only those whose holder begins with `holders`.
    pub fn pending(&self, holders: &str, now: Timestamp) -> Result<Vec<Row>> {
        let find = format!(
            "SELECT {COLUMNS} FROM leastwise_requests WHERE expires > $1 AND status = 'pending'
             AND substr(holder, 1, length($2)) = $2 ORDER BY created, id"
        );
        self.read(|sql| {
            sql.query(&find, values![now, holders])?
                .into_iter()
                .map(|cells| row(cells, now))
                .collect()
        })
    }

    pub fn still_pending(&self, ids: &[String], now: Timestamp) -> Result<HashSet<String>> {
        let ids: Vec<&str> = ids.iter().map(String::as_str).filter(|id| is_id(id)).collect();
        let mut pending = HashSet::new();
        for ids in ids.chunks(1000) {
            // The databases share no way to bind a list, and these hold only hexadecimal digits.
            let find = format!(
                "SELECT id FROM leastwise_requests
                 WHERE id IN ('{}') AND status = 'pending' AND expires + 0 > $1",
                ids.join("','")
            );
            for mut cells in self.read(|sql| sql.query(&find, values![now]))? {
                pending.insert(cells.text()?);
            }
        }
        Ok(pending)
    }

    /// Removes what no longer counts, a batch at a time. True if more may be left.
    pub fn prune(&self, now: Timestamp) -> Result<bool> {
        const BATCH: usize = 1000;
        let old = now.checked_sub(KEPT).unwrap_or(Timestamp::MIN);
        self.write("prune", |sql| {
            let requests = sql.query(
                "DELETE FROM leastwise_requests WHERE id IN
                 (SELECT id FROM leastwise_requests WHERE expires < $1 LIMIT $2) RETURNING id",
                values![old, BATCH as i64],
            )?;
            sql.query("DELETE FROM leastwise_charges WHERE until < $1", values![now])?;
            sql.query("DELETE FROM leastwise_memories WHERE until < $1", values![now])?;
            sql.query("DELETE FROM leastwise_letters WHERE until < $1", values![now])?;
            Ok(requests.len() == BATCH)
        })
    }
}

/// The one request for this call that is waiting, approved or freshly rejected.
fn live(sql: &mut dyn Sql, digest: &str, now: Timestamp) -> Result<Option<Row>> {
    let find =
        "SELECT id, gate, holder, status, created, expires, answer, '' FROM leastwise_requests
        WHERE digest = $1 AND expires > $2 AND status IN ('pending', 'approved', 'rejected')
        ORDER BY created DESC LIMIT 1";
    sql.query(find, values![digest, now])?.pop().map(|cells| row(cells, now)).transpose()
}

fn open(
    sql: &mut dyn Sql,
    holder: &str,
    application: &Application,
    now: Timestamp,
    record: impl FnOnce() -> Result<()>,
) -> Result<Admission> {
    let Application { id, gate, digest, body, lasts, most_pending } = application;
    let mut waiting = only(sql.query(
        "SELECT count(*) FILTER (WHERE status = 'pending'), CAST(coalesce(sum(size), 0) AS BIGINT)
         FROM leastwise_requests
         WHERE holder = $1 AND status IN ('pending', 'withdrawn') AND expires > $2",
        values![holder, now],
    )?)?;
    let (count, bytes, size) = (waiting.integer()?, waiting.integer()?, body.len() as i64);
    if count as u64 >= *most_pending || bytes.saturating_add(size) > MAX_PENDING_BYTES {
        return Ok(Admission::QueueFull);
    }
    // If the clock were set back, a lapsed approval would otherwise count beside the new one.
    sql.query(
        "UPDATE leastwise_requests SET status = 'expired'
         WHERE digest = $1 AND status IN ('pending', 'approved')",
        values![digest],
    )?;
    let expires = after(now, *lasts);
    sql.query(
        "INSERT INTO leastwise_requests
             (id, gate, holder, digest, status, created, expires, waiters, size, answer, body)
         VALUES ($1, $2, $3, $4, 'pending', $5, $6, 1, $7, '', $8)",
        values![id, gate, holder, digest, now, expires, size, body],
    )?;
    record()?;
    Ok(Admission::Held { id: id.clone(), expires, is_new: true })
}

/// A request's status, and how many calls were held for it.
fn standing(sql: &mut dyn Sql, id: &str, now: Timestamp) -> Result<(Status, i64)> {
    let find = "SELECT status, expires, waiters FROM leastwise_requests WHERE id = $1";
    let Some(mut cells) = sql.query(find, values![id])?.pop() else {
        return Ok((Status::Expired, 0));
    };
    Ok((cells.parsed::<Status>()?.at(cells.time()?, now), cells.integer()?))
}

fn set_status(sql: &mut dyn Sql, id: &str, status: Status) -> Result<()> {
    let change = "UPDATE leastwise_requests SET status = $2 WHERE id = $1";
    sql.query(change, values![id, status.name()]).map(drop)
}

fn row(mut cells: Cells, now: Timestamp) -> Result<Row> {
    let (id, gate, holder) = (cells.text()?, cells.text()?, cells.text()?);
    let (status, created, expires) = (cells.parsed::<Status>()?, cells.time()?, cells.time()?);
    let (status, answer, body) = (status.at(expires, now), cells.text()?, cells.text()?);
    Ok(Row { id, gate, holder, status, created, expires, answer, body })
}

fn after(now: Timestamp, lasts: Duration) -> Timestamp {
    now.checked_add(lasts).unwrap_or(Timestamp::MAX)
}

fn is_id(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
