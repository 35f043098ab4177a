//! Several workers in a group.

use serde_json::json;

use crate::cluster::Cluster;
use crate::running::{Running, told};
use crate::shell::{FLAGS, Shell};
use crate::workload::{RULES, Workload, assert_delivered, read_by};

/// A new place in the bucket for tests. Its endpoint and credentials must be stated, so that none is looked for.
pub fn bucket() -> Option<String> {
    let is_stated = ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID"].iter().all(|name| std::env::var(name).is_ok());
    let bucket = std::env::var("ABREAST_TEST_S3").ok().filter(|_| cfg!(feature = "full"))?;
    assert!(is_stated, "ABREAST_TEST_S3 needs AWS_ENDPOINT_URL and AWS_ACCESS_KEY_ID");
    Some(format!("{bucket}/abreast-test-{:08x}", fastrand::u32(..)))
}

/// How many tasks a worker was last given.
fn tasks(worker: &Running) -> usize {
    let [_, said] = worker.printed();
    let last = said
        .rsplit_once("tasks are now: ")
        .and_then(|(_, rest)| rest.lines().next())
        .filter(|&tasks| tasks != "none");
    last.map_or(0, |tasks| tasks.split(", ").count())
}

fn three_workers(state: &str) {
    let (shell, [inputs, outputs], workload) =
        (Shell::with(&[]), [Cluster::evicting(), Cluster::any()], Workload::new(7, 8_000, [6, 6]));
    let (topics, expected) = (workload.topics(&inputs), workload.rows_from_files(&shell));
    let (out, group) =
        (format!("--out {} {}", outputs.url("out"), outputs.delivery()), inputs.group("workers"));
    let join = format!("join {} {} {RULES} {out} {group} --state {state} --temp-dir .", topics[0], topics[1]);
    let start = |every: &str| shell.start(&format!("{join} --follow --checkpoint-every {every} --metrics 0"));
    // The one that is killed has rows and records that no checkpoint has.
    let (first, doomed) = (start("200ms"), start("5m"));
    workload.send(&topics, 0..2_000);
    first.until(|| tasks(&first) == 3 && tasks(&doomed) == 3);

    let late = start("200ms");
    workload.send(&topics, 2_000..4_000);
    late.until(|| [&first, &doomed, &late].map(tasks) == [2; 3] && read_by(&shell, state)[0] >= 2_000);
    let rows_of = |worker: &Running| -> u64 {
        let metrics = worker.get("/metrics");
        metrics
            .lines()
            .filter(|line| line.starts_with("abreast_rows_total{") && line.contains("task="))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    };
    doomed.until(|| rows_of(&doomed) > 0);
    let rows_before = rows_of(&doomed);
    workload.send(&topics, 4_000..6_000);
    doomed.until(|| rows_of(&doomed) > rows_before);
    assert!(doomed.kill());

    workload.send(&topics, 6_000..8_000);
    late.until(|| [&first, &late].map(tasks) == [3; 2] && read_by(&shell, state) == [8_000; 2]);
    first.signal("TERM");
    late.stop().exits(3).says(&["8,000  8,000"]);
    assert!(!first.wait().exits(3).stderr.contains("place the same keys"));

    shell.run(&format!("abreast {join} --summary group.json")).exits(0);
    assert_delivered(&outputs, "out", &expected);
    let (of_state, [of_group, of_files]) = (
        shell.run(&format!("abreast state {state} --json")).exits(0).rows(),
        ["group.json", "files.json"].map(|name| shell.json(name)),
    );
    assert_eq!(
        (&of_state[0]["tasks"], &of_state[0]["phase"]),
        (&json!({"all": 6, "begun": 6}), &json!("ended"))
    );
    for part in ["rows", "left", "right"] {
        assert_eq!(
            [&of_state[0][part], &of_group[part]].map(|sum| sum["matched"].clone()),
            [of_files[part]["matched"].clone(), of_files[part]["matched"].clone()]
        );
        assert_eq!(of_group[part], of_files[part]);
    }
    assert!(!shell.list("").iter().any(|name| name.starts_with("abreast-working-")));
}

pub fn three_workers_with_one_late_and_one_killed_give_the_rows_of_one_process() {
    three_workers("state");
}

pub fn three_workers_do_the_same_with_their_state_in_s3() {
    three_workers(&bucket().unwrap());
}

