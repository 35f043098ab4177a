//! Reconciles two event streams.
//!
//! A **join** pairs records with their counterparts within a time window, and says what stayed
//! unmatched, came late or was repeated. A **diff** decides in one pass whether two feeds carry the
//! same events in the same order per key. In both, every record is accounted for, a replay gives the
//! same answer, and memory follows what is open.
//!
//! | Your data is | Join | Diff |
//! | --- | --- | --- |
//! | in memory, or in iterators | [`join()`] | [`are_equivalent`], [`first_difference`] |
//! | arriving in your own loop | [`Join`] | [`Diff`], [`Audit`] |
//! | in files or pipes | [`JoinJob`] | [`DiffJob`] |
//!
//! All of them drive the same state machines. A [`ProfileJob`] measures inputs, and recommends a join's rules.
//! A job can run [`Live`], and keep a [`State`] that survives a crash. The
//! `abreast-kafka` crate [connects](connect) jobs to Kafka.
//!
//! ```
//! let exchange = [("A", 1), ("A", 2), ("B", 7)];
//! let mirror = [("B", 7), ("A", 1), ("A", 2)];
//! assert!(abreast::are_equivalent(exchange, mirror));
//! ```

pub mod connect;
mod diff;
mod distribution;
#[doc(hidden)]
pub mod embed;
mod error;
mod flags;
mod heaviest;
mod input;
mod join;
mod live;
mod locks;
mod out_dir;
mod profile;
mod progress;
mod publish;
mod report;
mod resources;
mod scheduler;
mod state;
mod storage;
mod words;

pub use abreast_core::diff::{DiffRules, Mode, Reason};
pub use abreast_core::join::{Cardinality, Delays, Kind, Ledger, Row, RowCounts, Rules, Tally, Window};
pub use abreast_core::{InvalidValue, Side, Sides, Span, Timestamp};
pub use abreast_format::compare::{FieldDifference, Tolerance};
pub use abreast_format::detect::InputFormat;
pub use abreast_format::join::OutputFormat;
pub use abreast_format::time::{DateOrder, TimeFormat, Zone};

pub use diff::job::{DiffJob, DiffSide, Differences, Evidence, Located, Verdict};
pub use diff::{Audit, Diff, Item, Proof, are_equivalent, first_difference};
pub use distribution::{Bar, Distribution};
pub use error::{Error, ErrorKind};
pub use heaviest::Ranking;
pub use input::{Encoding, Input};
pub use join::job::{JoinJob, JoinSide, Summary};
pub use join::{Event, Join, Joined, join};
pub use live::Live;
pub use profile::{
    KeySuggestion, NearMiss, Profile, ProfileJob, Recommendation, RepeatedIds, SideProfile, Suggestions,
    Target, TradeOff, WildTime,
};
pub use progress::Progress;
pub use resources::{ByteSize, Resources};
pub use state::{AtEnd, Checkpoint, OpenRecord, State, Tasks};
pub use words::escaped;
