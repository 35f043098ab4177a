//! What a profile found.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use abreast_core::join::{Cardinality, Rules, Window};
use abreast_core::{Side, Sides, Span, Timestamp};

use super::ProfileJob;
use super::delays::Delays;
use super::doubts::{left_out, warnings};
use super::gather::{COUNTED_EVERY, Gathered, has_ids};
use super::ids::count_repeats;
use super::target::Target;
use super::windows::cardinality_of;
use crate::base::distribution::Distribution;
use crate::base::resources::ByteSize;
use crate::base::top_counter::{RANKED, Ranking};
use crate::base::words::percent;
use crate::join::plan::JoinPlan;

/// What a profile found. Its texts may quote the data. It prints as `abreast profile` shows it to people.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The job's horizon.
    pub horizon: Span,
    /// The job's target.
    pub target: Target,
    /// If not all keys fitted in memory, the share that did. Counts of pairs, keys and ids are then estimates.
    pub sampled: Option<f64>,
    /// What each side showed.
    pub sides: Sides<SideProfile>,
    /// The delays of all pairs within the horizon.
    pub delay: Distribution,
    /// The narrowest cardinality that fits every key, however far apart its records are.
    pub cardinality: Cardinality,
    /// Of the keys that both sides have, how many have the records of each cardinality.
    pub keys: Vec<(Cardinality, u64)>,
    /// The keys with the most records.
    pub heaviest_keys: Ranking,
    /// What suggests that more records belong together than a join would pair.
    pub near_misses: Vec<NearMiss>,
    /// What each of a range of windows would give, under the recommended cardinality.
    pub windows: Vec<TradeOff>,
    /// The settings that meet the target, unless there are no pairs.
    pub recommended: Option<Recommendation>,
    /// What suggests that the job is not set up as intended.
    pub warnings: Vec<String>,
    /// What was unusual about how the inputs are written, and whether they were sampled.
    pub notes: Vec<String>,
}

/// What one side showed. `read` is the sum of the other counts of records.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SideProfile {
    /// Every record.
    pub read: u64,
    /// In at least one pair, or a repeat of an id on its key.
    pub paired: u64,
    /// In no pair, though the other side covers its whole horizon.
    pub unmatched: u64,
    /// In no pair, but the other side ends within the horizon of this left, or begins within that of this right.
    pub unjudged: u64,
    /// In no pair, but the other side has its key further away than the horizon.
    pub beyond_horizon: u64,
    /// Failed the side's `where`.
    pub filtered: u64,
    /// Unreadable, or without a key or a usable time.
    pub rejected: u64,
    /// The earliest and the latest time that is not wild.
    pub range: Option<(Timestamp, Timestamp)>,
    /// How far each record is behind its partition's high mark, wild times aside.
    pub disorder: Distribution,
    /// How many times are over 30 days from those around them.
    pub wild_count: u64,
    /// The first ten of those.
    pub wild: Vec<WildTime>,
    /// If the side has ids, their repeats.
    pub ids: Option<RepeatedIds>,
}

impl SideProfile {
    /// The name and count of each place that a record can stand in.
    pub fn places(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let SideProfile { paired, unmatched, unjudged, beyond_horizon, filtered, rejected, .. } = *self;
        let names = ["paired", "unmatched", "unjudged", "beyond_horizon", "filtered", "rejected"];
        names.into_iter().zip([paired, unmatched, unjudged, beyond_horizon, filtered, rejected])
    }
}

/// A time that is far from those around it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WildTime {
    /// The file that it is in.
    pub source: String,
    /// The physical line on which its record starts.
    pub line: u64,
    /// The time.
    pub time: Timestamp,
}

/// The ids that one side has more than once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepeatedIds {
    /// How many there are.
    pub ids: u64,
    /// How many records have one of them, apart from the first with each.
    pub copies: u64,
    /// How many of them are on records whose texts differ.
    pub with_different_content: u64,
    /// Up to five of those.
    pub examples: Vec<String>,
}

/// What suggests that records belong together, though a join would not pair them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NearMiss {
    /// `case`, `leading-zeros`, `trailing-zero`, `time-zone` or `swapped`.
    pub kind: &'static str,
    /// How many pairs it is about.
    pub pairs: u64,
    /// What was seen, and the likely fix.
    pub description: String,
}

/// What a join would give under one window.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TradeOff {
    /// The window.
    pub within: Window,
    /// The share of the pairs, from 0 to 1, whose delay is within it.
    pub caught: f64,
    /// How many pairs are outside it.
    pub lost: u64,
    /// How many matched rows the join would write.
    pub matched: u64,
    /// How many pending rows.
    pub pending: u64,
    /// How many orphaned rows.
    pub orphaned: u64,
    /// About the most records that it would hold at once.
    pub peak_open: u64,
    /// About the most memory that it would use, with the profile's threads and without spilling.
    pub memory: ByteSize,
}

