//! Topics that are followed, and states that go on from their offsets.

use serde_json::json;

use crate::cluster::{Cluster, Topic};
use crate::running::{pause, told};
use crate::shell::{FLAGS, Shell};
use crate::workload::{RULES, Workload, comparable, read_by};

pub fn a_broker_that_is_away_is_not_silent() {
    let (shell, [near, far]) = (Shell::with(&[]), [Cluster::any(), Cluster::mock()]);
    let (left, right) = (near.topic("left", 1), far.topic("right", 1));
    left.events(0, "A@100 B@200");
    right.events(0, "X@100");
    let join =
        shell.start(&format!("join {left} {right} {FLAGS} --disorder 0 --follow --idle 3s --metrics 0"));
    let diff = shell.start(&format!("diff {left} {right} --key k --follow --max-lag 3s --metrics 0"));
    [&join, &diff].iter().for_each(|run| run.until_it_has_read([2, 1]));
    far.mock.as_ref().unwrap().broker_down(1).unwrap();
    join.until_it_says("a broker does not answer");
    pause(3_000);
    assert_eq!([&join, &diff].map(|run| run.printed()[0].clone()), ["", ""]);

    far.mock.as_ref().unwrap().broker_up(1).unwrap();
    right.events(0, "A@105");
    join.until_it_says("the brokers answer again");
    join.until_it_says(r#""t":105"#);
    assert_eq!(told(&join.stop().exits(3).rows()), "orphaned X, matched A");
    diff.wait().exits(1);
}

pub fn a_live_run_can_be_replayed() {
    let (shell, cluster) = (Shell::with(&[]), Cluster::any());
    let (left, right) = (cluster.topic("left", 2), cluster.topic("right", 2));
    left.events(0, "A@100 B@200");
    let live = shell
        .start(&format!("join {left} {right} {FLAGS} --disorder 0 --follow --idle 200ms --clock-log clock"));
    live.until_it_says("pending");
    right.events(1, "A@101");
    live.until_it_says(r#""late""#);
    let rows = live.stop().exits(3).rows();
    assert_eq!(told(&rows), "pending A, late A");
    assert_eq!(
        shell.join(&format!("{left} {right} --disorder 0 --replay-clock clock")).exits(0).rows(),
        rows
    );
    assert_eq!(
        told(&shell.join(&format!("{left} {right} --disorder 0")).exits(0).rows()),
        "matched A, pending B"
    );
}

pub fn a_partition_that_is_ahead_is_paused() {
    let (shell, cluster) = (Shell::with(&[]), Cluster::any());
    let (left, right) = (cluster.topic("left", 1), cluster.topic("right", 1));
    let values = Vec::from_iter(
        (0..30_000).map(|nth| format!(r#"{{"k":"K{nth}","t":{},"filler":"{:50}"}}"#, 100 + nth, "")),
    );
    left.send(0, values.iter().map(String::as_str));
    right.events(0, "K0@100");
    let live =
        shell.start(&format!("join {left} {right} {FLAGS} --disorder 0 --follow --memory 8MiB --metrics 0"));
    live.until_it_says("holds the clock");
    let metrics = live.get("/metrics");
    let read: u64 = metrics
        .split_once("records_read_total{side=\"left\"} ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!((1..10_000).contains(&read), "{read}");
    right.events(0, "Z@50000");
    live.until_it_has_read([30_000, 2]);
}

pub fn offsets_that_retention_has_removed_are_trouble() {
    let (shell, cluster) = (Shell::with(&[]), Cluster::mock());
    let (left, right) = (cluster.topic("left", 1), cluster.topic("right", 1));
    left.events(0, "A@1");
    let command =
        format!("join {left} {right} {FLAGS} --disorder 0 --follow --metrics 0 -X fetch.wait.max.ms=1");
    let (kept, suspended) = (shell.start(&format!("{command} --state state")), shell.start(&command));
    [&kept, &suspended].iter().for_each(|run| run.until_it_has_read([1, 0]));
    kept.stop().exits(3);
    suspended.signal("STOP");
    // The mock keeps the last 5 MiB.
    let value = format!(r#"{{"k":"B","t":2,"filler":"{:60000}"}}"#, "");
    (0..12).for_each(|_| left.send(0, [value.as_str(); 10]));
    suspended.signal("CONT");
    suspended.wait().fails_with(&["/0: offset ", "out of range: retention has removed it"]);
    shell
        .run(&format!("abreast {command} --state state"))
        .fails_with(&["offset 1 is next, and retention has removed the messages up to"]);
}

pub fn a_state_goes_on_from_its_offsets() {
    let (shell, cluster, workload) = (Shell::with(&[]), Cluster::any(), Workload::new(3, 6_000, [2, 3]));
    let (topics, expected) = (workload.topics(&cluster), workload.rows_from_files(&shell));
    let join =
        format!("join {} {} {RULES} --state state --checkpoint-every 0 --out out", topics[0], topics[1]);
    workload.send(&topics, 0..1_000);
    shell.run(&format!("abreast {join} --at-end keep")).exits(0);
    for events in [1_000..2_000, 2_000..3_000, 3_000..4_000] {
        workload.send(&topics, events.clone());
        let live = shell.start(&format!("{join} --follow --from latest"));
        live.until(|| read_by(&shell, "state") > [events.start as u64; 2]);
        assert!(live.kill());
    }
    workload.send(&topics, 4_000..6_000);
    shell.run(&format!("abreast {join}")).exits(0);
    assert!(comparable(shell.run("cat out/*.jsonl").rows()) == expected);

    topics[0].events(0, "NEW@99999");
    shell.run(&format!("abreast {join}")).exits(0).says(&["6,000  6,000"]);
    shell.run("abreast state state").exits(0).says(&["has ended", &format!("{}/1  ", topics[0])]);
    let other = cluster.topic("other", 2);
    shell
        .run(&format!("abreast {}", join.replace(&topics[0].name, &other.name)))
        .fails_with(&["/0, which is not among the inputs"]);
}

pub fn a_diff_resumes_in_the_middle_of_a_block() {
    let (shell, cluster) = (Shell::with(&[]), Cluster::any());
    let (left, right) = (cluster.topic("left", 1), cluster.topic("right", 1));
    // The left is paused once it is 100,000 ahead, with the rest of a block in hand.
    let values = Vec::from_iter((0..150_000).map(|nth| format!("[{nth}]")));
    let send = |topic: &Topic, values: &[String]| {
        values.chunks(50_000).for_each(|some| topic.send(0, some.iter().map(String::as_str)))
    };
    send(&left, &values);
    let diff = format!("{left} {right} --state state --checkpoint-every 0 --json");
    let live = shell.start(&format!("diff {diff} --follow"));
    live.until(|| read_by(&shell, "state")[0] >= 100_000);
    let paused_at = live.stop().exits(3).rows()[0]["read"]["left"].as_u64().unwrap();
    assert!(paused_at < 150_000);

    send(&right, &values[..paused_at as usize + 7]);
    let live = shell.start(&format!("diff {diff} --follow"));
    live.until(|| read_by(&shell, "state")[1] == paused_at + 7);
    assert!(live.kill());
    send(&right, &values[paused_at as usize + 7..]);
    assert_eq!(shell.diff(&diff).exits(0).rows()[0]["read"], json!({"left": 150_000, "right": 150_000}));
}

pub fn a_new_partition_is_noticed() {
    let (shell, cluster) = (Shell::with(&[]), Cluster::any());
    let (left, right) = (cluster.topic("left", 1), cluster.topic("right", 1));
    left.events(0, "A@100");
    right.events(0, "X@100");
    let join = format!("join {left} {right} {FLAGS} --disorder 0 --state state --out out");
    let live = shell.start(&format!("{join} --follow --metrics 0"));
    live.until_it_has_read([1, 1]);
    cluster.grow(&right, 2);
    right.events(1, "A@101");
    live.until_it_has_read([1, 2]);
    live.stop().exits(3);

    cluster.grow(&left, 2);
    left.events(1, "B@102");
    shell.run(&format!("abreast {join} --from latest")).exits(0);
    assert_eq!(told(&shell.run("cat out/*.jsonl").rows()), "matched A, orphaned X, pending B");
}

pub fn a_topic_that_is_deleted_is_trouble() {
    let (shell, cluster) = (Shell::with(&[]), Cluster::any());
    let topic = cluster.topic("topic", 1);
    topic.events(0, "A@1");
    let live = shell.start(&format!("diff {topic} {topic} --follow --metrics 0"));
    live.until_it_has_read([1, 1]);
    let address = topic.to_string();
    drop((topic, cluster));
    live.wait().fails_with(&[&address]);
}
