//! The check of a replica on generated histories. A record's position is also the time at which it arrives.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{KeyBytes, ReplicaCheck, SavedChanges};
use crate::diff::{
    Arrival, DiffRules, Fingerprint, LagChanges, OwnedKey, Reason, Record, RecordRole, ValueComparer,
};
use crate::{Side, Sides};

const MAX_LAG: u64 = 20;
const KEYS: u8 = 3;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Event {
    time: u64,
    key: u8,
    /// `None` for a deletion.
    value: Option<u64>,
}

impl Record for Event {
    fn position(&self) -> u64 {
        self.time
    }
}

impl KeyBytes for u8 {
    fn with_bytes<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        read(&[*self])
    }
}

struct ByValue {
    has_digests: bool,
}

impl ValueComparer<Event> for ByValue {
    fn are_equal(&self, left: &Event, right: &Event) -> bool {
        left.value == right.value
    }

    /// Different values share a fingerprint, as they may under a tolerance.
    fn fingerprint(&self, _: Side, event: &Event) -> Fingerprint {
        Fingerprint { value: event.value.unwrap_or(0) / 2, spelling: 0 }
    }

    fn storable_fingerprint(&self, _: Side, event: &Event) -> u64 {
        event.value.map_or(0, |value| !value)
    }

    fn digest(&self, _: Side, event: &Event) -> Option<u64> {
        event.value.filter(|_| self.has_digests).map(|value| value + 1)
    }
}

type Check = ReplicaCheck<u8, Event, (u8, String)>;
type Feeds = Sides<Vec<Event>>;

fn new_check() -> Check {
    Check::new(&DiffRules { all: true, ..DiffRules::default() })
}

fn owned(key: u8) -> OwnedKey<u8> {
    OwnedKey { hash: key.into(), heap_bytes: 0, key }
}

fn saved_and_restored(check: &Check) -> Check {
    let mut restored = new_check();
    for saved in check.saved() {
        let bytes = postcard::to_allocvec(&saved).unwrap();
        restored.restore(postcard::from_bytes::<SavedChanges<u8, Event>>(&bytes).unwrap().map_key(owned));
    }
    for (key, digests) in check.agreed_digests() {
        restored.set_agreed_digests(owned(key[0]), digests);
    }
    restored
}

/// The time, the kind and the key of each finding. It asserts that every record is accounted for, and that neither
/// digests nor a restart at every instant change a finding.
fn findings(feeds: &Feeds) -> Vec<(u64, Reason, u8)> {
    let found = run(feeds, &ByValue { has_digests: true }, false);
    assert_eq!(run(feeds, &ByValue { has_digests: true }, true), found);
    assert_eq!(run(feeds, &ByValue { has_digests: false }, true), found);
    found
}

fn run(feeds: &Feeds, comparer: &ByValue, restarts: bool) -> Vec<(u64, Reason, u8)> {
    let mut check = new_check();
    let (mut found, mut settled) = (BTreeSet::new(), Sides::new(0, 0));
    let mut matched = 0;
    for time in 0..=last_time(feeds) {
        for side in Side::BOTH {
            for &event in feeds[side].iter().filter(|event| event.time == time) {
                let mark = if event.value.is_none() { RecordRole::Deletion } else { RecordRole::None };
                let arrival = Arrival { side, mark, identity: None };
                check.push((time, &mut LagChanges::default()), arrival, owned(event.key), event, comparer);
            }
        }
        for side in Side::BOTH {
            check.expire(time, side, (time + 1).saturating_sub(MAX_LAG));
        }
        let events = check.take_events();
        found.extend(
            events
                .findings
                .iter()
                .map(|finding| (time, finding.difference.reason == Reason::Overdue, finding.difference.key)),
        );
        for (_, side, _, count) in events.asides {
            settled[side] += count;
        }
        if restarts {
            matched += check.matched();
            check = saved_and_restored(&check);
        }
    }
    for side in Side::BOTH {
        let accounted = matched + check.matched() + settled[side] + check.lag()[side];
        assert_eq!(accounted, feeds[side].len() as u64);
        assert!(check.lag()[side] <= KEYS.into(), "an overdue key keeps more than its newest change");
    }
    let reason = |is_overdue| if is_overdue { Reason::Overdue } else { Reason::Resolved };
    found.into_iter().map(|(time, is_overdue, key)| (time, reason(is_overdue), key)).collect()
}

fn last_time(feeds: &Feeds) -> u64 {
    feeds.iter().flatten().map(|event| event.time).max().unwrap_or(0) + MAX_LAG
}

/// One change at most instants.
fn primary(
    random: &mut fastrand::Rng,
    mut value: impl FnMut(&mut fastrand::Rng, u64) -> Option<u64>,
) -> Vec<Event> {
    let rest = random.u64(1..8);
    let mut time = 0;
    let mut next = |_| {
        time += random.u64(1..=rest);
        Event { time, key: random.u8(..KEYS), value: value(random, time) }
    };
    (0..60).map(&mut next).collect()
}

