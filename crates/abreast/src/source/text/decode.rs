//! Turns a partition's bytes into text. Compression, Parquet, xlsx and UTF-16 are each recognised by their first bytes.

use std::io::{self, Cursor, Read};

use abreast_format::detect::InputFormat;

use super::compression::{Compression, is_unsupported_compression};
use super::container::{RandomAccess, decode_parquet, decode_workbook};
use super::encoding::Encoding;
use crate::source::format::Container;
use crate::source::partition::Partition;

pub(crate) type Bytes = Box<dyn Read + Send>;

pub(super) struct Decoded {
    pub text: Bytes,
    pub container: Option<Container>,
    /// Whether the text is known to be UTF-8, so that any other byte in it is a fault.
    pub is_utf8: bool,
    /// Whether the text is the stored bytes themselves.
    pub is_verbatim: bool,
    pub notes: Vec<String>,
}

/// Returns the first bytes, and a stream that still begins with them. It takes as few as it can, since a live input
/// may have only one short record to give.
pub(super) fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut start = Vec::new();
    bytes.by_ref().take(4).read_to_end(&mut start)?;
    // Text may begin with these letters too, so it takes two more bytes to tell.
    if start == b"PAR1" || start.starts_with(b"BZh") {
        bytes.by_ref().take(2).read_to_end(&mut start)?;
    }
    Ok((start.clone(), Box::new(Cursor::new(start).chain(bytes))))
}

pub(super) fn decode(
    partition: &Partition,
    bytes: Bytes,
    random_access: Option<RandomAccess>,
) -> io::Result<Decoded> {
    let (start, bytes) = peek(bytes)?;
    let Some(compression) = Compression::by_first_bytes(&start) else {
        return decode_uncompressed(partition, &start, bytes, random_access);
    };
    let (start, bytes) = peek(compression.decompress(bytes)?)?;
    let decoded = decode_uncompressed(partition, &start, bytes, None)?;
    Ok(Decoded { is_verbatim: false, ..decoded })
}

fn decode_uncompressed(
    partition: &Partition,
    start: &[u8],
    bytes: Bytes,
    random_access: Option<RandomAccess>,
) -> io::Result<Decoded> {
    if is_unsupported_compression(start) {
        return Err(io::Error::other(
            "only gzip and zstd are undone, and only once; decompress it into a pipe or a file",
        ));
    }
    let input = &partition.input.request.input;
    let format = match (input.format, start) {
        (None, [b'P', b'A', b'R', b'1', 0x15, ..]) => Some(InputFormat::Parquet),
        (None, b"PK\x03\x04") => Some(InputFormat::Xlsx),
        (None, [0xD0, 0xCF, 0x11, 0xE0]) => {
            return Err(io::Error::other("it is an old or encrypted Excel file; save it as xlsx or CSV"));
        }
        (stated, _) => stated.or_else(|| partition.format_by_extension()),
    };
    match format {
        Some(InputFormat::Parquet) => decode_parquet(partition, bytes, random_access),
        Some(InputFormat::Xlsx) => decode_workbook(partition, bytes, random_access),
        _ => decode_text(input.encoding, start, bytes),
    }
}

fn decode_text(stated: Option<Encoding>, start: &[u8], bytes: Bytes) -> io::Result<Decoded> {
    let detected = if stated.is_none() { Encoding::by_first_bytes(start)? } else { None };
    let notes = detected.iter().map(|encoding| format!("{encoding} text")).collect();
    let encoding = detected.or(stated);
    let (text, is_verbatim) = match encoding.filter(|&encoding| encoding != Encoding::UTF_8) {
        None => (bytes, true),
        Some(encoding) => (encoding.decode(bytes), false),
    };
    Ok(Decoded { text, container: None, is_utf8: encoding.is_some(), is_verbatim, notes })
}
