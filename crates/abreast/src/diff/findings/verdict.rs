//! What a diff of files found.

use abreast_core::diff::{Doubts, Mode, Reason};
use abreast_core::{Side, Sides};
use abreast_format::json::Object;

use super::evidence::Evidence;
use crate::base::top_counter::Ranking;
use crate::base::words::count;
use crate::diff::job::{DiffJob, DiffSide};
use crate::diff::shards::counts::Counts;
use crate::source::Columns;

/// What a diff of files found. Its texts may quote the data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The first difference. With none, both feeds were read to the end, unless some records are [`open`](Self::open).
    pub proof: Option<Evidence>,
    /// Under [`DiffRules::all`](crate::DiffRules::all), what there was of differences.
    pub differences: Option<Differences>,
    /// Under [`Mode::Aligned`], whether the feeds had nothing in common, so that nothing was decided.
    pub lacks_overlap: bool,
    /// If the diff was stopped, or has kept records for its next run: how many of each side still wait for
    /// their counterparts. Without a proof, nothing is then decided.
    pub open: Option<Sides<u64>>,
    /// How many records of each side were read, up to the proof if the diff stopped there.
    pub read: Sides<u64>,
    /// How many pairs were matched, if both feeds were read to the end under other than the default rules.
    pub matched: Option<u64>,
    /// With ids, how many records repeated one.
    pub duplicate: Option<Sides<u64>>,
    /// Under [`Mode::Aligned`], how many records lay outside their key's overlap.
    pub skipped: Option<Sides<u64>>,
    /// Under [`Mode::Last`], how many values a later record of their key replaced or deleted.
    pub superseded: Option<Sides<u64>>,
    /// With a mark for deletions, how many records had it.
    pub deleted: Option<Sides<u64>>,
    /// The most records that waited for their counterparts at once.
    pub peak_lag: u64,
    /// What suggests that the job is not set up as intended.
    pub warnings: Vec<String>,
    /// What was unusual about how the inputs are written.
    pub notes: Vec<String>,
    #[doc(hidden)]
    pub columns: Sides<Option<Columns>>,
}

/// All the differences of a diff, in brief.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Differences {
    /// How many there are of each of the [kinds](Reason::KINDS).
    pub by_kind: Vec<(Reason, u64)>,
    /// The fields that changed most often.
    pub by_field: Ranking,
    /// The keys that have most.
    pub by_key: Ranking,
    /// The first few.
    pub first: Vec<Evidence>,
}

impl Differences {
    /// How many are among the [first](Self::first) at most.
    pub const FIRST: usize = 20;
}

impl Verdict {
    pub(crate) fn new(
        job: &DiffJob,
        (counts, totals): (&Counts, Option<(u64, Doubts)>),
        proof: Option<Evidence>,
        differences: Option<Differences>,
        open: Option<Sides<u64>>,
    ) -> Self {
        let mode = job.rules.mode;
        // After a proof, some shards have run further than others.
        let totals = totals.filter(|_| proof.is_none());
        let matched = totals.map(|(matched, _)| matched);
        let proof = proof.or_else(|| differences.as_ref()?.first.first().cloned());
        let either = |has: fn(&DiffSide) -> bool| job.sides.iter().any(has);
        let lacks_overlap = mode == Mode::Aligned && proof.is_none() && open.is_none() && matched == Some(0);
        Verdict {
            proof,
            differences,
            lacks_overlap,
            open,
            read: counts.read,
            matched,
            duplicate: either(|side| !side.id.is_empty()).then_some(counts.set_aside.duplicate),
            skipped: (mode == Mode::Aligned).then_some(counts.set_aside.skipped),
            superseded: (mode == Mode::Last).then_some(counts.set_aside.superseded),
            deleted: either(|side| !side.deleted.is_empty()).then_some(counts.set_aside.deleted),
            peak_lag: counts.peak_lag,
            warnings: totals.map(|(_, doubts)| warnings(job, doubts, lacks_overlap)).unwrap_or_default(),
            notes: Vec::new(),
            columns: Sides::default(),
        }
    }

