//! Makes valid JSON of the bare `NaN` and `Infinity` that Python writes.

use memchr::memmem;

/// Each bare word, and the string that stands for it. Those strings are what a float of Parquet is written as.
const REPLACEMENTS: [(&str, &str); 3] =
    [("NaN", "\"NaN\""), ("Infinity", "\"inf\""), ("-Infinity", "\"-inf\"")];

/// Returns the JSON with strings in place of these words, or `None` if it has none of them outside strings.
/// `is_by_lines` says that each line is a record, so that what a broken line leaves open does not affect the next.
pub(crate) fn quote_non_finite(json: &[u8], is_by_lines: bool) -> Option<Vec<u8>> {
    memmem::find(json, b"NaN").or_else(|| memmem::find(json, b"Infinity"))?;
    let mut quoted = Vec::new();
    let mut copied = 0;
    let mut is_in_string = false;
    let mut record_start = 0;
    let mut position = 0;
    while let Some(&byte) = json.get(position) {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\n' => {
                // A string cannot span lines.
                is_in_string = false;
                if is_by_lines {
                    record_start = position;
                }
            }
            b'\\' if is_in_string && json.get(position + 1) != Some(&b'\n') => position += 1,
            b'N' | b'I' | b'-' if !is_in_string && starts_value(&json[record_start..position]) => {
                let found =
                    REPLACEMENTS.iter().find(|(word, _)| json[position..].starts_with(word.as_bytes()));
                if let Some((word, replacement)) = found {
                    quoted.extend_from_slice(&json[copied..position]);
                    quoted.extend_from_slice(replacement.as_bytes());
                    copied = position + word.len();
                    position = copied - 1;
                }
            }
            _ => {}
        }
        position += 1;
    }
    quoted.extend_from_slice(json.get(copied..).filter(|_| copied > 0)?);
    Some(quoted)
}

/// Whether a value inside an object or an array may follow this JSON.
fn starts_value(before: &[u8]) -> bool {
    matches!(before.trim_ascii_end().last(), Some(b':' | b',' | b'['))
}
