//! Reads and writes JSON strings and numbers.

use super::parser::unescaped_length;
use super::{MAX_DEPTH, is_container, is_white_space};
use crate::text::append_bytes;

/// How many levels of nesting an [embedded](write_embedded) value leaves for the record and the arrays around it.
const OUTER_LEVELS: usize = 8;

/// Unescapes the contents of a valid string. An unpaired surrogate is encoded as if it were a character, as
/// in WTF-8, so that different strings stay different.
pub(crate) fn unescape(mut raw: &[u8]) -> Vec<u8> {
    let code_unit = |escape: &[u8]| {
        let hex = escape.strip_prefix(b"\\u")?.get(..4)?;
        u32::from_str_radix(str::from_utf8(hex).ok()?, 16).ok()
    };
    let mut text = Vec::with_capacity(raw.len());
    while let Some(backslash) = memchr::memchr(b'\\', raw) {
        text.extend_from_slice(&raw[..backslash]);
        raw = &raw[backslash..];
        let Some(mut code) = code_unit(raw) else {
            text.push(match raw[1] {
                b'b' => 0x08,
                b'f' => 0x0C,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                other => other,
            });
            raw = &raw[2..];
            continue;
        };
        raw = &raw[6..];
        if let (0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) = (code, code_unit(raw)) {
            code = 0x1_0000 + ((code - 0xD800) << 10) + (low - 0xDC00);
            raw = &raw[6..];
        }
        match char::from_u32(code) {
            Some(character) => text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
            None => text.extend([0xED, 0x80 | (code >> 6 & 0x3F) as u8, 0x80 | (code & 0x3F) as u8]),
        }
    }
    text.extend_from_slice(raw);
    text
}

/// Appends `text` as a JSON string.
pub fn write_string(out: &mut Vec<u8>, text: &str) {
    write_string_bytes(out, text.as_bytes());
}

/// Appends bytes that are known to be UTF-8 as a JSON string.
#[inline]
pub(crate) fn write_string_bytes(out: &mut Vec<u8>, text: &[u8]) {
    write_escaped::<false>(out, text);
}

/// As [`write_string_bytes`], but a backspace and a form feed are written as `\b` and `\f`.
#[inline]
pub(crate) fn write_string_as_arrow_does(out: &mut Vec<u8>, text: &[u8]) {
    write_escaped::<true>(out, text);
}

#[inline]
fn write_escaped<const USES_ALL_SHORT_ESCAPES: bool>(out: &mut Vec<u8>, mut text: &[u8]) {
    out.push(b'"');
    loop {
        // A text that is shorter than a vector would have to be padded for the search.
        let is_short_and_plain =
            text.len() < 16 && text.iter().all(|&byte| byte >= b' ' && byte != b'"' && byte != b'\\');
        let (plain, rest) =
            text.split_at(if is_short_and_plain { text.len() } else { unescaped_length(text) });
        append_bytes(out, plain);
        let [special, rest @ ..] = rest else { break };
        match special {
            b'"' | b'\\' => out.extend([b'\\', *special]),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            0x08 if USES_ALL_SHORT_ESCAPES => out.extend(b"\\b"),
            0x0C if USES_ALL_SHORT_ESCAPES => out.extend(b"\\f"),
            control => out.extend(format!("\\u{control:04x}").bytes()),
        }
        text = rest;
    }
    out.push(b'"');
}

/// Appends a valid value on one line. The value is copied unchanged unless it spans lines, in which case its
/// white space is removed.
#[inline]
pub(crate) fn write_compact(out: &mut Vec<u8>, value: &[u8]) {
    if memchr::memchr2(b'\n', b'\r', value).is_none() {
        return out.extend_from_slice(value);
    }
    let mut in_string = false;
    let mut is_escaped = false;
    out.extend(value.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        in_string || !is_white_space(byte)
    }));
}

/// Writes the name of the next member of the unfinished object in `out`.
pub(crate) fn write_name(out: &mut Vec<u8>, name: &[u8]) {
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
    write_string_bytes(out, name);
    out.push(b':');
}

/// Appends the text of a column of JSON, which must be UTF-8. An object or an array is written as itself, and so
/// compares member by member. Any other value becomes a string of its text, as it is in a copy of the column.
pub fn write_embedded(out: &mut Vec<u8>, json: &[u8]) {
    let trimmed = json.trim_ascii();
    let has_room = || {
        let brackets = memchr::memchr2_iter(b'{', b'[', trimmed).count();
        let nested = || [&[b'['; OUTER_LEVELS][..], trimmed, &[b']'; OUTER_LEVELS]].concat();
        brackets + OUTER_LEVELS <= MAX_DEPTH || is_container(&nested())
    };
    if matches!(trimmed, [b'{' | b'[', ..]) && is_container(trimmed) && has_room() {
        write_compact(out, trimmed);
    } else {
        write_string_bytes(out, json);
    }
}

/// Appends nanoseconds as an exact decimal number of seconds.
#[inline]
pub(crate) fn write_seconds(out: &mut Vec<u8>, nanos: i128) {
    const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
    if nanos < 0 {
        out.push(b'-');
    }
    let nanos = nanos.unsigned_abs() as u64;
    let (seconds, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
    // Each part is appended at its full length and then truncated, because a branch on the length would often
    // be mispredicted.
    if seconds < 100_000_000 {
        let digits = eight_digits(seconds);
        let leading_zeros = (digits | 1 << 56).trailing_zeros() / 8;
        out.extend_from_slice(&((digits | ZEROS) >> (8 * leading_zeros)).to_le_bytes());
        out.truncate(out.len() - leading_zeros as usize);
    } else {
        out.extend_from_slice(itoa::Buffer::new().format(seconds).as_bytes());
    }
    let digits = u128::from(eight_digits(fraction / 10)) << 8 | u128::from(fraction % 10) << 72;
    out.extend_from_slice(&(digits | u128::from_le_bytes(*b".000000000000000")).to_le_bytes());
    out.truncate(out.len() - digits.leading_zeros() as usize / 8);
}

/// Returns the eight decimal digits of a number, one in each byte, with the most significant in the lowest
/// byte.
///
/// The number is split into groups of four digits, then two, then one. Multiplications and shifts divide all
/// the groups at once.
#[inline(always)]
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let high = ((fours * 10_486) >> 20) & 0x7F_0000_007F;
    let twos = high | (fours - high * 100) << 16;
    let high = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    high | (twos - high * 10) << 8
}

#[cfg(test)]
mod tests {
    #[test]
    fn seconds_agree_with_plain_formatting() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let unit = 10_u64.pow(rng.u32(..12));
            let nanos = (rng.u64(..) >> rng.u32(..64)) / unit * unit;
            let expected = format!("{}.{:09}", nanos / 1_000_000_000, nanos % 1_000_000_000);
            let mut out = Vec::new();
            super::write_seconds(&mut out, nanos.into());
            assert_eq!(out, expected.trim_end_matches('0').trim_end_matches('.').as_bytes());
        }
    }

    #[test]
    fn seconds_are_exact() {
        for (nanos, expected) in [
            (0, "0"),
            (12_500_000_000, "12.5"),
            (-1, "-0.000000001"),
            (5_400_000_000_000, "5400"),
            (10_010_000_000, "10.01"),
            (i128::from(u64::MAX), "18446744073.709551615"),
        ] {
            let mut out = Vec::new();
            super::write_seconds(&mut out, nanos);
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
