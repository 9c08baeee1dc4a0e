//! The `time` built-ins. The interpreter's own compile in every time zone, and relocating those
//! tables would slow the start of every process, also of those that have no engine.

use anyhow::{Context, Result, bail};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, ZonedDateTime};
use regorus::Value;

pub(super) fn arity(name: &str) -> Option<u8> {
    match name.strip_prefix("time.")? {
        "now_ns" => Some(0),
        "date" | "clock" | "weekday" | "parse_rfc3339_ns" | "parse_duration_ns" => Some(1),
        "add_date" => Some(4),
        _ => None,
    }
}

pub(super) fn call(name: &str, args: &[Value], now: i128) -> Result<Value> {
    let list = |parts: [i64; 3]| Value::from(Vec::from(parts.map(Value::from)));
    Ok(match (name, args) {
        ("time.now_ns", []) => now.into(),
        ("time.parse_rfc3339_ns", [text]) => {
            text.as_string()?.parse::<Timestamp>()?.as_nanosecond().into()
        }
        ("time.parse_duration_ns", [text]) => {
            text.as_string()?.parse::<SignedDuration>()?.as_nanos().into()
        }
        ("time.date", [time]) => {
            let time = zoned(time)?;
            list([time.year().into(), time.month().into(), time.day().into()])
        }
        ("time.clock", [time]) => {
            let time = zoned(time)?;
            list([time.hour().into(), time.minute().into(), time.second().into()])
        }
        ("time.weekday", [time]) => zoned(time)?.strftime("%A").to_string().into(),
        ("time.add_date", [time, years, months, days]) => {
            // As in Go, a day that the new month lacks runs over into the next.
            let time = zoned(time)?;
            let months = years.as_i64()?.saturating_mul(12).saturating_add(months.as_i64()?);
            let days = days.as_i64()?.saturating_add(i64::from(time.day()) - 1);
            let month = time.first_of_month()?.checked_add(Span::new().try_months(months)?)?;
            month.checked_add(Span::new().try_days(days)?)?.timestamp().as_nanosecond().into()
        }
        _ => bail!("there is no built-in `{name}`"),
    })
}

/// Nanoseconds, alone or in a list with the name of a time zone.
fn zoned(time: &Value) -> Result<ZonedDateTime> {
    let (nanoseconds, zone) = match time {
        Value::Array(pair) => (pair.first().context("a time cannot be `[]`")?, pair.get(1)),
        alone => (alone, None),
    };
    let zone = match zone.map(Value::as_string).transpose()?.map_or("", |name| name) {
        "" | "UTC" => TimeZone::UTC,
        "Local" => TimeZone::system(),
        name => TimeZone::get(name)?,
    };
    Ok(Timestamp::from_nanosecond(nanoseconds.as_i64()?.into())?.to_zoned_datetime(zone))
}
