//! From what the user named to parsed batches, in order for each partition.

mod bookmark;
mod chunks;
mod decode;
mod detection;
mod encoding;
mod file;
mod follower;
mod intake;
mod listing;
mod mark;
mod partition;
mod patience;
mod pipe;
mod presence;
mod reader;
mod rotation;
mod stream;
mod table;
mod tail;
mod times;
mod topic;
mod watcher;

use std::path::PathBuf;
use std::sync::Arc;

use abreast_format::detect::InputFormat;

pub(crate) use bookmark::Position;
pub(crate) use decode::Container;
pub use encoding::Encoding;
pub(crate) use file::Identity;
pub(crate) use intake::{Intake, Item, Status};
pub(crate) use listing::{Absence, file_at, is_one_path, list, of_topic};
pub(crate) use mark::Mark;
pub(crate) use partition::{
    Facts, MAX_PARTITIONS, Partition, Partitions, Reading, Resume, Source, bytes_to_read, total_bytes,
    unusual,
};
pub(crate) use patience::Patience;
pub(crate) use presence::{Presence, Shown, Wanted, closest};
pub(crate) use reader::{Reader, facts_of_files};
pub(crate) use rotation::{bases, is_rotated_from};
pub use table::{Columns, Opened, STRETCH_LINES, Table};
pub(crate) use table::{declared_columns, table_layout};
pub(crate) use tail::neighbours;
pub(crate) use times::TimeSettler;

pub(crate) use topic::{Offsets, message_layout};

use crate::ByteSize;
use crate::connect::Topic;

/// Where one side's records come from, and how they are written if that should not be detected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    /// A file, a named pipe, a directory, a glob, or `-` for standard input. Several files are the
    /// side's partitions, in name order.
    pub location: PathBuf,
    /// The format. Default: by the extension, else by the content.
    pub format: Option<InputFormat>,
    /// The encoding of text. Default: UTF-8, UTF-16 or Windows-1252, as detected.
    pub encoding: Option<Encoding>,
    /// The name of a workbook's sheet, or its number from 1. Default: the first.
    pub sheet: Option<String>,
    /// What stands between the fields of CSV. Default: detected.
    pub delimiter: Option<u8>,
    /// Whether the first row of CSV is a record. Fields are then named `1`, `2` and so on.
    pub no_header: bool,
    /// The size of the longest record, up to 512 MiB. Default: 16 MiB.
    pub max_record_size: ByteSize,
    /// With one, the location is only its name.
    pub topic: Option<Arc<dyn Topic>>,
    /// Likewise.
    #[doc(hidden)]
    pub table: Option<Arc<dyn Table>>,
}

impl Input {
    /// An input with everything detected.
    pub fn new(location: impl Into<PathBuf>) -> Self {
        Input {
            location: location.into(),
            format: None,
            encoding: None,
            sheet: None,
            delimiter: None,
            no_header: false,
            max_record_size: ByteSize(16 << 20),
            topic: None,
            table: None,
        }
    }

    /// Whether other jobs read the rest of its side.
    pub(crate) fn is_share(&self) -> bool {
        self.topic.as_ref().is_some_and(|topic| topic.is_share())
    }
}
