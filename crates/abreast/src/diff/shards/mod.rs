//! Hands the shards their rounds, and judges what comes back in order.

pub(crate) mod counts;
pub(crate) mod shard;

use std::collections::VecDeque;
use std::sync::Arc;

use abreast_core::diff::{Doubts, Mode};
use abreast_core::{Side, Sides};

use super::feeds::Deal;
use super::plan::DiffPlan;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::resources::ByteSize;
use crate::base::scheduler::Task;
use crate::base::words::{count, heaviest_keys};
use crate::runtime::{ClockLog, Decision};
use counts::Counts;
use shard::{Finding, Played, Shard, Work};

struct Round {
    work: Result<Arc<Work>>,
    /// How many shards have still to play it.
    unplayed: usize,
    played: Played,
}

struct Seat {
    shard: Option<Box<Shard>>,
    /// The number of its next round; after a proof it has none.
    next_round: Option<u64>,
    bytes: usize,
    lag: Sides<u64>,
}

impl Seat {
    fn new(shard: Box<Shard>, next_round: Option<u64>) -> Self {
        let ((records, ids), lag) = (shard.bytes(), shard.lag());
        Seat { shard: Some(shard), next_round, bytes: records + ids, lag }
    }
}

pub(crate) struct Shards<'a> {
    plan: &'a DiffPlan,
    seats: Vec<Seat>,
    rounds: VecDeque<Round>,
    pub judged: u64,
    pub counts: Counts,
    /// The matched pairs and the doubts of earlier runs.
    pub earlier: (u64, Doubts),
}

impl<'a> Shards<'a> {
    pub fn new(plan: &'a DiffPlan) -> Self {
        let seat = |number| Seat::new(Box::new(Shard::new(plan, number)), Some(0));
        let seats = (0..plan.budget.shards).map(seat).collect();
        Shards {
            plan,
            seats,
            rounds: VecDeque::new(),
            judged: 0,
            earlier: Default::default(),
            counts: Counts::new(plan.job.report.is_some()),
        }
    }

    pub fn has_room(&self) -> bool {
        self.rounds.len() < self.plan.budget.depth
            && self.rounds.back().is_none_or(|round| round.work.is_ok())
    }

    /// The shards that are not away in a task.
    pub fn at_rest(&self) -> impl Iterator<Item = &Shard> {
        self.seats.iter().filter_map(|seat| seat.shard.as_deref())
    }

    /// Lets `restore` fill the shards, before any round.
    pub fn restore<T>(&mut self, restore: impl FnOnce(&mut [Box<Shard>]) -> T) -> T {
        let mut shards = Vec::from_iter(self.seats.drain(..).filter_map(|seat| seat.shard));
        let outcome = restore(&mut shards);
        self.seats.extend(shards.into_iter().map(|shard| Seat::new(shard, Some(0))));
        outcome
    }

    /// How many records of each side are waiting, as far as each shard has got.
    pub fn lag(&self) -> Sides<u64> {
        Sides::from_fn(|side| self.seats.iter().map(|seat| seat.lag[side]).sum())
    }

    pub fn bytes(&self) -> usize {
        self.seats.iter().map(|seat| seat.bytes).sum()
    }

    /// The auditors' count of matched pairs and their doubts, those of earlier runs included.
    pub fn totals(&self) -> Option<(u64, Doubts)> {
        self.at_rest().try_fold(self.earlier, |(matched, mut doubts), shard| {
            let own = shard.totals()?;
            doubts += own.1;
            Some((matched + own.0, doubts))
        })
    }

    /// How many records of each side are waiting, if no round is out.
    pub fn idle_lag(&self) -> Option<Sides<u64>> {
        self.rounds.is_empty().then(|| self.lag())
    }

    pub fn push(&mut self, deal: Deal) {
        let work = deal.map(Arc::new);
        let unplayed = if work.is_ok() { self.seats.len() } else { 0 };
        self.rounds.push_back(Round { work, unplayed, played: Played::default() });
    }

