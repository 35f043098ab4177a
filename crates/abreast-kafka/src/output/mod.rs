//! Rows to topics, one for each kind.

mod patience;
mod topics;
mod transactions;
mod writer;

use std::fmt;
use std::str::FromStr;

use abreast::InvalidValue;

use crate::{Address, Properties};
pub(crate) use transactions::Transactions;
pub(crate) use writer::{Setback, Writer};

/// The topics that rows go to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// Its topic is the prefix: each kind goes to `PREFIX.KIND`.
    pub address: Address,
    /// How to get there.
    pub properties: Properties,
    /// Default: exactly once if the job has a state.
    pub delivery: Option<Delivery>,
}

impl Output {
    /// With the default delivery, and no properties.
    pub fn new(address: Address) -> Self {
        Output { address, properties: Properties::default(), delivery: None }
    }
}

/// How often a row comes when a job resumes after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// Once, for a consumer that reads committed data. It sees rows at each checkpoint.
    ExactlyOnce,
    /// Perhaps again, with the same id. No transactions are used, and rows are seen at once.
    AtLeastOnce,
}

impl FromStr for Delivery {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let named =
            [Delivery::ExactlyOnce, Delivery::AtLeastOnce].into_iter().find(|each| each.to_string() == text);
        named.ok_or_else(|| {
            InvalidValue::new(format!("'{text}' is not a delivery: choose exactly-once or at-least-once"))
        })
    }
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Delivery::ExactlyOnce { "exactly-once" } else { "at-least-once" })
    }
}
