//! The state machines, each with its share of the keys, and the rounds of records that they go through.

use std::collections::VecDeque;
use std::sync::Arc;

use abreast_core::Timestamp;
use abreast_core::join::{Arrival, Rules, Tally};
use abreast_core::reorder::{Release, Turn, merge};
use abreast_format::join::{Encoder, Sorted, Style};

use super::observer::Observer;
use super::piece::{Piece, PieceWriter};
use super::pipeline::JoinPipeline;
use super::plan::Plan;
use super::shard::{Player, Round, player};
use super::warnings;
use crate::error::Result;
use crate::scheduler::{InOrder, Task};

/// How many rounds may be in hand. With more, a quick shard only runs further ahead of a slow one.
const MAX_ROUNDS: usize = 3;

struct Shard {
    /// Made when it gets its first records.
    player: Option<Box<dyn Player>>,
    rows: PieceWriter,
    /// How many of its records in the current round have taken effect.
    played: usize,
}

impl Shard {
    fn play(&mut self, rules: &Rules, round: &Round, number: usize) -> bool {
        if let Some(slice) = round.slices.first() {
            self.player.get_or_insert_with(|| player(rules, slice.run.record_bytes()));
        }
        self.player.as_mut().is_none_or(|player| player.play(round, number, &mut self.played, &mut self.rows))
    }
}

/// A shard, and what is known of it while it is away in a task.
struct Seat {
    shard: Option<Box<Shard>>,
    rounds: VecDeque<Arc<Round>>,
    /// It will write no row before this turn.
    progress: Turn,
    bytes: usize,
}

pub(super) struct Shards<'a> {
    plan: &'a Plan,
    seats: Vec<Seat>,
    merging: InOrder<Round>,
    next_order: u64,
}

impl<'a> Shards<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let seat = |_| Seat {
            shard: Some(Box::new(Shard { player: None, rows: PieceWriter::new(plan), played: 0 })),
            rounds: VecDeque::new(),
            progress: Arrival::turn(Timestamp::START, 0),
            bytes: 0,
        };
        Shards {
            plan,
            seats: (0..plan.budget.shards).map(seat).collect(),
            merging: InOrder::default(),
            next_order: 0,
        }
    }

    /// How many rounds are being merged or have not been played by every shard.
    fn rounds(&self) -> usize {
        self.merging.len() + self.seats.iter().map(|seat| seat.rounds.len()).max().unwrap_or(0)
    }

    pub fn is_idle(&self) -> bool {
        self.rounds() == 0
    }

    pub fn has_room(&self) -> bool {
        self.rounds() < MAX_ROUNDS.max(self.plan.budget.shards)
    }

    /// No shard will write a row before this turn.
    pub fn progress(&self) -> Turn {
        self.seats.iter().map(|seat| seat.progress).min().expect("there is at least one shard")
    }

    pub fn bytes(&self) -> usize {
        self.seats.iter().map(|seat| seat.bytes).sum()
    }

    fn machines(&self) -> impl Iterator<Item = &dyn Player> {
        self.seats.iter().filter_map(|seat| seat.shard.as_ref()?.player.as_deref())
    }

    pub fn tally(&self) -> Tally {
        self.machines().fold(Tally::default(), |mut total, machine| {
            total += machine.tally();
            total
        })
    }

    /// Once the last round has been played.
    pub fn take_observers(&mut self) -> impl Iterator<Item = Box<Observer>> {
        self.seats.iter_mut().filter_map(|seat| seat.shard.as_mut()?.rows.observer.take())
    }

    /// Whether the open records have outgrown their memory. It fails once every shard is back to tell how.
    pub fn is_over_budget(&self) -> Result<bool> {
        let is_over = self.bytes() > self.plan.budget.for_open();
        if is_over && self.seats.iter().all(|seat| seat.shard.is_some()) {
            return Err(warnings::out_of_memory(self.plan, &self.machines().collect::<Vec<_>>()));
        }
        Ok(is_over)
    }

    /// The task of putting a release in order. `input_end` is how far the input reached, once that is known.
    pub fn merge(
        &mut self,
        Release { slices, bound }: Release<Sorted>,
        input_end: Option<Timestamp>,
    ) -> Task<'a, JoinPipeline<'a>> {
        let (budget, ticket, first_order) = (&self.plan.budget, self.merging.reserve(), self.next_order);
        self.next_order += slices.iter().map(|slice| slice.range.len() as u64).sum::<u64>();
        let next = Arrival::turn(bound.at, self.next_order);
        let deal = move || {
            let places = merge(&slices);
            let hand = Vec::with_capacity(places.len() / budget.shards + 64);
            let mut hands: Vec<_> = (1..budget.shards).map(|_| Vec::with_capacity(hand.capacity())).collect();
            hands.push(hand);
            if let [only] = &mut hands[..] {
                only.extend(places.into_iter().zip(0..));
            } else {
                for (place, number) in places.into_iter().zip(0..) {
                    let entry = &slices[place.slice as usize].items()[place.item as usize];
                    hands[budget.shard_of(entry.key_hash)].push((place, number));
                }
            }
            Round { slices, hands, first_order, next, input_end }
        };
        Task::new("merge", deal, |pipeline: &mut JoinPipeline<'a>, round| {
            let shards = &mut pipeline.shards;
            shards.merging.fill(ticket, round);
            while let Some(round) = shards.merging.pop().map(Arc::new) {
                shards.seats.iter_mut().for_each(|seat| seat.rounds.push_back(Arc::clone(&round)));
            }
            Ok(())
        })
    }

    /// The task of the shard that is furthest behind. With `laggard_only`, only if it holds up the output.
    pub fn play(
        &mut self,
        encoder: &Encoder,
        style: Style,
        laggard_only: bool,
        may_take: impl Fn(usize) -> bool,
    ) -> Option<Task<'a, JoinPipeline<'a>>> {
        let (plan, progress) = (self.plan, self.progress());
        let can_play = |seat: &Seat| {
            seat.shard.is_some() && !seat.rounds.is_empty() && (!laggard_only || seat.progress == progress)
        };
        let seats =
            self.seats.iter_mut().enumerate().filter(|(number, seat)| may_take(*number) && can_play(seat));
        let (number, seat) = seats.min_by_key(|(_, seat)| seat.progress)?;
        let (mut shard, round) = (seat.shard.take()?, Arc::clone(&seat.rounds[0]));
        shard.rows.prepare(encoder, style);
        let play = move || {
            let is_finished = shard.play(&plan.rules, &round, number);
            let progress = if is_finished { round.next } else { shard.rows.last_turn().next() };
            let piece = shard.rows.take_piece(plan);
            (shard, piece, progress, is_finished)
        };
        Some(Task::new("match", play, move |pipeline: &mut JoinPipeline<'a>, played| {
            let (shard, piece, progress, is_finished): (Box<Shard>, Result<Piece>, _, _) = played;
            let seat = &mut pipeline.shards.seats[number];
            let bytes = shard.player.iter().flat_map(|player| player.holdings()).map(|held| held.bytes).sum();
            (seat.bytes, seat.progress, seat.shard) = (bytes, progress, Some(shard));
            seat.rounds.drain(..usize::from(is_finished));
            pipeline.outlet.push(piece?);
            Ok(())
        }))
    }
}
