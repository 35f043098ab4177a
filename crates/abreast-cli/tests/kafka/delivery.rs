//! Rows that go to topics.

use std::collections::BTreeSet;

use crate::cluster::{Cluster, Published};
use crate::running::pause;
use crate::shell::{FLAGS, Shell};
use crate::workload::{RULES, Workload, assert_delivered, comparable, distinct, read_by};

fn ids(published: &[Published]) -> BTreeSet<(&str, String)> {
    published.iter().map(|each| (each.id.as_str(), each.row.to_string())).collect()
}

pub fn each_kind_has_its_topic_and_each_row_its_key_and_id() {
    let (shell, cluster, workload) = (Shell::with(&[]), Cluster::any(), Workload::new(4, 3_000, [2, 3]));
    let (topics, expected) = (workload.topics(&cluster), workload.rows_from_files(&shell));
    workload.send(&topics, 0..3_000);
    let [first, second] = [("first", 1), ("second", 4)].map(|(prefix, threads)| {
        shell
            .run(&format!(
                "abreast join {} {} {RULES} --out {} --threads {threads}",
                topics[0],
                topics[1],
                cluster.url(prefix)
            ))
            .exits(0);
        cluster.published(prefix)
    });
    assert!(distinct(&first) == expected && first.len() == expected.len() && ids(&first) == ids(&second));
    for Published { key, row, .. } in &first {
        assert_eq!(key.as_deref(), row["left"]["k"].as_str().or(row["right"]["k"].as_str()));
    }

    let (left, right) = (cluster.topic("a", 1), cluster.topic("b", 1));
    left.events(0, "A@1 B@2");
    right.events(0, "A@1");
    shell
        .diff(&format!("{left} {right} --key k,t --all --out {}", cluster.url("diff")))
        .exits(1)
        .says(&["offset 1"]);
    let differences =
        Vec::from_iter(cluster.published("diff").into_iter().map(|each| (each.key.unwrap(), each.id)));
    assert_eq!(differences, [("B,2".to_owned(), format!("only-left left={}/0@1", left.name))]);
}

