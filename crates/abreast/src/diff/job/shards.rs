//! The state machines, each with its share of the keys, and the judging of their rounds in order.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;

use abreast_core::diff::{Difference, Machine, STEPS, side_of, steps_of};
use abreast_core::{Side, Sides};
use abreast_format::diff::{Arriving, Entry, HAND, Held, Key};

use super::feeds::{Deal, Stretch};
use super::pipeline::DiffPipeline;
use super::plan::Plan;
use crate::ByteSize;
use crate::error::{Error, ErrorKind, Result};
use crate::scheduler::Task;
use crate::words::{count, heaviest_keys};

pub(super) type Proof = Box<Difference<Key, Held>>;

/// What the shards do in one round. Step `2n` is the left's record `n`, and step `2n + 1` the right's.
enum Work {
    Records(Sides<Option<Stretch>>),
    End(Side),
}

/// What has come of a round so far.
struct Round {
    work: Result<Arc<Work>>,
    /// How many shards have still to play it.
    unplayed: usize,
    /// A bit for each step whose record had to wait.
    waited: Vec<u64>,
    /// The first proof, with what orders it: its step, or at an end the record's position.
    proof: Option<(u64, Proof)>,
}

#[derive(Default)]
struct Shard {
    machine: Machine<Key, Held>,
    heap_bytes: Cell<usize>,
}

struct Seat {
    shard: Option<Box<Shard>>,
    /// The number of its next round; after a proof it has none.
    next_round: Option<u64>,
    bytes: usize,
}

pub(super) struct Shards<'a> {
    plan: &'a Plan,
    seats: Vec<Seat>,
    rounds: VecDeque<Round>,
    judged: u64,
    /// As of the last step that was judged.
    pub read: Sides<u64>,
    pub peak_lag: u64,
    lag: u64,
}

impl<'a> Shards<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let seats = (0..plan.budget.shards).map(|_| Seat {
            shard: Some(Box::default()),
            next_round: Some(0),
            bytes: 0,
        });
        Shards {
            plan,
            seats: seats.collect(),
            rounds: VecDeque::new(),
            judged: 0,
            read: Sides::default(),
            peak_lag: 0,
            lag: 0,
        }
    }

    pub fn has_room(&self) -> bool {
        self.rounds.len() < self.plan.budget.depth
            && self.rounds.back().is_none_or(|round| round.work.is_ok())
    }

    fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.seats.iter().filter_map(|seat| seat.shard.as_deref())
    }

    /// How many records of each side are waiting, if no round is out.
    pub fn idle_lag(&self) -> Option<Sides<u64>> {
        self.rounds
            .is_empty()
            .then(|| Sides::from_fn(|side| self.shards().map(|shard| shard.machine.lag()[side]).sum()))
    }

    pub fn push(&mut self, deal: Deal) {
        let work = match deal {
            Deal::Records(stretches) => Ok(Arc::new(Work::Records(stretches))),
            Deal::End(side) => Ok(Arc::new(Work::End(side))),
            Deal::Failure(error) => Err(error),
        };
        let unplayed = if work.is_ok() { self.seats.len() } else { 0 };
        self.rounds.push_back(Round { work, unplayed, waited: Vec::new(), proof: None });
    }

    /// Judges the rounds that every shard has played, up to the first proof or fault.
    pub fn judge(&mut self) -> Result<Option<Proof>> {
        while self.rounds.front().is_some_and(|round| round.unplayed == 0) {
            let Round { work, waited, proof, .. } = self.rounds.pop_front().expect("it was just seen");
            self.judged += 1;
            if let Work::Records(stretches) = &*work? {
                self.count(stretches, &waited, proof.as_ref().map(|&(step, _)| step));
            }
            if let Some((_, proof)) = proof {
                return Ok(Some(proof));
            }
        }
        Ok(None)
    }

    /// Brings the counts up to the end of a round, or to the step of its proof.
    fn count(&mut self, stretches: &Sides<Option<Stretch>>, waited: &[u64], proof_step: Option<u64>) {
        let (mut steps, mut sides_mask) = (0, 0);
        for (side, stretch) in
            Side::BOTH.into_iter().filter_map(|side| Some((side, stretches[side].as_ref()?)))
        {
            let length = stretch.range.len() as u64;
            self.read[side] += proof_step.map_or(length, |step| (step + 2 - side as u64) / 2);
            (steps, sides_mask) = (proof_step.unwrap_or(2 * length), sides_mask | steps_of(side));
        }
        for (&waited, first) in waited.iter().zip((0..steps).step_by(64)) {
            let played = sides_mask & (u64::MAX >> (64 - (steps - first).min(64)));
            let (rises, falls) = (waited & played, !waited & played);
            if self.lag + u64::from(rises.count_ones()) <= self.peak_lag {
                self.lag = self.lag + u64::from(rises.count_ones()) - u64::from(falls.count_ones());
                continue;
            }
            for bit in 0..64 {
                self.lag = self.lag + (rises >> bit & 1) - (falls >> bit & 1);
                self.peak_lag = self.peak_lag.max(self.lag);
            }
        }
    }

    /// The task of the shard that is furthest behind.
    pub fn play(&mut self, may_take: impl Fn(usize) -> bool) -> Result<Option<Task<'a, DiffPipeline<'a>>>> {
        let (plan, judged) = (self.plan, self.judged);
        // A proof that one shard has found is worth the others' catching up.
        let has_proof = self.seats.iter().any(|seat| seat.next_round.is_none());
        if !has_proof && self.seats.iter().map(|seat| seat.bytes).sum::<usize>() > plan.budget.for_open() {
            return if self.shards().count() == self.seats.len() {
                Err(self.out_of_memory())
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
        let play = move || {
            let mut waited = Vec::new();
            let proof = match &*work {
                Work::Records(stretches) => shard.play(plan, number, stretches, &mut waited).err(),
                Work::End(side) => shard.machine.end(*side, |held| held.position).err().map(|proof| {
                    (proof.records[side.other()].as_ref().map_or(0, |held| held.position), proof)
                }),
            };
            (shard, waited, proof)
        };
        Ok(Some(Task::new("match", play, move |pipeline: &mut DiffPipeline<'a>, (shard, waited, proof)| {
            pipeline.shards.take_back(number, round, shard, waited, proof);
            Ok(())
        })))
    }

    fn take_back(
        &mut self,
        number: usize,
        round: u64,
        shard: Box<Shard>,
        waited: Vec<u64>,
        proof: Option<(u64, Proof)>,
    ) {
        let bytes = shard.machine.bytes() + shard.heap_bytes.get();
        self.seats[number] =
            Seat { shard: Some(shard), next_round: proof.is_none().then_some(round + 1), bytes };
        let round = &mut self.rounds[(round - self.judged) as usize];
        round.unplayed -= 1;
        round.waited.resize(waited.len(), 0);
        round.waited.iter_mut().zip(waited).for_each(|(all, these)| *all |= these);
        round.proof = round.proof.take().into_iter().chain(proof).min_by_key(|&(order, _)| order);
    }

    fn out_of_memory(&self) -> Error {
        let lag = Sides::from_fn(|side| self.shards().map(|shard| shard.machine.lag()[side]).sum::<u64>());
        let keys = self.shards().flat_map(|shard| shard.machine.keys());
        let message = format!(
            "the lag has outgrown --memory, which is {}: {} and {} are waiting for their counterparts.{}\n  \
             Raise --memory. If the feeds should be closer than that, check that --key names the same thing on both sides.",
            ByteSize::of(self.plan.budget.memory),
            count(lag[Side::Left], "left record"),
            count(lag[Side::Right], "right record"),
            heaviest_keys(keys, |key| key.display()),
        );
        Error::new(ErrorKind::Memory, message)
    }
}

