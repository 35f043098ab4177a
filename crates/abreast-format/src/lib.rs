//! Parses bytes into records, and encodes rows as bytes.
//!
//! An input's format is [detected](detect) once. The input is then [cut](Cutter) into [`Block`]s of whole
//! records, and those of an unusual text are [rewritten](rewrite). Each block is [prepared](prepare) and parsed
//! independently, on any thread, into a batch for the [`join`] or the [`diff`].
//! A record keeps its original bytes throughout, and only the fields that the job names are extracted. The rows of a
//! [`typed`] source have no text to keep, and are packed instead.
//!
//! This crate is a part of [`abreast`](https://docs.rs/abreast). Depend on that crate instead: only the items
//! that it re-exports are kept compatible between releases.

mod annotated;
mod byte_range;
mod cell;
mod column_index;
pub mod compare;
mod content_digest;
mod csv;
mod cut;
pub mod debezium;
mod decimal;
pub mod detect;
pub mod diff;
mod expression;
mod field_presence;
mod filter;
mod hash;
mod identity;
pub mod join;
pub mod json;
mod keys;
mod layout;
pub mod message;
pub mod money;
mod number;
pub mod postgres;
pub mod prepare;
mod record_fields;
mod recycled_bytes;
pub mod rewrite;
pub mod rule;
mod scan;
mod small_bytes;
mod text;
pub mod time;
pub mod typed;

pub use annotated::added_fields;
pub use content_digest::ContentHasher;
pub use cut::{Cutter, CutterState, FramingError};
pub use expression::Expression;
pub use field_presence::FieldPresence;
pub use hash::KeyHasher;
pub use identity::{DigestedIdentity, Identity, StoredId, identity_of};
pub use keys::{EMPTY_KEY, TextEquality};
pub use layout::{
    Block, ColumnMeaning, CsvLayout, Framing, Layout, Origin, SourceTypes, Syntax, count_lines,
};
pub use number::DecimalMark;
pub use scan::RecordFault;
pub use text::{display_key, excerpt, key_fields, message_key};

// These aliases are part of the released interface.
/// An alias of [`CsvLayout`].
pub use CsvLayout as Table;
/// An alias of [`FieldPresence`].
pub use FieldPresence as Sightings;
/// An alias of [`FramingError`].
pub use FramingError as Malformed;
/// An alias of [`KeyHasher`].
pub use KeyHasher as Hasher;
/// An alias of [`RecordFault`].
pub use RecordFault as Fault;
/// An alias of [`SourceTypes`].
pub use SourceTypes as Types;
/// An alias of [`TextEquality`].
pub use TextEquality as Sameness;

/// The most fields that a record may have. This is the number of columns in a spreadsheet.
pub const MAX_FIELDS: usize = 16_384;