    /// Whether the feeds were shown to have in common what the rules ask for.
    pub fn is_equivalent(&self) -> bool {
        self.proof.is_none() && !self.lacks_overlap && self.open.is_none()
    }

    /// The name and the counts of each way in which the job set records aside.
    pub fn set_aside(&self) -> impl Iterator<Item = (&'static str, Sides<u64>)> + use<> {
        let Verdict { duplicate, skipped, superseded, deleted, .. } = *self;
        let all = [
            ("duplicate", duplicate),
            ("skipped", skipped),
            ("superseded", superseded),
            ("deleted", deleted),
        ];
        all.into_iter().filter_map(|(name, counts)| Some((name, counts?)))
    }

    /// The verdict as one line of JSON, as `abreast diff --json` prints it.
    pub fn to_json(&self) -> String {
        let mut json = Object::new();
        if self.proof.is_none() && !self.is_equivalent() {
            json.raw("equivalent", "null");
            json.string("reason", if self.lacks_overlap { "no-overlap" } else { "stopped" });
        } else {
            json.raw("equivalent", self.is_equivalent());
        }
        if let Some(Differences { by_kind, .. }) = &self.differences {
            json.object(
                "differences",
                Object::of_counts(by_kind.iter().map(|&(kind, count)| (kind.name(), count))),
            );
        } else if let Some(proof) = &self.proof {
            json.string("reason", proof.reason.name());
            proof.add_to(&mut json, false);
        }
        for (name, counts) in [("read", self.read)]
            .into_iter()
            .chain(self.open.map(|open| ("open", open)))
            .chain(self.set_aside())
        {
            json.object(name, Object::of_counts(Side::BOTH.map(|side| (side.name(), counts[side]))));
        }
        self.matched.into_iter().for_each(|matched| json.raw("matched", matched));
        json.raw("peak_lag", self.peak_lag);
        for (name, texts) in [("warnings", &self.warnings), ("notes", &self.notes)] {
            if !texts.is_empty() {
                json.strings(name, texts);
            }
        }
        json.finish() + "\n"
    }
}

fn warnings(job: &DiffJob, doubts: Doubts, lacks_overlap: bool) -> Vec<String> {
    let total = |of: fn(Doubts) -> u64| Some(of(doubts)).filter(|&total| total > 0);
    let lost_step = total(|doubts| doubts.lost_step).map(|_| {
        format!(
            "A key did not get back in step within --lookahead {}, so its later records may be reported as changed \
             or moved though they are not. If a longer run was dropped or inserted, raise it.",
            job.rules.lookahead
        )
    });
    let keys_apart = total(|doubts| doubts.keys_apart).filter(|_| !lacks_overlap).map(|keys| {
        format!(
            "{} had records in both feeds and none in common, so all of those were skipped. That is to be expected \
             of rare keys, but a key's only record can also have changed.",
            count(keys, "key")
        )
    });
    let barriers = total(|doubts| doubts.unequal_barriers).map(|_| {
        "The barriers themselves differ. The nth of one feed is held against the nth of the other, so if one was \
         dropped, the differences after it follow from that."
            .to_owned()
    });
    let doubtful = total(|doubts| doubts.doubtful_overlaps).map(|keys| {
        format!(
            "{} had an overlap so short that it could be an accident, while records that were skipped are in both \
             feeds. Check that the feeds are in the same order, and compare a field that tells records apart.",
            count(keys, "key")
        )
    });
    let wants_barrier = !job.sides[Side::Left].barrier.is_empty();
    let no_barrier = (wants_barrier && !doubts.has_seen_barrier).then(|| {
        "No record was a barrier. The value that --barrier gives must match exactly, in case too.".to_owned()
    });
    [lost_step, keys_apart, doubtful, barriers, no_barrier].into_iter().flatten().collect()
}