impl Shard {
    fn play(
        &mut self,
        plan: &Plan,
        number: usize,
        stretches: &Sides<Option<Stretch>>,
        waited: &mut Vec<u64>,
    ) -> Result<(), (u64, Proof)> {
        let Shard { machine, heap_bytes } = self;
        // A side that is not in the round has no steps, so the other's stretch can stand in for it.
        let feeds = Sides::from_fn(|side| {
            let stretch =
                stretches[side].as_ref().or(stretches[side.other()].as_ref()).expect("a round has records");
            let Stretch { batch, range, partition, position, .. } = stretch;
            let (entries, fields, layouts) = (&batch.entries[range.clone()], &plan.fields, &plan.layouts[..]);
            Arriving {
                batch,
                entries,
                position: *position,
                side,
                partition: *partition as u32,
                fields,
                layouts,
                heap_bytes,
            }
        });
        let sides =
            Side::BOTH.into_iter().filter(|&side| stretches[side].is_some()).map(steps_of).sum::<u64>();
        let length = feeds[Side::Left].entries.len();
        let mut spares = [None; 2];
        waited.resize(length.div_ceil(HAND), 0);
        for (waited, first) in waited.iter_mut().zip((0..length).step_by(HAND)) {
            let range = first..length.min(first + HAND);
            let [left, right] = &mut spares;
            let hands =
                Sides::new(feeds[Side::Left].hand(first, left), feeds[Side::Right].hand(first, right));
            let own_steps = |side: Side| {
                let add = |steps: u64, entry: &Entry| {
                    steps << 2 | u64::from(plan.budget.shard_of(entry.key_hash) == number)
                };
                feeds[side].entries[range.clone()].iter().rev().fold(0, add) << side as u64
            };
            let steps = match plan.budget.shards {
                1 => u64::MAX >> (STEPS - 2 * range.len()),
                _ => own_steps(Side::Left) | own_steps(Side::Right),
            };
            let record = |step: usize| hands[side_of(step)].record(step / 2);
            machine
                .push_steps(steps & sides, record, waited)
                .map_err(|(step, proof)| ((2 * first + step) as u64, proof))?;
        }
        Ok(())
    }
}
