//! Reads the start of a partition until that shows how it is written.

use std::sync::Arc;

use abreast_format::detect::{self, BOM, Detected, Hints, InputFormat, Sample};
use abreast_format::{Layout, Types};

use super::buffer::TextBuffer;
use super::reader::record_too_long;
use crate::base::error::Result;
use crate::source::format::{Container, PartitionFormat};
use crate::source::partition::Partition;

/// How much is read at first. Each further read doubles the sample.
const SAMPLE_BYTES: usize = 16 << 10;

/// The sample may grow to this size even if `--max-record-size` is smaller.
const MIN_SAMPLE_LIMIT: usize = 4 << 20;

/// Returns `None` if a followed file has too little text as yet. `notes` are those of decoding.
pub(super) fn detect(
    partition: &Partition,
    buffer: &mut TextBuffer,
    container: Option<Container>,
    mut notes: Vec<String>,
) -> Result<Option<PartitionFormat>> {
    let is_sheet = container == Some(Container::Workbook);
    let Some(detected) = detect_syntax(partition, buffer, &hints(partition, is_sheet), is_sheet)? else {
        return Ok(None);
    };
    if buffer.has_cr_endings {
        notes.push("carriage returns as line ends".to_owned());
    }
    notes.extend(detected.notes);
    notes.extend(partition.notes_on_path());
    let times = partition.input.request.time_style.clone();
    let bom_bytes = if buffer.bytes.starts_with(BOM) { BOM.len() } else { 0 };
    let types = if is_sheet { Types::Unquoted } else { Types::None };
    Ok(Some(PartitionFormat {
        layout: Arc::new(Layout { syntax: detected.syntax, times, types }),
        notes,
        first_time: None,
        container,
        has_cr_endings: buffer.has_cr_endings,
        header_bytes: bom_bytes + detected.skip,
    }))
}

/// What is known of the text before any of it is seen.
fn hints(partition: &Partition, is_sheet: bool) -> Hints {
    let request = &partition.input.request;
    let by_extension = match partition.format_by_extension() {
        // Files named .jsonl often hold one array, so only `--input-format` rules that out.
        Some(InputFormat::JsonLines) => Some(InputFormat::Json),
        other => other,
    };
    let (format, delimiter) = if is_sheet {
        (Some(InputFormat::Csv), Some(b','))
    } else {
        (request.input.format.or(by_extension), request.input.delimiter)
    };
    Hints { format, delimiter, no_header: request.input.no_header, fields: request.fields.clone() }
}

fn detect_syntax(
    partition: &Partition,
    buffer: &mut TextBuffer,
    hints: &Hints,
    is_sheet: bool,
) -> Result<Option<Detected>> {
    let sample_limit = partition.input.request.input.max_record_size.as_usize().max(MIN_SAMPLE_LIMIT);
    loop {
        buffer.fill(buffer.bytes.len().max(SAMPLE_BYTES)).map_err(|error| partition.error(None, error))?;
        if buffer.is_caught_up {
            return Ok(None);
        }
        let may_be_within_bom = !buffer.has_ended && BOM.starts_with(&buffer.bytes);
        if may_be_within_bom || (!is_sheet && !buffer.detect_line_endings()) {
            continue;
        }
        let looks_like_json = matches!(buffer.bytes.trim_ascii_start(), [b'{' | b'[', ..]);
        if hints.format == Some(InputFormat::Csv) || !looks_like_json {
            buffer.transcode();
        }
        let text = buffer.bytes.strip_prefix(BOM).unwrap_or(&buffer.bytes);
        let sample = Sample { is_whole: buffer.has_ended, is_pipe: buffer.is_live() };
        let detected =
            detect::detect(text, sample, hints).map_err(|invalid| partition.error(None, invalid))?;
        if detected.is_some() {
            return Ok(detected);
        }
        if buffer.bytes.len() > sample_limit {
            return Err(record_too_long(partition, 1, None));
        }
    }
}
