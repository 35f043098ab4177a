//! Tests the library against naive models, and against small examples whose results are known.

mod audits;
mod carrying;
mod cases;
mod date_orders;
mod diff_all;
mod diff_files;
mod diff_model;
mod diff_modes;
mod diff_typed;
mod exactly_once;
mod fakes;
mod join_compare;
mod join_files;
mod join_model;
mod join_story;
mod join_typed;
mod layers;
mod memory;
mod profile;
mod pushed;
mod rules;
mod stopping;
mod topics;
#[cfg(feature = "binary-formats")]
mod typed_rows;
