//! From a stream of bytes to blocks of whole records, for every source that has such a stream.
//!
//! `decode` undoes compression and containers, `detection` finds out how the text is written, and `blocks` cuts it
//! between records.

mod blocks;
mod byte_channel;
mod decode;
mod detection;
mod encoding;
mod offset;
mod stream;

pub(super) use blocks::{BlockReader, ByteInput};
pub(super) use byte_channel::byte_channel;
pub(super) use decode::{Bytes, RandomAccess};
pub use encoding::Encoding;
pub(super) use offset::TextOffset;
pub(super) use stream::Arrival;
