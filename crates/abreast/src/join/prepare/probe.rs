//! Reads the start of every file before any output is written.
//!
//! The probe finds out how a file is written, whether it has the fields that the job names, and what its first
//! time is. That time gives the file's first watermark, so the file can stay closed until the clock reaches it.

use abreast_core::{Side, Timestamp};
use abreast_format::Block;
use abreast_format::join::survey;
use abreast_format::time::DateOrder;

use crate::base::error::Result;
use crate::join::plan::JoinPlan;
use crate::source::{FieldCheck, Partition, PartitionFormat, Preview, TimeSettler};

/// The size of the blocks that the probe reads.
const PROBE_BYTES: usize = 4 << 10;

/// What the probe has found, by partition number.
pub(crate) struct ProbeFindings {
    /// The format of each partition that is a file, or that an earlier run has seen.
    pub formats: Vec<Option<PartitionFormat>>,
    /// The first usable time of each file that no run has begun, or the end of time if the file has none.
    pub first_times: Vec<Option<Timestamp>>,
}

/// A file whose start has been read, with what its times have shown about their format.
struct ProbedFile {
    partition: usize,
    settler: TimeSettler,
}

pub(crate) fn probe(plan: &JoinPlan) -> Result<ProbeFindings> {
    let mut formats = vec![None; plan.partitions.len()];
    for side in Side::BOTH {
        let files = probe_side(plan, side, &mut formats)?;
        settle_time_formats(plan, side, &files, &mut formats)?;
    }
    let mut first_times = Vec::with_capacity(formats.len());
    for (partition, format) in plan.partitions.iter().zip(&formats) {
        first_times.push(match format {
            Some(format) if partition.can_preview() && !partition.first_position().has_begun() => {
                Some(first_time(partition, format.clone())?)
            }
            _ => None,
        });
    }
    Ok(ProbeFindings { formats, first_times })
}

/// Fills in the formats of a side's partitions, and fails if the side lacks a field that the job names.
fn probe_side(
    plan: &JoinPlan,
    side: Side,
    formats: &mut [Option<PartitionFormat>],
) -> Result<Vec<ProbedFile>> {
    let mut field_check = plan.new_field_check(side);
    let mut files = Vec::new();
    let mut has_read_whole_side = true;
    for number in plan.partitions.of_side(side) {
        let partition = &plan.partitions[number];
        formats[number] = partition.known_format();
        if !partition.can_preview() || formats[number].is_some() {
            has_read_whole_side = false;
            continue;
        }
        let mut reader = partition.preview(None, PROBE_BYTES)?;
        let mut settler = TimeSettler::new(partition);
        has_read_whole_side &= read_until_settled(plan, number, &mut reader, &mut settler, &mut field_check)?;
        formats[number] = Some(reader.format().clone());
        PartitionFormat::share_layout(&mut formats[..=number]);
        files.push(ProbedFile { partition: number, settler });
    }
    field_check.observe_headers(&plan.partitions, formats);
    field_check.check(has_read_whole_side)?;
    Ok(files)
}

/// Reads a file until its format of times is settled and the named fields are no longer in doubt. Returns
/// whether that took the whole file.
fn read_until_settled(
    plan: &JoinPlan,
    number: usize,
    reader: &mut Preview,
    settler: &mut TimeSettler,
    field_check: &mut FieldCheck,
) -> Result<bool> {
    let partition = &plan.partitions[number];
    while let Some(block) = reader.next_block()? {
        settler.observe(partition, &block);
        // Without a column for the time, no amount of reading would settle the format of times.
        let cannot_settle = has_header_without_time(partition, &block);
        let batch = plan.parse(number, block);
        if batch.passed + batch.filtered == 0 {
            continue;
        }
        field_check.observe(partition, &batch.sightings, batch.passed);
        // A header shows all fields at once, whereas a JSON member may first appear in any record.
        let has_header = batch.layout.syntax.table().is_some();
        if cannot_settle || (settler.is_settled() && (has_header || !field_check.lacks_early_field())) {
            return Ok(false);
        }
        if !has_header {
            field_check.check(false)?;
        }
    }
    Ok(true)
}

fn has_header_without_time(partition: &Partition, block: &Block) -> bool {
    let Some(header) = block.layout.syntax.table() else { return false };
    partition.input.request.time_fields.iter().all(|name| header.column(name).is_none())
}

/// Puts what each file's times have shown into its format. A file that has not proved its own order of day and
/// month goes by the side's other files.
fn settle_time_formats(
    plan: &JoinPlan,
    side: Side,
    files: &[ProbedFile],
    formats: &mut [Option<PartitionFormat>],
) -> Result<()> {
    let side_order = agreed_date_order(plan, side, files);
    for file in files {
        if let Some(format) = &mut formats[file.partition] {
            *format = file.settler.apply(&plan.partitions[file.partition], format, side_order)?;
        }
        PartitionFormat::share_layout(&mut formats[..=file.partition]);
    }
    Ok(())
}

/// The order of day and month that a side's files have proved, in this run or an earlier one. It is `None` if
/// no file has proved one, or two files disagree.
fn agreed_date_order(plan: &JoinPlan, side: Side, files: &[ProbedFile]) -> Option<DateOrder> {
    let proved_now = files.iter().filter_map(|file| file.settler.proven_order());
    let proved_earlier = plan
        .partitions
        .of_side(side)
        .filter_map(|number| plan.partitions[number].known_format()?.layout.times.date_order);
    let mut orders = proved_now.chain(proved_earlier);
    let first = orders.next()?;
    orders.all(|order| order == first).then_some(first)
}

/// A file's first usable time, or the end of time if it has none.
fn first_time(partition: &Partition, format: PartitionFormat) -> Result<Timestamp> {
    let mut reader = partition.preview(Some(format), PROBE_BYTES)?;
    while let Some(block) = reader.next_block()? {
        if let Some((first, _)) = survey::first_and_earliest(&block, &partition.input.request.time_fields) {
            return Ok(first);
        }
    }
    Ok(Timestamp::END)
}
