//! Sets the join's stages up, and decides which of them works next.

use super::ahead::Ahead;
use super::columns::Values;
use super::feed::{Fed, Feed, Taken};
use super::outlet::Outlet;
use super::output::Output;
use super::plan::Plan;
use super::probe::probe;
use super::rejections::Rejections;
use super::shards::Shards;
use super::sink::{Destination, Sink};
use super::survey::{Questions, survey};
use super::witness::Witnesses;
use super::{JoinJob, Summary, observer, story, warnings};
use crate::error::{Error, ErrorKind, Result};
use crate::input::{Facts, Intake, total_bytes};
use crate::out_dir::withdraw_summary;
use crate::report;
use crate::scheduler::{self, Next, Pipeline, Signal, Task, Worker};

pub(super) struct JoinPipeline<'a> {
    plan: &'a Plan,
    pub feed: Feed<'a>,
    pub ahead: Ahead<'a>,
    pub shards: Shards<'a>,
    pub outlet: Outlet<'a>,
    rejections: Rejections,
    output: Output,
    witnesses: Witnesses,
}

pub(super) fn run(job: &JoinJob, mut destination: Destination<'_>) -> Result<Summary> {
    let plan = Plan::new(job)?;
    report::check_path(job.report.as_deref(), destination.directory(), &plan.partitions)?;
    let sink = Sink::new(destination.reborrow(), job.summary_file.as_deref(), &plan.partitions)?;
    let mut output = Output::new(job, sink.directory().is_some())?;
    let probed = probe(&plan)?;
    withdraw_summary(sink.directory())?;

    let ask = |facts: &Option<Facts>| Questions {
        floors: facts.is_some() && plan.rules.disorder.is_none(),
        field_names: output.needs_members_of(facts),
    };
    let questions: Vec<Questions> = probed.facts.iter().map(ask).collect();
    let bytes = |index: usize| {
        Some(
            total_bytes(&plan.partitions[index..=index], &probed.facts[index..=index])?
                * (1 + u64::from(questions[index].any())),
        )
    };
    plan.budget.progress.start((0..questions.len()).map(bytes).sum());
    let floors = survey(&plan, &probed.facts, &questions, &mut output.columns)?;

    let (signal, parse) = (Signal::default(), |partition, block| plan.parse(partition, block));
    let intake = Intake::new(&plan.partitions, probed.facts, &plan.budget, &parse).with_pipes(&signal)?;
    let pipeline = JoinPipeline {
        plan: &plan,
        feed: Feed::new(&plan, intake, floors, &probed.first_times),
        ahead: Ahead::new(&plan.budget),
        shards: Shards::new(&plan),
        outlet: Outlet::new(&plan.budget, sink),
        rejections: Rejections::default(),
        output,
        witnesses: Witnesses::default(),
    };
    scheduler::run(pipeline, &plan.budget, &signal)?.finish(job)
}

impl<'a> Pipeline<'a> for JoinPipeline<'a> {
    /// Later stages go first: they free memory, and keep the serial ones busy.
    fn next(&mut self, worker: Worker) -> Result<Next<'a, Self>> {
        self.feed.intake.poll_pipes();
        loop {
            self.take_in()?;
            if let Some(task) = self.downstream_task(worker)? {
                return Ok(Next::Run(task));
            }
            match self
                .feed
                .take(self.ahead.has_room() && self.outlet.has_room() && !self.outlet.is_held_up())?
            {
                Taken::Batch(sort) => return Ok(Next::Run(sort)),
                Taken::End => {}
                Taken::Nothing if self.ahead.has_room() && self.feed.has_fed() => {}
                Taken::Nothing => break,
            }
        }
        if self.feed.is_done()
            && self.ahead.is_done()
            && self.shards.is_idle()
            && self.outlet.finished_sink().is_some()
        {
            return Ok(Next::Done);
        }
        let task = self.feed.read_task().map_or_else(|| self.play(|_| true), |read| Ok(Some(read)))?;
        Ok(task.map_or(Next::Wait(self.feed.deadline()), Next::Run))
    }
}

