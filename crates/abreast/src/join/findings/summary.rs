//! What a join of files found, apart from its rows.

use abreast_core::join::{Kind, Tally};
use abreast_core::{Side, Sides};
use abreast_format::json::Object;

use crate::base::distribution::quantiles_to_json;

use crate::join::job::JoinJob;
use crate::source::Columns;

/// What a join of files found, apart from its rows. Its texts may quote the data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The totals.
    pub tally: Tally,
    /// What suggests that the job is not set up as intended, each with the likely fix.
    pub warnings: Vec<String>,
    /// What was unusual about how the inputs are written.
    pub notes: Vec<String>,
    /// If the job was to explain a key: what became of its records and why, in order of time.
    pub story: Option<String>,
    /// Whether it was [stopped](crate::Progress::stop) before the end of its input.
    pub is_stopped: bool,
    #[doc(hidden)]
    pub columns: Sides<Option<Columns>>,
    pub(crate) has_compared: bool,
}

impl Summary {
    pub(crate) fn of_tally(job: &JoinJob, tally: Tally, is_stopped: bool) -> Self {
        let has_compared = job.sides.iter().any(|side| !side.compare.is_empty());
        let (warnings, notes, story, columns) = Default::default();
        Summary { tally, warnings, notes, story, is_stopped, columns, has_compared }
    }

    /// The summary as one line of JSON, as in `summary.json`.
    pub fn to_json(&self) -> String {
        let Summary { tally, warnings, notes, has_compared, .. } = self;
        let mut json = Object::new();
        let kinds = Kind::ALL.iter().filter(|&&kind| *has_compared || kind != Kind::Mismatched);
        json.object("rows", Object::of_counts(kinds.map(|&kind| (kind.name(), tally.rows[kind]))));
        add_ledger(&mut json, tally);
        json.raw("ambiguous", tally.ambiguous);
        json.object(
            "cut_short",
            Object::of_counts(Side::BOTH.map(|side| (side.name(), tally.cut_short[side]))),
        );
        json.raw("peak_open", tally.peak_open);
        json.optional("delay", quantiles_to_json(|share| tally.delays.quantile(share)));
        if self.is_stopped {
            json.raw("stopped", true);
        }
        json.strings("warnings", warnings);
        json.strings("notes", notes);
        json.finish() + "\n"
    }
}

pub(crate) fn add_ledger(json: &mut Object, tally: &Tally) {
    for side in Side::BOTH {
        let ledger = &tally.ledger[side];
        json.object(
            side.name(),
            Object::of_counts([("read", ledger.read)].into_iter().chain(ledger.places())),
        );
    }
}
