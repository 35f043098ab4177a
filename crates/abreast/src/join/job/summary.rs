//! What a join of files found, apart from its rows.

use abreast_core::Side;
use abreast_core::join::{Kind, Tally};
use abreast_format::json::Object;

/// The quantiles of delay that the summary shows.
const QUANTILES: [(&str, f64); 6] =
    [("min", 0.0), ("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)];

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
    pub(super) has_compared: bool,
}

impl Summary {
    /// The summary as one line of JSON, as in `summary.json`.
    pub fn to_json(&self) -> String {
        let Summary { tally, warnings, notes, has_compared } = self;
        let mut json = Object::new();
        let kinds = Kind::ALL.iter().filter(|&&kind| *has_compared || kind != Kind::Mismatched);
        json.object("rows", Object::of_counts(kinds.map(|&kind| (kind.name(), tally.rows[kind]))));
        for side in Side::BOTH {
            let ledger = &tally.ledger[side];
            json.object(
                side.name(),
                Object::of_counts([("read", ledger.read)].into_iter().chain(ledger.places())),
            );
        }
        json.raw("ambiguous", tally.ambiguous);
        json.object(
            "cut_short",
            Object::of_counts(Side::BOTH.map(|side| (side.name(), tally.cut_short[side]))),
        );
        json.raw("peak_open", tally.peak_open);
        let mut delay = Object::new();
        match QUANTILES
            .iter()
            .try_for_each(|&(name, share)| tally.delays.quantile(share).map(|span| delay.seconds(name, span)))
        {
            Some(()) => json.object("delay", delay),
            None => json.raw("delay", "null"),
        }
        json.strings("warnings", warnings);
        json.strings("notes", notes);
        json.finish() + "\n"
    }
}
