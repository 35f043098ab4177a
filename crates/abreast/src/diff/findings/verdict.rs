//! The result of a diff job, and its JSON.

use abreast_core::diff::{Doubts, Mode, Reason};
use abreast_core::{Side, Sides};
use abreast_format::json::Object;

use super::evidence::{Amounts, Evidence};
use crate::base::top_counter::Ranking;
use crate::base::words::count;
use crate::diff::feeds::counts::FeedCounts;
use crate::diff::job::DiffJob;
use crate::diff::shards::counts::Counts;
use crate::source::Columns;

/// What a [`DiffJob`] found. Its texts may quote the data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The first difference. If there is none, both feeds were read to the end, unless [`open`](Self::open) is set.
    pub proof: Option<Evidence>,
    /// Under [`DiffRules::all`](crate::DiffRules::all), a summary of all the differences.
    pub differences: Option<Differences>,
    /// Under [`Mode::Aligned`], whether the feeds had nothing in common, so that nothing was decided.
    pub lacks_overlap: bool,
    /// How many records of each side still wait for their counterparts, if the diff was stopped or has kept records
    /// for its next run. Unless there is a proof, the diff has then decided nothing.
    pub open: Option<Sides<u64>>,
    /// How many records of each side were read. If the diff stopped at a proof, these are the records up to there that
    /// were not filtered.
    pub read: Sides<u64>,
    /// How many pairs were matched. It is not counted under the default rules, or if the diff stopped at a proof.
    pub matched: Option<u64>,
    /// If the job has ids, how many records repeated an earlier record's id.
    pub duplicate: Option<Sides<u64>>,
    /// If the job has ids, how many of the duplicates differ from the record that was kept in a compared field.
    pub conflicts: Option<Sides<u64>>,
    /// Under [`Mode::Aligned`], how many records lay outside their key's overlap.
    pub skipped: Option<Sides<u64>>,
    /// Under [`Mode::Last`], how many values a later record of their key replaced or deleted.
    pub superseded: Option<Sides<u64>>,
    /// If the job says what marks a deletion, how many records were deletions.
    pub deleted: Option<Sides<u64>>,
    /// If the job has conditions, how many records failed them. It is not counted if the diff stopped at a proof.
    pub filtered: Option<Sides<u64>>,
    /// The most records that waited for their counterparts at once.
    pub peak_lag: u64,
    /// Signs that the job may not be set up as intended.
    pub warnings: Vec<String>,
    /// Remarks on anything unusual in how the inputs are written.
    pub notes: Vec<String>,
    /// Each side's columns, if its partitions declare them and agree about them.
    #[doc(hidden)]
    pub columns: Sides<Option<Columns>>,
}

/// A summary of all the differences that a diff found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Differences {
    /// How many differences there are of each of the [kinds](Reason::KINDS).
    pub by_kind: Vec<(Reason, u64)>,
    /// The fields that changed most often.
    pub by_field: Ranking,
    /// The keys that have the most differences.
    pub by_key: Ranking,
    /// The first differences, up to [`FIRST`](Self::FIRST) of them.
    pub first: Vec<Evidence>,
}

impl Differences {
    /// The most differences that [`first`](Self::first) holds.
    pub const FIRST: usize = 20;
}

impl Verdict {
    /// `proof` is the difference at which the diff stopped, so under `--all` there is none.
    pub(crate) fn new(
        job: &DiffJob,
        (counts, matched_and_doubts): (&Counts, Option<(u64, Doubts)>),
        feed_counts: &FeedCounts,
        proof: Option<Evidence>,
        differences: Option<Differences>,
        open: Option<Sides<u64>>,
    ) -> Self {
        let mode = job.rules.mode;
        // After a proof some shards have run further than others, so their totals mean nothing.
        let (matched, doubts) = if proof.is_none() { matched_and_doubts.unzip() } else { (None, None) };
        // The feeds have run further too, by however much the threads happened to.
        let has_conditions = job.sides.iter().any(|side| !side.conditions.is_empty());
        let filtered = (has_conditions && proof.is_none()).then_some(feed_counts.filtered);
        let about_values = match proof {
            Some(_) => feed_counts.doubts.warnings_up_to(counts.read),
            None => feed_counts.doubts.warnings(),
        };
        let proof = proof.or_else(|| differences.as_ref()?.first.first().cloned());
        let lacks_overlap = mode == Mode::Aligned && proof.is_none() && open.is_none() && matched == Some(0);
        let has_ids = job.sides.iter().any(|side| !side.id.is_empty());
        let has_deletions = job.sides.iter().any(|side| !side.deleted.is_empty());
        let mut warnings = doubts.map(|doubts| warnings(job, doubts, lacks_overlap)).unwrap_or_default();
        warnings.extend(about_values);
        warnings.extend(Side::BOTH.into_iter().filter_map(|side| conflicts(side, counts.conflicts[side])));
        if counts.read == Sides::default() && open.is_none() {
            warnings.push(nothing_compared(filtered).to_owned());
        }
        Verdict {
            proof,
            differences,
            lacks_overlap,
            open,
            read: Sides::from_fn(|side| counts.read[side] + filtered.map_or(0, |filtered| filtered[side])),
            matched,
            duplicate: has_ids.then_some(counts.set_aside.duplicate),
            conflicts: has_ids.then_some(counts.conflicts),
            skipped: (mode == Mode::Aligned).then_some(counts.set_aside.skipped),
            superseded: (mode == Mode::Last).then_some(counts.set_aside.superseded),
            deleted: has_deletions.then_some(counts.set_aside.deleted),
            filtered,
            peak_lag: counts.peak_lag,
            warnings,
            notes: Vec::new(),
            columns: Sides::default(),
        }
    }

