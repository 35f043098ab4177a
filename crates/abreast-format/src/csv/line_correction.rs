//! Keeps line numbers right in CSV that has been made from a dump.
//!
//! A dump writes a line feed in a value as `\n`, so the row takes fewer lines there than it does as CSV. A correction
//! follows such a row, on a line of its own, and says how many fewer. It starts with a byte that no text has.

const START: &[u8] = b"\xFFescaped lines ";

pub(crate) fn write_line_correction(out: &mut Vec<u8>, escaped_lines: u32) {
    out.extend_from_slice(START);
    out.extend_from_slice(itoa::Buffer::new().format(escaped_lines).as_bytes());
    out.push(b'\n');
}

/// Returns the number of lines and the length of the correction at the start of `bytes`, if there is one. The row
/// before it has `inner_lines` line feeds.
pub(crate) fn read_line_correction(bytes: &[u8], inner_lines: u32) -> Option<(u32, usize)> {
    let rest = bytes.strip_prefix(START)?;
    let digits = &rest[..memchr::memchr(b'\n', rest)?];
    let escaped_lines = str::from_utf8(digits).ok()?.parse().ok().filter(|&lines| lines <= inner_lines)?;
    Some((escaped_lines, START.len() + digits.len() + 1))
}
