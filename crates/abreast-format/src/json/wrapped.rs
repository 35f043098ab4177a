//! Takes the records out of an array that is inside a JSON document, such as `{"result":{"items":[…]}}`.
//!
//! The document is scanned as a stream, and only its brackets, strings and names are tracked. What comes out is one
//! top-level array with every line feed of the input, so each record stays on its line. The records are validated
//! later, as any others are.

use super::{MAX_DEPTH, Parser, find, is_white_space, unescape, value_end};
use crate::cell::CellForm;
use crate::detect::BOM;
use crate::rewrite::quote_non_finite;
use crate::text::excerpt;

/// How much of an array's start is searched for the job's fields.
const SAMPLE_BYTES: usize = 256 << 10;

/// How much of a document is seen before an array is taken to have the records. A later rival is then an error.
const ENOUGH_BYTES: usize = 1 << 20;

/// Longer names are cut to this length.
const MAX_NAME_BYTES: usize = 1 << 10;

/// How many paths of arrays are remembered for messages.
const MAX_LISTED_ARRAYS: usize = 10;

/// Scans one or more documents.
#[derive(Debug, Default)]
pub struct ArrayExtractor {
    /// The path of the array that has the records, unless that is still being looked for.
    path: Option<String>,
    /// If there are any, each array at another path is searched for these fields.
    fields: Vec<String>,
    /// The name of the current member in each open object, outermost first. Objects in arrays do not count.
    names: Vec<String>,
    /// The latest string outside arrays, which is a name if a colon follows.
    string: Vec<u8>,
    is_in_string: bool,
    is_escaped: bool,
    array: Option<OpenArray>,
    has_records: bool,
    /// How many documents have ended, and whether the current one has had the array.
    ended_documents: u64,
    has_seen_path: bool,
    /// The paths of the current document's first arrays.
    arrays: Vec<String>,
    /// The paths of the arrays that have all the fields.
    candidates: Vec<String>,
    /// Those of the fields that a document has outside its arrays.
    outer_fields: Vec<String>,
}

#[derive(Debug)]
struct OpenArray {
    path: String,
    has_the_records: bool,
    /// How many brackets are open inside it.
    depth: usize,
    is_empty: bool,
    /// Its start, if it is to be searched for the fields.
    sample: Option<Vec<u8>>,
}

impl ArrayExtractor {
    /// Extracts the array at a dotted path. If `fields` has any, it is an error if another array has them all.
    pub fn new(path: &str, fields: &[String]) -> Self {
        ArrayExtractor { path: Some(path.to_owned()), fields: fields.to_vec(), ..ArrayExtractor::default() }
    }

