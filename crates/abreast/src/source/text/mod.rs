//! From a stream of bytes to blocks of whole records, for every source that has such a stream.
//!
//! `decode` turns the bytes into text, by way of `compression`, `container` and `encoding`. `detection` finds out how
//! the text is written, and `blocks` cuts it between records.

mod blocks;
mod buffer;
mod byte_channel;
mod compression;
mod container;
mod decode;
mod detection;
mod encoding;
mod offset;

pub(super) use blocks::{BlockReader, ByteInput};
pub(super) use buffer::Arrival;
pub(super) use byte_channel::byte_channel;
pub(super) use container::{RandomAccess, Storage};
pub(super) use decode::Bytes;
pub use encoding::Encoding;
pub(super) use offset::TextOffset;
