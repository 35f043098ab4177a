//! A first pass over whole files, for what must be known before the join can stream them.

use abreast_core::Timestamp;
use abreast_format::Block;
use abreast_format::join::survey::{self, Shape};

use crate::base::error::Result;
use crate::base::scheduler;
use crate::base::scheduler::{Next, Pipeline, Signal, Worker};
use crate::join::output::columns::{Columns, Values};
use crate::join::plan::JoinPlan;
use crate::source::{Delivery, Partition, PartitionFormat, ReadStage, STRETCH_LINES, SideRequest};

/// The earliest time that is still to come in a file, block by block. That is the exact watermark:
/// an exact join holds no more records than the file's real disorder makes it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Floors {
    /// Rising times, each with the last block that has it or anything earlier.
    steps: Vec<(u64, Timestamp)>,
    blocks: u64,
    /// Whether a table has given them, for stretches of its lines in place of blocks.
    is_by_lines: bool,
}

impl Floors {
    /// The floors of a partition that can tell its earliest times without being read.
    pub fn known_without_reading(partition: &Partition) -> Option<Floors> {
        let SideRequest { time_fields, time_style, .. } = &partition.input.request;
        let ([field], None, None) = (&time_fields[..], &time_style.format, &time_style.zone) else {
            return None;
        };
        let mut floors = Floors { is_by_lines: true, ..Floors::default() };
        partition.earliest_times(field)?.into_iter().for_each(|earliest| floors.push(earliest));
        Some(floors)
    }

    /// The block that follows one whose last record with a time is on this line.
    pub fn block_after(&self, block: u64, line: Option<u64>) -> u64 {
        if self.is_by_lines { line.map_or(block, |line| line / STRETCH_LINES as u64) } else { block + 1 }
    }

    fn push(&mut self, earliest: Timestamp) {
        while self.steps.pop_if(|&mut (_, time)| time >= earliest).is_some() {}
        self.steps.push((self.blocks, earliest));
        self.blocks += 1;
    }

    /// The earliest time in this block and those after it.
    pub fn earliest_from(&self, block: u64) -> Timestamp {
        let step = self.steps.partition_point(|&(last, _)| last < block);
        self.steps.get(step).map_or(Timestamp::END, |&(_, time)| time)
    }
}

/// What to find out about a file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Questions {
    pub floors: bool,
    pub field_names: bool,
}

impl Questions {
    pub fn any(self) -> bool {
        self.floors || self.field_names
    }
}

/// The floors of each partition that they were asked for. Field names go to `columns`.
pub(crate) fn survey(
    plan: &JoinPlan,
    formats: &[Option<PartitionFormat>],
    questions: &[Questions],
    columns: &mut Columns,
) -> Result<Vec<Option<Floors>>> {
    let look = |partition: usize, block: Block| {
        let Questions { floors, field_names } = questions[partition];
        let times = floors
            .then(|| {
                survey::first_and_earliest(&block, &plan.partitions[partition].input.request.time_fields)
            })
            .flatten();
        let names = if field_names { survey::field_shapes(&block) } else { Vec::new() };
        (times.map_or(Timestamp::END, |(_, earliest)| earliest), names)
    };
    let is_asked = |&partition: &usize| questions[partition].any();
    let survey = Survey {
        plan,
        input: ReadStage::new(&plan.partitions, formats.to_vec(), &plan.budget, look),
        remaining: (0..questions.len()).rev().filter(is_asked).collect(),
        floors: questions.iter().map(|asked| asked.floors.then(Floors::default)).collect(),
        columns,
    };
    if survey.remaining.is_empty() {
        return Ok(survey.floors);
    }
    let Survey { floors, remaining, .. } =
        scheduler::run(survey, plan.budget.threads, &plan.budget.progress, &Signal::default())?;
    // A job that has been stopped takes no record, and without floors its clock stands still.
    Ok(if remaining.is_empty() { floors } else { vec![None; floors.len()] })
}

struct Survey<'a> {
    plan: &'a JoinPlan,
    input: ReadStage<'a, (Timestamp, Vec<(String, Shape)>)>,
    /// The partitions to go through, last first.
    remaining: Vec<usize>,
    floors: Vec<Option<Floors>>,
    columns: &'a mut Columns,
}

impl<'a> Pipeline<'a> for Survey<'a> {
    fn next(&mut self, _: Worker) -> Result<Next<'a, Self>> {
        while let Some(&partition) =
            self.remaining.last().filter(|_| !self.plan.budget.progress.is_stopping())
        {
            match self.input.take(partition) {
                Some(Delivery::Batch((earliest, names), _)) => {
                    self.floors[partition].iter_mut().for_each(|floors| floors.push(earliest));
                    let columns = names.into_iter().map(|(name, shape)| (name, Values::Seen(shape)));
                    self.columns.add(&self.plan.partitions[partition], columns)?;
                }
                Some(Delivery::End) => drop(self.remaining.pop()),
                Some(Delivery::Failure(error)) => return Err(error),
                None => {
                    let task = self
                        .input
                        .task(self.remaining.iter().rev().copied())
                        .map(|task| task.within(|survey: &mut Self| &mut survey.input));
                    return Ok(task.map_or(Next::Wait(None), Next::Run));
                }
            }
        }
        Ok(Next::Done)
    }
}
