//! What a profile warns of: why its recommendation may not be what the data means.

use abreast_core::{Side, Sides};
use abreast_format::excerpt;

use super::ProfileJob;
use super::delays::Delays;
use super::findings::SideProfile;
use super::gather::Gathered;
use crate::base::top_counter::Ranking;
use crate::base::words::{count, percent};

/// About the heavy keys that a sample lacks, since one can have more pairs than a target lets go.
pub(super) fn left_out(heaviest: &Ranking, gathered: &Gathered, delays: &Delays) -> Option<String> {
    let all: u64 = Side::BOTH.map(|side| gathered.usable(side)).iter().sum();
    let is_left_out = |(key, records): &&(String, u64)| {
        records * 1_000 >= all && delays.heaviest.iter().all(|(_, known)| known != key)
    };
    let keys = Vec::from_iter(heaviest.top.iter().filter(is_left_out));
    let records: u64 = keys.iter().map(|(_, records)| records).sum();
    Some(format!(
        "The sample lacks {}, such as '{}', with about {} of the records. If their delays are unlike the others', the \
         window misses its target; a larger --memory takes more keys in.",
        count(keys.len() as u64, "heavy key"),
        excerpt(keys.first()?.0.as_bytes()),
        percent((records as f64 / all as f64).min(1.0))
    ))
}

/// About a side that has several records on only a few keys, which may be slips and not the rule.
fn rare_repeats(delays: &Delays, side: Side) -> Option<String> {
    let (all, [[_, rights], [lefts, _]]) = (delays.keys.as_flattened().iter().sum::<u64>(), delays.keys);
    let several = side.order(lefts, rights).0;
    (several > 0 && several * 100 <= all).then(|| {
        format!(
            "Only {} several {side}s for one {}, and the window and the cardinality may allow for those. If they are retries \
             that should stay unmatched, use one-to-one, and a lower --target.",
            count(several, "key") + if several == 1 { " has" } else { " have" },
            side.other()
        )
    })
}

pub(super) fn warnings(job: &ProfileJob, sides: &Sides<SideProfile>, delays: &Delays) -> Vec<String> {
    let (pairs, beyond) =
        (delays.distribution.count(), sides.iter().map(|side| side.beyond_horizon).max().unwrap_or(0));
    let no_pairs = (pairs == 0 && beyond == 0 && sides.iter().all(|side| side.range.is_some())).then(|| {
        "No key is on both sides, so there is nothing to recommend. Check --key; without it, profile suggests one.".to_owned()
    });
    let beyond = (beyond > 0).then(|| {
        format!(
            "{} would have a counterpart further away than --horizon {}. Those are not among the pairs, so the target \
             does not cover them; a longer horizon would.",
            count(beyond, "record"),
            job.horizon
        )
    });
    let guessed = (delays.guessed_pairs * 10 > pairs).then(|| {
        format!(
            "{} of the pairs are on keys with several records on both sides, where each right was taken to belong to the \
             nearest left. If the key is broader than the thing being matched, add a field to --key.",
            percent(delays.guessed_pairs as f64 / pairs as f64)
        )
    });
    [no_pairs, beyond, guessed]
        .into_iter()
        .chain(Side::BOTH.map(|side| rare_repeats(delays, side)))
        .flatten()
        .collect()
}
