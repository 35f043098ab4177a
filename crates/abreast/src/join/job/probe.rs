//! Looks at the start of every file before anything is written: how it is written, whether it has the
//! named fields, and its first time. That time is the file's first watermark, which lets a file wait
//! unopened until the clock reaches it.

use abreast_core::{Side, Timestamp};
use abreast_format::Block;
use abreast_format::join::survey;

use super::plan::Plan;
use crate::Progress;
use crate::error::Result;
use crate::input::{Facts, Partition, Presence, Reader, TimeSettler};

const PROBE_BYTES: usize = 4 << 10;

pub(crate) struct Probed {
    /// For each partition that is a file, or that an earlier run has seen.
    pub facts: Vec<Option<Facts>>,
    /// For each file that has not been begun: its first usable time, or the end of time if it has none.
    pub first_times: Vec<Option<Timestamp>>,
}

pub(crate) fn probe(plan: &Plan) -> Result<Probed> {
    let mut facts = vec![None; plan.partitions.len()];
    for side in Side::BOTH {
        let (mut presence, mut settlers, mut has_ended) = (plan.presence(side), Vec::new(), true);
        for (index, partition) in plan.partitions.iter().enumerate().filter(|(_, each)| each.side == side) {
            facts[index] = partition.known_facts();
            if !partition.is_file() || facts[index].is_some() {
                has_ended = false;
                continue;
            }
            let (mut reader, mut settler) =
                (Reader::open_file(partition, None, &Progress::default())?, TimeSettler::new(partition));
            has_ended &= read_until_settled(plan, index, &mut reader, &mut settler, &mut presence)?;
            facts[index] = Some(reader.facts().clone());
            Facts::share_layout(&mut facts[..=index]);
            settlers.push((index, settler));
        }
        presence.observe_headers(&plan.partitions, &facts);
        presence.check(has_ended)?;

        let earlier = plan
            .partitions
            .of_side(side)
            .filter_map(|index| plan.partitions[index].known_facts()?.layout.times.date_order);
        let mut proven = settlers.iter().filter_map(|(_, settler)| settler.proven_order()).chain(earlier);
        let side_order = proven.next().filter(|&first| proven.all(|other| other == first));
        for (index, settler) in &settlers {
            let settle = |found| settler.apply(&plan.partitions[*index], found, side_order);
            facts[*index] = facts[*index].as_ref().map(settle).transpose()?;
            Facts::share_layout(&mut facts[..=*index]);
        }
    }
    let first = |(partition, facts): (&Partition, &Option<Facts>)| {
        facts
            .clone()
            .filter(|_| partition.is_file() && partition.bookmark().is_none())
            .map(|facts| first_time(partition, facts))
            .transpose()
    };
    Ok(Probed { first_times: plan.partitions.iter().zip(&facts).map(first).collect::<Result<_>>()?, facts })
}

/// Returns whether that took the whole file.
fn read_until_settled(
    plan: &Plan,
    index: usize,
    reader: &mut Reader,
    settler: &mut TimeSettler,
    presence: &mut Presence,
) -> Result<bool> {
    let partition = &plan.partitions[index];
    let lacks_time = |block: &Block| {
        block
            .layout
            .syntax
            .table()
            .is_some_and(|table| partition.reading.time.iter().all(|name| table.column(name).is_none()))
    };
    while let Some(block) = reader.next_block(PROBE_BYTES)? {
        settler.observe(partition, &block);
        let is_hopeless = lacks_time(&block);
        let batch = plan.parse(index, block);
        if batch.passed + batch.filtered > 0 {
            presence.observe(partition, &batch.sightings, batch.passed);
            let is_table = batch.layout.syntax.table().is_some();
            if is_hopeless || (settler.is_settled() && (is_table || !presence.is_in_doubt())) {
                return Ok(false);
            }
            if !is_table {
                presence.check(false)?;
            }
        }
    }
    Ok(true)
}

fn first_time(partition: &Partition, facts: Facts) -> Result<Timestamp> {
    let mut reader = Reader::open_file(partition, Some(facts), &Progress::default())?;
    while let Some(block) = reader.next_block(PROBE_BYTES)? {
        if let Some((first, _)) = survey::first_and_earliest(&block, &partition.reading.time) {
            return Ok(first);
        }
    }
    Ok(Timestamp::END)
}
