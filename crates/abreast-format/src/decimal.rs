//! Decimal numbers of any size, compared without ever being expanded or rounded.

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
    fn scaling_is_exact() {
        assert_eq!(parse("1772373909.1234567891").unwrap().scaled(9), Some(1_772_373_909_123_456_789));
        assert_eq!(parse("-1.5e3").unwrap().scaled(0), Some(-1_500));
        assert_eq!(parse("1e-99").unwrap().scaled(9), Some(0));
        assert_eq!(parse("1e999999999").unwrap().scaled(0), None);
    }
}
