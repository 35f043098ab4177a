//! Checks that a key with very many open records is never scanned, by counting the work that a join does.

use super::{Arrival, Cardinality, Incoming, Machine, Record, Row, RowSink, Rules, Tally, Window};
use crate::reorder::Turn;
use crate::{Side, Span, Timestamp, work_counter};

/// Each side has one record a second for this long.
const RECORDS_PER_SIDE: i64 = 16_000;

/// How many seconds the rights are behind the lefts, and so how many lefts are open at least.
const DELAY: i64 = 6_000;

/// The most work that a record may cost on average. Searching the key's tree costs a few dozen units, and a
/// scan of the open records, or only of those within the window, costs about a thousand or more.
const MAX_WORK_PER_RECORD: u64 = 150;

/// A record without content. All such records have the same key.
struct HotRecord;

impl Record for HotRecord {
    type View<'a> = ();
    type Identity = ((), String);

    fn view(&self) {}
}

impl Incoming<HotRecord> for HotRecord {
    fn view(&self) {}

    fn has_key_of(&self, _held: &HotRecord) -> bool {
        true
    }

    fn identity(&mut self) -> Option<(u32, ((), String))> {
        None
    }

    fn hold<T>(self, put: impl FnOnce(HotRecord) -> T) -> T {
        put(self)
    }
}

struct DiscardRows;

impl RowSink<HotRecord> for DiscardRows {
    fn write<'a>(&mut self, _turn: Turn, _row: Row<(), ()>)
    where
        HotRecord: 'a,
    {
    }
}

/// Joins the two sides to their end, and returns the totals and the units of work.
fn join_hot_key(rules: &Rules) -> (Tally, u64) {
    let lefts = (0..RECORDS_PER_SIDE).map(|second| (second, Side::Left));
    let rights = (0..RECORDS_PER_SIDE).map(|second| (second + DELAY, Side::Right));
    let mut records: Vec<(i64, Side)> = lefts.chain(rights).collect();
    records.sort();

    let mut machine = Machine::new(rules);
    let work = work_counter::measure(|| {
        for (order, (second, side)) in (0..).zip(records) {
            let time = Timestamp::from_secs(second);
            assert!(machine.report_before(time, &mut DiscardRows));
            machine.take(Arrival { side, time, at: time, order, key_hash: 0 }, HotRecord, &mut DiscardRows);
        }
        assert!(machine.report_before(Timestamp::END, &mut DiscardRows));
    });
    (machine.tally().clone(), work)
}

#[test]
fn a_hot_key_is_never_scanned() {
    for &cardinality in Cardinality::ALL {
        // A wide window has thousands of candidates to choose from. Many-to-many would pair with them all,
        // so its window has a single candidate.
        let margin = if cardinality == Cardinality::ManyToMany { 0 } else { DELAY / 3 };
        let window = Window::new(Span::from_secs(DELAY - margin), Span::from_secs(DELAY + margin)).unwrap();
        let (tally, work) = join_hot_key(&Rules::new(window, cardinality));

        // The bound means something only if the key was hot and its records paired.
        assert!(tally.peak_open >= DELAY as u64, "{cardinality}: only {} were open", tally.peak_open);
        let matched = tally.ledger[Side::Right].matched;
        assert!(matched >= RECORDS_PER_SIDE as u64 / 2, "{cardinality}: only {matched} rights paired");

        let work_per_record = work / (2 * RECORDS_PER_SIDE as u64);
        assert!(
            (1..=MAX_WORK_PER_RECORD).contains(&work_per_record),
            "{cardinality}: a record cost {work_per_record} units of work"
        );
    }
}
