//! What a connector, such as `abreast-kafka`, implements to bring a job its records, take its rows, and
//! commit those together with its checkpoints.
//!
//! The methods that a later release adds to these traits will have defaults.

mod placement;

pub use abreast_format::message::{Decoded, Message, Messages};
pub use placement::Placement;

#[cfg(feature = "s3")]
#[doc(hidden)]
pub use crate::base::s3::S3Client;
pub use crate::sink::{Publication, Publisher};
pub use crate::source::{Cursor, Extent, Reach, Topic};
pub use crate::state::{Draft, Keeper};

use crate::base::settings::{MayChange, Settings, shell_words};
use crate::diff::DiffJob;
use crate::join::JoinJob;

fn words_to_agree_on(settings: &Settings) -> Vec<String> {
    shell_words(&settings.up_to(MayChange::BetweenRuns).flags())
}

/// The flags in which the jobs that share a join must agree, each with its value.
pub fn settings_of_join(job: &JoinJob) -> Vec<String> {
    words_to_agree_on(&job.all_settings())
}

/// The flags in which the jobs that share a diff must agree, each with its value.
pub fn settings_of_diff(job: &DiffJob) -> Vec<String> {
    words_to_agree_on(&job.all_settings())
}
