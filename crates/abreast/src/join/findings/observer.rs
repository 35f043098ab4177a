//! Gathers what a join's report shows. None of it depends on how the keys were split among the shards.

use std::collections::BTreeMap;

use abreast_core::join::{Kind, Row};
use abreast_core::reorder::Turn;
use abreast_core::{Side, Sides, Span, Timestamp};
use abreast_format::compare::FieldDifference;
use abreast_format::display_key;
use abreast_format::join::{JoinFields, RecordView, RowEncoder};

use crate::base::timeline::Timeline;
use crate::base::top_counter::{Ranking, TopCounter};
use crate::sink::{CARDS_PER_KIND, Card, Located};

/// The key of a row of any kind other than `matched`.
#[derive(Clone, Debug)]
pub(crate) struct UnmatchedKey {
    turn: Turn,
    key: String,
}

/// A row that the report may show as an example.
struct SampledRow {
    turn: Turn,
    kind: Kind,
    card: Card,
}

/// Counts one shard's rows over time, and keeps the first few of each kind other than `matched`.
pub(crate) struct RowObserver {
    fields: Sides<JoinFields>,
    timeline: Timeline,
    samples: Vec<SampledRow>,
    samples_per_kind: [usize; Kind::ALL.len()],
    /// The keys of the rows in the shard's current batch.
    pub unmatched_keys: Vec<UnmatchedKey>,
}

impl RowObserver {
    pub fn new(fields: &Sides<JoinFields>) -> Self {
        RowObserver {
            fields: fields.clone(),
            timeline: Timeline::default(),
            samples: Vec::new(),
            samples_per_kind: [0; Kind::ALL.len()],
            unmatched_keys: Vec::new(),
        }
    }

    /// Notes that the number of open records changes at this time.
    #[inline(never)]
    pub fn count_open(&mut self, at: Timestamp, change: i64) {
        self.timeline.change_open(at.as_nanos(), change);
    }

    /// Notes a row. `differences` is used only if the row's pair disagrees.
    #[inline(never)]
    pub fn observe(
        &mut self,
        turn: Turn,
        row: &Row<RecordView<'_>, RecordView<'_>>,
        encoder: &RowEncoder,
        differences: &[FieldDifference],
    ) {
        self.timeline.count(turn.at.as_nanos(), row.kind as usize);
        if row.kind == Kind::Matched {
            return;
        }
        let (side, view) = match (row.left, row.right) {
            (Some(left), _) => (Side::Left, left),
            (None, Some(right)) => (Side::Right, right),
            (None, None) => return,
        };
        let key = display_key(&self.fields[side].key_of(encoder.record(view)));
        if self.samples_per_kind[row.kind as usize] < CARDS_PER_KIND {
            self.samples_per_kind[row.kind as usize] += 1;
            let card = card_of(row, &key, encoder, differences);
            self.samples.push(SampledRow { turn, kind: row.kind, card });
        }
        self.unmatched_keys.push(UnmatchedKey { turn, key });
    }
}

fn card_of(
    row: &Row<RecordView<'_>, RecordView<'_>>,
    key: &str,
    encoder: &RowEncoder,
    differences: &[FieldDifference],
) -> Card {
    let locate = |view| {
        let (source, line, record) = encoder.locate(view);
        Located { source: source.to_owned(), line, record }
    };
    let records = Sides::new(row.left.map(locate), row.right.map(locate));
    let mut remarks = Vec::new();
    if let Some(delay) = row.delay {
        remarks.push(format!("delay {delay}"));
    }
    if let Some(kind) = row.corrects {
        remarks.push(format!("corrects {kind}"));
    }
    if let Some(late_by) = row.late_by {
        remarks.push(format!("late by {}", Span::from(late_by)));
    }
    Card::new(key, remarks.join(", "), &records, if row.disagrees { differences } else { &[] })
}

/// Finds the keys with the most rows that are not `matched`.
///
/// A [`TopCounter`] forgets rare keys, and which ones depends on the order in which it gets them. So the keys
/// of all shards are counted in the order of their turns.
#[derive(Default)]
pub(crate) struct UnmatchedKeyCounter {
    /// The keys that must wait for a slower shard. All the rows of one turn have the same key.
    unsettled: BTreeMap<Turn, KeyRows>,
    counter: TopCounter,
}

struct KeyRows {
    key: String,
    rows: u64,
}

impl UnmatchedKeyCounter {
    pub fn push(&mut self, keys: Vec<UnmatchedKey>) {
        for UnmatchedKey { turn, key } in keys {
            self.unsettled.entry(turn).or_insert(KeyRows { key, rows: 0 }).rows += 1;
        }
    }

    /// Counts the keys whose turns are before `bound`.
    pub fn settle(&mut self, bound: Turn) {
        while let Some(first) = self.unsettled.first_entry()
            && *first.key() < bound
        {
            let KeyRows { key, rows } = first.remove();
            self.counter.add(&key, rows);
        }
    }
}

/// What a join gathers for its report.
pub(crate) struct JoinDetails {
    /// The counts of rows over effective time, with a series for each kind.
    pub timeline: Timeline,
    /// The keys with the most rows that are not `matched`.
    pub keys: Ranking,
    /// The first rows of each kind.
    pub cards: Vec<(Kind, Card)>,
    /// Whether the run went on from a checkpoint, so that the details cover only its last part.
    pub is_resumed: bool,
}

impl JoinDetails {
    /// Combines what the shards' observers have gathered.
    pub fn new(
        observers: impl Iterator<Item = Box<RowObserver>>,
        unmatched_keys: &UnmatchedKeyCounter,
        rejected_cards: Vec<Card>,
        is_resumed: bool,
    ) -> Self {
        let mut timeline = Timeline::default();
        let mut samples = Vec::new();
        for observer in observers {
            timeline.add(observer.timeline);
            samples.extend(observer.samples);
        }
        samples.sort_by_key(|sample| (sample.kind, sample.turn));
        let mut cards = Vec::new();
        for samples_of_kind in samples.chunk_by(|sample, next| sample.kind == next.kind) {
            for sample in samples_of_kind.iter().take(CARDS_PER_KIND) {
                cards.push((sample.kind, sample.card.clone()));
            }
        }
        cards.extend(rejected_cards.into_iter().map(|card| (Kind::Rejected, card)));
        JoinDetails { timeline, keys: unmatched_keys.counter.ranking(), cards, is_resumed }
    }
}
