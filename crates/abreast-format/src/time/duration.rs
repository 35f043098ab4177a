//! Reads and writes lengths of time, such as PostgreSQL's intervals, and times of day.

use std::io::Write;

const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;
/// PostgreSQL and DuckDB compare intervals with this month, and with a year of twelve of them.
const MONTH: i128 = 30 * DAY;

/// Returns the nanoseconds that a text stands for, in any of these forms:
///
/// | Form | Example |
/// | --- | --- |
/// | ISO 8601, with a sign on the whole or on each part | `P1Y2M3DT4H5M6.5S`, `-PT90S`, `P1DT-1H` |
/// | PostgreSQL's, DuckDB's and Arrow's | `1 year 2 mons -3 days +04:05:06.5`, `3 days 4 hours 6.500 secs` |
/// | A time of day | `12:00:00.500` |
pub(crate) fn duration_nanos(text: &[u8]) -> Option<i128> {
    let text = str::from_utf8(text).ok()?;
    match (text.strip_prefix('P'), text.strip_prefix("-P")) {
        (Some(parts), _) => iso_parts(parts),
        (_, Some(parts)) => iso_parts(parts).map(|nanos| -nanos),
        _ => spelled_parts(text),
    }
}

fn iso_parts(text: &str) -> Option<i128> {
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    let date_units = [('Y', 12 * MONTH), ('M', MONTH), ('W', 7 * DAY), ('D', DAY)];
    let time_units = [('H', HOUR), ('M', MINUTE), ('S', SECOND)];
    let mut sum = None;
    for (mut rest, units) in [(date, &date_units[..]), (time, &time_units[..])] {
        for &(letter, unit) in units {
            if let Some((count, later)) = rest.split_once(letter) {
                *sum.get_or_insert(0) += times(count, unit)?;
                rest = later;
            }
        }
        if !rest.is_empty() {
            return None;
        }
    }
    sum
}

fn spelled_parts(text: &str) -> Option<i128> {
    let mut words = text.split(' ');
    let mut sum = 0_i128;
    while let Some(word) = words.next() {
        let part =
            if word.contains(':') { clock_time(word)? } else { times(word, unit_named(words.next()?)?)? };
        sum = sum.checked_add(part)?;
    }
    Some(sum)
}

fn unit_named(word: &str) -> Option<i128> {
    Some(match word.strip_suffix('s').unwrap_or(word) {
        "year" => 12 * MONTH,
        "mon" | "month" => MONTH,
        "day" => DAY,
        "hour" => HOUR,
        "min" | "minute" => MINUTE,
        "sec" | "second" => SECOND,
        _ => return None,
    })
}

/// Reads `H:MM:SS`, which may have a sign and a fraction.
fn clock_time(text: &str) -> Option<i128> {
    let (sign, unsigned) = split_sign(text);
    let (hours, rest) = unsigned.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':')?;
    let nanos =
        unsigned_times(hours, HOUR)? + unsigned_times(minutes, MINUTE)? + unsigned_times(seconds, SECOND)?;
    Some(sign * nanos)
}

fn split_sign(text: &str) -> (i128, &str) {
    match text.strip_prefix('-') {
        Some(unsigned) => (-1, unsigned),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn times(count: &str, unit: i128) -> Option<i128> {
    let (sign, unsigned) = split_sign(count);
    Some(sign * unsigned_times(unsigned, unit)?)
}

/// Multiplies a unit by a number with up to 18 digits before its point and 9 after it.
fn unsigned_times(count: &str, unit: i128) -> Option<i128> {
    let (whole, fraction) = count.split_once('.').unwrap_or((count, "0"));
    let digits = |digits: &str, most: usize| {
        let is_number = digits.len() <= most && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse::<i128>().ok().filter(|_| is_number)
    };
    Some(digits(whole, 18)? * unit + digits(fraction, 9)? * unit / 10_i128.pow(fraction.len() as u32))
}

/// Appends an interval in ISO 8601, as PostgreSQL does. Each part has its own sign, as in `P1Y2M-3DT4H5M6.5S`.
pub fn write_interval(out: &mut Vec<u8>, months: i32, days: i32, nanos: i128) {
    fn write_part(out: &mut Vec<u8>, count: i128, letter: char) {
        if count != 0 {
            write!(out, "{count}{letter}").expect("writing to a `Vec` cannot fail");
        }
    }
    out.push(b'P');
    write_part(out, (months / 12).into(), 'Y');
    write_part(out, (months % 12).into(), 'M');
    write_part(out, days.into(), 'D');
    let is_zero = (months, days, nanos) == (0, 0, 0);
    if nanos != 0 || is_zero {
        out.push(b'T');
    }
    write_part(out, nanos / HOUR, 'H');
    write_part(out, nanos % HOUR / MINUTE, 'M');
    if nanos % MINUTE != 0 || is_zero {
        crate::json::write_seconds(out, nanos % MINUTE);
        out.push(b'S');
    }
}

/// Appends the time that is this long after midnight, with 0, 3, 6 or 9 places as Arrow writes it.
pub fn write_time_of_day(out: &mut Vec<u8>, nanos: u64) {
    let (seconds, fraction) = (nanos / SECOND as u64, nanos % SECOND as u64);
    let (hours, minutes, seconds) = (seconds / 3_600, seconds / 60 % 60, seconds % 60);
    write!(out, "{hours:02}:{minutes:02}:{seconds:02}.{fraction:09}")
        .expect("writing to a `Vec` cannot fail");
    for _ in 0..3 {
        out.truncate(out.strip_suffix(b"000").unwrap_or(out).len());
    }
    out.truncate(out.strip_suffix(b".").unwrap_or(out).len());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_interval_has_the_same_length() {
        let expected = 14 * MONTH + 3 * DAY + 4 * HOUR + 5 * MINUTE + 13 * SECOND / 2;
        for text in [
            "P1Y2M3DT4H5M6.5S",
            "P14M4DT-19H-54M-53.5S",
            "PT36561906.5S",
            "1 year 2 mons 3 days 04:05:06.5",
            "1 year 2 months 4 days -19:54:53.5",
            "14 mons 3 days 4 hours 5 mins 6.500 secs",
        ] {
            assert_eq!(duration_nanos(text.as_bytes()), Some(expected), "{text}");
        }
        assert_eq!(duration_nanos(b"-PT90S"), Some(-90 * SECOND));
        for text in ["", "P", "PT", "5", "P5", "1 fortnight", "12:30", "P1S", "1:-2:3", "P1.D", "1 day "] {
            assert_eq!(duration_nanos(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn what_is_written_reads_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let [months, days] = [(); 2].map(|()| rng.i32(..) >> rng.u32(..32));
            let nanos = i128::from(rng.i64(..) >> rng.u32(..64)) * 10_i128.pow(rng.u32(..4));
            let mut text = Vec::new();
            write_interval(&mut text, months, days, nanos);
            assert_eq!(
                duration_nanos(&text),
                Some(i128::from(months) * MONTH + i128::from(days) * DAY + nanos)
            );
            let since_midnight = rng.u64(..86_400_000) * 10_u64.pow(rng.u32(..7));
            text.clear();
            write_time_of_day(&mut text, since_midnight);
            assert_eq!(duration_nanos(&text), Some(since_midnight.into()));
        }
    }
}
