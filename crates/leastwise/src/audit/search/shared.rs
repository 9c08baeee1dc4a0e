//! The same search, over a shared store's copies of every replica's log. The database only
//! narrows it; who may see a line is settled as for the files.

use std::io;
use std::time::Instant;

use leastwise_core::json::Json;

use super::{Entry, Matches, Place, Query, Sight, Tally, outcome_start, seen};
use crate::audit::{Copies, Scan, Spot};

/// `None` if `query.before` is no place among the copies.
pub fn search(
    copies: &Copies,
    sight: &Sight,
    query: &Query,
    deadline: Instant,
) -> io::Result<Option<Matches>> {
    let past = match query.before {
        None => None,
        Some(Place::Copy(spot)) => Some(spot),
        Some(Place::Own(_)) => return Ok(None),
    };
    let mut tally = Tally::new(sight, query)?;
    let needles = tally.sieve.needles();
    let mut scan = Scan { backward: true, past, since: query.since, until: None, needles };
    let mut is_first = true;
    loop {
        let reached = scan.past.filter(|_| !is_first && Instant::now() >= deadline);
        let Some(lines) = copies.next(&mut scan)? else { break };
        if let Some(spot) = reached {
            tally.matches.cut_short_at = Some(spot.time);
            tally.matches.next.get_or_insert(Place::Copy(spot));
            break;
        }
        if !lines.iter().all(|it| tally.line(it.line.as_bytes(), Place::Copy(it.spot))) {
            break;
        }
        is_first = false;
    }
    Ok(Some(tally.matches))
}

/// The record at `spot`, if there is one that `sight` takes in.
pub fn entry(
    copies: &Copies,
    sight: &Sight,
    spot: Spot,
    with_outcome: bool,
) -> io::Result<Option<Entry>> {
    let Copies { store, gate } = copies;
    let Some(copied) = store.line_at(gate, spot).map_err(io::Error::other)? else {
        return Ok(None);
    };
    let Some(line) = seen(sight, copied.line.as_bytes())? else { return Ok(None) };
    let outcome = match outcome_start(&line).filter(|_| with_outcome) {
        Some(start) => store.line_soon_after(gate, spot, &start).map_err(io::Error::other)?,
        None => None,
    };
    Ok(Some(Entry {
        line,
        outcome: outcome.and_then(|it| Json::parse(it.line.as_bytes()).ok()),
        rule: Some(copied.rule).filter(|rule| !rule.is_empty()),
    }))
}
