//! JSON numbers as text, compared exactly.

use std::cmp::Ordering;
use std::fmt;

use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;

/// A number as it was written. Two are equal only when spelled alike.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Number(pub(super) String);

impl Number {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Orders by decimal value, so that no rounding moves an amount across a limit.
    #[doc(hidden)]
    pub fn compare(&self, other: &Self) -> Ordering {
        let ((sign, size), (other_sign, other_size)) = (self.decimal(), other.decimal());
        sign.cmp(&other_sign).then_with(|| match sign {
            Ordering::Less => other_size.cmp(&size),
            _ => size.cmp(&other_size),
        })
    }

    /// The sign, then the place of the first significant digit and the digits from there on.
    pub(crate) fn decimal(&self) -> (Ordering, (i128, String)) {
        let unsigned = self.0.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        let significant = digits.trim_start_matches('0');
        if significant.is_empty() {
            return (Ordering::Equal, (0, String::new()));
        }
        let overflow = if exponent.starts_with('-') { i64::MIN } else { i64::MAX };
        let place = i128::from(exponent.parse().unwrap_or(overflow)) + significant.len() as i128
            - fraction.len() as i128;
        let sign = if self.0.starts_with('-') { Ordering::Less } else { Ordering::Greater };
        (sign, (place, significant.trim_end_matches('0').to_owned()))
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self(value.to_string())
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(S::Error::custom)?.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_by_exact_value() {
        let ascending: [&[&str]; 9] = [
            &["-1e99999999999999999999"],
            &["-100", "-1e2"],
            &["-1e-400"],
            &["0", "-0", "0.0e9"],
            &["0.05", "5E-2"],
            &["100", "100.00", "1e2", "0.1e+3"],
            &["100.0000000000000000001"],
            &["9007199254740992"],
            &["9007199254740993"],
        ];
        let ranked =
            || (0..).zip(ascending).flat_map(|(rank, all)| all.iter().map(move |n| (rank, *n)));
        for (rank, a) in ranked() {
            for (other_rank, b) in ranked() {
                let order = Number(a.into()).compare(&Number(b.into()));
                assert_eq!(order, i32::cmp(&rank, &other_rank), "{a} against {b}");
            }
        }
    }
}
