//! Settles how a partition writes its times, from the first of them.
//!
//! The hard case is a date such as `01/03/2026`, which can be read in two ways. One date such as `25/03/2026` proves
//! the order for its partition. A partition that has no such date takes the order from the others of its side, if
//! those that prove one agree.

mod settler;
mod settling_reader;
mod side_order;

pub(crate) use settler::TimeSettler;
pub(super) use settling_reader::{SettlingReader, WhenSilent};
pub(super) use side_order::SideDateOrder;
