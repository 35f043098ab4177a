//! One state machine, with its share of the keys, going through a round of records.

use abreast_core::join::{Arrival, Handle, Machine, Rules, Saved, Tally};
use abreast_core::reorder::{Place, Slice, Turn};
use abreast_core::{Side, Timestamp};
use abreast_format::join::{Arriving, Entry, Held, Sorted, Stored, side_of};
use abreast_format::{Identity, StoredId};

use crate::join::output::piece::PieceWriter;

/// How many records ahead each step of prefetching is: a record's entry; its bytes and buckets; its
/// likely partner; what that points to.
const LOOKAHEAD: [usize; 4] = [32, 22, 12, 6];

/// How many records are looked up at a time.
const STRETCH: usize = 512;

/// The records of a release, in order, dealt out to the shards.
pub(crate) struct Round {
    pub slices: Vec<Slice<Sorted>>,
    /// For each shard its records, each with its number in the round.
    pub hands: Vec<Vec<(Place, u32)>>,
    pub first_order: u64,
    /// Every later record takes effect at this turn or after.
    pub next: Turn,
    pub input_end: Option<Timestamp>,
}

/// How many of something a state machine holds, and in how much memory.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Holding {
    pub count: usize,
    pub bytes: usize,
}

/// A state machine, whatever the size of its slots.
pub(crate) trait Player: Send {
    /// Goes on with a hand, of which `played` records have taken effect. Returns false if it paused
    /// because it has written enough for one piece.
    fn play(&mut self, round: &Round, hand: usize, played: &mut usize, rows: &mut PieceWriter) -> bool;

    fn tally(&self) -> &Tally;

    /// The open records, and the remembered ids.
    fn holdings(&self) -> [Holding; 2];

    /// Each key with how many records can still pair on it; once for each side.
    fn keys(&self) -> Box<dyn Iterator<Item = (String, usize)> + '_>;

    fn handles(&self) -> Box<dyn Iterator<Item = Handle> + '_>;

    fn prefetch_saved(&self, handle: Handle);

    fn saved(&self, handle: Handle) -> Saved<Stored<'_>>;

    fn restore(&mut self, saved: Saved<Stored<'_>>, key_hash: u32);

    fn ids(&self) -> Box<dyn Iterator<Item = StoredId<'_>> + '_>;

    fn restore_id(&mut self, id: &StoredId<'_>, hash: u32, identity: Identity);
}

/// A state machine whose slots fit records of about this length, since one that does not fit costs an
/// allocation and another miss of the cache.
pub(crate) fn player(rules: &Rules, record_bytes: usize) -> Box<dyn Player> {
    match record_bytes {
        65..=128 => Box::new(Machine::<Held<128>>::new(rules)),
        _ => Box::new(Machine::<Held<64>>::new(rules)),
    }
}

impl<const N: usize> Player for Machine<Held<N>> {
    fn play(&mut self, round: &Round, hand: usize, played: &mut usize, rows: &mut PieceWriter) -> bool {
        let hand = &round.hands[hand][..];
        let sources: Vec<(&Sorted, &[Entry])> =
            round.slices.iter().map(|slice| (&*slice.run, slice.items())).collect();
        let find = |&(place, _): &(Place, u32)| {
            let (run, entries) = sources[place.slice as usize];
            run.record(&entries[place.item as usize])
        };
        round.input_end.into_iter().for_each(|end| self.set_input_end(end));
        let mut records = Vec::new();
        for stretch in hand[*played..].chunks(STRETCH) {
            // The last record stands in for those after it, so that looking ahead needs no check.
            let with_lookahead = hand[*played..].iter().chain(std::iter::repeat(&hand[hand.len() - 1]));
            records.clear();
            records.extend(with_lookahead.take(stretch.len() + LOOKAHEAD[0]).map(find));
            for (upcoming, &(_, number)) in records.windows(LOOKAHEAD[0] + 1).zip(stretch) {
                prefetch(self, LOOKAHEAD.map(|distance| upcoming[distance]));
                let Entry { turn, time, key_hash, .. } = *upcoming[0].entry;
                if rows.has_enough() || !self.report_before(turn.at, rows) {
                    return false;
                }
                let order = round.first_order + u64::from(number);
                self.take(
                    Arrival { side: side_of(turn), time, at: turn.at, order, key_hash },
                    upcoming[0],
                    rows,
                );
                *played += 1;
            }
        }
        self.forget_ids_before(round.next.at);
        let is_finished = self.report_before(round.next.at, rows);
        *played = if is_finished { 0 } else { hand.len() };
        is_finished
    }

    fn tally(&self) -> &Tally {
        Machine::tally(self)
    }

    fn holdings(&self) -> [Holding; 2] {
        let ((records, ids), (record_bytes, id_bytes)) = (self.held(), self.held_bytes());
        [Holding { count: records, bytes: record_bytes }, Holding { count: ids, bytes: id_bytes }]
    }

    fn keys(&self) -> Box<dyn Iterator<Item = (String, usize)> + '_> {
        Box::new(Machine::keys(self).map(|(record, count)| (record.key(), count)))
    }

    fn handles(&self) -> Box<dyn Iterator<Item = Handle> + '_> {
        Box::new(Machine::handles(self))
    }

    fn prefetch_saved(&self, handle: Handle) {
        Machine::prefetch_saved(self, handle);
    }

    fn saved(&self, handle: Handle) -> Saved<Stored<'_>> {
        Machine::saved(self, handle, Held::stored)
    }

    fn restore(&mut self, saved: Saved<Stored<'_>>, key_hash: u32) {
        Machine::restore(self, saved, key_hash);
    }

    fn ids(&self) -> Box<dyn Iterator<Item = StoredId<'_>> + '_> {
        let of_side = |side| {
            Machine::ids(self, side).map(move |(through, identity)| StoredId { through, side, identity })
        };
        Box::new(Side::BOTH.into_iter().flat_map(of_side))
    }

    fn restore_id(&mut self, id: &StoredId<'_>, hash: u32, identity: Identity) {
        Machine::restore_id(self, id.side, hash, identity, id.through);
    }
}

#[inline(always)]
fn prefetch<const N: usize>(
    machine: &Machine<Held<N>>,
    [furthest, further, near, nearest]: [Arriving<'_>; 4],
) {
    abreast_core::prefetch(furthest.entry, 0);
    abreast_core::prefetch(furthest.entry, size_of::<Entry>() - 1);
    further.prefetch();
    machine.prefetch_buckets(side_of(further.entry.turn), further.entry.key_hash, further.entry.id_hash());
    machine.prefetch_partner(side_of(near.entry.turn), near.entry.key_hash);
    machine.prefetch_partners_heap(side_of(nearest.entry.turn), nearest.entry.key_hash);
}
