//! `limit`: what a call would cost, and whether that still fits.

use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};

use crate::decision::Origin;
use crate::json::{Json, Number};
use crate::text::quote;
use crate::{Code, Decision};

const PLACES: u32 = 18;
const UNIT: u128 = 10u128.pow(PLACES);
const PERIODS: [(&str, i64); 5] =
    [("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400), ("week", 604_800)];

/// A decimal that is never negative, exact to 18 places. Sums stop at the largest value, which
/// is past every limit.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Amount(u128);

/// `8000/day`, and the line that says so.
#[derive(Clone, Debug)]
pub struct Budget {
    pub limit: Amount,
    /// `day`.
    pub period: &'static str,
    pub window: SignedDuration,
    pub(crate) origin: Origin,
}

/// What one call takes from one budget of its tool.
#[derive(Clone, Debug)]
pub struct Charge {
    /// The argument that is summed; `None` counts calls.
    pub argument: Option<String>,
    pub amount: Amount,
    pub budget: Budget,
}

/// Earlier charges that still count.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Spent {
    pub amount: Amount,
    pub until: Timestamp,
}

impl Amount {
    pub const ONE: Self = Self(UNIT);

    /// `None` if it is negative. Digits past the 18th place round up, so nothing is ever free.
    pub fn of(number: &Number) -> Option<Self> {
        let (sign, (place, digits)) = number.decimal();
        if sign.is_le() {
            return sign.is_eq().then_some(Self(0));
        }
        // The largest value has 39 digits, so 40 are as good as any more.
        let length = (place + i128::from(PLACES)).clamp(0, 40) as usize;
        let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(length);
        let units = padded.fold(0u128, |units, digit| {
            units.saturating_mul(10).saturating_add((digit - b'0').into())
        });
        Some(Self(units.saturating_add((digits.len() > length).into())))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn total(spent: &[Spent]) -> Self {
        spent.iter().fold(Self(0), |sum, spent| sum.plus(spent.amount))
    }
}

impl Budget {
    /// The error is a hint.
    pub(crate) fn parse(text: &str, is_count: bool, origin: Origin) -> Result<Self, String> {
        let form = "write `20/hour`, or an amount for a second, minute, day or week";
        let (limit, period) = text.split_once('/').ok_or(form)?;
        let known = PERIODS.into_iter().find(|(name, _)| *name == period.trim());
        let (period, seconds) = known.ok_or(form)?;
        let limit: Amount = limit.trim().parse().map_err(|_| form)?;
        if limit.0 == 0 || limit.0 > 100 * UNIT * UNIT {
            return Err("a limit is above zero, and at most 1e20".into());
        }
        if is_count && !limit.0.is_multiple_of(UNIT) {
            return Err("calls are counted in whole numbers".into());
        }
        Ok(Self { limit, period, window: SignedDuration::from_secs(seconds), origin })
    }
}

impl Charge {
    pub fn is_within(&self, spent: &[Spent]) -> bool {
        Amount::total(spent).plus(self.amount) <= self.budget.limit
    }

    /// `spent` is in the order in which it lapses. The error is a deny.
    pub fn fits(&self, tool: &str, spent: &[Spent]) -> Result<(), Decision> {
        let Budget { limit, period, origin, .. } = &self.budget;
        if self.is_within(spent) {
            return Ok(());
        }
        let (used, amount) = (Amount::total(spent), self.amount);
        let mut rest = used;
        let returns = spent.iter().find(|spent| {
            rest = rest.minus(spent.amount);
            rest.plus(amount) <= *limit
        });
        let budget = match &self.argument {
            None => format!("{} is limited to {limit} calls per {period}", quote(tool)),
            Some(name) => {
                format!("{} of {} is limited to {limit} per {period}", quote(name), quote(tool))
            }
        };
        let reason = match returns {
            None => format!("{budget}, and this call alone is over that budget"),
            Some(Spent { until, .. }) => {
                let whole = until.as_second() + i64::from(until.subsec_nanosecond() > 0);
                let at = Timestamp::from_second(whole).unwrap_or(*until);
                let left = limit.minus(used);
                format!("{budget}, and {left} of that budget is left; enough returns at {at}")
            }
        };
        Err(Decision::deny(Code::Budget, reason).at(origin))
    }
}

impl FromStr for Amount {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match Json::parse(text) {
            Ok(Json::Number(number)) => Self::of(&number).ok_or(()),
            _ => Err(()),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = format!("{}.{:018}", self.0 / UNIT, self.0 % UNIT);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

/// As a string, which no reader rounds.
impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_exact_and_never_negative_or_free() {
        let largest = "340282366920938463463.374607431768211455";
        let cases = [
            ("100", Some("100")),
            ("0.10", Some("0.1")),
            ("3E1", Some("30")),
            ("0.30000000000000004", Some("0.30000000000000004")),
            ("9007199254740993", Some("9007199254740993")),
            ("-0.0", Some("0")),
            ("1e-400", Some("0.000000000000000001")),
            ("1.0000000000000000001", Some("1.000000000000000001")),
            ("1e21", Some(largest)),
            ("1e99999999999999999999", Some(largest)),
            ("-1e-400", None),
            ("NaN", None),
        ];
        for (text, expected) in cases {
            let amount = text.parse::<Amount>().ok().map(|amount| amount.to_string());
            assert_eq!(amount.as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_refusal_says_when_enough_returns() {
        let budget = Budget::parse("100/day", false, "p:1".into()).unwrap();
        let amount = |text: &str| text.parse().unwrap();
        let spent = [(30, 1500), (30, 60_000), (30, 90_000)].map(|(units, ms)| Spent {
            amount: Amount(units * UNIT),
            until: Timestamp::from_millisecond(ms).unwrap(),
        });
        let ask = |text| {
            let charge =
                Charge { argument: Some("n".into()), amount: amount(text), budget: budget.clone() };
            charge.fits("pay", &spent).err().map(|refusal| refusal.reason)
        };
        assert_eq!(ask("10"), None);
        assert!(
            ask("10.01")
                .unwrap()
                .ends_with("10 of that budget is left; enough returns at 1970-01-01T00:00:02Z")
        );
        assert!(ask("41").unwrap().ends_with("00:01:00Z"));
        assert!(ask("101").unwrap().contains("this call alone"));
    }
}
