//! The join: records take effect one at a time, in order, and rows come out.
//!
//! [`Machine`] is the state machine. The caller implements [`Record`] and [`Incoming`] for its own records,
//! and [`RowSink`] to receive the rows.

mod age;
mod candidates;
mod delays;
#[cfg(test)]
mod hot_key_tests;
mod kind;
mod ledger;
mod machine;
mod open_records;
mod record;
mod row;
mod row_counts;
mod row_emitter;
mod rules;
mod saved;

pub use delays::Delays;
pub use kind::Kind;
pub use ledger::{Ledger, Tally};
pub use machine::Machine;
/// Another name for [`RowSink`].
pub use record::RowSink as Rows;
pub use record::{Arrival, Incoming, Record, RowSink};
pub use row::Row;
pub use row_counts::RowCounts;
pub use rules::{Cardinality, Rules, Window};
pub use saved::{Admitted, Handle, Saved};
