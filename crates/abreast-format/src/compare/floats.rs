//! The numbers that stand for one float.
//!
//! A float is written as a shortest text that reads back as it, such as `0.1`, but programs do not always choose the same
//! one. A copy of a float of 32 bits in a column of 64 has its exact value, which is written as `0.10000000149011612`.

use std::fmt::LowerExp;
use std::str::FromStr;

use crate::decimal::Decimal;

/// A whole number of up to this many digits is its own shortest text as a float of 32 bits.
const EXACT_DIGITS: usize = 7;

pub(super) trait Float: FromStr + LowerExp + Copy + Into<f64> {
    /// Any float reads back from this many digits.
    const MAX_DIGITS: usize;
    /// Below this, every whole number is a float.
    const FIRST_GAP: f64;
}

impl Float for f32 {
    const MAX_DIGITS: usize = 9;
    const FIRST_GAP: f64 = (1_u64 << f32::MANTISSA_DIGITS) as f64;
}

impl Float for f64 {
    const MAX_DIGITS: usize = 17;
    const FIRST_GAP: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
}

fn parse<T: FromStr>(number: &[u8]) -> Option<T> {
    str::from_utf8(number).ok()?.parse().ok()
}

/// If a number is what another program may write for a float, and we would not, returns what we write.
///
/// A float may lie halfway between two shortest texts, as `37918.5625` does. And PostgreSQL writes a large float with more
/// digits if the shortest text lies halfway between two floats.
pub(super) fn our_spelling<F: Float>(number: &[u8]) -> Option<String> {
    let decimal = Decimal::parse(number)?;
    let digits = decimal.significant_digits();
    // A text with fewer digits is the only one of its length that reads back as its float.
    if !(F::MAX_DIGITS - 2..=F::MAX_DIGITS).contains(&digits) {
        return None;
    }
    let float: F = parse(number)?;
    let is_large = float.into().abs() >= F::FIRST_GAP;
    // A float that lies halfway has one more digit after the point than the texts, and so as many bits after it.
    let in_last_bits = float.into() * (decimal.fraction_digits() as f64 + 1.0).exp2();
    if !is_large && in_last_bits.abs() % 2.0 != 1.0 {
        return None;
    }
    let (ours, rounded) = (format!("{float:e}"), format!("{float:.*e}", digits - 1));
    let shortest = Decimal::parse(ours.as_bytes())?;
    let may_be_written = is_large || digits == shortest.significant_digits();
    (may_be_written && decimal != shortest && Decimal::parse(rounded.as_bytes())? == decimal).then_some(ours)
}

/// Whether `other` is another program's text for the float that we write as `ours`.
pub(super) fn is_other_spelling<F: Float>(ours: &[u8], other: &[u8]) -> bool {
    our_spelling::<F>(other)
        .is_some_and(|spelling| Decimal::parse(spelling.as_bytes()) == Decimal::parse(ours))
}

/// Whether `wide` is the exact value of the float of 32 bits whose shortest text is `narrow`, as far as 64 bits tell.
pub(super) fn is_widening(narrow: &[u8], wide: &[u8]) -> bool {
    parse::<f32>(narrow).is_some_and(|narrow| narrow.is_finite() && Some(f64::from(narrow)) == parse(wide))
}

/// Returns the text by which a number is fingerprinted, if that is not its own. All that stand for one float get the same.
pub(super) fn for_fingerprint(number: &[u8]) -> Option<String> {
    if number.len() <= EXACT_DIGITS && !number.iter().any(u8::is_ascii_alphabetic) {
        return None;
    }
    let respelled = our_spelling::<f64>(number).or_else(|| our_spelling::<f32>(number));
    narrowed(respelled.as_ref().map_or(number, String::as_bytes)).or(respelled)
}

/// If a number is the exact value of a float of 32 bits, to the digits that a spreadsheet shows, returns the shortest
/// text of that float.
fn narrowed(number: &[u8]) -> Option<String> {
    let shown = |text: &[u8]| {
        let decimal = Decimal::parse(text)?;
        let rounded = decimal.as_spreadsheets_show_it();
        rounded
            .as_ref()
            .map_or(Some(decimal), |rounded| Decimal::parse(rounded.as_bytes()))?
            .to_plain_string()
    };
    let wide: f64 = parse(number)?;
    let narrow = wide as f32;
    let is_near = (f64::from(narrow) - wide).abs() <= wide.abs() * 1e-14;
    let looks_same = || shown(format!("{:e}", f64::from(narrow)).as_bytes()) == shown(number);
    (f64::from(narrow) == wide || (is_near && looks_same())).then(|| format!("{narrow:e}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_program_writes_for_a_float_is_another_spelling_of_it() {
        assert!(is_other_spelling::<f32>(b"37918.563", b"37918.562"));
        assert!(is_other_spelling::<f32>(b"59571030", b"5.9571032e+07"));
        assert!(is_other_spelling::<f64>(b"1e23", b"9.999999999999999e+22"));
        for (ours, other) in [("37918.563", "37918.564"), ("0.1", "0.100000001"), ("59571030", "59571031")] {
            assert!(!is_other_spelling::<f32>(ours.as_bytes(), other.as_bytes()), "{other}");
        }
    }
}