pub fn one_process_resumes_from_s3() {
    let (state, cluster) = (bucket().unwrap(), Cluster::any());
    // Enough stays open for an upload in parts.
    let lefts: String = (0..60_000).map(|nth| format!("K{nth},1,{:200}x\n", "")).collect();
    let shell = Shell::with(&[("left.csv", &format!("k,t,filler\n{lefts}")), ("right.csv", "k,t\nK0,2\n")]);
    let join = format!("abreast join left.csv right.csv {FLAGS} --disorder 0 --state {state} --at-end keep");
    assert_eq!(shell.run(&join).kinds(), "");
    shell.append("left.csv", "Y,4,\n");
    shell.append("right.csv", "K59999,3\nZ,4\n");
    assert_eq!(told(&shell.run(&join).exits(0).rows()), "matched K0, matched K59999");
    assert_eq!(read_by(&shell, &state), [60_001, 3]);
    shell.run(&format!("AWS_SECRET_ACCESS_KEY=wrong {join}")).fails_with(&["--state s3://", "403"]);
    shell
        .run(&format!("{join} --out {}", cluster.url("out")))
        .fails_with(&[&format!("--state {state}: the settings have changed")]);
}

pub fn a_worker_that_wakes_after_its_eviction_is_fenced() {
    let (shell, [inputs, outputs], workload) =
        (Shell::with(&[]), [Cluster::evicting(), Cluster::any()], Workload::new(8, 3_000, [2, 2]));
    let (topics, expected) = (workload.topics(&inputs), workload.rows_from_files(&shell));
    let join = format!(
        "join {} {} {RULES} --out {} {} --state state --checkpoint-every 200ms",
        topics[0],
        topics[1],
        outputs.url("out"),
        inputs.group("workers")
    );
    let zombie = shell.start(&format!("{join} --follow"));
    workload.send(&topics, 0..1_000);
    zombie.until(|| read_by(&shell, "state") == [1_000; 2]);
    zombie.signal("STOP");
    let heir = shell.start(&format!("{join} --follow"));
    workload.send(&topics, 1_000..2_000);
    heir.until(|| read_by(&shell, "state") == [2_000; 2]);

    zombie.signal("CONT");
    zombie.until_it_says("this process has been fenced");
    workload.send(&topics, 2_000..3_000);
    heir.until(|| [&zombie, &heir].map(tasks) == [1; 2] && read_by(&shell, "state") == [3_000; 2]);
    zombie.signal("TERM");
    heir.stop().exits(3);
    zombie.wait().exits(3);
    shell.run(&format!("abreast {join}")).exits(0);
    assert_delivered(&outputs, "out", &expected);
}

