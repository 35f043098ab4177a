//! Pipes: silent ones, endless ones, and two with one producer.

use crate::shell::{FLAGS, Shell};

/// Defines the shell function `feed`, which prints far more than a pipe and abreast's read-ahead can hold.
const DEFINE_FEED: &str = "feed() { echo k,t; seq 400000 | awk '{ print \"k\" $1 \",\" $1 }'; };";

#[test]
fn a_pipe_must_state_its_disorder() {
    let shell = Shell::with(&[("a.csv", "k,t\nA,50\nB,1\n")]);
    shell.join("<(cat a.csv) a.csv").fails_with(&["left side", "--disorder 0", "--disorder all"]);
    assert_eq!(shell.join("- a.csv --disorder all <a.csv").kinds(), "matched matched");
    assert_eq!(shell.join("<(cat a.csv) <(cat a.csv) --disorder 0").kinds(), "late matched late");
}

#[test]
fn standard_input_can_be_both_sides() {
    let log = "{ echo k,t,type; seq 200000 | awk '{ print $1 \",\" $1 \",a\"; print $1 \",\" $1 \",b\" }'; }";
    let command = format!(
        "{log} | abreast join - - {FLAGS} --disorder 0 --left-where type=a --right-where type=b --out o"
    );
    Shell::with(&[]).run(&command).exits(0).says(&["200,000 matched, 0 pending, 0 orphaned"]);
}

#[test]
fn one_producer_of_both_pipes_never_deadlocks() {
    let shell = Shell::with(&[]);
    shell.run("mkfifo l r");
    for producer in ["(feed >l; feed >r) &", "(feed >r; feed >l) &", "(exec 3>l 4>r; feed >&3; feed >&4) &"] {
        shell.run(&format!("{DEFINE_FEED} {producer} abreast diff l r --key k")).exits(0).says(&["400,000"]);
        shell
            .run(&format!("{DEFINE_FEED} {producer} abreast join l r {FLAGS} --disorder 0 --out o"))
            .exits(0)
            .says(&["400,000 matched"]);
    }
}

#[test]
fn a_silent_feed_does_not_hide_a_proof() {
    let shell = Shell::with(&[("a.csv", "k,v\nB,1\nB,2\nB,3\nA,1\n")]);
    let silent = "<(printf 'k,v\\nA,2\\n'; sleep 600)";
    let file = "<(cat a.csv; sleep 600)";
    for sides in [format!("a.csv {silent}"), format!("{silent} a.csv"), format!("{file} {silent}")] {
        shell.diff(&format!("{sides} --key k")).exits(1).says(&["at key 'A' (mismatch)"]);
    }
    shell.diff(&format!("/dev/null {silent}")).exits(1).says(&["only-right"]);
    shell.diff("<(printf '[[\"A\",1],'; sleep 600) <(printf '[[\"A\",2]'; sleep 600) --key 1").exits(1);
}

#[test]
fn endless_feeds_end_at_the_proof() {
    let shell = Shell::with(&[]);
    shell
        .diff("<(yes '[1]') <(yes '[1]' | head -100000; yes '[2]') --json")
        .exits(1)
        .says(&[r#""line":100001"#]);
}

#[test]
fn rows_come_out_while_the_pipes_are_still_open() {
    let feed = "<(printf 'k,t\\nA,1\\nB,100\\n'; sleep 600)";
    let command = format!("head -1 <(abreast join {feed} {feed} {FLAGS} --disorder 0)");
    assert_eq!(Shell::with(&[]).run(&command).kinds(), "matched");
}
