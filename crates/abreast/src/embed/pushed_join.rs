//! A join with a job's settings, for a caller that pushes the records and keeps them itself.

use abreast_core::join::{Kind, Row, Tally};
use abreast_core::{Side, Sides, Timestamp};
use abreast_format::compare::{Comparison, FieldDifference, RecordRef, fields_to_json};
use abreast_format::join::{JoinBatch, Numbered, NumberedRow};
use serde::{Deserialize, Serialize};

use super::layouts::PartitionLayouts;
use super::pushed::{
    Lines, check_size, coverage_of, damaged_snapshot_error, decode_snapshot, encode_snapshot, mark_as_pushed,
    side_ended_error,
};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::resources::ByteSize;
use crate::base::words::count;
use crate::join::findings::mismatches::MismatchCounts;
use crate::join::findings::warnings;
use crate::join::plan::{JoinPlan, side_requests};
use crate::join::typed::saved::{OwnedRecords, SavedTotals};
use crate::join::{Event, Join, JoinJob, Summary};
use crate::runtime::Inputs;
use crate::source::{Coverage, DoubtCounts, FieldCheck, MAX_PARTITIONS, MarkState, SeenFields};

/// The memory that one held record is assumed to need. The caller keeps the record, so it cannot be measured.
const ASSUMED_RECORD_BYTES: usize = 1_024;

/// The memory that one remembered id is assumed to need.
const ASSUMED_ID_BYTES: usize = 192;

/// What the join holds of a record.
#[derive(Serialize, Deserialize)]
struct PushedRecord {
    line: u64,
    /// The number of the layout that the record was parsed with.
    layout: usize,
    /// Empty unless pairs are compared.
    #[serde(with = "serde_bytes")]
    text: Box<[u8]>,
}

/// All that a snapshot has, apart from records and ids.
#[derive(Serialize, Deserialize)]
struct PushedJoinTotals {
    join: SavedTotals,
    #[serde(rename = "spellings")]
    layouts: PartitionLayouts,
    rejected: Sides<u64>,
    filtered: Sides<u64>,
    #[serde(rename = "shown")]
    seen_fields: Sides<SeenFields>,
    #[serde(default)]
    remarks: Remarks,
}

/// The counts that only a summary shows.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Remarks {
    doubts: DoubtCounts,
    mismatches: MismatchCounts,
}

/// A join into which the caller pushes JSON records. Its rows name each record by its line.
pub struct PushedJoin {
    job: JoinJob,
    /// The plan has one partition for each side, whose number is the side's, however many the caller has.
    plan: JoinPlan,
    join: Join<Vec<u8>, PushedRecord, PushedRecord>,
    layouts: PartitionLayouts,
    rejected: Sides<u64>,
    filtered: Sides<u64>,
    field_checks: Sides<FieldCheck>,
    remarks: Remarks,
    /// Whether this join gets only a share of the job's records, and other joins get the rest. It then concludes
    /// nothing about a whole side from its own records, such as that a field is missing.
    pub is_share: bool,
}

impl PushedJoin {
    /// Creates a join with this many partitions on each side. The job's inputs are not read, and only give
    /// their names.
    pub fn new(mut job: JoinJob, partitions: Sides<usize>) -> Result<Self> {
        if partitions.iter().any(|count| !(1..=MAX_PARTITIONS / 2).contains(count)) {
            return Err(Error::settings(format!("a side has from 1 to {} partitions", MAX_PARTITIONS / 2)));
        }
        for side in job.sides.iter_mut() {
            mark_as_pushed(&mut side.input);
        }
        let plan = JoinPlan::new(&job, Inputs::list(side_requests(&job)?)?)?;
        Ok(PushedJoin {
            join: Join::with_partitions(&job.rules, partitions[Side::Left], partitions[Side::Right])?,
            layouts: PartitionLayouts::new(partitions),
            rejected: Sides::default(),
            filtered: Sides::default(),
            field_checks: Sides::from_fn(|side| plan.new_field_check(side)),
            remarks: Remarks::default(),
            is_share: false,
            job,
            plan,
        })
    }

