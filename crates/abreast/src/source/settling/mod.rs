//! Settles how a partition writes its times and its numbers, from the first of them.
//!
//! The hard cases are a date such as `01/03/2026` and a number such as `1.250`, which can each be read in two ways. One
//! date such as `25/03/2026` proves the order for its partition. A partition that has no such date takes the order from
//! the others of its side, if those that prove one agree. One number such as `12,40` proves the decimal mark.

mod numbers;
mod reader;
mod side_order;
mod times;

pub(crate) use numbers::MarkSettler;
pub(super) use reader::{SettlingReader, WhenSilent};
pub(super) use side_order::SideDateOrder;
pub(crate) use times::TimeSettler;
