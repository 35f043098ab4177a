//! The files that a join writes, and what happens when it cannot.

use crate::shell::{FLAGS, Shell};

fn many_records() -> String {
    (0..60_000).fold(String::from("k,t\n"), |text, n| text + &format!("k{n},{n}\n"))
}

#[test]
fn csv_inputs_give_a_csv_file_for_each_kind() {
    let shell = Shell::with(&[
        ("l.csv", "k,t,line\nA,100,\"x, y\"\nB,101,2\nC,50,3\nbad\n"),
        ("r.csv", "t,k\n102.5,A\n109,B\n"),
    ]);
    shell.join("l.csv r.csv --out o --disorder 0 --report-after 5s").exits(0);
    let expected = [
        (
            "corrected.csv",
            "left_k,left_t,left_line,right_t,right_k,delay,corrects\nB,101,2,109,B,8,pending\n",
        ),
        ("late-left.csv", "k,t,line,source,abreast_line,late_by\nC,50,3,l.csv,4,51\n"),
        ("matched.csv", "left_k,left_t,left_line,right_t,right_k,delay\nA,100,\"x, y\",102.5,A,2.5\n"),
        ("orphaned.csv", "t,k\n"),
        ("pending.csv", "k,t,line\nB,101,2\n"),
        (
            "rejected.csv",
            "side,source,line,reason,text,hex\nleft,l.csv,5,\"the row has 1 field, not 3\",bad,\n",
        ),
    ];
    for (name, text) in expected {
        assert_eq!(shell.read(&format!("o/{name}")), text);
    }
    assert_eq!(shell.list("o").len(), expected.len() + 1);
    assert_eq!(shell.json("o/summary.json")["rows"]["corrected"], 1);
}

#[test]
fn positions_go_on_every_kind() {
    let shell = Shell::with(&[("l.csv", "k,t\n\nA,1\nB,1\n"), ("r.csv", "k,t\nA,2\n")]);
    let parts = [
        r#""left_source":"l.csv","left_line":3,"right_source":"r.csv","right_line":2}"#,
        r#""source":"l.csv","line":4,"cut_short":true}"#,
    ];
    shell.join("l.csv r.csv --positions").exits(0).says(&parts);
    shell.join("l.csv r.csv --positions --out o").exits(0);
    assert_eq!(shell.read("o/pending.csv"), "k,t,source,line,cut_short\nB,1,l.csv,4,true\n");
}

#[test]
fn csv_output_has_the_columns_of_every_partition_and_record() {
    let right = "{\"k\":\"X\",\"t\":1}\n{\"k\":\"Y\",\"t\":2,\"more\":{\"a\":[1]}}\n";
    let shell =
        Shell::with(&[("l/1.csv", "k,t\nA,1\n"), ("l/2.csv", "t;extra;k\n2;a,b;B\n"), ("r.jsonl", right)]);
    shell.join("l r.jsonl --out o --format csv").exits(0);
    assert_eq!(shell.read("o/pending.csv"), "k,t,extra\nA,1,\nB,2,\"a,b\"\n");
    assert_eq!(shell.read("o/orphaned.csv"), "k,t,more\nX,1,\nY,2,\"{\"\"a\"\":[1]}\"\n");
    shell.join("l <(cat r.jsonl) --disorder 0 --out o --format csv").fails_with(&[
        "line 2",
        "'more'",
        "--format jsonl",
    ]);
}

#[test]
fn a_rerun_replaces_its_own_files_and_no_others() {
    let shell =
        Shell::with(&[("l.csv", "k,t\nA,1\nbad\n"), ("r.csv", "k,t\nA,1\n"), ("o/notes.txt", "mine")]);
    shell.join("l.csv r.csv --out o").exits(0);
    shell.join("l.csv r.csv --out o --id nothing").exits(2);
    assert!(shell.list("o").contains(&"rejected.csv".to_owned()), "a mistake leaves the earlier run alone");
    shell.join("r.csv r.csv --out o --format jsonl").exits(0);
    assert_eq!(
        shell.list("o"),
        ["matched.jsonl", "notes.txt", "orphaned.jsonl", "pending.jsonl", "summary.json"]
    );
}

#[test]
fn an_input_is_never_overwritten() {
    let shell = Shell::with(&[("o/pending.csv", "k,t\nA,1\n"), ("r.csv", "k,t\nA,1\n")]);
    shell.run("ln -s o/pending.csv link.csv");
    for arguments in [
        "o/pending.csv r.csv --out o",
        "link.csv r.csv --out ./o/",
        "- r.csv --disorder 0 --out o <link.csv",
        "r.csv r.csv --summary r.csv",
    ] {
        shell.join(arguments).fails_with(&["is an input"]);
    }
    assert_eq!(shell.read("o/pending.csv"), "k,t\nA,1\n");
    assert_eq!(shell.read("r.csv"), "k,t\nA,1\n");
}

#[test]
fn a_closed_pipe_is_never_success() {
    let shell = Shell::with(&[("a.csv", &many_records())]);
    shell
        .run(&format!("abreast join a.csv a.csv {FLAGS} | head -1"))
        .exits(3)
        .says(&["the output was closed"]);
    let after_close = "mkfifo gate; { read <gate; abreast diff a.csv a.csv; } | { exec <&-; echo >gate; }";
    shell.run(after_close).fails_with(&["cannot write the output"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_never_success() {
    let shell = Shell::with(&[("a.csv", &many_records())]);
    shell.join("a.csv a.csv >/dev/full").fails_with(&["No space left"]);
    shell.join("a.csv a.csv --summary /dev/full >/dev/null").fails_with(&["No space left"]);
    shell.diff("a.csv a.csv --json >/dev/full").fails_with(&["No space left"]);
    shell.run("mkdir o; ln -s /dev/full o/matched.csv");
    shell.join("a.csv a.csv --out o").fails_with(&["o/matched.csv", "No space left"]);
    assert_eq!(shell.list("o"), ["matched.csv"], "an unfinished run has no summary");
}
