//! The join: records take effect one at a time, in order, and rows come out.

mod candidates;
mod ledger;
mod machine;
mod open;
mod record;
mod row;
mod rules;
mod scribe;

pub use ledger::{Delays, Ledger, RowCounts, Tally};
pub use machine::Machine;
pub use record::{Arrival, Incoming, Record, Rows};
pub use row::{Kind, Row};
pub use rules::{Cardinality, Rules, Window};
