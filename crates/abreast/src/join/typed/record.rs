//! Adapts the caller's own records and callbacks to the traits that the join's state machine uses.

use abreast_core::join::{Incoming, Record, Row, RowSink};
use abreast_core::reorder::Turn;

/// A record of either side. The sides may have different types, but one state machine holds both.
pub(super) enum Either<L, R> {
    Left(L),
    Right(R),
}

impl<L, R> Either<L, R> {
    fn unwrap_left(&self) -> &L {
        match self {
            Either::Left(record) => record,
            Either::Right(_) => unreachable!("the state machine puts only left records on a row's left"),
        }
    }

    fn unwrap_right(&self) -> &R {
        match self {
            Either::Left(_) => unreachable!("the state machine puts only right records on a row's right"),
            Either::Right(record) => record,
        }
    }
}

/// A record with its key, as the state machine holds it.
pub(super) struct KeyedRecord<K, L, R> {
    pub key: K,
    pub record: Either<L, R>,
}

impl<K: Eq, L, R> Record for KeyedRecord<K, L, R> {
    type View<'a>
        = &'a Either<L, R>
    where
        Self: 'a;
    /// The record's key and id.
    type Identity = (K, String);

    fn view(&self) -> &Either<L, R> {
        &self.record
    }
}

/// A record that is about to take effect.
pub(super) struct IncomingRecord<K, L, R> {
    pub keyed: KeyedRecord<K, L, R>,
    /// If the record has an id: the hash of its key and id, and those two themselves.
    pub identity: Option<(u32, (K, String))>,
}

impl<K: Eq, L, R> Incoming<KeyedRecord<K, L, R>> for IncomingRecord<K, L, R> {
    fn view(&self) -> &Either<L, R> {
        &self.keyed.record
    }

    fn has_key_of(&self, held: &KeyedRecord<K, L, R>) -> bool {
        self.keyed.key == held.key
    }

    fn identity(&mut self) -> Option<(u32, (K, String))> {
        self.identity.take()
    }

    fn hold<T>(self, put: impl FnOnce(KeyedRecord<K, L, R>) -> T) -> T {
        put(self.keyed)
    }
}

/// The caller's two functions: one takes each row, and the other says whether a pair agrees.
pub(super) struct Callbacks<F, A> {
    pub on_row: F,
    pub agree: A,
}

impl<K, L, R, F, A> RowSink<KeyedRecord<K, L, R>> for Callbacks<F, A>
where
    K: Eq,
    F: FnMut(Row<&L, &R>),
    A: Fn(&L, &R) -> bool,
{
    fn write<'a>(&mut self, _: Turn, row: Row<&'a Either<L, R>, &'a Either<L, R>>)
    where
        KeyedRecord<K, L, R>: 'a,
    {
        (self.on_row)(row.map(Either::unwrap_left, Either::unwrap_right));
    }

    fn disagree<'a>(&mut self, left: &'a Either<L, R>, right: &'a Either<L, R>) -> bool
    where
        KeyedRecord<K, L, R>: 'a,
    {
        !(self.agree)(left.unwrap_left(), right.unwrap_right())
    }
}