    /// Scans the next bytes, and appends what they add to the top-level array.
    pub fn push(&mut self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.array.is_some() {
                bytes = &bytes[self.scan_array(bytes, out)..];
            } else {
                self.scan_outer_byte(byte, out)?;
                bytes = rest;
            }
        }
        match (&self.path, self.candidates.first()) {
            (Some(path), Some(rival)) => Err(several_arrays(&[path.clone(), rival.clone()])),
            _ => Ok(()),
        }
    }

    /// Appends the end of the top-level array, once the input has ended.
    pub fn finish(&self, out: &mut Vec<u8>) -> Result<(), String> {
        if !self.names.is_empty() {
            return Err("the input ends inside its JSON document; it may have been cut short".to_owned());
        }
        if self.ended_documents == 0 {
            return Err(self.describe_missing_array());
        }
        out.push(b']');
        Ok(())
    }

    /// A document without the array may be an API's error in place of a page, so it must not pass for an empty one.
    fn end_document(&mut self) -> Result<(), String> {
        if self.path.is_some() && !std::mem::take(&mut self.has_seen_path) {
            return Err(self.describe_missing_array());
        }
        self.ended_documents += 1;
        self.arrays.clear();
        Ok(())
    }

    fn describe_missing_array(&self) -> String {
        let document = match self.ended_documents {
            0 => "the document".to_owned(),
            earlier => format!("document {}", earlier + 1),
        };
        let path = self.path.as_deref().unwrap_or_default();
        let arrays = if self.arrays.is_empty() { "none".to_owned() } else { quoted(&self.arrays) };
        format!("{document} has no array '{path}' to take the records from (--records). Its arrays: {arrays}")
    }

    /// Returns whether the byte is a part of a string.
    #[inline(always)]
    fn track_string(&mut self, byte: u8) -> bool {
        let was_in_string = self.is_in_string;
        self.is_in_string ^= byte == b'"' && !self.is_escaped;
        self.is_escaped = self.is_in_string && byte == b'\\' && !self.is_escaped;
        was_in_string || self.is_in_string
    }

    fn scan_outer_byte(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<(), String> {
        if byte == b'\n' {
            out.push(byte);
        }
        if self.names.is_empty() && byte != b'{' && !is_white_space(byte) && !BOM.contains(&byte) {
            return Err("something other than a JSON object follows the document".to_owned());
        }
        if !self.is_in_string && byte == b'"' {
            self.string.clear();
        }
        if self.track_string(byte) {
            self.string.extend((self.string.len() < MAX_NAME_BYTES).then_some(byte));
            return Ok(());
        }
        match byte {
            b'{' if self.names.len() == MAX_DEPTH => {
                return Err(format!("the JSON nests deeper than the limit of {MAX_DEPTH} levels"));
            }
            b'{' => self.names.push(String::new()),
            b'}' => {
                self.names.pop();
                if self.names.is_empty() {
                    self.end_document()?;
                }
            }
            b':' => self.start_member(),
            b'[' => self.open_array(out),
            _ => {}
        }
        Ok(())
    }

    fn start_member(&mut self) {
        let name = Parser::new(&self.string, 0, true).value(0).map(|name| name.range.slice(&self.string));
        self.names.pop();
        self.names.push(String::from_utf8_lossy(&unescape(name.unwrap_or_default())).into_owned());
        let path = self.names.join(".");
        if self.fields.contains(&path) && !self.outer_fields.contains(&path) {
            self.outer_fields.push(path);
        }
    }

    fn open_array(&mut self, out: &mut Vec<u8>) {
        let path = self.names.join(".");
        let has_the_records = self.path.as_ref() == Some(&path);
        if has_the_records && !std::mem::replace(&mut self.has_seen_path, true) && self.ended_documents == 0 {
            out.push(b'[');
        }
        add_path(&mut self.arrays, &path);
        let sample = (!has_the_records && !self.fields.is_empty()).then(Vec::new);
        self.array = Some(OpenArray { path, has_the_records, depth: 0, is_empty: true, sample });
    }

    /// Scans up to the end of the open array or of the bytes, and returns how many it has taken.
    fn scan_array(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> usize {
        let mut array = self.array.take().expect("the caller has checked that an array is open");
        let is_end = |&byte: &u8| match byte {
            _ if self.track_string(byte) => false,
            b'[' | b'{' => {
                array.depth += 1;
                false
            }
            b']' | b'}' if array.depth > 0 => {
                array.depth -= 1;
                false
            }
            _ => byte == b']',
        };
        let end = bytes.iter().position(is_end);
        let inside = &bytes[..end.unwrap_or(bytes.len())];
        if array.has_the_records {
            let starts_records = array.is_empty && !inside.trim_ascii().is_empty();
            // The records of several documents become one array.
            out.extend((starts_records && self.has_records).then_some(b','));
            out.extend_from_slice(inside);
            array.is_empty &= !starts_records;
            self.has_records |= starts_records;
        } else {
            out.extend(inside.iter().filter(|&&byte| byte == b'\n'));
        }
        if let Some(sample) = &mut array.sample {
            sample.extend_from_slice(&inside[..inside.len().min(SAMPLE_BYTES - sample.len())]);
        }
        let is_complete = |sample: &mut Vec<u8>| end.is_some() || sample.len() == SAMPLE_BYTES;
        if array.sample.take_if(is_complete).is_some_and(|sample| has_all_fields(&sample, &self.fields)) {
            add_path(&mut self.candidates, &array.path);
        }
        self.array = end.is_none().then_some(array);
        end.map_or(bytes.len(), |end| end + 1)
    }
}

fn add_path(paths: &mut Vec<String>, path: &str) {
    if paths.len() < MAX_LISTED_ARRAYS && paths.iter().all(|known| known != path) {
        paths.push(path.to_owned());
    }
}

fn quoted(paths: &[String]) -> String {
    Vec::from_iter(paths.iter().map(|path| format!("'{}'", excerpt(path.as_bytes())))).join(", ")
}

fn several_arrays(paths: &[String]) -> String {
    format!("several of its arrays have the named fields: {}; choose one with --records", quoted(paths))
}

/// Whether each field is in some element at the start of an array. `elements` is what follows its opening bracket.
fn has_all_fields(elements: &[u8], fields: &[String]) -> bool {
    let quoted = quote_non_finite(elements, false);
    let mut rest = quoted.as_deref().unwrap_or(elements).trim_ascii_start();
    let mut missing = Vec::from_iter(fields);
    while let Ok(Some(length)) = value_end(rest)
        && !missing.is_empty()
    {
        let mut members = Vec::new();
        if Parser::new(rest, 0, true).record(|member| members.push(member)).is_ok() {
            missing.retain(|field| find(rest, &members, field.as_bytes()).form == CellForm::Absent);
        }
        rest = rest[length..].trim_ascii_start().strip_prefix(b",").unwrap_or_default().trim_ascii_start();
    }
    missing.is_empty()
}

/// Looks in the start of a JSON text for the one array whose elements have all of `fields`, and returns its path.
///
/// Returns `None` if the text's first object is itself a record, or if more of the text is needed to tell. Fails if
/// several arrays have the fields. `is_whole` says whether the text has ended.
pub fn find_records(text: &[u8], is_whole: bool, fields: &[String]) -> Result<Option<String>, String> {
    let text = text.trim_ascii_start();
    if fields.is_empty() || !text.starts_with(b"{") {
        return Ok(None);
    }
    let first_length = value_end(text).ok().flatten();
    let (first, rest) = text.split_at(first_length.unwrap_or(text.len()));
    let mut extractor = ArrayExtractor { fields: fields.to_vec(), ..ArrayExtractor::default() };
    if extractor.push(first, &mut Vec::new()).is_err() {
        return Ok(None);
    }
    // An envelope may have an `id` of its own. If further objects follow, though, it is more likely a record.
    let is_wrapper = match extractor.outer_fields.len() {
        _ if fields.iter().all(|field| extractor.outer_fields.contains(field)) => false,
        _ if first_length.is_none() => text.len() >= ENOUGH_BYTES,
        0 => true,
        _ => is_whole && rest.trim_ascii().is_empty(),
    };
    match &extractor.candidates[..] {
        [path] if is_wrapper => Ok(Some(path.clone())),
        [_, _, ..] if is_wrapper => Err(several_arrays(&extractor.candidates)),
        _ => Ok(None),
    }
}
