//! Looks at the start of every file before anything is written: how it is written, whether it has the
//! named fields, and its first time. That time is the file's first watermark, which lets a file wait
//! unopened until the clock reaches it.

use abreast_core::{Side, Timestamp};
use abreast_format::Block;
use abreast_format::join::survey;

use crate::base::error::Result;
use crate::join::plan::JoinPlan;
use crate::source::{FieldCheck, Partition, PartitionFormat, Preview, TimeSettler};

const PROBE_BYTES: usize = 4 << 10;

pub(crate) struct Probed {
    /// For each partition that is a file, or that an earlier run has seen.
    pub formats: Vec<Option<PartitionFormat>>,
    /// For each file that has not been begun: its first usable time, or the end of time if it has none.
    pub first_times: Vec<Option<Timestamp>>,
}

pub(crate) fn probe(plan: &JoinPlan) -> Result<Probed> {
    let mut formats = vec![None; plan.partitions.len()];
    for side in Side::BOTH {
        let (mut presence, mut settlers, mut has_ended) = (plan.presence(side), Vec::new(), true);
        for (index, partition) in plan.partitions.iter().enumerate().filter(|(_, each)| each.side == side) {
            formats[index] = partition.known_format();
            if !partition.can_preview() || formats[index].is_some() {
                has_ended = false;
                continue;
            }
            let (mut reader, mut settler) =
                (partition.preview(None, PROBE_BYTES)?, TimeSettler::new(partition));
            has_ended &= read_until_settled(plan, index, &mut reader, &mut settler, &mut presence)?;
            formats[index] = Some(reader.format().clone());
            PartitionFormat::share_layout(&mut formats[..=index]);
            settlers.push((index, settler));
        }
        presence.observe_headers(&plan.partitions, &formats);
        presence.check(has_ended)?;

        let earlier = plan
            .partitions
            .of_side(side)
            .filter_map(|index| plan.partitions[index].known_format()?.layout.times.date_order);
        let mut proven = settlers.iter().filter_map(|(_, settler)| settler.proven_order()).chain(earlier);
        let side_order = proven.next().filter(|&first| proven.all(|other| other == first));
        for (index, settler) in &settlers {
            let settle = |found| settler.apply(&plan.partitions[*index], found, side_order);
            formats[*index] = formats[*index].as_ref().map(settle).transpose()?;
            PartitionFormat::share_layout(&mut formats[..=*index]);
        }
    }
    let first = |(partition, formats): (&Partition, &Option<PartitionFormat>)| {
        formats
            .clone()
            .filter(|_| partition.can_preview() && !partition.first_position().has_begun())
            .map(|formats| first_time(partition, formats))
            .transpose()
    };
    Ok(Probed {
        first_times: plan.partitions.iter().zip(&formats).map(first).collect::<Result<_>>()?,
        formats,
    })
}

/// Returns whether that took the whole file.
fn read_until_settled(
    plan: &JoinPlan,
    index: usize,
    reader: &mut Preview,
    settler: &mut TimeSettler,
    presence: &mut FieldCheck,
) -> Result<bool> {
    let partition = &plan.partitions[index];
    let lacks_time = |block: &Block| {
        block.layout.syntax.table().is_some_and(|table| {
            partition.input.request.time_fields.iter().all(|name| table.column(name).is_none())
        })
    };
    while let Some(block) = reader.next_block()? {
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

fn first_time(partition: &Partition, formats: PartitionFormat) -> Result<Timestamp> {
    let mut reader = partition.preview(Some(formats), PROBE_BYTES)?;
    while let Some(block) = reader.next_block()? {
        if let Some((first, _)) = survey::first_and_earliest(&block, &partition.input.request.time_fields) {
            return Ok(first);
        }
    }
    Ok(Timestamp::END)
}
