//! Debezium's change events in topics.

use serde_json::json;

use crate::cluster::{TestCluster, TestTopic};
use crate::shell::Shell;

/// Sends the event that gives a row a value. `None` sends only the row's tombstone.
fn send(topic: &TestTopic, id: i32, value: Option<&str>) {
    let key = json!({"id": id}).to_string();
    let event = value.map(|v| json!({"op": "u", "before": null, "after": {"id": id, "v": v}}).to_string());
    let mut record = topic.record(id % 2).key(key.as_bytes());
    record.payload = event.as_deref().map(str::as_bytes);
    topic.send_records([record]);
}

pub fn a_replicas_topic_is_checked_and_the_alarms_are_published() {
    let (shell, cluster) = (Shell::with(&[]), TestCluster::external_or_mock());
    let [main, replica] = ["main", "replica"].map(|name| cluster.create_topic(name, 2));
    for (id, value) in [(1, "a"), (2, "a"), (1, "b"), (2, "b")] {
        send(&main, id, Some(value));
    }
    send(&replica, 1, Some("b"));
    send(&replica, 2, Some("a"));
    let out = cluster.url("alarms");
    let running = shell.start(&format!(
        "diff {main} {replica} --envelope debezium --key id --last --max-lag 3s --all --follow --metrics 0 \
         --out {out} {} --state state --checkpoint-every 100ms",
        cluster.delivery_flag()
    ));
    running.until(|| running.get("/metrics").contains("\nabreast_overdue_keys 1\n"));
    send(&replica, 2, Some("b"));
    running.until(|| running.get("/metrics").contains("\nabreast_overdue_keys 0\n"));
    running.stop().exits(1);
    let published = cluster.published_rows("alarms");
    let mut alarms =
        Vec::from_iter(published.iter().map(|each| (each.row["kind"].as_str(), each.key.as_deref())));
    alarms.sort();
    assert_eq!(alarms, [(Some("overdue"), Some("2")), (Some("resolved"), Some("2"))]);
}

pub fn a_tombstone_deletes_even_without_its_event() {
    let shell = Shell::with(&[("table.csv", "id,v\n1,a\n"), ("stale.csv", "id,v\n1,a\n2,a\n")]);
    let cluster = TestCluster::external_or_mock();
    let changes = cluster.create_topic("changes", 2);
    for (id, value) in [(1, Some("a")), (2, Some("a")), (2, None), (3, None)] {
        send(&changes, id, value);
    }
    let flags = "--left-envelope debezium --key id --last";
    shell.diff(&format!("{changes} table.csv {flags}")).exits(0);
    shell.diff(&format!("{changes} stale.csv {flags}")).exits(1).says(&["at key '2' (only-right)"]);
}
