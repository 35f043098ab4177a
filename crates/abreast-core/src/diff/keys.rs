//! The records that wait, by key, kept as the mode needs them.

use std::convert::identity;

use super::bags::Bags;
use super::book::{Aside, Book};
use super::lanes::{Lane, Lanes};
use super::owned::Owned;
use super::sequence::{Context, Sequence};
use super::{DiffRules, Incoming, IncomingKey, KeptKey, Mode, Record, SavedKey, Values};
use crate::{Side, Sides};

/// How many records a queue that has been used keeps room for, at least.
const QUEUE_FLOOR: usize = 4;

pub(super) enum Keys<K, H> {
    Sequences(Lanes<K, Sequence<H>>),
    Bags(Bags<K, H>),
    /// Each side's last record, unless that was a deletion.
    Lasts(Lanes<K, Sides<Option<H>>>),
}

impl<K: Clone, H: Record> Keys<K, H> {
    pub fn new(mode: Mode) -> Self {
        match mode {
            Mode::Ordered | Mode::Aligned => Keys::Sequences(Lanes::default()),
            Mode::Unordered => Keys::Bags(Bags::new()),
            Mode::Last => Keys::Lasts(Lanes::default()),
        }
    }

    /// Returns whether the key is a sequence that a machine could go on with.
    #[inline(always)]
    pub fn push(
        &mut self,
        (side, key, record): (Side, impl IncomingKey<K>, impl Incoming<H>),
        is_deletion: bool,
        has_ended: Sides<bool>,
        values: &impl Values<H>,
        book: &mut Book<K, H>,
    ) -> bool {
        match self {
            Keys::Sequences(lanes) => {
                lanes.sweep_if_due(|lane| lane.state.is_idle(&book.rules));
                let lane = lanes.find_or_open(key, || Sequence::new(&book.rules));
                let Lane { key, state, .. } = &mut lanes.all[lane];
                state.push(side, record, Context { key, values, book, has_ended });
                return state.is_plain();
            }
            Keys::Bags(bags) => {
                bags.push((side, key, book.hold(side, record, identity)), has_ended, values, book)
            }
            Keys::Lasts(lanes) => {
                lanes.sweep_if_due(|lane| lane.state.iter().all(Option::is_none));
                let lane = lanes.find_or_open(key, Sides::default);
                let (last, record) = (&mut lanes.all[lane].state[side], book.hold(side, record, identity));
                last.take().into_iter().for_each(|earlier| book.set_aside(side, Aside::Superseded, earlier));
                match is_deletion {
                    true => book.set_aside(side, Aside::Deleted, record),
                    false => *last = Some(record),
                }
            }
        }
        false
    }

    /// A key's records in order, for a mode that has them so.
    pub fn sequence(&mut self, key: impl IncomingKey<K>, rules: &DiffRules) -> &mut Sequence<H> {
        let Keys::Sequences(lanes) = self else { unreachable!("only ordered keys go to and from a machine") };
        let lane = lanes.find_or_open(key, || Sequence::new(rules));
        &mut lanes.all[lane].state
    }

    /// Takes the news that `side` has ended. Once both have, nothing is left and the keys can be used anew.
    pub fn end(
        &mut self,
        side: Side,
        has_ended: Sides<bool>,
        values: &impl Values<H>,
        book: &mut Book<K, H>,
    ) {
        let have_both_ended = has_ended[side.other()];
        match self {
            Keys::Sequences(lanes) => {
                for Lane { key, state, .. } in &mut lanes.all {
                    state.advance(Context { key, values, book, has_ended });
                }
                if have_both_ended {
                    *lanes = Lanes::default();
                }
            }
            Keys::Bags(bags) => bags.report(side.other(), u64::MAX, book),
            Keys::Lasts(lanes) if have_both_ended => {
                for Lane { key, mut state, .. } in std::mem::take(lanes).all {
                    match Side::BOTH.map(|side| state[side].take()) {
                        [None, None] => {}
                        [Some(left), Some(right)] if values.are_equal(&left, &right) => {
                            book.matched(&left, &right)
                        }
                        [left, right] => book.unequal(&key, left, right),
                    }
                }
            }
            Keys::Lasts(_) => {}
        }
    }

    /// Gives up on a side's waiting records whose positions are below `before`.
    pub fn expire(
        &mut self,
        (side, before): (Side, u64),
        has_ended: Sides<bool>,
        values: &impl Values<H>,
        book: &mut Book<K, H>,
    ) {
        match self {
            Keys::Sequences(lanes) => {
                for Lane { key, state, .. } in &mut lanes.all {
                    state.expire(side, before, Context { key, values, book, has_ended });
                }
            }
            Keys::Bags(bags) => bags.report(side, before, book),
            // A last record waits for the end, and for no answer.
            Keys::Lasts(_) => {}
        }
    }

    pub fn saved<'a>(
        &'a self,
        rules: &'a DiffRules,
    ) -> Box<dyn Iterator<Item = SavedKey<&'a K, &'a H>> + 'a> {
        match self {
            Keys::Sequences(lanes) => {
                let lanes = lanes.all.iter().filter(|lane| !lane.state.is_idle(rules));
                Box::new(lanes.map(|lane| lane.state.saved(&lane.key)))
            }
            Keys::Bags(bags) => Box::new(bags.saved()),
            Keys::Lasts(lanes) => Box::new(lanes.all.iter().flat_map(|Lane { key, state, .. }| {
                let last = move |side| Some(SavedKey::waiting(key, side, [state[side].as_ref()?]));
                Side::BOTH.into_iter().filter_map(last)
            })),
        }
    }

    pub fn restore(&mut self, saved: SavedKey<KeptKey<K>, H>, values: &impl Values<H>, book: &mut Book<K, H>)
    where
        K: PartialEq,
    {
        if let Keys::Sequences(_) = self {
            saved.records().for_each(|(side, record)| book.count_in(side, record));
            return *self.sequence(saved.key, &book.rules) =
                Sequence::restore(saved.waiting, saved.search, values);
        }
        // None of them matched another when they first came, so none does now.
        for (side, records) in Side::BOTH.into_iter().zip(saved.waiting) {
            for record in records {
                let arriving = (side, saved.key.clone(), Owned { side, record, values });
                self.push(arriving, false, Sides::default(), values, book);
            }
        }
    }

    /// Keys with how many records wait on them, in no particular order. A key may come more than once.
    pub fn each(&self) -> Box<dyn Iterator<Item = (&K, usize)> + '_> {
        match self {
            Keys::Sequences(lanes) => Box::new(lanes.all.iter().map(|lane| (&lane.key, lane.state.len()))),
            Keys::Bags(bags) => Box::new(bags.keys()),
            Keys::Lasts(lanes) => {
                Box::new(lanes.all.iter().map(|lane| (&lane.key, lane.state.iter().flatten().count())))
            }
        }
    }

    /// Memory in use with so many records, not counting what those point to.
    pub fn bytes(&self, records: usize) -> usize {
        match self {
            // A queue is about half full.
            Keys::Sequences(lanes) => {
                lanes.bytes() + (2 * records + QUEUE_FLOOR * lanes.all.len()) * size_of::<H>()
            }
            Keys::Bags(bags) => bags.bytes(),
            Keys::Lasts(lanes) => lanes.bytes(),
        }
    }
}
