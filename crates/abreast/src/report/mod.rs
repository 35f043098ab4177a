//! Reports: one page of HTML that needs nothing else, and whose size does not grow with the input.
//!
//! All markup comes from `maud`, which escapes whatever is put into it. The page has no script, and its
//! policy forbids any request.

mod cards;
mod charts;
mod diff;
mod join;
mod page;
mod profile;

pub(crate) use diff::of_diff;
pub(crate) use join::of_join;
pub(crate) use profile::of_profile;