pub fn rows_of_files_have_ids_though_their_lines_repeat() {
    let (record, cluster) = (r#"{"k":"A","t":1},{"k":"A","t":1},{"k":"A"},{"k":"A"}"#, Cluster::any());
    let shell =
        Shell::with(&[("a/1/x.json", &format!("[{record}]")), ("a/2/x.json", &format!("[{record}]"))]);
    let join = "abreast join a a --key k --time t --within 1s --cardinality many-to-many";
    let [first, second] = [("first", 1), ("second", 4)].map(|(prefix, threads)| {
        shell.run(&format!("{join} --out {} --threads {threads}", cluster.url(prefix))).exits(0);
        cluster.published(prefix)
    });
    assert_eq!((first.len(), distinct(&first)), (16 + 8, comparable(shell.run(join).rows())));
    assert_eq!(ids(&first), ids(&second));
}

pub fn a_crash_at_any_step_loses_and_repeats_nothing() {
    let (shell, cluster, workload) = (Shell::with(&[]), Cluster::any(), Workload::new(5, 6_000, [2, 3]));
    let (topics, expected) = (workload.topics(&cluster), workload.rows_from_files(&shell));
    let join = format!(
        "join {} {} {RULES} --out {} --state state --checkpoint-every 5m",
        topics[0],
        topics[1],
        cluster.url("out")
    );
    let crash = |step: &str, flags: &str| {
        shell.run(&format!("ABREAST_CRASH_AFTER={step} abreast {join} {flags}")).exits(137)
    };
    crash("Snapshot:1", "--at-end keep");
    let mut rows_before = 0;
    for (nth, step) in ["Rows", "Snapshot", "Offset", "Transaction", "Mark"].into_iter().enumerate() {
        // A run's first checkpoint has its offsets, and its second all of its rows.
        workload.send(&topics, nth * 1_000..(nth + 1) * 1_000);
        crash(&format!("{step}:2"), "--at-end keep");
        let rows_at_crash = cluster.published("out").len();
        shell.run(&format!("abreast {join} --at-end keep")).exits(0);
        let rows = cluster.published("out").len();
        assert!(rows > rows_before && rows_at_crash == if nth < 3 { rows_before } else { rows }, "{step}");
        rows_before = rows;
    }
    workload.send(&topics, 5_000..6_000);
    crash("Transaction:2", "");
    shell.run(&format!("abreast {join}")).exits(0).says(&["6,000  6,000"]);
    assert_delivered(&cluster, "out", &expected);
    assert_eq!(shell.list("state/snapshots").len(), 2);
}

pub fn at_least_once_repeats_rows_under_their_ids() {
    let cluster = Cluster::any();
    let (shell, workload) = (Shell::with(&[]), Workload::new(5, 3_000, [2, 3]));
    let (topics, expected) = (workload.topics(&cluster), workload.rows_from_files(&shell));
    workload.send(&topics, 0..1_000);
    let join = format!(
        "join {} {} {RULES} --out {} --state state --checkpoint-every 5m",
        topics[0],
        topics[1],
        cluster.url("out")
    );
    let live = shell.start(&format!("{join} --delivery at-least-once --follow"));
    live.until(|| read_by(&shell, "state") == [1_000; 2]);
    workload.send(&topics, 1_000..3_000);
    live.until(|| cluster.published("out").len() > expected.len() / 2);
    assert!(live.kill());
    shell.run(&format!("abreast {join}")).fails_with(&["it was made with --delivery at-least-once"]);
    shell.run(&format!("abreast {join} --delivery at-least-once")).exits(0);
    let published = cluster.published("out");
    assert!(distinct(&published) == expected && published.len() > expected.len());
}

pub fn a_zombie_is_fenced() {
    let (shell, cluster, workload) = (Shell::with(&[]), Cluster::any(), Workload::new(6, 3_000, [2, 2]));
    let (topics, expected) = (workload.topics(&cluster), workload.rows_from_files(&shell));
    let join = format!(
        "join {} {} {RULES} --out {} --checkpoint-every 100ms",
        topics[0],
        topics[1],
        cluster.url("out")
    );
    workload.send(&topics, 0..1_000);
    let zombie = shell.start(&format!("{join} --state old --follow"));
    zombie.until(|| read_by(&shell, "old") == [1_000; 2]);
    shell.run(&format!("abreast {join} --state old")).fails_with(&["another process holds its lock"]);
    shell
        .run(&format!("abreast {join} --state wrong"))
        .fails_with(&["the rows in Kafka go with the snapshot"]);
    // Neither of those has fenced it.
    workload.send(&topics, 1_000..2_000);
    zombie.until(|| read_by(&shell, "old") == [2_000; 2]);

    zombie.signal("STOP");
    workload.send(&topics, 2_000..3_000);
    shell.run(&format!("cp -r old new && abreast {join} --state new")).exits(0);
    zombie.signal("CONT");
    zombie.wait().fails_with(&["this process has been fenced"]);
    assert_delivered(&cluster, "out", &expected);
}

pub fn rows_wait_for_a_broker_that_is_away() {
    let (shell, cluster) =
        (Shell::with(&[("left.csv", "k,t\nA,1\n"), ("right.csv", "k,t\nX,100\n")]), Cluster::mock());
    let out =
        format!("--out {} --delivery at-least-once --state state --checkpoint-every 0", cluster.url("out"));
    let live = shell.start(&format!("join left.csv right.csv {FLAGS} --disorder 0 --follow {out}"));
    live.until(|| read_by(&shell, "state") == [1, 1]);
    cluster.mock.as_ref().unwrap().broker_down(1).unwrap();
    shell.append("left.csv", "B,100\n");
    live.until_it_says("waiting for the brokers to take rows");
    cluster.mock.as_ref().unwrap().broker_up(1).unwrap();
    live.until(|| cluster.published("out").len() == 1);

    // The same for an outage in which there is nothing to write.
    cluster.mock.as_ref().unwrap().broker_down(1).unwrap();
    pause(4_000);
    cluster.mock.as_ref().unwrap().broker_up(1).unwrap();
    shell.append("left.csv", "C,200\n");
    shell.append("right.csv", "Y,200\n");
    live.until(|| cluster.published("out").len() == 3);
    live.stop().exits(3);
}

pub fn a_commit_outlasts_an_outage_and_can_be_stopped_in_one() {
    let (shell, cluster) =
        (Shell::with(&[("left.csv", "k,t\nA,1\n"), ("right.csv", "k,t\n")]), Cluster::mock());
    let (mock, out) = (cluster.mock.as_ref().unwrap(), cluster.url("out"));
    let live = shell.start(&format!(
        "join left.csv right.csv {FLAGS} --disorder 0 --follow --out {out} --state state --checkpoint-every 0"
    ));
    live.until(|| read_by(&shell, "state") == [1, 0]);
    for outages in [1, 2] {
        mock.broker_down(1).unwrap();
        shell.append("left.csv", "B,2\n");
        live.until(|| {
            live.printed()[1].matches("waiting for the brokers to take an offset").count() == outages
        });
        if outages == 1 {
            mock.broker_up(1).unwrap();
            live.until(|| read_by(&shell, "state") == [2, 0]);
        }
    }
    live.stop().fails_with(&["could not take an offset in"]);
}

pub fn a_zombie_whose_transaction_has_expired_does_not_take_the_job_back() {
    let (shell, cluster) =
        (Shell::with(&[("left.csv", "k,t\nA,1\n"), ("right.csv", "k,t\n")]), Cluster::any());
    let out =
        format!("--out {} --out-kafka transaction.timeout.ms=3000 --checkpoint-every 2s", cluster.url("out"));
    let join = format!("join left.csv right.csv {FLAGS} --disorder 0 --follow {out} --metrics 0");
    let zombie = shell.start(&format!("{join} --state old"));
    zombie.until(|| read_by(&shell, "old") == [1, 0]);
    shell.append("left.csv", "no time,\n");
    zombie.until_it_has_read([2, 0]);
    zombie.signal("STOP");
    // They share their snapshots and no lock, as in S3.
    shell.run("mkdir new && ln -s ../old/snapshots new/snapshots").exits(0);
    let heir = shell.start(&format!("{join} --state new"));
    heir.until(|| read_by(&shell, "new") == [2, 0]);
    pause(3_000);
    zombie.signal("CONT");
    zombie.wait().fails_with(&["this process has been fenced"]);
    shell.append("left.csv", "B,2\n");
    heir.until(|| read_by(&shell, "new") == [3, 0]);
    assert_eq!(cluster.published("out").len(), 1);
}
