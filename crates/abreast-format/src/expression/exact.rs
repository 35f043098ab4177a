//! Decimal arithmetic that is exact or fails. The libraries for decimals either allocate for every number, or round
//! without saying so once a result has too many digits.

use std::cmp::Ordering;
use std::fmt;

use abreast_core::Amount;

use crate::decimal::Decimal;

/// The most digits after the point. A coefficient has room for this many digits too.
const MAX_SCALE: u32 = 38;

/// The number of places to which a quotient is rounded.
const QUOTIENT_SCALE: u32 = 18;

/// The number `coefficient ÷ 10^scale`. Each operation returns `None` if its result does not fit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exact {
    coefficient: i128,
    scale: u32,
}

#[inline]
fn power_of_ten(exponent: u32) -> Option<i128> {
    // Arithmetic on 64 bits is several times as fast.
    10_i64.checked_pow(exponent).map(i128::from).or_else(|| 10_i128.checked_pow(exponent))
}

impl Exact {
    /// Parses a text that [`Decimal::parse`] reads.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Exact> {
        Self::parse_short(text).or_else(|| {
            let decimal = Decimal::parse(text)?;
            let scale = u32::try_from(decimal.fraction_digits()).ok().filter(|&scale| scale <= MAX_SCALE)?;
            Some(Exact { coefficient: decimal.scaled_exactly(scale)?, scale })
        })
    }

    /// Parses up to 18 digits with a minus and a point in one pass.
    #[inline(always)]
    pub fn parse_short(text: &[u8]) -> Option<Exact> {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        if digits.len() > 18 || !digits.first()?.is_ascii_digit() {
            return None;
        }
        let mut size = 0_i64;
        let mut scale = None;
        for (position, &byte) in digits.iter().enumerate() {
            match byte {
                b'0'..=b'9' => size = size * 10 + i64::from(byte - b'0'),
                b'.' if scale.is_none() => scale = Some((digits.len() - position - 1) as u32),
                _ => return None,
            }
        }
        let coefficient = if digits.len() < text.len() { -size } else { size };
        Some(Exact { coefficient: coefficient.into(), scale: scale.unwrap_or(0) })
    }

    /// How many digits follow the point.
    pub fn scale(self) -> u32 {
        self.scale
    }

    /// Returns `None` if the number has too many digits for an amount.
    #[inline(always)]
    pub fn to_amount(self) -> Option<Amount> {
        Amount::from_decimal(self.coefficient, self.scale)
    }

    /// Returns `None` unless the number is a whole one.
    pub fn to_integer(self) -> Option<i64> {
        let Exact { coefficient, scale } = self.reduced();
        if scale == 0 { coefficient.try_into().ok() } else { None }
    }

    /// Drops the zeros at the end of the fraction.
    fn reduced(mut self) -> Exact {
        while self.scale > 0 && self.coefficient % 10 == 0 {
            self = Exact { coefficient: self.coefficient / 10, scale: self.scale - 1 };
        }
        self
    }

    #[inline(always)]
    fn coefficient_at(self, scale: u32) -> Option<i128> {
        if scale == self.scale {
            return Some(self.coefficient);
        }
        self.coefficient.checked_mul(power_of_ten(scale - self.scale)?)
    }

    pub fn negated(self) -> Option<Exact> {
        Some(Exact { coefficient: self.coefficient.checked_neg()?, ..self })
    }

    pub fn abs(self) -> Option<Exact> {
        Some(Exact { coefficient: self.coefficient.checked_abs()?, ..self })
    }

    #[inline(always)]
    pub fn plus(self, other: Exact) -> Option<Exact> {
        match self.plus_at_common_scale(other) {
            None => self.reduced().plus_at_common_scale(other.reduced()),
            sum => sum,
        }
    }

    #[inline(always)]
    fn plus_at_common_scale(self, other: Exact) -> Option<Exact> {
        let scale = self.scale.max(other.scale);
        let coefficient = self.coefficient_at(scale)?.checked_add(other.coefficient_at(scale)?)?;
        Some(Exact { coefficient, scale })
    }

    pub fn times(self, other: Exact) -> Option<Exact> {
        let (one, other) = (self.reduced(), other.reduced());
        let coefficient = one.coefficient.checked_mul(other.coefficient)?;
        Some(Exact { coefficient, scale: one.scale + other.scale }.reduced())
            .filter(|product| product.scale <= MAX_SCALE)
    }

    /// Rounds half to even at [`QUOTIENT_SCALE`] places. Dividing by zero gives `None`.
    pub fn divided_by(self, other: Exact) -> Option<Exact> {
        let (one, other) = (self.reduced(), other.reduced());
        let common_scale = one.scale.max(other.scale);
        let dividend = one.coefficient_at(common_scale)?.checked_abs()?;
        let divisor = other.coefficient_at(common_scale)?.checked_abs()?;
        let mut size = dividend.checked_div(divisor)?;
        let mut remainder = dividend % divisor;
        let mut scale = 0;
        // Long division ends early for an exact quotient, which may have too many digits to be padded to all places.
        while remainder != 0 && scale < QUOTIENT_SCALE {
            remainder = remainder.checked_mul(10)?;
            size = size.checked_mul(10)?.checked_add(remainder / divisor)?;
            remainder %= divisor;
            scale += 1;
        }
        let rounds_up = match remainder.cmp(&(divisor - remainder)) {
            Ordering::Less => false,
            Ordering::Equal => size % 2 == 1,
            Ordering::Greater => true,
        };
        let sign = one.coefficient.signum() * other.coefficient.signum();
        Some(Exact { coefficient: sign * size.checked_add(rounds_up.into())?, scale })
    }

    /// Rounds half away from zero, as DuckDB does. Negative `places` round to tens, hundreds and so on.
    pub fn rounded(self, places: i64) -> Option<Exact> {
        let dropped_digits = i64::from(self.scale).saturating_sub(places);
        if dropped_digits <= 0 {
            return Some(self);
        }
        let Some(unit) = u32::try_from(dropped_digits).ok().and_then(power_of_ten) else {
            return Some(Exact { coefficient: 0, scale: 0 });
        };
        let rounds_away = (self.coefficient % unit).abs() >= unit / 2;
        let units = self.coefficient / unit + i128::from(rounds_away) * self.coefficient.signum();
        Some(match u32::try_from(places) {
            Ok(scale) => Exact { coefficient: units, scale },
            Err(_) => Exact { coefficient: units.checked_mul(power_of_ten(-places as u32)?)?, scale: 0 },
        })
    }

    pub fn compare(self, other: Exact) -> Ordering {
        let scale = self.scale.max(other.scale);
        // Only the number with fewer places is scaled. If it then does not fit, it is the larger in size.
        match (self.coefficient_at(scale), other.coefficient_at(scale)) {
            (Some(own), Some(others)) => own.cmp(&others),
            (None, _) => self.coefficient.cmp(&0),
            (_, None) => 0.cmp(&other.coefficient),
        }
    }

    /// Appends the number without an exponent and without trailing zeros.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let size = self.coefficient.unsigned_abs();
        let digits = match u64::try_from(size) {
            Ok(size) => buffer.format(size),
            Err(_) => buffer.format(size),
        };
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(self.scale as usize));
        if self.coefficient < 0 {
            out.push(b'-');
        }
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole.as_bytes() });
        let significant = fraction.trim_end_matches('0');
        if !significant.is_empty() {
            out.push(b'.');
            out.resize(out.len() + self.scale as usize - fraction.len(), b'0');
            out.extend_from_slice(significant.as_bytes());
        }
    }
}

impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_exact_or_absent() {
        let large = "9".repeat(38);
        for (one, operator, other, expected) in [
            ("0.1", '+', "0.2", Some("0.3")),
            ("19.90", '+', "-19.9", Some("0")),
            ("1e30", '+', "1.000000000000000", Some("1000000000000000000000000000001")),
            (&large, '+', &large, None),
            ("1.5", '*', "-0.02", Some("-0.03")),
            ("1e-20", '*', "1e-20", None),
            ("1240", '/', "100", Some("12.4")),
            ("-2", '/', "3", Some("-0.666666666666666667")),
            ("1e30", '/', "8", Some("125000000000000000000000000000")),
            ("5e-18", '/', "2", Some("0.000000000000000002")),
            ("7e-18", '/', "2", Some("0.000000000000000004")),
            ("1", '/', "0.00", None),
            ("2.5", 'r', "0", Some("3")),
            ("-1.005", 'r', "2", Some("-1.01")),
            ("1250", 'r', "-2", Some("1300")),
            ("1250", 'r', "-99", Some("0")),
        ] {
            let [a, b] = [one, other].map(|text| Exact::parse(text.as_bytes()).unwrap());
            let result = match operator {
                '+' => a.plus(b),
                '*' => a.times(b),
                '/' => a.divided_by(b),
                _ => a.rounded(b.to_integer().unwrap()),
            };
            assert_eq!(
                result.map(|number| number.to_string()).as_deref(),
                expected,
                "{one} {operator} {other}"
            );
        }
    }

    #[test]
    fn numbers_of_very_different_sizes_compare() {
        let ascending =
            ["-1e37", "-1e-30", "0", "1e-30", "1e37"].map(|text| Exact::parse(text.as_bytes()).unwrap());
        for (position, one) in ascending.iter().enumerate() {
            for (other_position, other) in ascending.iter().enumerate() {
                assert_eq!(one.compare(*other), position.cmp(&other_position));
            }
        }
    }
}
