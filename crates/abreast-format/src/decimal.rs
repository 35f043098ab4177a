//! Exact arithmetic on decimal numbers of any size.
//!
//! A number borrows the digits of its text and is never rounded. Comparisons never expand an exponent, so
//! their cost depends only on the number of digits written.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Range;

/// The number `0.DIGITS × 10^exponent`, where `DIGITS` is `whole` followed by `fraction`.
///
/// The digits neither start nor end with a zero, and the number zero has no digits. For example, `12.50` has
/// the digits `125` and the exponent 2.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decimal<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i128,
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

fn without_leading_zeros(digits: &[u8]) -> &[u8] {
    &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..]
}

fn without_trailing_zeros(digits: &[u8]) -> &[u8] {
    &digits[..digits.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1)]
}

impl<'a> Decimal<'a> {
    /// Parses a number such as `-12.50`, `.5`, `+7.` or `1e-9`. Returns `None` for any other text, and for an
    /// exponent that does not fit in 64 bits.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (is_negative, text) = split_sign(text);
        let (whole, rest) = split_digits(text);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let written_exponent: i64 = match rest {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            [] => 0,
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse().ok()?,
            _ => return None,
        };
        let mut whole = without_leading_zeros(whole);
        let mut fraction = without_trailing_zeros(fraction);
        let mut exponent = i128::from(written_exponent) + whole.len() as i128;
        if whole.is_empty() {
            exponent -= (fraction.len() - without_leading_zeros(fraction).len()) as i128;
            fraction = without_leading_zeros(fraction);
        } else if fraction.is_empty() {
            whole = without_trailing_zeros(whole);
        }
        if whole.is_empty() && fraction.is_empty() {
            return Some(Decimal { is_negative: false, whole, fraction, exponent: 0 });
        }
        Some(Decimal { is_negative, whole, fraction, exponent })
    }

    fn digits(self) -> impl Iterator<Item = u8> + 'a {
        self.whole.iter().chain(self.fraction).map(|digit| digit - b'0')
    }

    /// Returns the number of digits before the point. For a number below one, the result is zero or negative:
    /// `0.001` gives -2.
    pub fn magnitude(self) -> i128 {
        self.exponent
    }

    /// Returns the number of digits from the first to the last that is not zero.
    pub fn significant_digits(self) -> usize {
        self.whole.len() + self.fraction.len()
    }

    /// Returns the number of digits after the point, not counting zeros at the end.
    pub fn fraction_digits(self) -> i128 {
        (-self.places().start).max(0)
    }

    /// Returns the number rounded to the 15 digits that a spreadsheet shows, or `None` if that changes nothing or
    /// would change its whole part.
    pub fn as_spreadsheets_show_it(self) -> Option<String> {
        const SHOWN_DIGITS: usize = 15;
        if self.whole.len() + self.fraction.len() <= SHOWN_DIGITS
            || self.fraction_digits() == 0
            || self.exponent > SHOWN_DIGITS as i128
        {
            return None;
        }
        let mut digits = self.digits().map(u64::from);
        let shown = digits.by_ref().take(SHOWN_DIGITS).fold(0, |value, digit| value * 10 + digit);
        let rounded = shown + u64::from(digits.next() >= Some(5));
        let sign = if self.is_negative { "-" } else { "" };
        let text = format!("{sign}{rounded}e{}", self.exponent - SHOWN_DIGITS as i128);
        Some(Decimal::parse(text.as_bytes())?.to_plain_string().unwrap_or(text.clone()))
    }

    /// Returns the number times `10^power`, truncated to an integer, or `None` if that has more than 30
    /// digits.
    pub fn scaled(self, power: u32) -> Option<i128> {
        let length = usize::try_from((self.exponent + i128::from(power)).max(0)).ok().filter(|&n| n <= 30)?;
        let digits = self.digits().chain(std::iter::repeat(0)).take(length);
        let size = digits.fold(0, |value, digit| value * 10 + i128::from(digit));
        Some(if self.is_negative { -size } else { size })
    }

    /// Returns the number times `10^power`, or `None` if that is not an integer or does not fit.
    pub fn scaled_exactly(self, power: u32) -> Option<i128> {
        let zeros = u32::try_from(self.places().start + i128::from(power)).ok()?;
        let add_digit = |value: i128, digit| value.checked_mul(10)?.checked_add(i128::from(digit));
        let size = self.digits().try_fold(0, add_digit)?.checked_mul(10_i128.checked_pow(zeros)?)?;
        Some(if self.is_negative { -size } else { size })
    }
}

