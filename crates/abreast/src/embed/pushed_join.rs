//! A job's join, for a caller that pushes the records and keeps them itself.

use abreast_core::join::{Kind, Row, Tally};
use abreast_core::{Side, Sides, Timestamp};
use abreast_format::compare::{Comparison, FieldDifference, Record, fields_to_json};
use abreast_format::join::{Batch, Numbered, NumberedRow};
use serde::{Deserialize, Serialize};

use super::pushed::{Lines, check_size, damaged, has_ended, make_pushed, open_snapshot, snapshot};
use super::spellings::Spellings;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::resources::ByteSize;
use crate::base::words::count;
use crate::join::findings::warnings;
use crate::join::plan::{JoinPlan, side_requests};
use crate::join::typed::saved;
use crate::join::{Event, Join, JoinJob, Summary};
use crate::runtime::Inputs;
use crate::source::{FieldCheck, MAX_PARTITIONS, SeenFields};

/// What a record that the caller keeps is taken to need, and an id.
const RECORD_BYTES: usize = 1_024;
const ID_BYTES: usize = 192;

#[derive(Serialize, Deserialize)]
struct Pushed {
    line: u64,
    /// The number of its spelling.
    spelling: usize,
    /// Empty unless pairs are compared.
    #[serde(with = "serde_bytes")]
    text: Box<[u8]>,
}

#[derive(Serialize, Deserialize)]
struct Totals {
    join: saved::Totals,
    spellings: Spellings,
    rejected: Sides<u64>,
    filtered: Sides<u64>,
    shown: Sides<SeenFields>,
}

/// A join that is pushed JSON, and whose rows name each record by its line.
pub struct PushedJoin {
    job: JoinJob,
    plan: JoinPlan,
    join: Join<Vec<u8>, Pushed, Pushed>,
    spellings: Spellings,
    rejected: Sides<u64>,
    filtered: Sides<u64>,
    presence: Sides<FieldCheck>,
    /// Whether other joins get the rest of the records, so that these say nothing about the others.
    pub is_share: bool,
}

impl PushedJoin {
    /// Of the job's inputs, only their names count.
    pub fn new(mut job: JoinJob, partitions: Sides<usize>) -> Result<Self> {
        if partitions.iter().any(|count| !(1..=MAX_PARTITIONS / 2).contains(count)) {
            return Err(Error::settings(format!("a side has from 1 to {} partitions", MAX_PARTITIONS / 2)));
        }
        job.sides.iter_mut().for_each(|side| make_pushed(&mut side.input));
        let plan = JoinPlan::new(&job, Inputs::list(side_requests(&job)?)?)?;
        Ok(PushedJoin {
            join: Join::with_partitions(&job.rules, partitions[Side::Left], partitions[Side::Right])?,
            spellings: Spellings::new(partitions),
            rejected: Sides::default(),
            filtered: Sides::default(),
            presence: Sides::from_fn(|side| plan.presence(side)),
            is_share: false,
            job,
            plan,
        })
    }

    /// Its settings.
    pub fn job(&self) -> &JoinJob {
        &self.job
    }

    fn check_partition(&self, side: Side, partition: usize) -> Result<()> {
        match self.spellings.partitions(side) {
            all if partition < all => Ok(()),
            all => Err(Error::settings(format!(
                "the {side} side has {}, counted from 0, so none is number {partition}",
                count(all as u64, "partition")
            ))),
        }
    }

    fn parse(&mut self, partition: usize, lines: Lines) -> Result<(Batch, usize)> {
        let side = lines.side;
        check_size(&self.job.sides[side].input, &lines)?;
        let (block, spelling) =
            self.spellings.block(partition, lines, &self.plan.partitions.inputs, self.is_share);
        Ok((self.plan.parse(side as usize, block), spelling))
    }

    /// Hands `take` the line, key and time of each record that has a time, without joining any. The key is
    /// empty if the record will be filtered or rejected.
    pub fn label(&mut self, lines: Lines, mut take: impl FnMut(u64, &[u8], Timestamp)) -> Result<()> {
        let (batch, _) = self.parse(0, lines)?;
        batch.entries.iter().for_each(|entry| take(entry.line, batch.key(entry), entry.time));
        Ok(())
    }

