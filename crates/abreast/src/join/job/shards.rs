//! The state machines, each with its share of the keys, and the rounds of records that they go through.

use std::collections::VecDeque;
use std::sync::Arc;

use abreast_core::Timestamp;
use abreast_core::join::{Arrival, Machine, Tally};
use abreast_core::reorder::{Place, Release, Slice, Turn, merge};
use abreast_format::join::{Arriving, Encoder, Entry, Held, Sorted, Style, side_of};

use super::outlet::{Piece, PieceWriter};
use super::pipeline::JoinPipeline;
use super::plan::Plan;
use super::warnings;
use crate::error::Result;
use crate::scheduler::{InOrder, Task};

/// How many records ahead each step of prefetching is: a record's entry; its bytes and buckets; its
/// likely partner; what that points to.
const LOOKAHEAD: [usize; 4] = [32, 22, 12, 6];

/// How many records are looked up at a time.
const STRETCH: usize = 512;

/// How many rounds may be in hand. With more, a quick shard only runs further ahead of a slow one.
const MAX_ROUNDS: usize = 3;

/// The records of a release, in order, dealt out to the shards.
struct Round {
    slices: Vec<Slice<Sorted>>,
    /// For each shard its records, each with its number in the round.
    hands: Vec<Vec<(Place, u32)>>,
    first_order: u64,
    /// Every later record takes effect at this turn or after.
    next: Turn,
    input_end: Option<Timestamp>,
}

struct Shard {
    machine: Machine<Held>,
    rows: PieceWriter,
    /// How many of its records in the current round have taken effect.
    played: usize,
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
            shard: Some(Box::new(Shard {
                machine: Machine::new(&plan.rules),
                rows: PieceWriter::new(&plan.budget),
                played: 0,
            })),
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

    fn machines(&self) -> impl Iterator<Item = &Machine<Held>> {
        self.seats.iter().filter_map(|seat| Some(&seat.shard.as_ref()?.machine))
    }

    pub fn tally(&self) -> Tally {
        self.machines().fold(Tally::default(), |mut total, machine| {
            total += machine.tally();
            total
        })
    }

    /// Whether the open records have outgrown their memory. It fails once every shard is back to tell how.
    pub fn is_over_budget(&self) -> Result<bool> {
        let is_over = self.bytes() > self.plan.budget.for_open();
        if is_over && self.machines().count() == self.seats.len() {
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
            let is_finished = shard.play(&round, number);
            let progress = if is_finished { round.next } else { shard.rows.last_turn().next() };
            let piece = shard.rows.take_piece(plan);
            (shard, piece, progress, is_finished)
        };
        Some(Task::new("match", play, move |pipeline: &mut JoinPipeline<'a>, played| {
            let (shard, piece, progress, is_finished): (Box<Shard>, Result<Piece>, _, _) = played;
            let seat = &mut pipeline.shards.seats[number];
            let (records, ids) = shard.machine.held_bytes();
            (seat.bytes, seat.progress, seat.shard) = (records + ids, progress, Some(shard));
            seat.rounds.drain(..usize::from(is_finished));
            pipeline.outlet.push(piece?);
            Ok(())
        }))
    }
}

impl Shard {
    /// Goes on with a round. Returns false if it paused because it has written enough for one piece.
    fn play(&mut self, round: &Round, number: usize) -> bool {
        let Shard { machine, rows, played } = self;
        let hand = &round.hands[number][..];
        let sources: Vec<(&Sorted, &[Entry])> =
            round.slices.iter().map(|slice| (&*slice.run, slice.items())).collect();
        let find = |&(place, _): &(Place, u32)| {
            let (run, entries) = sources[place.slice as usize];
            run.record(&entries[place.item as usize])
        };
        round.input_end.into_iter().for_each(|end| machine.set_input_end(end));
        let mut records = Vec::new();
        for stretch in hand[*played..].chunks(STRETCH) {
            // The last record stands in for those after it, so that looking ahead needs no check.
            let with_lookahead = hand[*played..].iter().chain(std::iter::repeat(&hand[hand.len() - 1]));
            records.clear();
            records.extend(with_lookahead.take(stretch.len() + LOOKAHEAD[0]).map(find));
            for (upcoming, &(_, number)) in records.windows(LOOKAHEAD[0] + 1).zip(stretch) {
                prefetch(machine, LOOKAHEAD.map(|distance| upcoming[distance]));
                let Entry { turn, time, key_hash, .. } = *upcoming[0].entry;
                if rows.has_enough() || !machine.report_before(turn.at, rows) {
                    return false;
                }
                let order = round.first_order + u64::from(number);
                machine.take(
                    Arrival { side: side_of(turn), time, at: turn.at, order, key_hash },
                    upcoming[0],
                    rows,
                );
                *played += 1;
            }
        }
        machine.forget_ids_before(round.next.at);
        let is_finished = machine.report_before(round.next.at, rows);
        *played = if is_finished { 0 } else { hand.len() };
        is_finished
    }
}

#[inline(always)]
fn prefetch(machine: &Machine<Held>, [furthest, further, near, nearest]: [Arriving<'_>; 4]) {
    abreast_core::prefetch(furthest.entry, 0);
    abreast_core::prefetch(furthest.entry, size_of::<Entry>() - 1);
    further.prefetch();
    machine.prefetch_buckets(side_of(further.entry.turn), further.entry.key_hash, further.entry.id_hash());
    machine.prefetch_partner(side_of(near.entry.turn), near.entry.key_hash);
    machine.prefetch_partners_heap(side_of(nearest.entry.turn), nearest.entry.key_hash);
}
