//! Deadlines in order, any of which can be cancelled.
//!
//! They are set almost in order, so most go into a ring; only those of late records need a tree.
//! Cancelling clears a bit, which is likely to be in the cache where the deadline itself is not. When
//! the ring is full and mostly cancelled it is closed up, so its size follows the deadlines that stand.

use std::collections::BTreeMap;

use crate::Timestamp;
use crate::slab::{Slab, Slot};

const MIN_RING: usize = 1_024;

/// How many standing deadlines ahead of the first are handed out to be prefetched.
const SCOUTED: u32 = 8;

/// Rough memory of a deadline in the tree.
const EARLY_BYTES: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deadline {
    pub due: Timestamp,
    pub slot: Slot,
    /// The hash under which the slot is found.
    pub hash: u32,
}

/// What cancels a deadline: its place in the ring, or with the top bit its slot among the early ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket(u32);

const EARLY: u32 = 1 << 31;

impl Ticket {
    /// Cancelling it does nothing.
    pub const NONE: Ticket = Ticket(u32::MAX);
}

#[derive(Debug)]
pub(crate) struct Deadlines {
    /// Its length is a power of two. Places count up for ever, and wrap around it.
    ring: Vec<Deadline>,
    standing: Vec<u64>,
    head: u64,
    tail: u64,
    last_due: Timestamp,
    /// The place up to which deadlines have been handed out to be prefetched, and how many are ahead.
    scout: (u64, u32),
    /// By due time, then by the order of setting.
    early: BTreeMap<(Timestamp, u64), (Deadline, Slot)>,
    early_keys: Slab<(Timestamp, u64)>,
    early_count: u64,
}

impl Default for Deadlines {
    fn default() -> Self {
        Deadlines {
            ring: Vec::new(),
            standing: Vec::new(),
            head: 0,
            tail: 0,
            last_due: Timestamp::START,
            scout: (0, 0),
            early: BTreeMap::new(),
            early_keys: Slab::default(),
            early_count: 0,
        }
    }
}

impl Deadlines {
    #[inline(always)]
    fn index(&self, place: u64) -> usize {
        place as usize & self.ring.len().wrapping_sub(1)
    }

    /// Deadlines with one due time come out in the order set. `renumber` is told of changed tickets.
    #[inline(always)]
    pub fn set(&mut self, deadline: Deadline, renumber: impl FnMut(Slot, Ticket)) -> Ticket {
        if deadline.due < self.last_due {
            return self.set_early(deadline);
        }
        if self.tail - self.head == self.ring.len() as u64 {
            self.make_room(renumber);
        }
        self.last_due = deadline.due;
        self.append(deadline)
    }

    #[inline(always)]
    fn append(&mut self, deadline: Deadline) -> Ticket {
        let index = self.index(self.tail);
        self.ring[index] = deadline;
        self.standing[index / 64] |= 1 << (index % 64);
        self.tail += 1;
        Ticket(index as u32)
    }

    #[inline(never)]
    fn set_early(&mut self, deadline: Deadline) -> Ticket {
        let key = (deadline.due, self.early_count);
        let slot = self.early_keys.insert(key);
        self.early.insert(key, (deadline, slot));
        self.early_count += 1;
        Ticket(slot | EARLY)
    }

    #[cold]
    fn make_room(&mut self, mut renumber: impl FnMut(Slot, Ticket)) {
        let standing: usize = self.standing.iter().map(|word| word.count_ones() as usize).sum();
        // Closing up touches each record, so a ring that is being cancelled gets more room to spare.
        let spare = if standing == self.ring.len() { 2 } else { 3 };
        let length = (spare * standing).max(MIN_RING).next_power_of_two();
        assert!(length <= EARLY as usize, "more than 2^29 deadlines stand in one shard");
        let ring = vec![Deadline { due: Timestamp::START, slot: 0, hash: 0 }; length];
        let mut closed = Deadlines { ring, standing: vec![0; length / 64], ..Deadlines::default() };
        while let Some(place) = self.next_standing(self.head) {
            let deadline = self.ring[self.index(place)];
            renumber(deadline.slot, closed.append(deadline));
            self.head = place + 1;
        }
        (self.ring, self.standing) = (closed.ring, closed.standing);
        (self.head, self.tail, self.scout) = (0, closed.tail, (0, 0));
    }

    #[inline(always)]
    pub fn cancel(&mut self, ticket: Ticket) {
        if ticket.0 & EARLY == 0 {
            self.standing[ticket.0 as usize / 64] &= !(1 << (ticket.0 % 64));
        } else if ticket != Ticket::NONE {
            self.cancel_early(ticket.0 ^ EARLY);
        }
    }