    /// Takes a partition's next records, and gives the latest of their times. If it fails, it has taken none.
    pub fn push(
        &mut self,
        partition: usize,
        lines: Lines,
        mut on_row: impl FnMut(NumberedRow<'_>),
    ) -> Result<Option<Timestamp>> {
        let side = lines.side;
        self.check_partition(side, partition)?;
        if self.join.has_ended(side, partition) {
            return Err(has_ended(side));
        }
        self.check_memory()?;
        let (batch, spelling) = self.parse(partition, lines)?;
        if !self.is_share {
            let JoinPlan { partitions, .. } = &self.plan;
            self.presence[side].take_join_batch(
                &partitions[side as usize],
                &batch,
                partitions,
                &[None, None],
            )?;
        }
        for rejection in &batch.rejections {
            let reason = batch.reason(rejection, &self.plan.fields[side], true);
            let record =
                Numbered { partition: side as u32, line: rejection.line, text: batch.text(rejection) };
            let records = Sides::from_fn(|each| (each == side).then_some(record));
            on_row(NumberedRow {
                kind: Kind::Rejected,
                records,
                seconds: None,
                corrects: None,
                remark: &reason,
            });
        }
        for entry in &batch.entries {
            if !entry.is_wanted() {
                self.join.move_mark(side, partition, entry.time);
                continue;
            }
            let text = if self.plan.comparison.is_some() { batch.record(entry) } else { &[] };
            let record = Pushed { line: entry.line, spelling, text: text.into() };
            let event = Event::new(batch.key(entry).to_vec(), entry.time, record).in_partition(partition);
            // Bytes that are no text keep their difference as the characters with the same numbers.
            self.join
                .hold(side, event.with_id(String::from_iter(batch.id(entry).iter().map(|&b| char::from(b)))));
        }
        self.rejected[side] += batch.rejections.len() as u64;
        self.filtered[side] += batch.filtered;
        self.catch_up(on_row);
        Ok(batch.entries.iter().map(|entry| entry.time).max())
    }

    /// Takes the news that no record of any partition will take effect before this time.
    pub fn advance(&mut self, time: Timestamp, on_row: impl FnMut(NumberedRow<'_>)) {
        self.join.raise_watermarks(time);
        self.catch_up(on_row);
    }

    /// Takes the end of a partition.
    pub fn end(&mut self, side: Side, partition: usize, on_row: impl FnMut(NumberedRow<'_>)) -> Result<()> {
        self.check_partition(side, partition)?;
        self.join.end(side, partition);
        self.catch_up(on_row);
        Ok(())
    }

    /// Ends every partition, unless no record of a side had a field that the job names.
    pub fn finish(&mut self, on_row: impl FnMut(NumberedRow<'_>)) -> Result<()> {
        self.presence.iter().try_for_each(|presence| presence.check(true))?;
        for side in Side::BOTH {
            (0..self.spellings.partitions(side)).for_each(|partition| self.join.end(side, partition));
        }
        self.catch_up(on_row);
        Ok(())
    }

    fn catch_up(&mut self, mut on_row: impl FnMut(NumberedRow<'_>)) {
        let (comparison, spellings) = (self.plan.comparison.as_ref(), &self.spellings);
        let write = |row: Row<&Pushed, &Pushed>| {
            let pair = row.left.zip(row.right).filter(|_| row.disagrees);
            let fields = pair.map(|pair| fields_to_json(&differences(comparison, spellings, pair)));
            let record = |side: Side| {
                let line = side.order(row.left, row.right).0?.line;
                Some(Numbered { partition: side as u32, line, text: &[] })
            };
            on_row(NumberedRow {
                kind: row.kind,
                records: Sides::from_fn(record),
                seconds: NumberedRow::seconds_of(&row),
                corrects: row.corrects,
                remark: fields.as_deref().unwrap_or_default(),
            });
        };
        self.join
            .catch_up_with(write, |left, right| differences(comparison, spellings, (left, right)).is_empty());
    }

    fn check_memory(&self) -> Result<()> {
        let (records, ids) = self.join.held();
        if records * RECORD_BYTES + ids * ID_BYTES <= self.plan.budget.memory {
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

    /// The lines of the records that may yet be in a row.
    pub fn open_lines(&self) -> Sides<Vec<u64>> {
        let mut lines = Sides::<Vec<u64>>::default();
        self.join.records().for_each(|(side, record)| lines[side].push(record.line));
        lines
    }

    fn tally(&self) -> Tally {
        let mut tally = self.join.tally();
        for side in Side::BOTH {
            let (ledger, rejected) = (&mut tally.ledger[side], self.rejected[side]);
            ledger.read += rejected + self.filtered[side];
            (ledger.rejected, ledger.filtered) = (rejected, self.filtered[side]);
            tally.rows[Kind::Rejected] += rejected;
        }
        tally
    }

    /// The totals so far.
    pub fn summary(&self) -> Summary {
        self.summary_of(self.tally())
    }

    fn summary_of(&self, tally: Tally) -> Summary {
        let warnings = Vec::from_iter(warnings::ambiguous(&self.plan, &tally));
        Summary { warnings, ..Summary::of_tally(&self.job, tally, false) }
    }

    /// The totals of a share, for [`add_up`].
    pub fn share(&self) -> Vec<u8> {
        snapshot(&self.tally(), &())
    }

    /// All that it takes to go on from here.
    pub fn snapshot(&self) -> Vec<u8> {
        let (join, records) = self.join.saved();
        let totals = Totals {
            join,
            spellings: self.spellings.clone(),
            rejected: self.rejected,
            filtered: self.filtered,
            shown: Sides::from_fn(|side| self.presence[side].saved()),
        };
        snapshot(&totals, &records)
    }

    /// Goes on from the snapshot of a join with the same job.
    pub fn restore(job: JoinJob, snapshot: &[u8]) -> Result<Self> {
        let (totals, records): (Totals, saved::OwnedRecords<_, _>) = open_snapshot(snapshot)?;
        let mut pushed = PushedJoin::new(job, totals.join.partitions)?;
        pushed.join.restore(totals.join, records);
        pushed.spellings = totals.spellings;
        pushed.spellings.make_layouts(&pushed.plan.partitions.inputs, false);
        (pushed.rejected, pushed.filtered) = (totals.rejected, totals.filtered);
        Side::BOTH
            .into_iter()
            .for_each(|side| pushed.presence[side].restore(&totals.shown[side], &pushed.plan.partitions));
        let is_sound =
            pushed.join.records().all(|(_, record)| pushed.spellings.layout(record.spelling).is_some());
        if is_sound { Ok(pushed) } else { Err(damaged()) }
    }
}

fn differences(
    comparison: Option<&Comparison>,
    spellings: &Spellings,
    (left, right): (&Pushed, &Pushed),
) -> Vec<FieldDifference> {
    let pair = Sides::new(left, right).map(|each| Record {
        layout: spellings.layout(each.spelling).expect("it has been made"),
        text: &each.text,
    });
    comparison.map(|comparison| comparison.differences(pair)).unwrap_or_default()
}

/// The summary of joins that have shared a job's keys between them.
pub fn add_up(job: JoinJob, shares: &[Vec<u8>]) -> Result<Summary> {
    let (mut all, whole) = (Tally::default(), PushedJoin::new(job, Sides::new(1, 1))?);
    for share in shares {
        all += &open_snapshot::<Tally, ()>(share)?.0;
    }
    // No share knows where the whole input ends.
    all.cut_short = Sides::default();
    let mut summary = whole.summary_of(all);
    summary
        .warnings
        .extend(Side::BOTH.into_iter().filter_map(|side| warnings::nothing_to_join(&summary.tally, side)));
    Ok(summary)
}
