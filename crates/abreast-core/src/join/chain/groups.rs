//! The matcher of a rule that gathers the records of each key for a fixed time.

use smallvec::SmallVec;

use super::ChainRecord;
use super::schedule::Schedule;
use super::stage::Outcome;
use super::tracked::TrackedRecords;
use crate::hash_index::HashIndex;
use crate::join::Window;
use crate::slab::{NO_SLOT, Slab, Slot};
use crate::{Span, Timestamp};

/// The approximate memory of each member in its group's list, which has spare capacity.
const MEMBER_BYTES: usize = 16;

/// How many closings ahead a group is loaded into the cache, which is before its first member is.
const GROUP_LOOKAHEAD: usize = 8;

/// The members of a group, in the order in which they took effect.
pub(super) type Members = SmallVec<[Slot; 4]>;

pub(super) struct Groups {
    /// How long a group stays open after its first member has taken effect.
    duration: Span,
    open: Slab<Members>,
    /// Maps a key to the slot of its open group.
    index: HashIndex,
    closings: Schedule,
    member_count: usize,
}

impl Groups {
    pub fn new(window: Window) -> Self {
        Groups {
            duration: window.upper(),
            open: Slab::default(),
            index: HashIndex::default(),
            closings: Schedule::default(),
            member_count: 0,
        }
    }

    /// Adds a record to its key's open group, or opens one.
    pub fn take<R: ChainRecord>(&mut self, slot: Slot, records: &TrackedRecords<R>) {
        let record = &records[slot];
        let hash = record.key_hash();
        let group = match self.index.find(hash, |group| record.has_key_of(&records[self.open[group][0]])) {
            Ok((_, group)) => group,
            Err(free) => {
                let group = self.open.insert(Members::new());
                self.index.insert(free, hash, group);
                self.closings.insert(record.at + self.duration, record.order, group);
                group
            }
        };
        self.open[group].push(slot);
        self.member_count += 1;
        record.extend_window(records[self.open[group][0]].at + self.duration);
    }

    #[inline(always)]
    pub fn next_deadline(&self) -> Timestamp {
        self.closings.next_due()
    }

    /// Closes the group that is due first. Returns the number of its first member in the order of taking effect.
    pub fn close_first<R: ChainRecord>(
        &mut self,
        records: &TrackedRecords<R>,
        outcomes: &mut Vec<Outcome>,
    ) -> u64 {
        self.open.prefetch(self.closings.upcoming(GROUP_LOOKAHEAD));
        records.prefetch_upcoming(|distance| {
            self.open.get(self.closings.upcoming(distance)).map_or(NO_SLOT, |members| members[0])
        });
        let (closed_at, order, group) = self.closings.pop();
        let members = self.open.remove(group);
        let (bucket, _) = self
            .index
            .find(records[members[0]].key_hash(), |each| each == group)
            .expect("a group stays in the index until it closes");
        self.index.remove(bucket);
        self.member_count -= members.len();
        outcomes.push(Outcome::GroupClosed { members, closed_at });
        order
    }

    /// The members of all open groups. [Taking](Self::take) them in the order in which they took effect restores those.
    pub fn members(&self) -> impl Iterator<Item = Slot> {
        self.open.iter().flat_map(|(_, members)| members).copied()
    }

    pub fn bytes(&self) -> usize {
        self.open.bytes() + self.index.bytes() + self.closings.bytes() + self.member_count * MEMBER_BYTES
    }
}
