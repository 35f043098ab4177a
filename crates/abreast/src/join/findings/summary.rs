//! The summary of a join: what it found, apart from its rows.

use abreast_core::join::{Kind, Tally};
use abreast_core::{Side, Sides};
use abreast_format::json::Object;

use crate::base::distribution::quantiles_to_json;
use crate::join::job::JoinJob;
use crate::source::Columns;

/// What a [`JoinJob`] found, apart from its rows. Its texts may quote the data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The counts of records and rows.
    pub tally: Tally,
    /// Each compared field in which some pair disagrees, with the number of such pairs.
    pub mismatched_fields: Vec<(String, u64)>,
    /// Signs that the job is not set up as intended, each with the likely fix.
    pub warnings: Vec<String>,
    /// Remarks on anything unusual in how the inputs are written.
    pub notes: Vec<String>,
    /// If the job was asked to [explain](JoinJob::explain) a key: what became of that key's records and why,
    /// in order of time.
    pub story: Option<String>,
    /// Whether the job was [stopped](crate::Progress::stop) before the end of its input.
    pub is_stopped: bool,
    /// Each side's columns, if its input declares them.
    #[doc(hidden)]
    pub columns: Sides<Option<Columns>>,
    /// Whether the job compared pairs. If not, the JSON has no count of `mismatched` rows.
    pub(crate) has_compared: bool,
}

impl Summary {
    /// A summary that has only the counts.
    pub(crate) fn of_tally(job: &JoinJob, tally: Tally, is_stopped: bool) -> Self {
        Summary {
            tally,
            mismatched_fields: Vec::new(),
            warnings: Vec::new(),
            notes: Vec::new(),
            story: None,
            is_stopped,
            columns: Sides::default(),
            has_compared: job.sides.iter().any(|side| !side.compare.is_empty()),
        }
    }

    /// The summary as one line of JSON, as in `summary.json`.
    pub fn to_json(&self) -> String {
        let tally = &self.tally;
        let kinds = Kind::ALL.iter().filter(|&&kind| self.has_compared || kind != Kind::Mismatched);
        let cut_short = Side::BOTH.map(|side| (side.name(), tally.cut_short[side]));

        let mut json = Object::new();
        json.object("rows", Object::of_counts(kinds.map(|&kind| (kind.name(), tally.rows[kind]))));
        add_ledger(&mut json, tally);
        if !self.mismatched_fields.is_empty() {
            let counts = self.mismatched_fields.iter().map(|(name, pairs)| (name.as_str(), *pairs));
            json.object("mismatched_fields", Object::of_counts(counts));
        }
        json.raw("ambiguous", tally.ambiguous);
        json.object("cut_short", Object::of_counts(cut_short));
        json.raw("peak_open", tally.peak_open);
        json.optional("delay", quantiles_to_json(|fraction| tally.delays.quantile(fraction)));
        if self.is_stopped {
            json.raw("stopped", true);
        }
        json.strings("warnings", &self.warnings);
        json.strings("notes", &self.notes);
        json.finish() + "\n"
    }
}

/// Adds a member for each side, which says how many records were read and what became of them.
pub(crate) fn add_ledger(json: &mut Object, tally: &Tally) {
    for side in Side::BOTH {
        let ledger = &tally.ledger[side];
        let counts = [("read", ledger.read)].into_iter().chain(ledger.places());
        json.object(side.name(), Object::of_counts(counts));
    }
}
