//! The diff of files and pipes.
//!
//! ```text
//! read ─▶ parse ─▶ deal in turn ─▶ compare ─▶ verdict
//!          feeds.rs                shards.rs
//! ```
//!
//! Shards may run ahead of each other, but rounds are judged in order, so the proof is the first one
//! whatever the number of threads.

mod feeds;
mod pipeline;
mod plan;
mod shards;
mod verdict;

use abreast_core::Sides;

use crate::error::Error;
use crate::{Input, Resources};

pub use verdict::{Evidence, Located, Verdict};

/// One side of a [`DiffJob`]. Fields are named as in a [`JoinSide`](crate::JoinSide).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DiffSide {
    /// Where its records come from. Several files are read one after another.
    pub input: Input,
    /// The fields of the key. With none, all records share one key.
    pub key: Vec<String>,
    /// The fields to compare, paired by position with the other side's. With none, every field but
    /// the key is compared, by name.
    pub compare: Vec<String>,
}

impl DiffSide {
    /// A side with these key fields, whose other fields are all compared.
    pub fn new(input: Input, key: impl IntoIterator<Item = impl Into<String>>) -> Self {
        DiffSide { input, key: key.into_iter().map(Into::into).collect(), compare: Vec::new() }
    }
}

/// A diff of files or pipes: what `abreast diff` runs.
///
/// ```
/// use abreast::{DiffJob, DiffSide, Input, Reason};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = |name: &str| folder.path().join(name);
/// std::fs::write(path("exchange.csv"), "company,trade\nA,1\nA,2\n")?;
/// std::fs::write(path("mirror.csv"), "company,trade\nA,2\nA,1\n")?;
///
/// let side = |name| DiffSide::new(Input::new(path(name)), ["company"]);
/// let verdict = DiffJob::new(side("exchange.csv"), side("mirror.csv")).run()?;
///
/// let proof = verdict.proof.unwrap();
/// assert_eq!((proof.reason, proof.key.as_str()), (Reason::Mismatch, "A"));
/// assert_eq!(proof.fields[0].name, "trade");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DiffJob {
    /// The two sides.
    pub sides: Sides<DiffSide>,
    /// Fields to leave out, when the sides list none to compare. One side must have each.
    pub ignore: Vec<String>,
    /// Fields that compare by decimal value even when both are text. One side must have each.
    pub numeric: Vec<String>,
    /// Whether values need the same type and text.
    pub exact: bool,
    /// Texts that mean no value, such as `NA`.
    pub nulls: Vec<String>,
    /// Whether keys that differ only in case are equal.
    pub ignore_case: bool,
    /// What the job may use.
    pub resources: Resources,
}

impl DiffJob {
    /// A job with the default comparison and resources.
    pub fn new(left: DiffSide, right: DiffSide) -> Self {
        DiffJob {
            sides: Sides::new(left, right),
            ignore: Vec::new(),
            numeric: Vec::new(),
            exact: false,
            nulls: Vec::new(),
            ignore_case: false,
            resources: Resources::default(),
        }
    }

    /// Reads the feeds up to the first proof that they differ, or to their ends.
    pub fn run(&self) -> Result<Verdict, Error> {
        pipeline::run(self)
    }
}