/// The settings that meet the target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recommendation {
    /// The rules for a [`JoinJob`](crate::JoinJob) of the same sides.
    pub rules: Rules,
    /// That join, for a POSIX shell.
    pub command: String,
}

/// All but the windows and the recommendation.
pub(super) fn profile(
    job: &ProfileJob,
    plan: &JoinPlan,
    gathered: &mut Gathered,
    delays: &Delays,
) -> Profile {
    let repeats = count_repeats(&mut gathered.ids, &plan.budget);
    let sample = &gathered.records;
    let sides = Sides::from_fn(|side| side_profile(plan, gathered, delays, side, &repeats[side as usize]));
    let shapes = [(false, false), (false, true), (true, false), (true, true)];
    let keys = shapes.map(|(lefts, rights)| {
        (cardinality_of(lefts, rights), sample.scaled(delays.keys[lefts as usize][rights as usize]))
    });
    let sampled = Some(sample.share()).filter(|&share| share < 1.0);
    let least_share = Some(sample.share().min(gathered.ids.share())).filter(|&share| share < 1.0);
    let note = least_share.map(|share| {
        format!(
            "To stay within --memory, {} of the {} were sampled, each with all its records. Counts that rest on them are \
             estimates; disorder and the counts of records read are not.",
            percent(sampled.unwrap_or(share)),
            if sampled.is_some() { "keys" } else { "ids" }
        )
    });
    let heaviest_keys = heaviest_keys(gathered, delays);
    let mut warnings = warnings(job, &sides, delays);
    warnings.extend(left_out(&heaviest_keys, gathered, delays));
    Profile {
        horizon: job.horizon,
        target: job.target,
        sampled,
        delay: delays.distribution.clone().weighted(sample.weight()),
        cardinality: cardinality_of(delays.keys[1] != [0, 0], delays.keys[0][1] + delays.keys[1][1] > 0),
        keys: keys.into(),
        heaviest_keys,
        near_misses: delays.near_misses.list(sample),
        windows: Vec::new(),
        recommended: None,
        warnings,
        notes: Vec::from_iter(note),
        sides,
    }
}

fn side_profile(
    plan: &JoinPlan,
    gathered: &Gathered,
    delays: &Delays,
    side: Side,
    repeats: &RepeatedIds,
) -> SideProfile {
    let (ledger, disorder, unpaired) =
        (gathered.tally.ledger[side], &gathered.disorder[side], delays.unpaired[side]);
    let mut paired = gathered.usable(side);
    let [unmatched, unjudged, beyond_horizon] =
        [unpaired.unmatched, unpaired.unjudged, unpaired.beyond_horizon].map(|count| {
            // An estimate can be above what there is.
            let estimate = gathered.records.scaled(count).min(paired);
            paired -= estimate;
            estimate
        });
    let (wild_count, wild) = disorder.wild();
    let locate = |&(partition, (time, line)): &(usize, _)| WildTime {
        source: plan.partitions[partition].name.clone(),
        line,
        time,
    };
    SideProfile {
        read: ledger.read,
        paired,
        unmatched,
        unjudged,
        beyond_horizon,
        filtered: ledger.filtered,
        rejected: ledger.rejected,
        range: Some(disorder.range()).filter(|(earliest, latest)| earliest <= latest),
        disorder: disorder.distribution(),
        wild_count,
        wild: wild.iter().map(locate).collect(),
        ids: has_ids(plan, side).then(|| repeats.clone()),
    }
}

/// The sample's own, and those outside it that turned up often enough to estimate.
fn heaviest_keys(gathered: &Gathered, delays: &Delays) -> Ranking {
    let (is_exact, mut counts) = (gathered.records.share() == 1.0, BTreeMap::<String, u64>::new());
    let estimates = gathered.some_keys.iter().filter(|_| !is_exact).flat_map(|keys| keys.ranking().top);
    estimates
        .filter(|&(_, count)| count >= 8 * COUNTED_EVERY)
        .for_each(|(key, count)| *counts.entry(key).or_default() += count);
    counts.extend(delays.heaviest.iter().map(|(Reverse(count), key)| (key.clone(), *count)));
    let mut top = Vec::from_iter(counts);
    top.sort_by_key(|&(_, count)| Reverse(count));
    top.truncate(RANKED);
    Ranking { top, is_exact }
}
