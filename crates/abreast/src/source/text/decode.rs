//! From a partition's bytes to text: undoes compression, converts Parquet and xlsx, and decodes UTF-16.
//! Each is told by its first bytes.

use std::fs::File;
use std::io::{self, BufWriter, Cursor, Read, Seek, SeekFrom};
use std::sync::mpsc::channel;

use abreast_format::detect::InputFormat;

use super::byte_channel::byte_channel;
use super::encoding;
use super::encoding::Encoding;
use crate::base::convert::Opener;
use crate::base::convert::ParquetLines;
use crate::base::convert::write_sheet;
use crate::source::format::Container;
use crate::source::partition::Partition;

pub(crate) type Bytes = Box<dyn Read + Send>;

/// Gives random access to a partition's stored bytes, for the formats that keep their index at the end. It is
/// handed the stream of those bytes, in case the source has to read them in order too.
pub(crate) type RandomAccess = Box<dyn FnOnce(Bytes) -> io::Result<Opener>>;

pub(crate) struct Decoded {
    pub text: Bytes,
    pub container: Option<Container>,
    /// Whether the text is known to be UTF-8, so that anything else in it is a fault.
    pub is_utf8: bool,
    /// Whether the text is the bytes as they are.
    pub is_verbatim: bool,
    pub notes: Vec<String>,
}

/// The first bytes, which stay to be read. It waits for no more than the shortest record has.
fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut start = Vec::new();
    bytes.by_ref().take(4).read_to_end(&mut start)?;
    if start == b"PAR1" || start.starts_with(b"BZh") {
        bytes.by_ref().take(2).read_to_end(&mut start)?;
    }
    Ok((start.clone(), Box::new(Cursor::new(start).chain(bytes))))
}

/// Without `random_access`, Parquet and xlsx are first copied to a temporary file.
pub(crate) fn decode(
    partition: &Partition,
    bytes: Bytes,
    random_access: Option<RandomAccess>,
) -> io::Result<Decoded> {
    let (input, mut notes) = (&partition.input.request.input, Vec::new());
    let (start, bytes) = peek(bytes)?;
    let ((start, bytes), is_compressed) = match start[..] {
        [0x1F, 0x8B, ..] => {
            (peek(Box::new(Archive("gzip", flate2::read::MultiGzDecoder::new(bytes))))?, true)
        }
        [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => {
            (peek(Box::new(Archive("zstd", zstd::Decoder::new(bytes)?)))?, true)
        }
        _ => ((start, bytes), false),
    };
    let format = match (input.format, &start[..]) {
        (None, [b'P', b'A', b'R', b'1', 0x15, ..]) => Some(InputFormat::Parquet),
        (None, b"PK\x03\x04") => Some(InputFormat::Xlsx),
        (None, [0xD0, 0xCF, 0x11, 0xE0]) => {
            return Err(io::Error::other("it is an old or encrypted Excel file; save it as xlsx or CSV"));
        }
        (
            _,
            [0xFD, b'7', b'z', b'X']
            | [b'B', b'Z', b'h', _, b'1', b'A']
            | [0x04, 0x22, 0x4D, 0x18]
            | [0x1F, 0x8B, ..],
        ) => {
            return Err(io::Error::other(
                "only gzip and zstd are undone, and only once; decompress it into a pipe or a file",
            ));
        }
        (stated, _) => stated.or_else(|| partition.format_by_extension()),
    };
    let seekable = |bytes| match random_access.filter(|_| !is_compressed) {
        Some(random_access) => random_access(bytes),
        None => copy_to_file(partition, bytes),
    };
    match format {
        Some(InputFormat::Parquet) => {
            let lines = ParquetLines::open(seekable(bytes)?)?;
            let container = Some(Container::Parquet(lines.columns().to_vec()));
            Ok(Decoded { text: Box::new(lines), container, is_utf8: true, is_verbatim: false, notes })
        }
        Some(InputFormat::Xlsx) => sheet(seekable(bytes)?()?, input.sheet.clone()),
        _ => {
            let detected =
                encoding::by_first_bytes(&start).filter(|_| input.encoding.is_none()).transpose()?;
            notes.extend(detected.map(|encoding| format!("{encoding} text")));
            let encoding = detected.or(input.encoding);
            let foreign = encoding.filter(|&encoding| encoding != Encoding::UTF_8);
            let text = match foreign {
                Some(encoding) => encoding.decode(bytes),
                None => bytes,
            };
            Ok(Decoded {
                text,
                container: None,
                is_utf8: encoding.is_some(),
                is_verbatim: !is_compressed && foreign.is_none(),
                notes,
            })
        }
    }
}

/// Says that a fault is the archive's.
struct Archive<R>(&'static str, R);

impl<R: Read> Read for Archive<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let name = self.0;
        self.1.read(buffer).map_err(|cause| {
            io::Error::new(cause.kind(), format!("the {name} archive is truncated or damaged: {cause}"))
        })
    }
}

fn copy_to_file(partition: &Partition, mut bytes: Bytes) -> io::Result<Opener> {
    let mut copy = tempfile::tempfile_in(&partition.input.request.temp_dir)?;
    match io::copy(&mut bytes, &mut copy) {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock || !has_footer(&mut copy)? => Err(error),
        _ => Ok(Box::new(move || copy.try_clone())),
    }
}

/// Whether a followed Parquet file or workbook has been written to its end.
fn has_footer(file: &mut File) -> io::Result<bool> {
    let (length, mut end) = (file.metadata()?.len(), Vec::new());
    file.seek(SeekFrom::Start(length.saturating_sub(22)))?;
    file.read_to_end(&mut end)?;
    Ok(length > 22 && (end.ends_with(b"PAR1") || end.starts_with(b"PK\x05\x06")))
}

/// The library hands a sheet's cells to a loop of ours, so that loop gets a thread.
fn sheet(file: File, name: Option<String>) -> io::Result<Decoded> {
    let ((sender, text), (tell_choice, choice)) = (byte_channel(), channel());
    std::thread::Builder::new().spawn(move || {
        let on_choice = |name: &str| {
            drop(tell_choice.send(format!("its first sheet, '{name}' (--sheet chooses another)")))
        };
        let mut out = BufWriter::with_capacity(64 << 10, sender);
        if let Err(error) = write_sheet(file, name.as_deref(), on_choice, &mut out) {
            out.into_parts().0.fail(&error);
        }
    })?;
    // The choice is made before the first byte is written.
    let (_, text) = peek(Box::new(text))?;
    Ok(Decoded {
        text,
        container: Some(Container::Workbook),
        is_utf8: true,
        is_verbatim: false,
        notes: choice.try_iter().collect(),
    })
}
