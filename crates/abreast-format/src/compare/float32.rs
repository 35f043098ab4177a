//! A float of 32 bits is written as the shortest text that reads back as it, such as `0.1`. A copy in a column of 64
//! bits has its exact value, `0.100000001490116119384765625`, which is written as `0.10000000149011612`.

use crate::decimal::Decimal;

/// A whole number of up to this many digits is its own shortest text as a float of 32 bits.
const EXACT_DIGITS: usize = 7;

fn parse<T: std::str::FromStr>(number: &[u8]) -> Option<T> {
    str::from_utf8(number).ok()?.parse().ok()
}

/// Whether `wide` is the exact value of the float of 32 bits whose shortest text is `narrow`, as far as 64 bits tell.
pub(super) fn is_widening(narrow: &[u8], wide: &[u8]) -> bool {
    parse::<f32>(narrow).is_some_and(|narrow| narrow.is_finite() && Some(f64::from(narrow)) == parse(wide))
}

/// If a number is the exact value of a float of 32 bits, to the digits that a spreadsheet shows, returns the shortest
/// text of that float. A number and its widening thus get one fingerprint.
pub(super) fn narrowed(number: &[u8]) -> Option<String> {
    if number.len() <= EXACT_DIGITS && !number.iter().any(u8::is_ascii_alphabetic) {
        return None;
    }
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
    (is_near && shown(format!("{:e}", f64::from(narrow)).as_bytes()) == shown(number))
        .then(|| format!("{narrow:e}"))
}
