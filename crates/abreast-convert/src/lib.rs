//! Arrow, Parquet and xlsx, to and from the text formats that the rest of abreast reads and writes.
//!
//! Arrow and Parquet are read as JSON Lines and made from them, and a sheet is read as CSV. Values
//! go through exactly, and every rule about fields has one implementation. This crate keeps Arrow and
//! the spreadsheet reader out of the others.
//!
//! It is a part of [`abreast`](https://docs.rs/abreast), which is the one to depend on.

mod columns;
mod lines;
mod parquet_in;
mod parquet_out;
mod times;
mod values;
mod xlsx;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use columns::{ColumnType, schema_of};
pub use lines::{BatchLines, Spellings};
pub use parquet_in::{Opener, ParquetLines};
pub use parquet_out::ParquetWriter;
pub use values::write_float;
pub use xlsx::write_sheet;

/// Runs a library on a file that may be damaged. Some damage makes these libraries panic.
fn guarded<T, E: std::fmt::Display>(format: &str, read: impl FnOnce() -> Result<T, E>) -> io::Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(read)).map_err(|_| "it is damaged".to_owned());
    let outcome = outcome.and_then(|read| read.map_err(|error| error.to_string()));
    outcome.map_err(|problem| io::Error::other(format!("cannot read it as {format}: {problem}")))
}
