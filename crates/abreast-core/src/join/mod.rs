//! The join: records take effect one at a time, in order, and rows come out.

mod candidates;
mod delays;
mod ledger;
mod machine;
mod open;
mod record;
mod row;
mod rules;
mod saved;
mod scribe;

pub use delays::Delays;
pub use ledger::{Ledger, RowCounts, Tally};
pub use machine::Machine;
pub use record::{Arrival, Incoming, Record, Rows};
pub use row::{Kind, Row};
pub use rules::{Cardinality, Rules, Window};
pub use saved::{Admitted, Handle, Saved};
