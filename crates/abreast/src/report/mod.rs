//! Reports. Each is one self-contained page of HTML, whose size does not grow with the input.
//!
//! All markup comes from `maud`, which escapes whatever is put into it. The page has no script, and its
//! content security policy forbids any request.

mod cards;
mod charts;
mod diff;
mod join;
mod page;
mod profile;
mod rules_and_money;

pub(crate) use diff::diff_report;
pub(crate) use join::join_report;
pub(crate) use profile::profile_report;