impl<'a> JoinPipeline<'a> {
    /// Moves sorted batches to where they wait for the clock.
    fn take_in(&mut self) -> Result<()> {
        self.ahead.set_open_bytes(self.shards.bytes());
        while self.ahead.has_room()
            && let Some(Fed { records, rejected, witnesses, first_fields, clock }) = self.feed.pop()
        {
            self.ahead.push(records, clock);
            self.witnesses.add(witnesses);
            if let Some(rejected) = rejected {
                self.rejections.push(self.plan, rejected);
            }
            if let Some((partition, names)) = first_fields
                .filter(|&(partition, _)| self.output.needs_members_of(&self.feed.intake.facts[partition]))
            {
                let columns = names.into_iter().map(|name| (name, Values::TEXT));
                self.output.columns.add(&self.plan.partitions[partition], columns)?;
            }
        }
        match self.output.style(&self.feed.intake.facts) {
            Some(style) if self.rejections.waiting_bytes > 0 => {
                self.outlet.push(self.rejections.encode(self.plan, style))
            }
            None if self.rejections.waiting_bytes > self.plan.budget.memory / 4 => {
                let problem =
                    "rejected records have outgrown --memory while a pipe has yet to deliver its first line";
                return Err(Error::new(ErrorKind::Memory, problem));
            }
            _ => {}
        }
        Ok(())
    }

    fn play(&mut self, may_take: impl Fn(usize) -> bool) -> Result<Option<Task<'a, Self>>> {
        let is_free = !self.shards.is_over_budget()? && self.outlet.has_room();
        let ready =
            self.output.style(&self.feed.intake.facts).zip(self.output.encoding.as_ref()).filter(|_| is_free);
        Ok(ready.and_then(|(style, encoding)| {
            self.shards.play(&encoding.encoder, style, self.outlet.is_held_up(), may_take)
        }))
    }

    fn downstream_task(&mut self, worker: Worker) -> Result<Option<Task<'a, Self>>> {
        self.outlet.settle(self.shards.progress());
        if let Some(task) = self.play(|shard| worker.owns(shard))? {
            return Ok(Some(task));
        }
        let (style, encoding) = (self.output.style(&self.feed.intake.facts), self.output.encoding.as_ref());
        if let Some(task) = style.and_then(|style| self.outlet.task(encoding, style)) {
            return Ok(Some(task));
        }
        if self.shards.has_room()
            && (self.ahead.has_backlog() || self.shards.is_idle())
            && let Some(release) = self.ahead.release()
        {
            self.output.make_encoder(self.plan, &self.feed.intake.facts)?;
            let input_end = self.ahead.has_all().then(|| self.feed.reached());
            return Ok(Some(self.shards.merge(release, input_end)));
        }
        self.ahead.task()
    }

    fn finish(mut self, job: &JoinJob) -> Result<Summary> {
        let mut tally = self.shards.tally();
        tally += &self.feed.tally;
        let summary = Summary {
            warnings: warnings::warnings(self.plan, &tally, &self.feed, &self.rejections),
            notes: crate::input::unusual(&self.plan.partitions, &self.feed.intake.facts),
            tally,
            story: self
                .plan
                .explained
                .as_ref()
                .map(|key| story::tell(self.plan, key, self.witnesses, self.feed.reached())),
            has_compared: self.plan.comparison.is_some(),
        };
        let style = self.output.style(&self.feed.intake.facts).expect("every partition has ended");
        let encoding = self.output.encoding.as_ref().expect("the last round has been played");
        let sink = self.outlet.finished_sink().expect("everything has been written");
        sink.finish(encoding, style, &summary.to_json(), job.summary_file.as_deref())?;
        report::write(job.report.as_deref(), || {
            let (observers, rejected) =
                (self.shards.take_observers(), std::mem::take(&mut self.rejections.cards));
            report::of_join(job, &summary, observer::details(observers, &self.outlet.troubled_keys, rejected))
        })?;
        warnings::all_rejected(self.plan, &summary.tally, self.feed.passed(), &self.rejections)
            .map_or(Ok(summary), Err)
    }
}