pub fn a_task_keeps_its_clock_log_for_a_replay() {
    let (shell, cluster) = (Shell::with(&[]), Cluster::any());
    let (left, right) = (cluster.topic("left", 2), cluster.topic("right", 2));
    left.events(1, "A@100 B@1000");
    let join = format!(
        "join {left} {right} {FLAGS} --disorder 0 --follow --idle 200ms {} --state state",
        cluster.group("workers")
    );
    let mut rows = Vec::new();
    for (event, awaited) in [("A@101", "pending"), ("C@102", r#""late""#)] {
        let live = shell.start(&join);
        live.until_it_says(awaited);
        rows.extend(live.stop().exits(3).rows());
        right.events(1, event);
    }
    assert_eq!(told(&rows), "pending A, late A");
    let replay = shell
        .join(&format!("{left}/1 {right}/1 --disorder 0 --replay-clock state/task-1/*.clock.jsonl"))
        .exits(0);
    assert_eq!(replay.rows()[..2], rows);
}

pub fn topics_that_place_keys_differently_get_a_warning() {
    let (shell, cluster) = (Shell::with(&[]), Cluster::any());
    let (left, right) = (cluster.topic("left", 2), cluster.topic("right", 2));
    left.events(0, "A@1 B@1");
    right.events(0, "A@2");
    right.events(1, "B@2");
    let join = format!("{left} {right} --disorder 0 {}", cluster.group("workers"));
    let ran = shell.join(&format!("{join} --state state --fail-on pending")).exits(1);
    ran.says(&[
        "warning: The topics place the same keys differently: 1 of 2 keys",
        "'B' in the left's partition 0 and the right's 1",
    ]);

    shell.join(&format!("{join} --state elsewhere")).fails_with(&["has worked on another state"]);
    shell
        .join(&format!("{left} {right} --disorder 0 --state state"))
        .fails_with(&["it is the state of --group"]);
    shell
        .join(&format!("{left} {right} --disorder 0 --state state --group other"))
        .fails_with(&["it is the state of --group"]);
    let changed = "its group has the right topic";
    shell
        .join(&format!("{left} {left} --disorder 0 {} --state state", cluster.group("workers")))
        .fails_with(&[changed]);
    shell
        .join(&format!("{join} --state state --grace 1s"))
        .fails_with(&["has nothing where this worker has --grace 1s"]);
    let three = cluster.topic("three", 3);
    shell
        .join(&format!("{left} {three} --disorder 0 --state new --group new"))
        .fails_with(&["-left' has 2 while", "-three' has 3"]);
}

pub fn a_diff_is_shared_out_too() {
    let (shell, cluster) = (Shell::with(&[]), Cluster::any());
    let (left, right) = (cluster.topic("left", 2), cluster.topic("right", 2));
    for topic in [&left, &right] {
        topic.events(0, "A@1 A@2");
        // A task's few records need not have every field.
        topic.send_records([topic.record(1)]);
    }
    let diff = |name: &str| {
        format!("diff {left} {right} --key k --compare t --json {} --state {name}", cluster.group(name))
    };
    let live = shell.start(&format!("{} --follow", diff("live")));
    assert_eq!(
        shell.run(&format!("abreast {}", diff("whole"))).exits(0).rows()[0]["read"],
        json!({"left": 3, "right": 3})
    );
    left.events(1, "B@2");
    right.events(1, "B@3");
    assert_eq!(live.wait().exits(1).rows()[0]["key"], "B");
}

pub fn a_worker_that_is_stopped_at_once_has_read_nothing() {
    // The mock takes three seconds to form a group.
    let (shell, cluster) = (Shell::with(&[]), Cluster::mock());
    let topic = cluster.topic("topic", 1);
    let worker =
        shell.start(&format!("diff {topic} {topic} --json {} --state state", cluster.group("workers")));
    worker.until(|| shell.path("state/group.json").exists());
    assert_eq!(worker.stop().exits(3).rows()[0]["reason"], "stopped");
    shell.run("abreast state state").fails_with(&["no checkpoint yet"]);
}

pub fn a_wrong_field_can_be_put_right() {
    let (shell, cluster, workload) = (Shell::with(&[]), Cluster::any(), Workload::new(9, 1_000, [1, 1]));
    let topics = workload.topics(&cluster);
    workload.send(&topics, 0..1_000);
    let join = format!(
        "abreast join {} {} {RULES} {} --state state",
        topics[0],
        topics[1],
        cluster.group("workers")
    );
    shell.run(&join.replace("--key k", "--key kk")).fails_with(&["no record has the field 'kk'"]);
    shell.run(&join).exits(0).says(&["1,000  1,000"]);
}

pub fn a_side_whose_records_are_all_filtered_or_rejected_fails_in_a_group_too() {
    let shell = Shell::with(&[]);
    let cluster = Cluster::any();
    let left = cluster.topic("left", 2);
    let right = cluster.topic("right", 2);
    let filtered = r#"{"type":"refund","k":"A","t":1}"#;
    let rejected = r#"{"type":"order","k":"B","t":"soon"}"#;
    // Only one of the two tasks sees a record that passes the filter.
    left.send(0, [filtered]);
    left.send(1, [filtered, rejected]);
    right.events(0, "A@2");
    right.events(1, "B@2");

    let join = format!("{left} {right} --disorder 0 --left-where type=order");
    shell.join(&join).fails_with(&["left record was rejected"]);
    shell
        .join(&format!("{join} {} --state state", cluster.group("workers")))
        .fails_with(&["left record was rejected"]);
}

pub fn new_partitions_are_read_whole_until_the_job_has_ended() {
    let (shell, cluster) = (Shell::with(&[]), Cluster::any());
    let topic = cluster.topic("topic", 1);
    let join = format!(
        "join {topic} {topic} {FLAGS} --disorder 0 --from latest {} --state state",
        cluster.group("workers")
    );
    let live = shell.start(&format!("{join} --follow"));
    live.until(|| shell.run("abreast state state").status == 0);
    live.stop().exits(3);
    for (partitions, expected) in [(2, "matched"), (3, "")] {
        cluster.grow(&topic, partitions);
        topic.events(partitions - 1, "A@1");
        assert_eq!(shell.run(&format!("abreast {join}")).kinds(), expected);
    }
}
