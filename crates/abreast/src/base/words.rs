//! Pieces of messages.

use std::cmp::Reverse;

use abreast_core::Span;
use abreast_format::excerpt;

/// `1 record`, or `12,000 records`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// A number with commas between its thousands.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        ..1_000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1_000), number % 1_000),
    }
}

/// A line that lists the keys with the most records, or nothing if there are none.
pub(crate) fn heaviest_keys<K>(
    keys: impl Iterator<Item = (K, usize)>,
    name: impl Fn(&K) -> String,
) -> String {
    const LISTED: usize = 5;
    let mut heaviest: Vec<(K, usize)> = Vec::new();
    for key in keys.filter(|&(_, records)| records > 0) {
        heaviest.push(key);
        heaviest.sort_by_key(|&(_, records)| Reverse(records));
        heaviest.truncate(LISTED);
    }
    let describe = |(key, records): &(K, usize)| {
        format!("'{}' ({})", excerpt(name(key).as_bytes()), grouped(*records as u64))
    };
    match heaviest.first() {
        None => String::new(),
        Some((_, 1)) => {
            format!("\n  The heaviest keys have one record each, such as {}.", describe(&heaviest[0]))
        }
        Some(_) => format!(
            "\n  The heaviest keys: {}.",
            heaviest.iter().map(describe).collect::<Vec<_>>().join(", ")
        ),
    }
}

/// A span to three digits or so, where more would only be noise.
pub(crate) fn roughly(span: Span) -> Span {
    const SECOND: i64 = 1_000_000_000;
    let step = match span.as_nanos().abs() {
        size if size >= 86_400 * SECOND => 3_600 * SECOND,
        size if size >= 3_600 * SECOND => 60 * SECOND,
        size if size >= 60 * SECOND => SECOND,
        size => 10_i64.pow(size.max(1).ilog10().saturating_sub(2)),
    };
    Span::from_nanos(span.as_nanos().saturating_add(span.as_nanos().signum() * step / 2) / step * step)
}

/// A share from 0 to 1 as a percentage, with the digits that it takes to tell it from all and from none.
pub(crate) fn percent(share: f64) -> String {
    let from_end = (100.0 * share.min(1.0 - share)).max(f64::MIN_POSITIVE);
    let digits = if share <= 0.0 || share >= 1.0 {
        0
    } else {
        (2.0 - from_end.log10().ceil()).clamp(1.0, 7.0) as usize
    };
    let number = format!("{:.digits$}", 100.0 * share);
    format!("{}%", if digits > 0 { number.trim_end_matches('0').trim_end_matches('.') } else { &number })
}

/// Control characters, and those that reorder or break the text around them.
fn is_unsafe(character: char) -> bool {
    let is_layout = matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    (character.is_control() && character != '\n') || is_layout
}

/// The text with the characters that could restyle a terminal, or reorder what is around them, written as
/// JSON would escape them. Errors, warnings and the like may quote the data, so pass them through this.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match is_unsafe(character) {
            true => safe += &format!("\\u{:04x}", u32::from(character)),
            false => safe.push(character),
        }
    }
    safe
}

/// Up to `most` characters of a text, on one line.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    let end = text.char_indices().nth(most).map_or(text.len(), |(at, _)| at);
    text[..end].replace('\n', "\\n") + if end < text.len() { "…" } else { "" }
}

/// Two texts, [`shortened`] so that the first place in which they differ still shows.
pub(crate) fn at_difference(texts: [Option<&str>; 2], most: usize) -> [Option<String>; 2] {
    let [one, other] = texts.map(|text| text.unwrap_or_default().chars());
    let common = one.zip(other).take_while(|(one, other)| one == other).count();
    let from_there = |text: &str| "…".chars().chain(text.chars().skip(common - most / 4)).collect::<String>();
    texts.map(|text| {
        Some(if common + 1 < most { shortened(text?, most) } else { shortened(&from_there(text?), most) })
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Align {
    Left,
    Right,
}

/// The rows as indented lines, with their cells in columns.
pub(crate) fn table<const N: usize>(rows: &[[String; N]], aligns: [Align; N]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cell = |column: usize| match (&row[column], widths[column], aligns[column]) {
            (text, width, Align::Left) => format!("  {text:<width$}"),
            (text, width, Align::Right) => format!("  {text:>width$}"),
        };
        (0..N).map(cell).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_share_is_never_rounded_to_all_or_none() {
        let shares = [0.0, 0.000_012, 0.5, 0.904_4, 0.999, 0.999_956_1, 1.0].map(super::percent);
        assert_eq!(shares, ["0%", "0.0012%", "50%", "90.4%", "99.9%", "99.9956%", "100%"]);
    }
}
