//! Exact amounts of money, and their sums.
//!
//! An amount is a 256-bit count of units of 10⁻³⁰. One that is read has at most 27 digits before the point, so adding
//! up 10¹⁹ of them cannot overflow. Sums therefore never fail, and do not depend on the order of adding.

use std::fmt;
use std::ops::{Add, AddAssign, Neg, Sub, SubAssign};
use std::str::FromStr;

use bnum::cast::CastFrom;
use bnum::types::I256;
use serde::{Deserialize, Serialize};

use crate::InvalidValue;

const MAX_PLACES: u32 = 30;
const MAX_WHOLE_DIGITS: u32 = 27;

/// The units of an amount whose last digit is a 1, for each number of places.
const UNITS_OF_LAST_PLACE: [i128; MAX_PLACES as usize + 1] = {
    let mut units = [0; MAX_PLACES as usize + 1];
    let mut places = 0;
    while places <= MAX_PLACES {
        units[places as usize] = 10_i128.pow(MAX_PLACES - places);
        places += 1;
    }
    units
};

/// An exact decimal amount, such as a total of a join's [`Account`](crate::join::Account).
///
/// It displays with as many places as the most precise of the amounts that were added up in it. Amounts that differ
/// only in that are equal.
///
/// ```
/// # use abreast_core::Amount;
/// let sum = "12.40".parse::<Amount>()? + "-0.4".parse()?;
/// assert_eq!(sum.to_string(), "12.00");
/// assert_eq!(sum, "12".parse()?);
/// # Ok::<(), abreast_core::InvalidValue>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
// The units are an array of bytes, which would otherwise be copied from odd addresses.
#[repr(C, align(8))]
pub struct Amount {
    units: I256,
    places: u8,
}

impl Amount {
    /// The amount `coefficient ÷ 10^places`. Returns `None` if that has more than 27 digits before the point, or more
    /// than 30 after it.
    #[doc(hidden)]
    #[inline(always)]
    pub fn from_decimal(coefficient: i128, places: u32) -> Option<Amount> {
        let unit = *UNITS_OF_LAST_PLACE.get(places as usize)?;
        let units = match i64::try_from(coefficient) {
            Ok(short) => short_product(short, unit),
            Err(_) if coefficient.unsigned_abs().ilog10() >= MAX_WHOLE_DIGITS + places => return None,
            Err(_) => I256::cast_from(coefficient).wrapping_mul(I256::cast_from(unit)),
        };
        Some(Amount { units, places: places as u8 })
    }

    /// Whether the amount is zero.
    pub fn is_zero(self) -> bool {
        self.units.is_zero()
    }

    /// How many digits it displays after the point.
    pub fn places(self) -> usize {
        self.places.into()
    }
}

/// Multiplies a coefficient by a positive unit in two machine multiplications, where 256 bits would take ten.
#[inline(always)]
fn short_product(coefficient: i64, unit: i128) -> I256 {
    let low = i128::from(coefficient) * i128::from(unit as u64);
    let high = i128::from(coefficient) * i128::from((unit >> 64) as i64) + (low >> 64);
    let halves = [(high << 64 | i128::from(low as u64)).to_le_bytes(), (high >> 64).to_le_bytes()];
    I256::from_le_bytes(halves.as_flattened().try_into().expect("two halves make 32 bytes"))
}

impl PartialEq for Amount {
    fn eq(&self, other: &Amount) -> bool {
        self.units == other.units
    }
}

impl Add for Amount {
    type Output = Amount;

    #[inline]
    fn add(self, other: Amount) -> Amount {
        Amount { units: self.units.wrapping_add(other.units), places: self.places.max(other.places) }
    }
}

impl Neg for Amount {
    type Output = Amount;

    #[inline]
    fn neg(self) -> Amount {
        Amount { units: self.units.wrapping_neg(), ..self }
    }
}

impl Sub for Amount {
    type Output = Amount;

    #[inline]
    fn sub(self, other: Amount) -> Amount {
        self + -other
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Amount) {
        *self = *self + other;
    }
}

impl SubAssign for Amount {
    #[inline]
    fn sub_assign(&mut self, other: Amount) {
        *self = *self - other;
    }
}

/// A precision, as in `{:.2}`, asks for at least that many places. An amount is never rounded.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits =
            format!("{:0>width$}", self.units.unsigned_abs().to_string(), width = MAX_PLACES as usize + 1);
        let (whole, fraction) = digits.split_at(digits.len() - MAX_PLACES as usize);
        let places = self.places().max(f.precision().unwrap_or(0)).min(fraction.len());
        let size = if places == 0 { whole.to_owned() } else { format!("{whole}.{}", &fraction[..places]) };
        f.pad_integral(!self.units.is_negative(), "", &size)
    }
}

/// Parses what an amount displays as: digits, with at most a minus and a point.
impl FromStr for Amount {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let is_plain =
            whole.ends_with(|last: char| last.is_ascii_digit()) && fraction.len() <= MAX_PLACES as usize;
        let units =
            I256::from_str_radix(&format!("{whole}{fraction:0<width$}", width = MAX_PLACES as usize), 10);
        match units {
            Ok(units) if is_plain => Ok(Amount { units, places: fraction.len() as u8 }),
            _ => Err(InvalidValue::new(format!("'{text}' is not an amount such as -1250.00"))),
        }
    }
}

impl TryFrom<String> for Amount {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        text.parse()
    }
}

impl From<Amount> for String {
    fn from(amount: Amount) -> String {
        amount.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_displays_as_it_was_written() {
        for text in ["0", "0.00", "-0.05", "12.40", "-1250", "0.000000000000000000000000000001"] {
            assert_eq!(text.parse::<Amount>().unwrap().to_string(), text);
        }
        assert_eq!(format!("{:.2}", Amount::from_decimal(-5, 0).unwrap()), "-5.00");
        assert_eq!(format!("{:.2}", Amount::from_decimal(1234, 3).unwrap()), "1.234");
        for text in ["", "-", ".5", "1e3", "1.2.3", "1,5", "1.-5", "0.0000000000000000000000000000001"] {
            assert!(text.parse::<Amount>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_short_product_is_the_full_one() {
        for coefficient in [0, 1, -1, 1_999, -1_999, i64::MAX, i64::MIN] {
            for unit in UNITS_OF_LAST_PLACE {
                assert_eq!(
                    short_product(coefficient, unit),
                    I256::cast_from(coefficient) * I256::cast_from(unit)
                );
            }
        }
    }

    #[test]
    fn an_amount_has_limited_digits_and_a_sum_has_more() {
        let largest = Amount::from_decimal(10_i128.pow(27) - 1, 0).unwrap();
        assert_eq!(Amount::from_decimal(10_i128.pow(27), 0), None);
        assert_eq!(Amount::from_decimal(1, 31), None);
        let sum = (0..63).fold(largest, |sum, _| sum + sum) + Amount::from_decimal(1, 30).unwrap();
        assert_eq!(
            sum.to_string(),
            "9223372036854775807999999990776627963145224192.000000000000000000000000000001"
        );
        assert_eq!(sum.to_string().parse(), Ok(sum));
    }
}
