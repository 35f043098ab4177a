//! Reads and writes JSON. Input is fully validated but never turned into a tree, so values keep the text that
//! they were written with.

mod frame;
mod members;
mod object;
mod parser;
mod records;
mod strings;
mod template;
mod wrapped;

pub(crate) use frame::{Framer, value_end};
pub(crate) use members::{Member, MemberName, find, members_of};
pub(crate) use parser::{JsonError, Parser, is_container};
pub(crate) use records::RecordWriter;
pub(crate) use strings::{
    unescape, write_compact, write_name, write_seconds, write_string_as_arrow_does, write_string_bytes,
};
pub(crate) use template::Template;

pub use members::member_texts;
pub use object::Object;
pub use strings::{write_embedded, write_string};
pub use wrapped::{ArrayExtractor, find_records};

/// The deepest that values may nest.
pub const MAX_DEPTH: usize = 256;

#[inline(always)]
pub(crate) fn is_white_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}