    /// Whether the feeds were shown to be equivalent under the job's rules.
    pub fn is_equivalent(&self) -> bool {
        self.proof.is_none() && !self.lacks_overlap && self.open.is_none()
    }

    /// Each reason for which the job could set records aside without comparing them, by name, with each side's count.
    pub fn set_aside(&self) -> impl Iterator<Item = (&'static str, Sides<u64>)> + use<> {
        let reasons = [
            ("duplicate", self.duplicate),
            ("skipped", self.skipped),
            ("superseded", self.superseded),
            ("deleted", self.deleted),
            ("filtered", self.filtered),
        ];
        reasons.into_iter().filter_map(|(name, counts)| Some((name, counts?)))
    }

    /// The verdict as one line of JSON, as `abreast diff --json` prints it.
    pub fn to_json(&self) -> String {
        let mut json = Object::new();
        let is_undecided = self.proof.is_none() && !self.is_equivalent();
        if is_undecided {
            json.raw("equivalent", "null");
            json.string("reason", if self.lacks_overlap { "no-overlap" } else { "stopped" });
        } else {
            json.raw("equivalent", self.is_equivalent());
        }
        if let Some(differences) = &self.differences {
            let by_name = differences.by_kind.iter().map(|&(kind, count)| (kind.name(), count));
            json.object("differences", Object::of_counts(by_name));
        } else if let Some(proof) = &self.proof {
            json.string("reason", proof.reason.name());
            proof.add_details_to(&mut json, Amounts::Omitted);
        }
        json.object("read", side_counts_to_json(self.read));
        if let Some(open) = self.open {
            json.object("open", side_counts_to_json(open));
        }
        for (name, counts) in self.set_aside() {
            json.object(name, side_counts_to_json(counts));
        }
        if let Some(conflicts) = self.conflicts {
            json.object("conflicts", side_counts_to_json(conflicts));
        }
        if let Some(matched) = self.matched {
            json.raw("matched", matched);
        }
        json.raw("peak_lag", self.peak_lag);
        if !self.warnings.is_empty() {
            json.strings("warnings", &self.warnings);
        }
        if !self.notes.is_empty() {
            json.strings("notes", &self.notes);
        }
        json.finish() + "\n"
    }
}

/// A count for each side, as the object `{"left":1,"right":2}`.
pub(crate) fn side_counts_to_json(counts: Sides<u64>) -> Object {
    Object::of_counts(Side::BOTH.map(|side| (side.name(), counts[side])))
}

fn conflicts(side: Side, duplicates: u64) -> Option<String> {
    (duplicates > 0).then(|| {
        format!(
            "The {side} feed has {}: a record with the id of an earlier one but other values. Only the earlier one was \
             compared. If the later ones are corrections, pass --last in place of --id.",
            count(duplicates, "conflict")
        )
    })
}

fn nothing_compared(filtered: Option<Sides<u64>>) -> &'static str {
    if filtered.is_some_and(|filtered| filtered != Sides::default()) {
        "No record passed --filter, so nothing was compared."
    } else {
        "Neither input has a record, so nothing was compared. Two exports that have both failed look just like this."
    }
}

/// A warning for each of the auditors' reasons to doubt the result.
fn warnings(job: &DiffJob, doubts: Doubts, lacks_overlap: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    if doubts.lost_step > 0 {
        warnings.push(format!(
            "A key did not get back in step within --lookahead {}, so its later records may be reported as changed \
             or moved though they are not. If a longer run was dropped or inserted, raise it.",
            job.rules.lookahead
        ));
    }
    if doubts.keys_apart > 0 && !lacks_overlap {
        warnings.push(format!(
            "{} had records in both feeds and none in common, so all of those were skipped. That is to be expected \
             of rare keys, but a key's only record can also have changed.",
            count(doubts.keys_apart, "key")
        ));
    }
    if doubts.doubtful_overlaps > 0 {
        warnings.push(format!(
            "{} had an overlap so short that it could be an accident, while records that were skipped are in both \
             feeds. Check that the feeds are in the same order, and compare a field that tells records apart.",
            count(doubts.doubtful_overlaps, "key")
        ));
    }
    if doubts.unequal_barriers > 0 {
        warnings.push(
            "The barriers themselves differ. The nth of one feed is held against the nth of the other, so if one was \
             dropped, the differences after it follow from that."
                .to_owned(),
        );
    }
    if job.has_barriers() && !doubts.has_seen_barrier {
        warnings.push(
            "No record was a barrier. The value that --barrier gives must match exactly, in case too."
                .to_owned(),
        );
    }
    warnings
}
