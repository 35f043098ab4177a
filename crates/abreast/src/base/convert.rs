//! The readers and the writer for Parquet and xlsx. In a build without the feature `binary-formats`, they are stubs
//! with the same interface that return an error.

#[cfg(feature = "binary-formats")]
pub use abreast_convert::ColumnType;
#[cfg(feature = "binary-formats")]
pub(crate) use abreast_convert::{ByteRanges, Opener, ParquetLines, ParquetWriter, write_sheet};
#[cfg(not(feature = "binary-formats"))]
pub use stubs::*;

#[cfg(not(feature = "binary-formats"))]
mod stubs {
    use std::fs::File;
    use std::io::{self, Read, Write};
    use std::ops::Range;
    use std::sync::Arc;

    use serde::{Deserialize, Serialize};

    fn unsupported<T>() -> io::Result<T> {
        Err(io::Error::other("this build has no Parquet or xlsx; turn on abreast's feature binary-formats"))
    }

    /// The type of a column, by the name that a state stores.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    pub struct ColumnType(String);

    /// Column types matter only to Parquet, so in this build every new column is text.
    impl ColumnType {
        pub(crate) fn text() -> Self {
            ColumnType("Utf8".to_owned())
        }

        pub(crate) fn boolean() -> Self {
            Self::text()
        }

        pub(crate) fn number(_whole_digits: usize, _fraction_digits: usize) -> Self {
            Self::text()
        }

        pub(crate) fn is_time(&self) -> bool {
            false
        }
    }

    pub(crate) type Opener = Box<dyn Fn() -> io::Result<File> + Send + Sync>;

    #[expect(dead_code, reason = "only Parquet is fetched by ranges")]
    pub(crate) trait ByteRanges: Send + Sync {
        fn length(&self) -> u64;

        fn fetch(&self, range: Range<u64>) -> io::Result<Vec<u8>>;
    }

    pub(crate) enum ParquetLines {}

    impl ParquetLines {
        pub fn open(_: Opener) -> io::Result<Self> {
            unsupported()
        }

        pub fn open_ranges(_: Arc<dyn ByteRanges>) -> io::Result<Self> {
            unsupported()
        }

        pub fn columns(&self) -> &[(String, ColumnType)] {
            match *self {}
        }
    }

    impl Read for ParquetLines {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            match *self {}
        }
    }

    pub(crate) enum ParquetWriter {}

    impl ParquetWriter {
        pub fn new(_: File, _: &[(String, ColumnType)]) -> io::Result<Self> {
            unsupported()
        }

        pub fn write(&mut self, _: &[u8]) -> io::Result<()> {
            match *self {}
        }

        pub fn finish(self) -> io::Result<()> {
            match self {}
        }
    }

    pub(crate) fn write_sheet(
        _: File,
        _: Option<&str>,
        _: impl FnOnce(&str),
        _: &mut impl Write,
    ) -> io::Result<()> {
        unsupported()
    }
}
