//! Seeded events that give every kind of row, in topics and in files with the same partitions.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;

use crate::cluster::{Cluster, Published, Topic};
use crate::shell::Shell;

pub const RULES: &str =
    "--key k --time t --id e --within 10s --disorder 3s --grace 2s --report-after 5s --cardinality latest";

pub struct Workload {
    /// For each side: its partitions' numbers with the values, in order.
    sides: [Vec<(i32, String)>; 2],
    partitions: [i32; 2],
}

impl Workload {
    pub fn new(seed: u64, events: usize, partitions: [i32; 2]) -> Workload {
        let mut random = fastrand::Rng::with_seed(seed);
        let sides = [0, 1].map(|side| {
            let event = |nth: usize| {
                let (key, behind) = (
                    nth as i32 / 4 + random.i32(0..30),
                    if random.usize(..20) == 0 { random.usize(..12) } else { 0 },
                );
                let value = match random.usize(..100) {
                    0 => format!("{{broken {nth}"),
                    _ => format!(
                        r#"{{"k":"K{key}","t":{},"e":{},"n":{nth}}}"#,
                        1_000 + nth / 8 - behind,
                        random.usize(..20)
                    ),
                };
                (key % partitions[side], value)
            };
            (0..events).map(event).collect()
        });
        Workload { sides, partitions }
    }

    pub fn topics(&self, cluster: &Cluster) -> [Topic; 2] {
        [cluster.topic("left", self.partitions[0]), cluster.topic("right", self.partitions[1])]
    }

    /// Sends these events of both sides.
    pub fn send(&self, topics: &[Topic; 2], events: Range<usize>) {
        for (topic, all) in topics.iter().zip(&self.sides) {
            topic.send_records(
                all[events.clone()]
                    .iter()
                    .map(|(partition, value)| topic.record(*partition).payload(value.as_bytes())),
            );
        }
    }

    /// Writes the directories `left` and `right`, and gives what one process makes of them.
    pub fn rows_from_files(&self, shell: &Shell) -> Vec<String> {
        for (side, events) in ["left", "right"].into_iter().zip(&self.sides) {
            let mut files = BTreeMap::<i32, String>::new();
            events.iter().for_each(|(partition, value)| {
                *files.entry(*partition).or_default() += &format!("{value}\n")
            });
            files
                .iter()
                .for_each(|(partition, text)| shell.write(&format!("{side}/{partition}.jsonl"), text));
        }
        let rows = shell
            .run(&format!("abreast join left right {RULES} --input-format jsonl --summary files.json"))
            .exits(0)
            .rows();
        assert!(
            shell.json("files.json")["rows"].as_object().unwrap().values().all(|count| count != 0),
            "{}",
            shell.read("files.json")
        );
        comparable(rows)
    }
}

/// The rows in order, without where their records were.
pub fn comparable(rows: impl IntoIterator<Item = Value>) -> Vec<String> {
    let without_places = |mut row: Value| {
        row.as_object_mut()
            .unwrap()
            .retain(|name, _| !["source", "line", "partition", "offset"].contains(&name.as_str()));
        row.to_string()
    };
    let mut rows = Vec::from_iter(rows.into_iter().map(without_places));
    rows.sort();
    rows
}

/// One row for each id. Fails if two that share an id differ.
pub fn distinct(published: &[Published]) -> Vec<String> {
    let mut by_id = BTreeMap::new();
    published.iter().for_each(|each| assert_eq!(*by_id.entry(&each.id).or_insert(&each.row), &each.row));
    comparable(by_id.into_values().cloned())
}

/// Fails unless a prefix has just these rows: each once, if the cluster can give that.
#[track_caller]
pub fn assert_delivered(cluster: &Cluster, prefix: &str, expected: &[String]) {
    let published = cluster.published(prefix);
    let rows = distinct(&published);
    assert!(
        rows == expected,
        "{} rows, not {}; {:?}",
        rows.len(),
        expected.len(),
        rows.iter().zip(expected).find(|(one, other)| one != other)
    );
    assert!(
        cluster.mock.is_some() || published.len() == expected.len(),
        "{} rows came again",
        published.len() - expected.len()
    );
}

/// How many records of each side a state's checkpoints have read.
pub fn read_by(shell: &Shell, state: &str) -> [u64; 2] {
    let first: Value = shell
        .run(&format!("abreast state {state} --json"))
        .stdout
        .lines()
        .next()
        .map_or(Value::Null, |line| line.parse().unwrap());
    ["left", "right"].map(|side| first[side]["read"].as_u64().or(first["read"][side].as_u64()).unwrap_or(0))
}
