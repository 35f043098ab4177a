//! Reads and writes JSON strings and numbers.

use super::is_white_space;
use super::parser::plain_length;

/// The text of a valid string's contents. Half a surrogate pair is encoded as if it were a character,
/// so that different strings stay different.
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
pub(crate) fn write_string(out: &mut Vec<u8>, text: &str) {
    write_string_bytes(out, text.as_bytes());
}

/// Appends bytes that are known to be UTF-8 as a JSON string.
#[inline]
pub(crate) fn write_string_bytes(out: &mut Vec<u8>, mut text: &[u8]) {
    out.push(b'"');
    loop {
        let (plain, rest) = text.split_at(plain_length(text));
        out.extend_from_slice(plain);
        let [special, rest @ ..] = rest else { break };
        match special {
            b'"' | b'\\' => out.extend([b'\\', *special]),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            control => out.extend(format!("\\u{control:04x}").bytes()),
        }
        text = rest;
    }
    out.push(b'"');
}

/// Appends a valid value as it is if it fits one line, and without its white space if not.
#[inline]
pub(crate) fn write_compact(out: &mut Vec<u8>, value: &[u8]) {
    if memchr::memchr2(b'\n', b'\r', value).is_none() {
        return out.extend_from_slice(value);
    }
    let (mut in_string, mut is_escaped) = (false, false);
    out.extend(value.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        in_string || !is_white_space(byte)
    }));
}

/// Appends nanoseconds as an exact decimal number of seconds.
#[inline]
pub(crate) fn write_seconds(out: &mut Vec<u8>, nanos: i128) {
    if nanos < 0 {
        out.push(b'-');
    }
    let nanos = nanos.unsigned_abs() as u64;
    out.extend_from_slice(itoa::Buffer::new().format(nanos / 1_000_000_000).as_bytes());
    let fraction = (nanos % 1_000_000_000) as u32;
    if fraction != 0 {
        // The leading 1 keeps the zeros after the point, and then becomes the point.
        let point = out.len();
        out.extend_from_slice(itoa::Buffer::new().format(1_000_000_000 + fraction).as_bytes());
        out[point] = b'.';
        while out.last() == Some(&b'0') {
            out.pop();
        }
    }
}

#[cfg(test)]
mod tests {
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