/// The most digits with which a number or a difference is written out in full.
const MAX_WRITTEN_DIGITS: i128 = 400;

impl Decimal<'_> {
    pub fn times_ten_to(self, power: i128) -> Self {
        Decimal { exponent: self.exponent + power, ..self }
    }

    pub fn abs(self) -> Self {
        Decimal { is_negative: false, ..self }
    }

    /// Returns the powers of ten that the digits stand for: `-1..2` for `12.5`.
    fn places(self) -> Range<i128> {
        self.exponent - (self.whole.len() + self.fraction.len()) as i128..self.exponent
    }

    /// Returns the digit that stands for `10^place`, negated if the number is negative.
    fn digit_at(self, place: i128) -> i128 {
        if !self.places().contains(&place) {
            return 0;
        }
        let nth = (self.exponent - 1 - place) as usize;
        let digit = self.whole.get(nth).unwrap_or_else(|| &self.fraction[nth - self.whole.len()]);
        i128::from(digit - b'0') * if self.is_negative { -1 } else { 1 }
    }

    /// Returns `(coefficient, power)` such that the number is `coefficient × 10^power`, or `None` if the
    /// coefficient needs more than 18 digits.
    pub fn as_coefficient_and_power(self) -> Option<(i64, i128)> {
        let places = self.places();
        if places.end - places.start > 18 {
            return None;
        }
        let lowest_place = places.start;
        let coefficient = places.rev().fold(0, |sum, place| sum * 10 + self.digit_at(place) as i64);
        Some((coefficient, lowest_place))
    }

    /// Returns the exact sign of the sum of `weight × term` over all `terms`.
    ///
    /// The digits are added from the highest place down. Places where no term has a digit are skipped, so
    /// `1e999999999` costs no more than `1`.
    pub fn sign_of_sum(terms: &[(i64, Decimal<'_>)]) -> Ordering {
        // Once the partial sum is this large, the lower digits cannot change its sign.
        let decisive_sum: i128 = terms.iter().map(|&(weight, _)| i128::from(weight).abs()).sum();
        let mut sum = 0_i128;
        let mut place = i128::MAX;
        loop {
            let places_of_terms = terms.iter().map(|(_, term)| term.places());
            let with_lower_digits = places_of_terms.filter(|places| places.start < place.min(places.end));
            let next_used_place = with_lower_digits.map(|places| places.end.min(place) - 1).max();
            match next_used_place {
                Some(next) if sum.abs() < decisive_sum => place = if sum == 0 { next } else { place - 1 },
                _ => return sum.cmp(&0),
            }
            let digits = terms.iter().map(|&(weight, term)| i128::from(weight) * term.digit_at(place));
            sum = 10 * sum + digits.sum::<i128>();
        }
    }

    /// Writes the number without an exponent, unless that takes more than [`MAX_WRITTEN_DIGITS`].
    pub fn to_plain_string(self) -> Option<String> {
        self.minus(Decimal { is_negative: false, whole: &[], fraction: &[], exponent: 0 })
    }

    /// Writes `self − other` without an exponent, unless that takes more than [`MAX_WRITTEN_DIGITS`].
    pub fn minus(self, other: Decimal<'_>) -> Option<String> {
        let (own, others) = (self.places(), other.places());
        let places = own.start.min(others.start).min(0)..own.end.max(others.end).max(0) + 1;
        if places.end - places.start > MAX_WRITTEN_DIGITS {
            return None;
        }
        let sign = Self::sign_of_sum(&[(1, self), (-1, other)]) as i128;
        let mut backwards = String::new();
        let mut carry = 0;
        for place in places {
            let sum = sign * (self.digit_at(place) - other.digit_at(place)) + carry;
            if place == 0 {
                backwards.push('.');
            }
            backwards.push(char::from(b'0' + sum.rem_euclid(10) as u8));
            carry = sum.div_euclid(10);
        }
        let written: String = backwards.trim_matches('0').chars().rev().collect();
        let minus = if sign < 0 { "-" } else { "" };
        let zero = if written.starts_with('.') { "0" } else { "" };
        Some(format!("{minus}{zero}{}", written.trim_end_matches('.')))
    }
}

/// Numbers that differ by a factor of 1,000 have the same hash, so that of `1.250` does not depend on the decimal mark.
impl Hash for Decimal<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.is_negative, self.exponent.rem_euclid(3) as u8).hash(state);
        for digit in self.digits() {
            state.write_u8(digit);
        }
    }
}

