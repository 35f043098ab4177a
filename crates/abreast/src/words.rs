//! Pieces of messages.

use std::cmp::Reverse;

use abreast_format::excerpt;

/// `1 record`, or `12,000 records`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// A number with commas between its thousands.
fn grouped(number: u64) -> String {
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
