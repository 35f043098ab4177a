//! Holds the partitions of topics against those that a state knows. They go by their numbers, so the
//! brokers' addresses may change.

use std::sync::Arc;

use super::manifest::SavedPartition;
use super::{Manifest, Phase, Store};
use crate::error::Result;
use crate::input::{Offsets, Partition, Resume, Source, of_topic};

/// Whether a run goes on to the ends that an earlier one saw.
fn keeps_ends(earlier: &Manifest, saved: &Offsets) -> bool {
    earlier.phase != Phase::Kept && saved.until.is_some()
}

/// A known partition as it goes on. It is taken out of those that have been `found`.
pub(super) fn resume(
    store: &Store,
    saved: &SavedPartition,
    offsets: &Offsets,
    found: &mut Vec<Partition>,
) -> Result<Partition> {
    let (earlier, SavedPartition { side, name, .. }) =
        (store.earlier.as_ref().expect("it knows some"), saved);
    let is_it = |each: &Partition| {
        each.side == *side
            && each
                .offsets()
                .is_some_and(|now| (&now.topic, now.partition) == (&offsets.topic, offsets.partition))
    };
    let Some(listed) = found.iter().position(is_it).map(|place| found.remove(place)) else {
        return Err(store.refusal(format!("its {side} side has {name}, which is not among the inputs")));
    };
    let now = listed.offsets().expect("it was found by them");
    if let Some((was, is)) = offsets.cluster.as_ref().zip(now.cluster.as_ref()).filter(|(was, is)| was != is)
    {
        return Err(store.refusal(format!(
            "its {side} side has {name} of the cluster {was}, and the offsets mean nothing in the cluster {is}"
        )));
    }
    let until = now.until.and(if keeps_ends(earlier, offsets) { offsets.until } else { now.until });
    let (offsets, mut position) = (Offsets { until, ..offsets.clone() }, saved.position.clone());
    position.has_ended &= until.is_some_and(|until| until == offsets.next || keeps_ends(earlier, &offsets));
    position.offsets = Some(offsets.clone());
    let source = if position.has_ended { Source::Spent } else { Source::Topic(Box::new(offsets)) };
    let resume = Resume { facts: saved.facts_for(&listed.reading), position, path: None };
    Ok(Partition { name: name.clone(), source, resume: Some(Arc::new(resume)), ..listed })
}

/// A partition that the state does not know is read from its start, unless the run has its ends already.
pub(super) fn begin(store: &Store, new: Partition) -> Result<Option<Partition>> {
    let (earlier, now) =
        (store.earlier.as_ref().expect("it knows some"), new.offsets().expect("it is a topic's"));
    let of_side = earlier.partitions.iter().filter(|each| each.side == new.side);
    let Some(known) = of_side.filter_map(|each| each.position.offsets.as_ref()).next() else {
        return Err(store.refusal(format!("its {} side is not a topic", new.side)));
    };
    if now.until.is_some() && keeps_ends(earlier, known) {
        return Ok(None);
    }
    let mut extents = new.topic().expect("it is a topic's").partitions().into_iter();
    Ok(extents
        .find(|extent| extent.number == now.partition)
        .map(|extent| of_topic(new.side, &new.reading, &extent, (extent.earliest, now.until))))
}
