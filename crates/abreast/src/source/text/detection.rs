//! Reads the start of a partition until that shows how it is written.

use std::sync::Arc;

use abreast_format::detect::{self, BOM, Detected, Hints, InputFormat, Sample};
use abreast_format::{Layout, Types};

use super::blocks::too_long;
use super::stream::Stream;
use crate::base::error::Result;
use crate::source::format::{Container, PartitionFormat};
use crate::source::partition::Partition;

/// How much is read at a time.
const SAMPLE_BYTES: usize = 16 << 10;

/// `None` if a followed file has too little as yet.
pub(crate) fn detect(
    partition: &Partition,
    stream: &mut Stream,
    container: Option<Container>,
    mut notes: Vec<String>,
) -> Result<Option<PartitionFormat>> {
    let input = &partition.input.request.input;
    let (format, delimiter, types) = match &container {
        None => {
            // Files named .jsonl often hold one array, so only the flag rules that out.
            let any_json = |format| if format == InputFormat::JsonLines { InputFormat::Json } else { format };
            (
                input.format.or_else(|| partition.format_by_extension().map(any_json)),
                input.delimiter,
                Types::None,
            )
        }
        Some(Container::Workbook) => (Some(InputFormat::Csv), Some(b','), Types::Unquoted),
        Some(Container::Parquet(columns)) => {
            let times = columns.iter().filter(|(_, column)| column.is_time()).map(|(name, _)| name.clone());
            (Some(InputFormat::JsonLines), None, Types::Times(times.collect()))
        }
    };
    let hints = Hints {
        format,
        delimiter,
        no_header: input.no_header,
        fields: partition.input.request.fields.clone(),
    };
    let longest = input.max_record_size.as_usize().max(4 << 20);
    loop {
        stream.fill(stream.buffer.len().max(SAMPLE_BYTES)).map_err(|error| partition.error(None, error))?;
        if stream.is_starved {
            return Ok(None);
        }
        let sample = Sample { is_whole: stream.has_ended, is_pipe: stream.is_live() };
        if (!sample.is_whole && BOM.starts_with(&stream.buffer))
            || (container.is_none() && !stream.detect_endings())
        {
            continue;
        }
        if format == Some(InputFormat::Csv) || !matches!(stream.buffer.trim_ascii_start(), [b'{' | b'[', ..])
        {
            stream.repair();
        }
        let text = stream.buffer.strip_prefix(BOM).unwrap_or(&stream.buffer);
        match detect::detect(text, sample, &hints).map_err(|invalid| partition.error(None, invalid))? {
            Some(Detected { syntax, skip, notes: of_syntax }) => {
                let (skip, has_cr_endings) = (stream.buffer.len() - text.len() + skip, stream.has_cr_endings);
                notes.extend(has_cr_endings.then(|| "carriage returns as line ends".to_owned()));
                notes.extend(of_syntax);
                notes.extend(
                    partition
                        .fields_in_path()
                        .map(|name| format!("no field from the directories named '{name}=…'")),
                );
                let layout =
                    Arc::new(Layout { syntax, times: partition.input.request.time_style.clone(), types });
                return Ok(Some(PartitionFormat {
                    layout,
                    notes,
                    first_time: None,
                    container,
                    has_cr_endings,
                    header_bytes: skip,
                }));
            }
            None if stream.buffer.len() > longest => return Err(too_long(partition, 1, None)),
            None => {}
        }
    }
}
