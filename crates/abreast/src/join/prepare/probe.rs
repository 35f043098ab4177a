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
use crate::source::{
    FieldCheck, MarkSettler, MarkState, PREVIEW_BYTES, Partition, PartitionFormat, TimeSettler, lend_headers,
};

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
    /// Whether the search for the named fields went through all its records.
    was_read_whole: bool,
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
    for number in plan.partitions.of_side(side) {
        let partition = &plan.partitions[number];
        formats[number] = partition.known_format();
        if partition.can_preview() && formats[number].is_none() {
            files.push(probe_file(plan, number, &mut formats[number], &mut field_check)?);
            PartitionFormat::share_layout(&mut formats[..=number]);
        }
    }
    for number in lend_headers(&plan.partitions, side, formats)? {
        let index = files.partition_point(|file| file.partition < number);
        files[index] = probe_file(plan, number, &mut formats[number], &mut field_check)?;
    }
    let whole_files = files.iter().filter(|file| file.was_read_whole).count();
    field_check.observe_headers(&plan.partitions, formats);
    field_check.check(whole_files == plan.partitions.of_side(side).count())?;
    Ok(files)
}

/// Reads a file until its times and numbers are settled and the named fields are no longer in doubt. Its `format` is
/// detected unless it is given.
fn probe_file(
    plan: &JoinPlan,
    number: usize,
    format: &mut Option<PartitionFormat>,
    field_check: &mut FieldCheck,
) -> Result<ProbedFile> {
    let partition = &plan.partitions[number];
    let mut reader = partition.preview(format.take(), PREVIEW_BYTES)?;
    let mut settler = TimeSettler::new(partition);
    let mut mark_settler = MarkSettler::new(partition, Some(reader.format()));
    let mut are_times_and_fields_known = false;
    let was_read_whole = loop {
        let Some(block) = reader.next_block()? else { break !are_times_and_fields_known };
        mark_settler.observe(partition, &block);
        if !are_times_and_fields_known {
            are_times_and_fields_known =
                observe_times_and_fields(plan, number, block, &mut settler, field_check)?;
        }
        if are_times_and_fields_known && mark_settler.is_settled() {
            break false;
        }
    };
    mark_settler.apply(format.insert(reader.format().clone()));
    Ok(ProbedFile { partition: number, settler, was_read_whole })
}

/// Returns whether later blocks can show nothing more about the file's times and the named fields.
fn observe_times_and_fields(
    plan: &JoinPlan,
    number: usize,
    block: Block,
    settler: &mut TimeSettler,
    field_check: &mut FieldCheck,
) -> Result<bool> {
    let partition = &plan.partitions[number];
    settler.observe(partition, &block);
    // Without a column for the time, no amount of reading would settle the format of times.
    let cannot_settle = has_header_without_time(partition, &block);
    let batch = plan.parse(number, block, partition.preparation(MarkState::Open));
    if batch.passed + batch.filtered == 0 {
        return Ok(false);
    }
    field_check.observe(partition, &batch.sightings, batch.passed);
    // A header shows all fields at once, whereas a JSON member may first appear in any record.
    let has_header = batch.layout.syntax.table().is_some();
    if cannot_settle || (settler.is_settled() && (has_header || !field_check.lacks_early_field())) {
        return Ok(true);
    }
    if !has_header {
        field_check.check(false)?;
    }
    Ok(false)
}

fn has_header_without_time(partition: &Partition, block: &Block) -> bool {
    let Some(header) = block.layout.syntax.table() else { return false };
    let added = partition.added_fields();
    partition
        .input
        .request
        .time_fields
        .iter()
        .all(|name| header.column(name).is_none() && !added.contains(name))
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
    let preparation = partition.preparation(format.mark);
    let mut reader = partition.preview(Some(format), PREVIEW_BYTES)?;
    while let Some(block) = reader.next_block()? {
        if let Some(times) = survey::usable_times(&block, &preparation, &partition.input.request.time_fields)
        {
            return Ok(times.first);
        }
    }
    Ok(Timestamp::END)
}
