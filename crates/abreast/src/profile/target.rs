//! The share of the pairs that a window must catch.

use std::fmt;
use std::str::FromStr;

use abreast_core::InvalidValue;

use crate::base::error::Result;
use crate::base::words::percent;

const WHOLE: u64 = 1_000_000_000;

/// A share of the pairs. It parses from a percentage above 0 and up to 100, such as `99.9%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    billionths: u64,
}

impl Default for Target {
    fn default() -> Self {
        Target::in_ten_thousand(9_990)
    }
}

impl Target {
    pub(super) const fn in_ten_thousand(parts: u64) -> Self {
        Target { billionths: parts * (WHOLE / 10_000) }
    }

    /// From 0 to 1.
    pub fn share(self) -> f64 {
        self.billionths as f64 / WHOLE as f64
    }

    /// How many of so many pairs may be lost.
    pub(super) fn spare(self, pairs: u64) -> u64 {
        (u128::from(pairs) * u128::from(WHOLE - self.billionths) / u128::from(WHOLE)) as u64
    }
}

impl FromStr for Target {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
        let billionths = number.map(|percent| (percent * (WHOLE / 100) as f64).round() as u64);
        billionths
            .filter(|billionths| (1..=WHOLE).contains(billionths))
            .map(|billionths| Target { billionths })
            .ok_or_else(|| {
                InvalidValue::new(format!(
                    "'{text}' is not a target: give a percentage above 0 and up to 100, such as 99.9%"
                ))
            })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&percent(self.share()))
    }
}
