//! Bytes to records, and rows to bytes.
//!
//! An input is [detected](detect) once, then [cut](Cutter) into [`Block`]s of whole records. A block
//! is parsed by itself, on any thread, into a batch for the [`join`] or the [`diff`]. A record stays
//! its original bytes throughout; only the fields that the job names are looked at.
//!
//! This crate is a part of [`abreast`](https://docs.rs/abreast), which is the one to depend on. Only
//! what that crate re-exports is kept compatible between releases.

mod cell;
pub mod compare;
mod csv;
mod cut;
mod decimal;
pub mod detect;
pub mod diff;
mod fields;
mod filter;
pub mod join;
pub mod json;
mod kept;
mod keys;
mod layout;
pub mod message;
mod scan;
mod text;
pub mod time;

pub use cut::{Cutter, CutterState, Malformed};
pub use fields::Sightings;
pub use kept::{Identity, StoredId};
pub use keys::Sameness;
pub use layout::{Block, Framing, Layout, Origin, Syntax, Table, Types, count_lines};
pub use scan::Fault;
pub use text::{Hasher, display_key, excerpt, key_fields, message_key};

/// How many fields a record may have: as many as a spreadsheet has columns.
pub const MAX_FIELDS: usize = 16_384;