/// A replica that shows each change or a later one of its key in less than [`MAX_LAG`], and skips many.
fn lagging_replica(random: &mut fastrand::Rng, primary: &[Event]) -> Vec<Event> {
    let mut replica = Vec::new();
    for key in 0..KEYS {
        let changes = Vec::from_iter(primary.iter().filter(|event| event.key == key));
        let (mut unshown, mut time) = (&changes[..], 0);
        while let Some(oldest) = unshown.first() {
            time = random.u64(time.max(oldest.time)..oldest.time + MAX_LAG);
            let shown = random.usize(..unshown.partition_point(|event| event.time <= time));
            replica.push(Event { time, ..*unshown[shown] });
            unshown = &unshown[shown + 1..];
        }
    }
    replica
}

#[test]
fn a_replica_that_lags_and_skips_raises_no_alarm_however_values_recur() {
    for seed in 0..600 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (values, passes_through_one) = (random.u64(2..6), random.bool());
        let primary = primary(random, |random, time| match random.u64(..values) {
            0 => None,
            value if value == 1 || !passes_through_one => Some(value),
            _ => Some(time + 1),
        });
        let replica = lagging_replica(random, &primary);
        assert_eq!(findings(&Sides::new(primary.clone(), replica.clone())), [], "seed {seed}");
        // Within one instant the left feed comes first, so the replica now may be ahead.
        assert_eq!(findings(&Sides::new(replica, primary)), [], "seed {seed}, swapped");
    }
}

/// Whether a key has a change that is unanswered after [`MAX_LAG`], by the definition. No value may recur in a feed.
fn is_overdue(feeds: &Feeds, key: u8, now: u64) -> bool {
    let history = |side: Side| feeds[side].iter().filter(move |event| event.key == key && event.time <= now);
    Side::BOTH.into_iter().any(|side| {
        let is_shown = |event: &&Event| history(side.other()).any(|other| other.value == event.value);
        let mut unanswered = history(side).rev().take_while(|event| !is_shown(event));
        unanswered.any(|event| event.time + MAX_LAG <= now)
    })
}

#[test]
fn a_key_is_reported_exactly_when_the_definition_makes_it_overdue() {
    let mut alarms = 0;
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let primary = primary(random, |_, time| Some(time));
        let mut replica = lagging_replica(random, &primary);
        replica.retain(|_| random.u8(..5) > 0);
        for event in &mut replica {
            event.value = event.value.map(|value| if random.u8(..10) == 0 { value + 10_000 } else { value });
        }
        let feeds = Sides::new(primary, replica);
        let found = findings(&feeds);
        alarms += found.len();
        let mut reported = [false; KEYS as usize];
        for now in 0..=last_time(&feeds) {
            for &(_, reason, key) in found.iter().filter(|(time, ..)| *time == now) {
                let was_reported =
                    std::mem::replace(&mut reported[usize::from(key)], reason == Reason::Overdue);
                assert_eq!(was_reported, reason == Reason::Resolved, "seed {seed}, time {now}");
                assert!(
                    reason == Reason::Resolved || is_overdue(&feeds, key, now),
                    "seed {seed}, time {now}"
                );
            }
            for key in (0..KEYS).filter(|&key| is_overdue(&feeds, key, now)) {
                assert!(reported[usize::from(key)], "seed {seed}, time {now}");
            }
        }
    }
    assert!(alarms > 500);
}

#[test]
fn a_lost_last_change_is_always_reported_however_values_recur() {
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let primary = primary(random, |random, _| random.u64(..3).checked_sub(1));
        let mut replica = lagging_replica(random, &primary);
        replica.retain(|_| random.u8(..4) > 0);
        let feeds = Sides::new(primary, replica);
        let found = findings(&feeds);
        for key in 0..KEYS {
            let last_value = |side: Side| feeds[side].iter().rfind(|event| event.key == key)?.value;
            let last_reason = found.iter().rfind(|found| found.2 == key).map(|found| found.1);
            let differs = last_value(Side::Left) != last_value(Side::Right);
            assert_eq!(last_reason == Some(Reason::Overdue), differs, "seed {seed}, key {key}");
        }
    }
}

#[test]
fn a_key_that_never_rests_is_resolved_once_a_change_is_answered_in_time() {
    let change = |time, value| Event { time, key: 0, value: Some(value) };
    let primary = Vec::from_iter((0..10).map(|version| change(10 * version, version)));
    // Versions 0 to 2 come 25 late, and those from 5 on 15 late.
    let replica = (0..10).filter(|&version| version != 3 && version != 4);
    let replica = replica.map(|version| change(10 * version + if version < 3 { 25 } else { 15 }, version));
    let found = findings(&Sides::new(primary, replica.collect()));
    assert_eq!(found, [(20, Reason::Overdue, 0), (65, Reason::Resolved, 0)]);
}