    /// The job that has this join's settings.
    pub fn job(&self) -> &JoinJob {
        &self.job
    }

    fn coverage(&self) -> Coverage {
        coverage_of(self.is_share)
    }

    fn check_partition(&self, side: Side, partition: usize) -> Result<()> {
        let partition_count = self.layouts.partition_count(side);
        if partition >= partition_count {
            return Err(Error::settings(format!(
                "the {side} side has {}, counted from 0, so none is number {partition}",
                count(partition_count as u64, "partition")
            )));
        }
        Ok(())
    }

    /// Parses a partition's next records. Returns them with the number of their layout.
    fn parse(&mut self, partition: usize, lines: Lines) -> Result<(JoinBatch, usize)> {
        let side = lines.side;
        check_size(&self.job.sides[side].input, &lines)?;
        let coverage = self.coverage();
        let (block, layout) =
            self.layouts.make_block(partition, lines, &self.plan.partitions.inputs, coverage);
        let preparation = self.plan.partitions[side as usize].preparation(MarkState::Assumed);
        Ok((self.plan.parse(side as usize, block, preparation), layout))
    }

    /// Calls `take` with the line, key and time of each record that has a time, and joins none of them. The key
    /// is empty if the record would be filtered or rejected.
    pub fn label(&mut self, lines: Lines, mut take: impl FnMut(u64, &[u8], Timestamp)) -> Result<()> {
        let (batch, _) = self.parse(0, lines)?;
        for entry in &batch.entries {
            take(entry.line, batch.key(entry), entry.time);
        }
        Ok(())
    }