    /// When a deadline that stands is due.
    pub fn due(&self, ticket: Ticket) -> Timestamp {
        if ticket.0 & EARLY == 0 {
            self.ring[ticket.0 as usize].due
        } else {
            self.early_keys[ticket.0 ^ EARLY].0
        }
    }

    #[inline(never)]
    fn cancel_early(&mut self, slot: Slot) {
        self.early.remove(&self.early_keys.remove(slot));
    }

    #[inline(always)]
    fn next_standing(&self, mut place: u64) -> Option<u64> {
        while place < self.tail {
            let rest_of_word = self.standing[self.index(place) / 64] >> (place % 64);
            if rest_of_word != 0 {
                return Some(place + u64::from(rest_of_word.trailing_zeros()))
                    .filter(|&found| found < self.tail);
            }
            place = (place | 63) + 1;
        }
        None
    }

    /// The first deadline that stands, with its ticket.
    #[inline(always)]
    pub fn first(&mut self) -> Option<(Deadline, Ticket)> {
        self.head = self.next_standing(self.head).unwrap_or(self.tail);
        let index = self.index(self.head);
        let in_ring = (self.head < self.tail).then(|| (self.ring[index], Ticket(index as u32)));
        if self.early.is_empty() { in_ring } else { self.first_with_early(in_ring) }
    }

    #[inline(never)]
    fn first_with_early(&self, in_ring: Option<(Deadline, Ticket)>) -> Option<(Deadline, Ticket)> {
        // On a tie the one in the ring was set first: any set later is due later still.
        let early = self.early.values().next().map(|&(deadline, slot)| (deadline, Ticket(slot | EARLY)));
        in_ring.into_iter().chain(early).min_by_key(|(deadline, _)| deadline.due)
    }

    /// Call this for each deadline that is met. It hands `prefetch` each that will soon be first.
    #[inline(always)]
    pub fn scout(&mut self, mut prefetch: impl FnMut(Deadline)) {
        let (mut place, mut ahead) = if self.scout.0 > self.head { self.scout } else { (self.head, 1) };
        ahead = ahead.saturating_sub(1);
        while ahead < SCOUTED && place < self.tail {
            let Some(found) = self.next_standing(place) else {
                place = self.tail;
                break;
            };
            prefetch(self.ring[self.index(found)]);
            (place, ahead) = (found + 1, ahead + 1);
        }
        self.scout = (place, ahead);
    }

    /// A deadline that [`scout`](Self::scout) handed out a while ago, if one stands at that place.
    #[inline(always)]
    pub fn halfway_scouted(&self) -> Option<Deadline> {
        let place = self.head + u64::from(SCOUTED / 2);
        let index = self.index(place);
        (place < self.tail && self.standing[index / 64] >> (index % 64) & 1 == 1).then(|| self.ring[index])
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.ring[..])
            + size_of_val(&self.standing[..])
            + self.early_keys.bytes()
            + self.early.len() * EARLY_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn agrees_with_a_sorted_map_and_stays_small() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut deadlines, mut expected, mut tickets) =
                (Deadlines::default(), BTreeMap::new(), HashMap::new());
            let (cancelled_percent, pop_percent) = (rng.u8(..100), rng.u8(..3) * 30);
            let mut most = 0;
            for slot in 0..20_000 {
                let due = Timestamp::from_nanos(
                    i64::from(slot / 3) - if rng.u8(..10) == 0 { rng.i64(..50) } else { 0 },
                );
                let ticket = deadlines.set(Deadline { due, slot, hash: 0 }, |slot, ticket| {
                    tickets.entry(slot).and_modify(|(_, old)| *old = ticket);
                });
                tickets.insert(slot, (due, ticket));
                expected.insert((due, slot), ());
                most = most.max(expected.len());
                let victim = slot.saturating_sub(rng.u32(..5));
                if let Some((due, ticket)) =
                    tickets.get(&victim).copied().filter(|_| rng.u8(..100) < cancelled_percent)
                {
                    deadlines.cancel(ticket);
                    tickets.remove(&victim);
                    expected.remove(&(due, victim));
                }
                let first = deadlines.first();
                assert_eq!(
                    first.map(|(first, _)| (first.due, first.slot)),
                    expected.keys().next().copied(),
                    "seed {seed}"
                );
                if let Some((first, ticket)) = first.filter(|_| rng.u8(..100) < pop_percent) {
                    deadlines.scout(|_| {});
                    deadlines.cancel(ticket);
                    tickets.remove(&first.slot);
                    expected.pop_first();
                }
            }
            assert!(deadlines.ring.len() <= MIN_RING.max(8 * most));
        }
    }
}
