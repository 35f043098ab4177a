//! Seeded events that lead to every kind of row, and helpers for comparing those rows.
//!
//! A workload can be sent to topics and written to files with the same partitions. The join of the files gives the
//! rows that a test expects from the topics.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use serde_json::Value;

use crate::cluster::{PublishedRow, TestCluster, TestTopic};
use crate::shell::Shell;

/// The flags under which a workload gives every kind of row.
pub const RULES: &str =
    "--key k --time t --id e --within 10s --disorder 3s --grace 2s --report-after 5s --cardinality latest";

struct WorkloadEvent {
    partition: i32,
    value: String,
}

impl WorkloadEvent {
    /// Keys and times rise with `index`. One event in 20 may be out of order, and one in 100 is not JSON.
    fn random(rng: &mut Rng, index: usize, partition_count: i32) -> Self {
        let key = index as i32 / 4 + rng.i32(0..30);
        let seconds_behind = if rng.usize(..20) == 0 { rng.usize(..12) } else { 0 };
        let value = if rng.usize(..100) == 0 {
            format!("{{broken {index}")
        } else {
            let time = 1_000 + index / 8 - seconds_behind;
            let id = rng.usize(..20);
            format!(r#"{{"k":"K{key}","t":{time},"e":{id},"n":{index}}}"#)
        };
        WorkloadEvent { partition: key % partition_count, value }
    }
}

pub struct Workload {
    /// The events of the left side and of the right side, in order.
    sides: [Vec<WorkloadEvent>; 2],
    partition_counts: [i32; 2],
}

impl Workload {
    pub fn new(seed: u64, events_per_side: usize, partition_counts: [i32; 2]) -> Workload {
        let mut rng = Rng::with_seed(seed);
        let sides = partition_counts.map(|partition_count| {
            (0..events_per_side)
                .map(|index| WorkloadEvent::random(&mut rng, index, partition_count))
                .collect()
        });
        Workload { sides, partition_counts }
    }

    /// Creates an empty topic for each side.
    pub fn create_topics(&self, cluster: &TestCluster) -> [TestTopic; 2] {
        let [left_count, right_count] = self.partition_counts;
        [cluster.create_topic("left", left_count), cluster.create_topic("right", right_count)]
    }

    /// Sends each side's events with these indices to its topic.
    pub fn send(&self, topics: &[TestTopic; 2], indices: Range<usize>) {
        for (topic, events) in topics.iter().zip(&self.sides) {
            let events = events[indices.clone()].iter();
            topic.send_records(
                events.map(|event| topic.record(event.partition).payload(event.value.as_bytes())),
            );
        }
    }

    /// Writes the events to the directories `left` and `right`, with a file for each partition, and joins them in one
    /// process. Returns the [normalized](normalized_rows) rows, and leaves the summary in `files.json`.
    pub fn rows_from_files(&self, shell: &Shell) -> Vec<String> {
        let rows = self.rows_from_files_under(RULES, shell);
        let summary = shell.json("files.json");
        let has_every_kind = summary["rows"].as_object().unwrap().values().all(|count| count != 0);
        assert!(has_every_kind, "{summary}");
        rows
    }

    /// As [`rows_from_files`](Self::rows_from_files), with other flags than [`RULES`].
    pub fn rows_from_files_under(&self, flags: &str, shell: &Shell) -> Vec<String> {
        for (side, events) in ["left", "right"].into_iter().zip(&self.sides) {
            let mut files = BTreeMap::<i32, String>::new();
            for event in events {
                *files.entry(event.partition).or_default() += &format!("{}\n", event.value);
            }
            for (partition, text) in files {
                shell.write(&format!("{side}/{partition}.jsonl"), text);
            }
        }
        let join = format!("abreast join left right {flags} --input-format jsonl --summary files.json");
        normalized_rows(shell.run(&join).exits(0).rows())
    }
}

/// Rows as sorted text, without the members that say where a record was. Rows from files and from topics can then
/// be compared.
pub fn normalized_rows(rows: impl IntoIterator<Item = Value>) -> Vec<String> {
    // Each of a group's tasks has an end of input of its own, by which its windows are cut short.
    const POSITION_MEMBERS: [&str; 5] = ["source", "line", "partition", "offset", "cut_short"];
    let without_position = |mut row: Value| {
        row.as_object_mut().unwrap().retain(|name, _| !POSITION_MEMBERS.contains(&name.as_str()));
        row.to_string()
    };
    let mut rows = Vec::from_iter(rows.into_iter().map(without_position));
    rows.sort();
    rows
}

/// One [normalized](normalized_rows) row for each id. Fails if two different rows have the same id.
pub fn deduplicated_rows(published: &[PublishedRow]) -> Vec<String> {
    let mut rows_by_id = BTreeMap::new();
    for PublishedRow { id, row, .. } in published {
        let first_with_id = *rows_by_id.entry(id).or_insert(row);
        assert_eq!(first_with_id, row);
    }
    normalized_rows(rows_by_id.into_values().cloned())
}

/// Fails unless the output topics have exactly the expected rows. On the mock cluster, where tests deliver at least
/// once, a row may be repeated.
#[track_caller]
pub fn assert_delivered(cluster: &TestCluster, prefix: &str, expected: &[String]) {
    let published = cluster.published_rows(prefix);
    let rows = deduplicated_rows(&published);
    let first_difference = rows.iter().zip(expected).find(|(row, expected_row)| row != expected_row);
    assert!(rows == expected, "{} rows, not {}; {first_difference:?}", rows.len(), expected.len());
    let repeated_count = published.len() - expected.len();
    assert!(cluster.is_mock() || repeated_count == 0, "{repeated_count} rows were repeated");
}

/// How many left and right records a state's last checkpoints have read. Without a checkpoint, both are 0.
pub fn checkpointed_records(shell: &Shell, state: &str) -> [u64; 2] {
    let listing = shell.run(&format!("abreast state {state} --json")).stdout;
    let totals: Value = listing.lines().next().map_or(Value::Null, |line| line.parse().unwrap());
    ["left", "right"].map(|side| {
        let of_join = totals[side]["read"].as_u64();
        let of_diff = totals["read"][side].as_u64();
        of_join.or(of_diff).unwrap_or(0)
    })
}