    /// Takes a partition's next records, and returns the latest of their times. If it fails, it has taken none
    /// of them.
    pub fn push(
        &mut self,
        partition: usize,
        lines: Lines,
        mut on_row: impl FnMut(NumberedRow<'_>),
    ) -> Result<Option<Timestamp>> {
        let side = lines.side;
        self.check_partition(side, partition)?;
        if self.join.has_ended(side, partition) {
            return Err(side_ended_error(side));
        }
        self.check_memory()?;
        let (batch, layout) = self.parse(partition, lines)?;
        if self.coverage() == Coverage::Whole {
            let partitions = &self.plan.partitions;
            let no_formats = [None, None];
            self.field_checks[side].observe_join_batch(
                &partitions[side as usize],
                &batch,
                partitions,
                &no_formats,
            )?;
        }
        self.write_rejected_rows(side, &batch, &mut on_row);
        self.enqueue_records(side, partition, &batch, layout);
        self.rejected[side] += batch.rejections.len() as u64;
        self.filtered[side] += batch.filtered;
        self.remarks.doubts.add(&self.plan.partitions[side as usize], &batch.doubts, 0);
        self.catch_up(on_row);
        Ok(batch.entries.iter().map(|entry| entry.time).max())
    }

    fn write_rejected_rows(&self, side: Side, batch: &JoinBatch, mut on_row: impl FnMut(NumberedRow<'_>)) {
        for rejection in &batch.rejections {
            let reason = batch.reason(rejection, &self.plan.fields[side], true);
            let mut records = Sides::new(None, None);
            records[side] =
                Some(Numbered { partition: side as u32, line: rejection.line, text: batch.text(rejection) });
            on_row(NumberedRow {
                kind: Kind::Rejected,
                records,
                seconds: None,
                corrects: None,
                remark: &reason,
            });
        }
    }

    fn enqueue_records(&mut self, side: Side, partition: usize, batch: &JoinBatch, layout: usize) {
        for entry in &batch.entries {
            if !entry.is_wanted() {
                self.join.move_high_mark(side, partition, entry.time);
                continue;
            }
            let text = if self.plan.comparison.is_some() { batch.record(entry) } else { &[] };
            let record = PushedRecord { line: entry.line, layout, text: text.into() };
            // An id need not be UTF-8. Each byte becomes the character with its number, so different ids differ.
            let id = String::from_iter(batch.id(entry).iter().map(|&byte| char::from(byte)));
            let event = Event::new(batch.key(entry).to_vec(), entry.time, record);
            self.join.enqueue(side, event.in_partition(partition).with_id(id));
        }
    }

    /// Raises every partition's watermark to `time`, so that no later record takes effect before it.
    pub fn advance(&mut self, time: Timestamp, on_row: impl FnMut(NumberedRow<'_>)) {
        self.join.raise_watermarks(time);
        self.catch_up(on_row);
    }

    /// Ends a partition, so that the clock no longer waits for it.
    pub fn end(&mut self, side: Side, partition: usize, on_row: impl FnMut(NumberedRow<'_>)) -> Result<()> {
        self.check_partition(side, partition)?;
        self.join.mark_ended(side, partition);
        self.catch_up(on_row);
        Ok(())
    }

    /// Ends every partition. Fails instead if no record of a side had some field that the job names.
    pub fn finish(&mut self, on_row: impl FnMut(NumberedRow<'_>)) -> Result<()> {
        for field_check in self.field_checks.iter() {
            field_check.check(true)?;
        }
        for side in Side::BOTH {
            for partition in 0..self.layouts.partition_count(side) {
                self.join.mark_ended(side, partition);
            }
        }
        self.catch_up(on_row);
        Ok(())
    }

    /// Lets the records that the clock has passed take effect, and calls `on_row` with the rows that are due.
    fn catch_up(&mut self, mut on_row: impl FnMut(NumberedRow<'_>)) {
        let compare = |left: &PushedRecord, right: &PushedRecord| match &self.plan.comparison {
            Some(comparison) => differences(comparison, &self.layouts, Sides::new(left, right)),
            None => Vec::new(),
        };
        let write_row = |row: Row<&PushedRecord, &PushedRecord>| {
            let differences_json = match (row.left, row.right, &self.plan.comparison) {
                (Some(left), Some(right), Some(comparison)) if row.disagrees => {
                    let differences = compare(left, right);
                    self.remarks.mismatches.add_pair(comparison, &differences);
                    fields_to_json(&differences)
                }
                _ => String::new(),
            };
            let records = Sides::new(row.left, row.right);
            let numbered =
                |side: Side| Some(Numbered { partition: side as u32, line: records[side]?.line, text: &[] });
            on_row(NumberedRow {
                kind: row.kind,
                records: Sides::from_fn(numbered),
                seconds: NumberedRow::seconds_of(&row),
                corrects: row.corrects,
                remark: &differences_json,
            });
        };
        self.join.catch_up_with(write_row, |left, right| compare(left, right).is_empty());
    }

    fn check_memory(&self) -> Result<()> {
        let records = self.join.held_record_count();
        let ids = self.join.remembered_id_count();
        if records * ASSUMED_RECORD_BYTES + ids * ASSUMED_ID_BYTES <= self.plan.budget.memory {
            return Ok(());
        }
        let message = format!(
            "{} and {} have outgrown --memory, which is {}.\n  Raise --memory, or shorten --within; or one \
             partition is far behind, and holds the clock.",
            count(records as u64, "open record"),
            count(ids as u64, "remembered id"),
            ByteSize::of(self.plan.budget.memory)
        );
        Err(Error::new(ErrorKind::Memory, message))
    }

    /// The lines of the records that may yet be in a row. The caller need keep no other record.
    pub fn open_lines(&self) -> Sides<Vec<u64>> {
        let mut lines = Sides::<Vec<u64>>::default();
        for (side, record) in self.join.held_records() {
            lines[side].push(record.line);
        }
        lines
    }

    fn tally(&self) -> Tally {
        let mut tally = self.join.tally();
        for side in Side::BOTH {
            let ledger = &mut tally.ledger[side];
            ledger.read += self.rejected[side] + self.filtered[side];
            ledger.rejected = self.rejected[side];
            ledger.filtered = self.filtered[side];
            tally.rows[Kind::Rejected] += self.rejected[side];
        }
        tally
    }

    /// The summary of the records so far.
    pub fn summary(&self) -> Summary {
        self.summary_of(self.tally())
    }

    fn summary_of(&self, tally: Tally) -> Summary {
        let mut warnings = Vec::from_iter(warnings::ambiguous_key(&self.plan, &tally));
        warnings.extend(self.remarks.doubts.warnings());
        let mut summary = Summary { warnings, ..Summary::of_tally(&self.job, tally, false) };
        self.remarks.mismatches.add_to_summary(&self.job, &mut summary);
        summary
    }

    /// Encodes the totals of this join's share of the records, for [`add_up`].
    pub fn share(&self) -> Vec<u8> {
        encode_snapshot(&(self.tally(), &self.remarks), &())
    }

    /// Encodes all that [`restore`](Self::restore) needs to go on from here.
    pub fn snapshot(&self) -> Vec<u8> {
        let totals = PushedJoinTotals {
            join: self.join.saved_totals(),
            layouts: self.layouts.clone(),
            rejected: self.rejected,
            filtered: self.filtered,
            seen_fields: Sides::from_fn(|side| self.field_checks[side].saved()),
            remarks: self.remarks.clone(),
        };
        encode_snapshot(&totals, &self.join.saved_records())
    }

    /// Goes on from the snapshot of a join with the same job.
    pub fn restore(job: JoinJob, snapshot: &[u8]) -> Result<Self> {
        let (totals, records): (PushedJoinTotals, OwnedRecords<_, _>) = decode_snapshot(snapshot)?;
        let mut restored = PushedJoin::new(job, totals.join.partition_counts)?;
        restored.join.restore(totals.join, records);
        restored.layouts = totals.layouts;
        restored.layouts.build_missing(&restored.plan.partitions.inputs, Coverage::Whole);
        restored.rejected = totals.rejected;
        restored.filtered = totals.filtered;
        restored.remarks = totals.remarks;
        for side in Side::BOTH {
            restored.field_checks[side].restore(&totals.seen_fields[side], &restored.plan.partitions);
        }
        if restored.join.held_records().any(|(_, record)| restored.layouts.get(record.layout).is_none()) {
            return Err(damaged_snapshot_error());
        }
        Ok(restored)
    }
}

/// The compared fields in which a pair disagrees.
fn differences(
    comparison: &Comparison,
    layouts: &PartitionLayouts,
    pair: Sides<&PushedRecord>,
) -> Vec<FieldDifference> {
    comparison.differences(pair.map(|record| RecordRef {
        layout:
            layouts.get(record.layout).expect("a record's layout is built before it is parsed or restored"),
        text: &record.text,
    }))
}

/// The summary of several joins among which a job's keys were split. `shares` has what
/// [`share`](PushedJoin::share) returned for each of them.
pub fn add_up(job: JoinJob, shares: &[Vec<u8>]) -> Result<Summary> {
    let mut whole_join = PushedJoin::new(job, Sides::new(1, 1))?;
    let mut total = Tally::default();
    for share in shares {
        let ((tally, remarks), ()): ((Tally, Remarks), ()) = decode_snapshot(share)?;
        total += &tally;
        whole_join.remarks.doubts.merge(&remarks.doubts);
        whole_join.remarks.mismatches.merge(&remarks.mismatches);
    }
    // No share knows where the whole input ends, so none can tell which windows that end has cut short.
    total.cut_short = Sides::default();
    let mut summary = whole_join.summary_of(total);
    for side in Side::BOTH {
        summary.warnings.extend(warnings::nothing_to_join(&summary.tally, side));
    }
    Ok(summary)
}
