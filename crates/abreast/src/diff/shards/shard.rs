//! One state machine, with its share of the keys, playing a round.

use abreast_core::diff::{
    self, Arrival, Auditor, Doubts, Entered, LagChanges, Machine, Mark, STEPS, side_of, steps_of,
};
use abreast_core::{Side, Sides};
use abreast_format::Identity;
use abreast_format::diff::{Arriving, Entry, HAND, Hand, Held, Key};

use crate::diff::feeds::Stretch;
use crate::diff::plan::{DiffPlan, has_labels, needs_auditor};
use crate::runtime::FeedProgress;

pub(crate) type Finding = diff::Finding<Key, Held>;

/// What the shards do in one round. Step `2n` is the left's record `n`, and step `2n + 1` the right's.
pub(crate) enum Work {
    /// If both stretches are there, they are equally long.
    Records(Sides<Option<Stretch>>),
    End(Side),
    /// A side's records before a position have waited too long.
    Overdue {
        side: Side,
        before: u64,
        reached: FeedProgress,
    },
}

/// The step of what such a round finds.
pub(crate) const OVERDUE_STEP: u64 = u64::MAX;

/// What has come of a round, in one shard or in several.
#[derive(Default)]
pub(crate) struct Played {
    pub entered: Entered<Key, Held>,
    /// For each 64 steps.
    pub lag_changes: Vec<LagChanges>,
}

impl Played {
    pub fn add(&mut self, mut other: Played) {
        self.entered.findings.append(&mut other.entered.findings);
        self.entered.asides.append(&mut other.entered.asides);
        self.entered.drops.append(&mut other.entered.drops);
        self.lag_changes.resize(other.lag_changes.len(), LagChanges::default());
        for (all, these) in self.lag_changes.iter_mut().zip(other.lag_changes) {
            *all = LagChanges { rises: all.rises | these.rises, level: all.level | these.level };
        }
    }
}

pub(crate) type Audit = Auditor<Key, Held, Identity>;

pub(crate) enum Engine {
    Machine(Box<Machine<Key, Held>>),
    Auditor(Box<Audit>),
}

pub(crate) struct Shard {
    number: usize,
    pub engine: Engine,
}

impl Shard {
    pub fn new(plan: &DiffPlan, number: usize) -> Self {
        let engine = match needs_auditor(&plan.job) {
            true => Engine::Auditor(Box::new(Auditor::new(&plan.job.rules))),
            false => Engine::Machine(Box::default()),
        };
        Shard { number, engine }
    }

    /// How many records of each side are waiting.
    pub fn lag(&self) -> Sides<u64> {
        match &self.engine {
            Engine::Machine(machine) => machine.lag(),
            Engine::Auditor(auditor) => auditor.lag(),
        }
    }

    /// The memory of the records that wait, and that of the ids.
    pub fn bytes(&self) -> (usize, usize) {
        match &self.engine {
            Engine::Machine(machine) => (machine.bytes(), 0),
            Engine::Auditor(auditor) => auditor.bytes(),
        }
    }

    pub fn out_of_step(&self) -> usize {
        if let Engine::Auditor(auditor) = &self.engine { auditor.out_of_step() } else { 0 }
    }

    pub fn keys(&self) -> Box<dyn Iterator<Item = (&Key, usize)> + '_> {
        match &self.engine {
            Engine::Machine(machine) => Box::new(machine.keys()),
            Engine::Auditor(auditor) => Box::new(auditor.keys()),
        }
    }

    /// An auditor's count of matched pairs, and its doubts.
    pub fn totals(&self) -> Option<(u64, Doubts)> {
        let Engine::Auditor(auditor) = &self.engine else { return None };
        Some((auditor.matched(), auditor.doubts()))
    }

    pub fn play(&mut self, plan: &DiffPlan, work: &Work) -> Played {
        let mut played = Played::default();
        match (work, &mut self.engine) {
            (Work::Records(stretches), _) => self.play_records(plan, stretches, &mut played),
            (&Work::End(side), Engine::Auditor(auditor)) => auditor.end(0, side, &plan.comparer),
            (&Work::End(side), Engine::Machine(machine)) => {
                let proof = machine.end(side).err();
                played.entered.findings.extend(proof.map(|proof| Finding { step: 0, difference: *proof }));
            }
            (&Work::Overdue { side, before, .. }, Engine::Auditor(auditor)) => {
                auditor.expire(OVERDUE_STEP, side, before, &plan.comparer);
            }
            (&Work::Overdue { side, before, .. }, Engine::Machine(machine)) => {
                let proof = machine.expire(side, before).err();
                played
                    .entered
                    .findings
                    .extend(proof.map(|proof| Finding { step: OVERDUE_STEP, difference: *proof }));
            }
        }
        if let Engine::Auditor(auditor) = &mut self.engine {
            played.entered = auditor.take_entered();
        }
        played
    }

    fn play_records(&mut self, plan: &DiffPlan, stretches: &Sides<Option<Stretch>>, played: &mut Played) {
        let Shard { number, ref mut engine } = *self;
        // A side that is not in the round has no steps, so the other's stretch can stand in for it.
        let stretch = |side: Side| {
            stretches[side].as_ref().or(stretches[side.other()].as_ref()).expect("a round has records")
        };
        let feeds = Sides::from_fn(|side| {
            let Stretch { ref batch, ref range, partition, position, .. } = *stretch(side);
            let (first, partition, comparer) = (range.start, partition as u32, &plan.comparer);
            Arriving { batch, first, position, side, partition, comparer }
        });
        let sides: u64 = Side::BOTH.into_iter().filter(|&side| stretches[side].is_some()).map(steps_of).sum();
        let (length, mut spares) = (stretch(Side::Left).range.len(), [None; 2]);
        let has_labels = has_labels(&plan.job);
        played.lag_changes.resize(length.div_ceil(HAND), LagChanges::default());
        for first in (0..length).step_by(HAND) {
            let [left, right] = &mut spares;
            let hands =
                Sides::new(feeds[Side::Left].hand(first, left), feeds[Side::Right].hand(first, right));
            let all = sides & u64::MAX >> (STEPS - 2 * HAND.min(length - first));
            let hands = Hands { plan, shard: number, feeds: &feeds, hands: &hands, first, all };
            let goes_on = match engine {
                Engine::Machine(machine) => hands.give_machine(machine, played),
                Engine::Auditor(auditor) if has_labels => hands.give_with_labels(auditor, played),
                Engine::Auditor(auditor) => hands.give_auditor(auditor, played),
            };
            if !goes_on {
                return;
            }
        }
    }
}

