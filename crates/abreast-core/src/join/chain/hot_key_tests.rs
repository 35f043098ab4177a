//! Checks that no rule scans a key with very many open records, by counting the work that a chain does.

use super::{
    Chain, ChainRecord, ChainSettings, ChainSink, Choose, GroupVerdict, MadeKey, RuleKey, RuleSettings,
};
use crate::join::{Arrival, Cardinality, Incoming, Record, Requirement, Row, RowSink, Rules, Tally, Window};
use crate::reorder::Turn;
use crate::{Side, Span, Timestamp, work_counter};

/// Each side has one record a second for this long.
const RECORDS_PER_SIDE: i64 = 8_000;

/// How many seconds the rights are behind the lefts, and so how many lefts are open at least.
const DELAY: i64 = 3_000;

/// The most work that a record may cost on average. A scan of the open records costs about a thousand units or more.
const MAX_WORK_PER_RECORD: u64 = 300;

/// A record that has only an amount. All such records have the same key.
struct Payment(i64);

impl Record for Payment {
    type View<'a> = ();
    type Identity = ((), String);

    fn view(&self) {}
}

impl ChainRecord for Payment {
    fn key(&self) -> &[u8] {
        b"EUR"
    }
}

impl Incoming<Payment> for Payment {
    fn view(&self) {}

    fn has_key_of(&self, _held: &Payment) -> bool {
        true
    }

    fn identity(&mut self) -> Option<(u32, ((), String))> {
        None
    }

    fn hold<T>(self, put: impl FnOnce(Payment) -> T) -> T {
        put(self)
    }
}

/// Discards the rows. With a tolerance, it requires amounts to be that near.
struct AmountSink {
    tolerance: Option<i64>,
}

impl RowSink<Payment> for AmountSink {
    fn write<'a>(&mut self, _turn: Turn, _row: Row<(), ()>)
    where
        Payment: 'a,
    {
    }
}

impl ChainSink<Payment> for AmountSink {
    fn rule_key(&mut self, _rule: usize, _side: Side, &Payment(value): &Payment) -> RuleKey {
        let Some(tolerance) = self.tolerance else { return RuleKey::Own };
        let requirement = Requirement { value, agreeing_values: value - tolerance..=value + tolerance };
        RuleKey::Made(Box::new(MadeKey {
            bytes: Default::default(),
            hash: 0,
            requirement: Some(requirement),
        }))
    }

    fn meets_rule(&mut self, _rule: usize, left: &Payment, right: &Payment) -> bool {
        self.tolerance.is_none_or(|tolerance| (left.0 - right.0).abs() <= tolerance)
    }

    fn disagrees_under(&mut self, _rule: usize, _left: &Payment, _right: &Payment) -> bool {
        false
    }

    fn withdraw_pair_of(&mut self, _rule: usize, _left: &Payment, _right: &Payment) -> bool {
        false
    }

    fn close_group(
        &mut self,
        _rule: usize,
        _opened_at: Timestamp,
        _members: &[(Side, &Payment)],
    ) -> GroupVerdict {
        GroupVerdict::Balanced
    }

    fn revised_identity(&mut self, _side: Side, _record: &Payment) -> Option<(u32, ((), String))> {
        None
    }

    fn is_deletion(&mut self, _side: Side, _record: &Payment) -> bool {
        false
    }
}

/// Joins the two sides to their end, and returns the totals and the units of work.
fn join_hot_key(rule: RuleSettings, tolerance: Option<i64>) -> (Tally, u64) {
    let of_side = |side, delay| (0..RECORDS_PER_SIDE).map(move |number| (number + delay, side, 10 * number));
    let mut records = Vec::from_iter(of_side(Side::Left, 0).chain(of_side(Side::Right, DELAY)));
    records.sort();

    let timing = Rules::new(rule.window, rule.cardinality);
    let mut chain = Chain::new(&ChainSettings::new(vec![rule], &timing, None), 0..1);
    let sink = &mut AmountSink { tolerance };
    let work = work_counter::measure(|| {
        for (order, (second, side, amount)) in (0..).zip(records) {
            let time = Timestamp::from_secs(second);
            assert!(chain.report_before(time, sink));
            chain.take(Arrival { side, time, at: time, order, key_hash: 0 }, Payment(amount), sink);
        }
        assert!(chain.report_before(Timestamp::END, sink));
    });
    (chain.tally().clone(), work)
}

#[test]
fn no_requirement_and_no_choice_scans_a_hot_key() {
    let window = Window::new(Span::from_secs(DELAY / 2), Span::from_secs(2 * DELAY)).unwrap();
    for cardinality in [Cardinality::OneToOne, Cardinality::OneToMany, Cardinality::ManyToOne] {
        for choose in [None, Some(Choose::Nearest), Some(Choose::Only)] {
            for tolerance in [None, Some(0), Some(2)] {
                let case = format!("{cardinality}, {choose:?}, a tolerance of {tolerance:?}");
                let rule = RuleSettings::new(None, window, cardinality, choose).unwrap();
                let (tally, work) = join_hot_key(rule, tolerance);

                // The bound means something only if the key was hot and its records were decided about.
                assert!(tally.peak_open >= DELAY as u64 / 2, "{case}: only {} were open", tally.peak_open);
                let decided = tally.ledger[Side::Right].matched + tally.unmatched_as_ambiguous;
                assert!(decided >= RECORDS_PER_SIDE as u64 / 2, "{case}: only {decided} had a candidate");

                let work_per_record = work / (2 * RECORDS_PER_SIDE as u64);
                assert!(
                    (1..=MAX_WORK_PER_RECORD).contains(&work_per_record),
                    "{case}: a record cost {work_per_record}"
                );
            }
        }
    }
}
