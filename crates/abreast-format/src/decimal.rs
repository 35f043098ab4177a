//! Decimal numbers of any size, compared without ever being expanded or rounded.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Range;

/// `0.DIGITS × 10^exponent`, where the digits are those of `whole` and then `fraction`, and neither
/// start nor end with a zero. Zero has no digits.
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
    /// Reads `-12.50`, `.5`, `+7.` or `1e-9`. An exponent beyond 64 bits makes it no number.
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
        let (mut whole, mut fraction) = (without_leading_zeros(whole), without_trailing_zeros(fraction));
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

    /// How many digits stand before the point; none or fewer for a number below one.
    pub fn magnitude(self) -> i128 {
        self.exponent
    }

    /// The number times `10^power`, with what is left of the fraction dropped. `None` if it is huge.
    pub fn scaled(self, power: u32) -> Option<i128> {
        let length = usize::try_from((self.exponent + i128::from(power)).max(0)).ok().filter(|&n| n <= 30)?;
        let digits = self.digits().chain(std::iter::repeat(0)).take(length);
        let size = digits.fold(0, |value, digit| value * 10 + i128::from(digit));
        Some(if self.is_negative { -size } else { size })
    }
}

/// A difference is written out only if that takes no more digits than this.
const MAX_WRITTEN_DIGITS: i128 = 400;

impl Decimal<'_> {
    pub fn times_ten_to(self, power: i128) -> Self {
        Decimal { exponent: self.exponent + power, ..self }
    }

    pub fn abs(self) -> Self {
        Decimal { is_negative: false, ..self }
    }

    /// The powers of ten that its digits stand for.
    fn places(self) -> Range<i128> {
        self.exponent - (self.whole.len() + self.fraction.len()) as i128..self.exponent
    }

    /// The digit for a power of ten, with the number's sign.
    fn digit_at(self, place: i128) -> i128 {
        if !self.places().contains(&place) {
            return 0;
        }
        let nth = (self.exponent - 1 - place) as usize;
        let digit = self.whole.get(nth).unwrap_or_else(|| &self.fraction[nth - self.whole.len()]);
        i128::from(digit - b'0') * if self.is_negative { -1 } else { 1 }
    }

    /// The number as up to 18 digits, and the power of ten that they are multiplied by.
    pub fn as_weight(self) -> Option<(i64, i128)> {
        let places = Some(self.places()).filter(|places| places.end - places.start <= 18)?;
        Some((
            places.clone().rev().fold(0, |sum, place| sum * 10 + self.digit_at(place) as i64),
            places.start,
        ))
    }

    /// The sign of a weighted sum, exactly. It goes from the highest digit down and leaps over places
    /// where all have none, so `1e999999999` costs no more than `1`.
    pub fn sign_of_sum(terms: &[(i64, Decimal<'_>)]) -> Ordering {
        let beyond_recall: i128 = terms.iter().map(|&(weight, _)| i128::from(weight).abs()).sum();
        let (mut sum, mut place) = (0_i128, i128::MAX);
        loop {
            let below =
                terms.iter().map(|(_, term)| term.places()).filter(|all| all.start < place.min(all.end));
            match below.map(|places| places.end.min(place) - 1).max() {
                Some(next) if sum.abs() < beyond_recall => place = if sum == 0 { next } else { place - 1 },
                _ => return sum.cmp(&0),
            }
            let digits = terms.iter().map(|&(weight, term)| i128::from(weight) * term.digit_at(place));
            sum = 10 * sum + digits.sum::<i128>();
        }
    }

    /// The number in plain digits, unless that takes hundreds.
    pub fn plain(self) -> Option<String> {
        self.minus(Decimal { is_negative: false, whole: &[], fraction: &[], exponent: 0 })
    }

    /// `self − other` in plain digits, unless that takes hundreds.
    pub fn minus(self, other: Decimal<'_>) -> Option<String> {
        let (one, two) = (self.places(), other.places());
        let places = one.start.min(two.start).min(0)..one.end.max(two.end).max(0) + 1;
        if places.end - places.start > MAX_WRITTEN_DIGITS {
            return None;
        }
        let sign = Self::sign_of_sum(&[(1, self), (-1, other)]) as i128;
        let (mut backwards, mut carry) = (String::new(), 0);
        for place in places {
            let sum = sign * (self.digit_at(place) - other.digit_at(place)) + carry;
            backwards.extend((place == 0).then_some('.'));
            backwards.push(char::from(b'0' + sum.rem_euclid(10) as u8));
            carry = sum.div_euclid(10);
        }
        let written: String = backwards.trim_matches('0').chars().rev().collect();
        let (minus, zero) =
            (if sign < 0 { "-" } else { "" }, if written.starts_with('.') { "0" } else { "" });
        Some(format!("{minus}{zero}{}", written.trim_end_matches('.')))
    }
}

impl Hash for Decimal<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.is_negative, self.exponent as i64).hash(state);
        self.digits().for_each(|digit| state.write_u8(digit));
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
    fn other_texts_are_no_numbers() {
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
            let ([x, y, z], weight) = (texts.each_ref().map(|text| parse(text).unwrap()), rng.i64(-3..300));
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