/// A hand of each side, from record `first` of a round on.
#[derive(Clone, Copy)]
struct Hands<'a> {
    plan: &'a DiffPlan,
    shard: usize,
    feeds: &'a Sides<Arriving<'a>>,
    hands: &'a Sides<Hand<'a>>,
    first: usize,
    /// A bit for each step that the round has.
    all: u64,
}

impl Hands<'_> {
    #[inline(always)]
    fn own_steps(self) -> u64 {
        let add = |steps: u64, entry: &Entry| {
            steps << 2 | u64::from(self.plan.budget.shard_of(entry.key_hash) == self.shard)
        };
        let of_side = |side: Side| self.hands[side].entries.iter().rev().fold(0, add) << side as u64;
        if self.plan.budget.shards == 1 {
            self.all
        } else {
            self.all & (of_side(Side::Left) | of_side(Side::Right))
        }
    }

    /// Returns whether the round goes on.
    #[inline(always)]
    fn give_machine(self, machine: &mut Machine<Key, Held>, played: &mut Played) -> bool {
        let hands = self.hands;
        let record = move |step: usize| hands[side_of(step)].record(step / 2);
        let waited = &mut played.lag_changes[self.first / HAND].rises;
        let Err((step, proof)) = machine.push_steps(self.own_steps(), record, waited) else { return true };
        played.entered.findings.push(Finding { step: (2 * self.first + step) as u64, difference: *proof });
        false
    }

    /// Returns whether the round goes on.
    #[inline(never)]
    fn give_auditor(self, auditor: &mut Audit, played: &mut Played) -> bool {
        let (hands, steps) = (self.hands, (2 * self.first as u64, self.own_steps()));
        let record = move |step: usize| hands[side_of(step)].record(step / 2);
        played.lag_changes[self.first / HAND] = auditor.push_steps(steps, record, &self.plan.comparer);
        !auditor.has_proof()
    }

    /// Returns whether the round goes on.
    #[inline(never)]
    fn give_with_labels(self, auditor: &mut Audit, played: &mut Played) -> bool {
        let (own, nth) = (self.own_steps(), |step: usize| self.first + step / 2);
        for step in diff::bits(own) {
            let hash = self.feeds[side_of(step)].identity_hash(nth(step));
            hash.into_iter().for_each(|hash| auditor.prefetch_identity(side_of(step), hash));
        }
        // Every shard has to stop at a barrier.
        let has_barriers = !self.plan.job.sides[Side::Left].barrier.is_empty();
        let is_marked = |step: usize| self.feeds[side_of(step)].is_marked(nth(step));
        let barriers = diff::bits(if has_barriers { self.all } else { 0 }).filter(|&step| is_marked(step));
        diff::bits(barriers.fold(own, |steps, step| steps | 1 << step)).all(|step| {
            let mark = match (is_marked(step), has_barriers, self.shard) {
                (false, ..) => Mark::None,
                (true, false, _) => Mark::Deletion,
                (true, true, 0) => Mark::Barrier,
                (true, true, _) => Mark::OthersBarrier,
            };
            let (side, hand) = (side_of(step), &self.hands[side_of(step)]);
            let arrival = Arrival { side, mark, identity: self.feeds[side].identity(nth(step)) };
            let moment = ((2 * self.first + step) as u64, &mut played.lag_changes[self.first / HAND]);
            auditor.push(moment, arrival, hand.record(step / 2), hand.held(step / 2), &self.plan.comparer);
            !auditor.has_proof()
        })
    }
}