impl PartialEq for Decimal<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.is_negative, self.exponent) == (other.is_negative, other.exponent)
            && self.digits().eq(other.digits())
    }
}

#[cfg(test)]
mod tests {
    use super::Decimal;

    fn parse(text: &str) -> Option<Decimal<'_>> {
        Decimal::parse(text.as_bytes())
    }

    #[test]
    fn spellings_of_one_number_are_equal_and_others_are_not() {
        let numbers: [&[&str]; 8] = [
            &["0", "-0", "0.00", "+0e99", ".0"],
            &["1.1", "1.10", "01.1", "11e-1", "0.011E2"],
            &["100", "1e2", "100.", "100.0", "+1E+2"],
            &["-100", "-1e2"],
            &["0.001", "1e-3", ".0010"],
            &["12345678901234567.89"],
            &["12345678901234567.88"],
            &["1e999999999", "10e999999998"],
        ];
        for (row, spellings) in numbers.iter().enumerate() {
            for (other_row, others) in numbers.iter().enumerate() {
                for (a, b) in spellings.iter().flat_map(|a| others.iter().map(move |b| (a, b))) {
                    assert_eq!(parse(a).unwrap() == parse(b).unwrap(), row == other_row, "{a} and {b}");
                }
            }
        }
    }

    #[test]
    fn other_texts_are_not_numbers() {
        for text in
            ["", "-", ".", "e5", "1e", "1.2.3", "1,5", "0x10", "NaN", "1 ", "--1", "1e99999999999999999999"]
        {
            assert!(parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn sums_and_differences_agree_with_whole_numbers() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let [a, b, c] = [(); 3].map(|()| (i128::from(rng.i32(..) >> rng.u32(..32)), rng.u32(..9)));
            let texts = [a, b, c].map(|(digits, power)| format!("{digits}e{}", power as i32 - 4));
            let [a, b, c] = [a, b, c].map(|(digits, power)| digits * 10_i128.pow(power));
            let [x, y, z] = texts.each_ref().map(|text| parse(text).unwrap());
            let weight = rng.i64(-3..300);
            let sign = Decimal::sign_of_sum(&[(1, x), (-1, y), (weight, z)]);
            assert_eq!(sign, (a - b + i128::from(weight) * c).cmp(&0), "{texts:?} {weight}");
            let difference = x.minus(y).unwrap();
            assert_eq!(parse(&difference).unwrap().scaled(4), Some(a - b), "{texts:?}");
            assert!(serde_json::from_str::<f64>(&difference).is_ok(), "{difference}");
            assert!(Decimal::sign_of_sum(&[(1, x), (-1, y), (-1, parse(&difference).unwrap())]).is_eq());
        }
    }

    #[test]
    fn huge_exponents_are_exact_and_cheap() {
        let [huge, tiny, one] = ["1e999999999", "1e-999999999", "1"].map(|text| parse(text).unwrap());
        assert!(Decimal::sign_of_sum(&[(1, huge), (-1, huge), (-1, tiny)]).is_lt());
        assert!(Decimal::sign_of_sum(&[(1, one), (1, tiny), (-1, one)]).is_gt());
        assert!(Decimal::sign_of_sum(&[(1, huge), (-1, one), (-1, tiny)]).is_gt());
        assert_eq!((huge.minus(one), one.minus(one).as_deref()), (None, Some("0")));
    }

    #[test]
    fn scaling_is_exact() {
        assert_eq!(parse("1772373909.1234567891").unwrap().scaled(9), Some(1_772_373_909_123_456_789));
        assert_eq!(parse("-1.5e3").unwrap().scaled(0), Some(-1_500));
        assert_eq!(parse("1e-99").unwrap().scaled(9), Some(0));
        assert_eq!(parse("1e999999999").unwrap().scaled(0), None);
    }
}
