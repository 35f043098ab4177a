//! Jobs that read topics in memory.

use std::thread;
use std::time::{Duration, Instant};

use abreast::{Cardinality, JoinJob, JoinSide, Kind, Rules, Side, Span};
use serde_json::{Value, json};

use crate::fakes::{FakeOutput, FakeTopic};

fn event(key: &str, time: i64) -> Value {
    json!({"k": key, "t": time})
}

fn join_of(left: &FakeTopic, right: &FakeTopic) -> JoinJob {
    let side = |topic: &FakeTopic| JoinSide::new(topic.input(), ["k"], "t");
    let mut rules = Rules::new("10s".parse().unwrap(), Cardinality::OneToOne);
    rules.disorder = Some(Span::ZERO);
    JoinJob::new(side(left), side(right), rules)
}

/// Returns whether the condition came true within a minute.
pub fn wait_until(is_true: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !is_true() && started.elapsed() < Duration::from_secs(60) {
        thread::sleep(Duration::from_millis(2));
    }
    is_true()
}

#[test]
fn a_followed_topic_delivers_messages_that_are_added_later() {
    let left = FakeTopic::new("left", [[event("A", 1), event("Y", 100)]]);
    let right = FakeTopic::new("right", [[event("B", 1)]]);
    let mut job = join_of(&left, &right);
    job.live.follow = true;
    let progress = job.resources.progress.clone();
    let mut rows = tempfile::NamedTempFile::new().unwrap();
    let rows_path = rows.path().to_owned();

    let summary = thread::scope(|scope| {
        let running = scope.spawn(|| job.run_to_writer(&mut rows));
        let has_begun = wait_until(|| progress.bytes_read() > 0);
        right.append(0, [event("A", 2), event("Z", 100)]);
        let has_matched = wait_until(|| std::fs::read_to_string(&rows_path).unwrap().contains("matched"));
        progress.stop();
        let summary = running.join().unwrap().unwrap();
        assert!(has_begun && has_matched);
        summary
    });
    assert_eq!(summary.tally.rows[Kind::Matched], 1);
    assert_eq!(summary.tally.ledger[Side::Right].read, 3);
}

#[test]
fn rejecting_every_record_fails_a_whole_side_but_not_a_share() {
    let left = FakeTopic::new("left", [[json!({"k": "A", "t": "soon"})]]);
    let right = FakeTopic::new("right", [[event("A", 1)]]);
    assert!(join_of(&left, &right).run_to_publisher(&FakeOutput::default()).is_err());

    let job = join_of(&left.into_share(), &right.into_share());
    let summary = job.run_to_publisher(&FakeOutput::default()).unwrap();
    assert_eq!(summary.tally.rows[Kind::Rejected], 1);
}
