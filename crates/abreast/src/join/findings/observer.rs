//! Gathers what a join's report shows. None of it depends on how the keys were shared among shards.

use std::collections::BTreeMap;

use abreast_core::join::{Kind, Row};
use abreast_core::reorder::Turn;
use abreast_core::{Side, Sides, Span, Timestamp};
use abreast_format::compare::FieldDifference;
use abreast_format::display_key;
use abreast_format::join::{Encoder, Fields, View};

use crate::base::timeline::Timeline;
use crate::base::top_counter::{Ranking, TopCounter};
use crate::sink::{CARDS_PER_KIND, Card, Located};

/// The key of a row that is not matched.
pub(crate) type Trouble = (Turn, String);

/// Sees one shard's rows.
pub(crate) struct Observer {
    fields: Sides<Fields>,
    timeline: Timeline,
    cards: Vec<(Turn, Kind, Card)>,
    sampled: [usize; Kind::ALL.len()],
    /// Since the last piece.
    pub troubles: Vec<Trouble>,
}

impl Observer {
    pub fn new(fields: &Sides<Fields>) -> Self {
        let (timeline, cards, sampled, troubles) = Default::default();
        Observer { fields: fields.clone(), timeline, cards, sampled, troubles }
    }

    #[inline(never)]
    pub fn count_open(&mut self, at: Timestamp, change: i64) {
        self.timeline.change_open(at.as_nanos(), change);
    }

    #[inline(never)]
    pub fn see(
        &mut self,
        turn: Turn,
        row: &Row<View<'_>, View<'_>>,
        encoder: &Encoder,
        differing: &[FieldDifference],
    ) {
        self.timeline.count(turn.at.as_nanos(), row.kind as usize);
        let views = Sides::new(row.left, row.right);
        let first = Side::BOTH.into_iter().find_map(|side| Some((side, views[side]?)));
        let Some((side, view)) = first.filter(|_| row.kind != Kind::Matched) else { return };
        let key = display_key(&self.fields[side].key_of(encoder.record(view)));
        if self.sampled[row.kind as usize] < CARDS_PER_KIND {
            self.sampled[row.kind as usize] += 1;
            let locate =
                |(source, line, record): (&str, _, _)| Located { source: source.to_owned(), line, record };
            let records = Sides::from_fn(|side| views[side].map(|view| locate(encoder.locate(view))));
            let remarks = [
                row.delay.map(|delay| format!("delay {delay}")),
                row.corrects.map(|kind| format!("corrects {kind}")),
                row.late_by.map(|late_by| format!("late by {}", Span::from(late_by))),
            ];
            let remark = remarks.into_iter().flatten().collect::<Vec<_>>().join(", ");
            let card = Card::new(&key, remark, &records, if row.disagrees { differing } else { &[] });
            self.cards.push((turn, row.kind, card));
        }
        self.troubles.push((turn, key));
    }
}

/// Counts the keys of all shards' troubles in the order of their turns, since what is forgotten depends on that.
#[derive(Default)]
pub(crate) struct TroubledKeys {
    /// The rows of one turn have one key.
    unsettled: BTreeMap<Turn, (String, u64)>,
    heaviest: TopCounter,
}

impl TroubledKeys {
    pub fn push(&mut self, troubles: Vec<Trouble>) {
        troubles.into_iter().for_each(|(turn, key)| self.unsettled.entry(turn).or_insert((key, 0)).1 += 1);
    }

    /// Counts those before `bound`.
    pub fn settle(&mut self, bound: Turn) {
        while let Some(first) = self.unsettled.first_entry().filter(|first| *first.key() < bound) {
            let (key, rows) = first.remove();
            self.heaviest.add(&key, rows);
        }
    }
}

/// What a join gathers for its report.
pub(crate) struct JoinDetails {
    /// Over effective time, with a series for each kind.
    pub timeline: Timeline,
    pub keys: Ranking,
    /// The first rows of each kind.
    pub cards: Vec<(Kind, Card)>,
    /// Whether the run went on from a checkpoint, so that the details cover only its last part.
    pub is_resumed: bool,
}

pub(crate) fn details(
    observers: impl Iterator<Item = Box<Observer>>,
    keys: &TroubledKeys,
    rejected: Vec<Card>,
    is_resumed: bool,
) -> JoinDetails {
    let (mut timeline, mut all) = (Timeline::default(), Vec::new());
    for observer in observers {
        timeline.add(observer.timeline);
        all.extend(observer.cards);
    }
    all.sort_by_key(|&(turn, kind, _)| (kind, turn));
    let firsts =
        all.chunk_by(|one, next| one.1 == next.1).flat_map(|of_kind| of_kind.iter().take(CARDS_PER_KIND));
    let cards = firsts
        .map(|(_, kind, card)| (*kind, card.clone()))
        .chain(rejected.into_iter().map(|card| (Kind::Rejected, card)));
    JoinDetails { timeline, keys: keys.heaviest.ranking(), cards: cards.collect(), is_resumed }
}