    /// Judges the first round if every shard has played it, and gives its findings in order.
    pub fn judge(&mut self, log: &mut ClockLog) -> Option<Result<Vec<Finding>>> {
        let Round { work, mut played, .. } = self.rounds.pop_front_if(|round| round.unplayed == 0)?;
        self.judged += 1;
        let mut findings = std::mem::take(&mut played.entered.findings);
        findings.sort_by_key(Finding::order);
        let proof_step = findings.first().filter(|_| !self.plan.job.rules.all).map(|proof| proof.step);
        Some(work.and_then(|work| {
            if let (&Work::Overdue { side, before, reached }, false) = (&*work, findings.is_empty()) {
                log.write(|| Decision::Overdue { side, before, reached })?;
            }
            self.counts.add(&work, &mut played, proof_step);
            self.counts.place(findings.iter().filter(|_| proof_step.is_none()));
            Ok(findings)
        }))
    }

    /// The task of the shard that is furthest behind.
    pub fn play(&mut self, may_take: impl Fn(usize) -> bool) -> Result<Option<Task<'a, Self>>> {
        let (plan, judged) = (self.plan, self.judged);
        // A proof that one shard has found is worth the others' catching up.
        let has_proof = self.seats.iter().any(|seat| seat.next_round.is_none());
        if !has_proof && self.bytes() > plan.budget.for_open() {
            return if self.at_rest().count() == self.seats.len() {
                Err(out_of_memory(plan, &Vec::from_iter(self.at_rest())))
            } else {
                Ok(None)
            };
        }
        let playable = |(number, seat): (usize, &Seat)| {
            let round = seat.next_round.filter(|_| seat.shard.is_some() && may_take(number))?;
            Some((round, number, self.rounds.get((round - judged) as usize)?.work.as_ref().ok()?))
        };
        let Some((round, number, work)) =
            self.seats.iter().enumerate().filter_map(playable).min_by_key(|&(round, ..)| round)
        else {
            return Ok(None);
        };
        let (work, mut shard) =
            (Arc::clone(work), self.seats[number].shard.take().expect("it was just seen"));
        let play = move || (shard.play(plan, &work), shard);
        Ok(Some(Task::new("match", play, move |shards: &mut Self, (played, shard)| {
            shards.take_back(number, round, shard, played);
            Ok(())
        })))
    }

    fn take_back(&mut self, number: usize, round: u64, shard: Box<Shard>, played: Played) {
        let goes_on = self.plan.job.rules.all || played.entered.findings.is_empty();
        self.seats[number] = Seat::new(shard, goes_on.then_some(round + 1));
        let round = &mut self.rounds[(round - self.judged) as usize];
        round.unplayed -= 1;
        round.played.add(played);
    }
}

pub(crate) fn out_of_memory(plan: &DiffPlan, shards: &[&Shard]) -> Error {
    let (lag, rules) =
        (Sides::from_fn(|side| shards.iter().map(|shard| shard.lag()[side]).sum()), &plan.job.rules);
    let are_ids_heavier = shards.iter().any(|shard| shard.bytes().1 > shard.bytes().0);
    let (what, remedy) = match rules.mode {
        _ if are_ids_heavier => ("the remembered ids have", "Raise --memory, or lower --id-for."),
        Mode::Last => {
            ("the last records have", "Raise --memory: --last keeps a record of each side for every key.")
        }
        Mode::Aligned => (
            "the keys and their lag have",
            "Raise --memory: --align keeps every key, and its records until it has found their overlap.",
        ),
        _ => (
            "the lag has",
            "Raise --memory. If the feeds should be closer than that, check that --key names the same thing on both sides.",
        ),
    };
    let message = format!(
        "{what} outgrown --memory, which is {}: {} and {} are waiting for their counterparts.{}\n  {remedy}",
        ByteSize::of(plan.budget.memory),
        count(lag[Side::Left], "left record"),
        count(lag[Side::Right], "right record"),
        heaviest_keys(shards.iter().flat_map(|shard| shard.keys()), |key| key.display()),
    );
    Error::new(ErrorKind::Memory, message)
}
