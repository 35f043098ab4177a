//! The state machines, each with its share of the keys, and the rounds of records that they go through.

pub(crate) mod shard;

use std::collections::VecDeque;
use std::sync::Arc;

use abreast_core::Timestamp;
use abreast_core::join::{Arrival, Rules, Tally};
use abreast_core::reorder::{Release, Turn, merge};
use abreast_format::join::{Sorted, Style};

use super::findings::observer::Observer;
use super::output::Encoding;
use super::output::piece::{Piece, PieceWriter};
use super::plan::JoinPlan;
use crate::base::error::Result;
use crate::base::scheduler::{InOrder, Task};
use crate::join::findings::warnings;
use shard::{Player, Round, player};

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
    records: usize,
    /// Kept up to date only for the metrics.
    tally: Tally,
}

impl Seat {
    fn take_back(&mut self, shard: Box<Shard>, wants_tally: bool) {
        if let Some(player) = &shard.player {
            let [records, ids] = player.holdings();
            (self.bytes, self.records) = (records.bytes + ids.bytes, records.count);
            if wants_tally {
                self.tally.clone_from(player.tally());
            }
        }
        self.shard = Some(shard);
    }

    fn player(&self) -> Option<&dyn Player> {
        self.shard.as_ref()?.player.as_deref()
    }
}

pub(crate) struct Shards<'a> {
    plan: &'a JoinPlan,
    seats: Vec<Seat>,
    merging: InOrder<Round>,
    /// The rows that the shards have written, until the pipeline passes them on.
    pieces: Vec<Piece>,
    pub next_order: u64,
    /// How many rounds have had records.
    pub rounds_with_news: u64,
}

impl<'a> Shards<'a> {
    pub fn new(plan: &'a JoinPlan) -> Self {
        let seat = |_| Seat {
            shard: Some(Box::new(Shard { player: None, rows: PieceWriter::new(plan), played: 0 })),
            rounds: VecDeque::new(),
            progress: Arrival::turn(Timestamp::START, 0),
            bytes: 0,
            records: 0,
            tally: Tally::default(),
        };
        Shards {
            plan,
            seats: (0..plan.budget.shards).map(seat).collect(),
            merging: InOrder::default(),
            pieces: Vec::new(),
            next_order: 0,
            rounds_with_news: 0,
        }
    }

    /// How many rounds are being merged or have not been played by every shard.
    fn rounds(&self) -> usize {
        self.merging.len() + self.seats.iter().map(|seat| seat.rounds.len()).max().unwrap_or(0)
    }

    pub fn take_pieces(&mut self) -> impl Iterator<Item = Piece> {
        self.pieces.drain(..)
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

    /// How many records they hold.
    pub fn records(&self) -> usize {
        self.seats.iter().map(|seat| seat.records).sum()
    }

    /// Those that are not away in a task.
    pub fn machines(&self) -> impl Iterator<Item = &dyn Player> {
        self.seats.iter().filter_map(Seat::player)
    }

    pub fn tally(&self) -> Tally {
        self.seats.iter().fold(Tally::default(), |mut total, seat| {
            total += seat.player().map_or(&seat.tally, Player::tally);
            total
        })
    }

    /// Hands `restore` the machine of a key, which is made for records of about this length if need be.
    pub fn restore(&mut self, key_hash: u32, record_bytes: usize, restore: impl FnOnce(&mut dyn Player)) {
        let shard =
            self.seats[self.plan.budget.shard_of(key_hash)].shard.as_mut().expect("no round has been played");
        restore(&mut **shard.player.get_or_insert_with(|| player(&self.plan.rules, record_bytes)));
    }

    /// Takes stock once everything has been restored, at this time on the clock.
    pub fn finish_restoring(&mut self, clock: Timestamp) {
        for seat in &mut self.seats {
            let mut shard = seat.shard.take().expect("no round has been played");
            let held = shard.player.as_ref().map_or(0, |player| player.holdings()[0].count);
            shard.rows.observer.iter_mut().for_each(|observer| observer.count_open(clock, held as i64));
            seat.take_back(shard, false);
        }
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
    ) -> Task<'a, Self> {
        let (budget, ticket, first_order) = (&self.plan.budget, self.merging.reserve(), self.next_order);
        self.next_order += slices.iter().map(|slice| slice.range.len() as u64).sum::<u64>();
        self.rounds_with_news += u64::from(!slices.is_empty());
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
        Task::new("merge", deal, |shards: &mut Self, round| {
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
        encoding: &Encoding,
        style: Style,
        laggard_only: bool,
        may_take: impl Fn(usize) -> bool,
    ) -> Option<Task<'a, Self>> {
        let (plan, progress) = (self.plan, self.progress());
        let can_play = |seat: &Seat| {
            seat.shard.is_some() && !seat.rounds.is_empty() && (!laggard_only || seat.progress == progress)
        };
        let seats =
            self.seats.iter_mut().enumerate().filter(|(number, seat)| may_take(*number) && can_play(seat));
        let (number, seat) = seats.min_by_key(|(_, seat)| seat.progress)?;
        let (mut shard, round) = (seat.shard.take()?, Arc::clone(&seat.rounds[0]));
        shard.rows.prepare(encoding, style);
        let play = move || {
            let is_finished = shard.play(&plan.rules, &round, number);
            let progress = if is_finished { round.next } else { shard.rows.last_turn().next() };
            let piece = shard.rows.take_piece(plan);
            (shard, piece, progress, is_finished)
        };
        Some(Task::new("match", play, move |shards: &mut Self, played| {
            let (shard, piece, progress, is_finished): (Box<Shard>, Result<Piece>, _, _) = played;
            let seat = &mut shards.seats[number];
            seat.progress = progress;
            seat.take_back(shard, plan.budget.progress.wants_metrics());
            seat.rounds.drain(..usize::from(is_finished));
            shards.pieces.push(piece?);
            Ok(())
        }))
    }
}
