//! The join's records on their way in, and its rows on their way out.

mod batch;
mod cells;
mod encoder;
mod fields;
mod json_rows;
mod numbered;
mod record;
mod sorted;
mod stored;
pub mod survey;
mod table_rows;

pub use batch::{Batch, Entry, Rejection};
pub use encoder::{Encoder, OutputFormat, Stream, Style, UnknownMember};
pub use fields::{Fields, Role};
pub use numbered::{Numbered, NumberedRow};
pub use record::{Arriving, Held, View, first_rank, side_of};
pub use sorted::Sorted;
pub use stored::{Stored, StoredAhead};
pub use table_rows::{Content, Header, SideColumns};
