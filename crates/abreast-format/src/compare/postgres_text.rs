//! How PostgreSQL writes booleans, bytes and arrays as text, where other sources write them in other ways.

use crate::json::write_string_bytes;
use crate::postgres::MAX_DIMENSIONS;

/// Whether `dumped` is PostgreSQL's text for the boolean or the hexadecimal bytes in `other`.
pub(super) fn is_same_scalar(dumped: &[u8], other: &[u8]) -> bool {
    match dumped {
        b"t" => other.eq_ignore_ascii_case(b"true"),
        b"f" => other.eq_ignore_ascii_case(b"false"),
        _ => dumped.strip_prefix(b"\\x") == Some(other),
    }
}

/// Converts an array such as `{1,NULL,"a b"}` to JSON whose elements are strings and nulls.
pub(super) fn array_as_json(mut text: &[u8]) -> Option<Vec<u8>> {
    // An array that does not start at 1 has its bounds in front, as in `[0:1]={1,2}`. No other format keeps those.
    if text.starts_with(b"[") {
        let bounds = text.iter().take_while(|byte| b"[]:-0123456789".contains(byte)).count();
        text = text[bounds..].strip_prefix(b"=")?;
    }
    let mut json = Vec::with_capacity(2 * text.len());
    convert_array(&mut text, &mut json, MAX_DIMENSIONS)?;
    text.is_empty().then_some(json)
}

fn convert_array(text: &mut &[u8], json: &mut Vec<u8>, dimensions_left: usize) -> Option<()> {
    *text = text.strip_prefix(b"{").filter(|_| dimensions_left > 0)?;
    json.push(b'[');
    let mut has_more = !text.starts_with(b"}");
    while has_more {
        match text.first()? {
            b'{' => convert_array(text, json, dimensions_left - 1)?,
            b'"' => write_string_bytes(json, &quoted_element(text)?),
            _ => {
                let length = text.iter().position(|byte| b",{}\" ".contains(byte)).filter(|&end| end > 0)?;
                match text.split_off(..length)? {
                    b"NULL" => json.extend_from_slice(b"null"),
                    element => write_string_bytes(json, element),
                }
            }
        }
        has_more = text.starts_with(b",");
        if has_more {
            json.push(*text.split_off_first()?);
        }
    }
    *text = text.strip_prefix(b"}")?;
    json.push(b']');
    Some(())
}

fn quoted_element(text: &mut &[u8]) -> Option<Vec<u8>> {
    let mut element = Vec::new();
    text.split_off_first();
    loop {
        match *text.split_off_first()? {
            b'"' => return Some(element),
            b'\\' => element.push(*text.split_off_first()?),
            byte => element.push(byte),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_become_json_and_other_texts_do_not() {
        let convert =
            |text: &str| array_as_json(text.as_bytes()).map(|json| String::from_utf8(json).unwrap());
        assert_eq!(convert("{}").unwrap(), "[]");
        assert_eq!(convert(r#"{1,NULL,"NULL","a \"b\\",""}"#).unwrap(), r#"["1",null,"NULL","a \"b\\",""]"#);
        assert_eq!(convert("{{1,2},{3,4}}").unwrap(), r#"[["1","2"],["3","4"]]"#);
        for text in ["", "{", "{1,}", "{1}x", r#"{"a":1}"#, r#"{"a}"#, "{{{{{{{1}}}}}}}"] {
            assert_eq!(convert(text), None, "{text}");
        }
    }
}
