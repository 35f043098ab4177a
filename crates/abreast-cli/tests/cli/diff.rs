//! What `abreast diff` finds and says.

use serde_json::json;

use crate::shell::Shell;

#[test]
fn the_report_shows_the_key_the_records_and_the_fields() {
    let shell = Shell::with(&[("a.csv", "k,v,w\nA,1.10,x\n"), ("b.csv", "w,k,v\n\nx,A,1.1\n")]);
    let parts = ["at key 'A'", "a.csv line 2", "b.csv line 3", r#"v      "1.10"  "1.1""#, "pass --numeric v"];
    shell.diff("a.csv b.csv --key k").exits(1).says(&parts);
    let expected = json!({
        "equivalent": false, "reason": "mismatch", "key": "A",
        "left": {"source": "a.csv", "line": 2, "record": {"k": "A", "v": "1.10", "w": "x"}},
        "right": {"source": "b.csv", "line": 3, "record": {"w": "x", "k": "A", "v": "1.1"}},
        "fields": [{"field": "v", "left": "1.10", "right": "1.1"}],
        "read": {"left": 1, "right": 1}, "peak_lag": 1,
    });
    assert_eq!(shell.diff("a.csv b.csv --key k --json").exits(1).rows(), [expected]);
    shell.diff("a.csv b.csv --key k --numeric v").exits(0);
}

#[test]
fn values_compare_by_their_meaning_unless_exact() {
    for (left, right, flags, status) in [
        (r#"{"v":" a "}"#, r#"{"v":"a"}"#, "", 0),
        (r#"{"v":" a "}"#, r#"{"v":"a"}"#, "--exact", 1),
        (r#"{"v":null,"w":""}"#, "{}", "", 0),
        (r#"{"v":null}"#, "{}", "--exact", 1),
        (r#"{"v":1.10}"#, r#"{"v":"1.1"}"#, "", 0),
        (r#"{"v":"1.10"}"#, r#"{"v":"1.1"}"#, "", 1),
        (r#"{"v":1}"#, r#"{"v":"1"}"#, "--exact", 1),
        (r#"{"v":1}"#, r#"{"v":"1"}"#, "--exact --compare v", 1),
        (r#"{"v":1.0}"#, r#"{"v":1}"#, "--exact", 1),
        (r#"{"v":0}"#, r#"{"v":null}"#, "", 1),
        (r#"{"v":9007199254740993}"#, r#"{"v":9007199254740992}"#, "", 1),
        (r#"{"v":1e999999999}"#, r#"{"v":10e999999998}"#, "", 0),
        (r#"{"v":"\u00e9"}"#, r#"{"\u0076":"é"}"#, "--exact", 0),
        (r#"{"v":{"a":1,"b":[2]}}"#, r#"{ "v": {"b": [ 2 ], "a": 1} }"#, "--exact", 0),
        (r#"{"v":[1,2]}"#, r#"{"v":[2,1]}"#, "", 1),
        (r#"{"v":[1,null]}"#, r#"{"v":[1]}"#, "", 1),
        (r#"{"v":{}}"#, r#"{"v":[]}"#, "", 1),
        (r#"{"v":{"a":1,"b":2}}"#, r#"{"v":{"a":1,"b":3}}"#, "--ignore v.b", 0),
        (r#"{"v":{"a":"1.0"}}"#, r#"{"v":{"a":"1"}}"#, "--numeric v.a", 0),
        (r#"{"v":1,"w":1}"#, r#"{"v":1}"#, "--ignore w", 0),
        (r#"{"v":1,"x":1}"#, r#"{"w":1,"x":2}"#, "--compare v=w", 0),
        (r#"{"v":1,"x":1}"#, r#"{"w":2,"x":1}"#, "--compare x,v=w", 1),
        (r#"{"a":"x","v":1}"#, r#"{"b":"x","v":1}"#, "--left-key a --right-key b", 0),
        (r#"{"k":"","v":1}"#, r#"{"k":null,"v":1}"#, "--key k", 0),
        (r#"{"V":1}"#, r#"{"v":1}"#, "", 1),
    ] {
        let finished =
            Shell::with(&[("a.jsonl", left), ("b.jsonl", right)]).diff(&format!("a.jsonl b.jsonl {flags}"));
        assert_eq!(finished.status, status, "{left} {right} {finished:#?}");
    }
}

#[test]
fn arrays_are_keyed_by_position() {
    let shell =
        Shell::with(&[("a", r#"[["A",1],["A",2],["B",7]]"#), ("b", "[\"B\",7]\n[\"A\",1]\n[\"A\",2]\n")]);
    shell.diff("a b --key 1").exits(0);
    shell.diff("a b").exits(1).says(&["Without --key"]);
}

#[test]
fn a_sides_files_are_read_one_after_another() {
    let shell = Shell::with(&[
        ("a/1.csv", "k,v\nA,1\n"),
        ("a/2.csv", "v,k\n2,A\n"),
        ("b.csv", "k,v\nA,1\nA,2\nA,3\n"),
    ]);
    let verdict = &shell.diff("a b.csv --key k --json").exits(1).rows()[0];
    assert_eq!(verdict["reason"], json!("only-right"));
    assert_eq!(verdict["right"]["line"], json!(4));
}

#[test]
fn headers_that_differ_are_named_unless_a_flag_settles_it() {
    let shell = Shell::with(&[
        ("a.csv", "k,size\nA,1\n"),
        ("b.csv", "k,qty\nA,1\n"),
        ("c.csv", "A,1\n"),
        ("d.csv", "B,2\n"),
    ]);
    shell.diff("a.csv b.csv --key k").fails_with(&["a.csv has 'size'", "b.csv has 'qty'", "--compare"]);
    shell.diff("a.csv <(cat b.csv) --key k").fails_with(&["the headers differ"]);
    shell.diff("a.csv b.csv --key k --compare size=qty").exits(0);
    shell.diff("a.csv b.csv --key k --ignore size,qty").exits(0);
    shell.diff("c.csv d.csv").fails_with(&["--no-header"]);
    shell.diff("c.csv d.csv --no-header").exits(1);
}

#[test]
fn an_unreadable_record_is_an_error_unless_a_proof_comes_first() {
    let shell = Shell::with(&[
        ("a.csv", "k,v\nA,1\nA,2,3\n"),
        ("same.csv", "k,v\nA,1\nA,2\n"),
        ("other.csv", "k,v\nA,9\n"),
    ]);
    shell.diff("a.csv same.csv").fails_with(&["left side, a.csv, line 3: the row has 3 fields, not 2"]);
    shell.diff("a.csv other.csv").exits(1);
}

#[test]
fn a_misspelt_field_is_an_error_even_when_it_makes_a_proof() {
    let feed =
        |keys: [&str; 2]| keys.map(|key| format!("{{\"company\":\"{key}\"}}\n")).concat().repeat(30_000);
    let shell = Shell::with(&[("a.jsonl", &feed(["A", "B"])), ("b.jsonl", &feed(["B", "A"]))]);
    for flags in ["--key compnay", "--compare compnay", "--ignore compnay", "--key company --numeric compnay"]
    {
        shell.diff(&format!("a.jsonl b.jsonl {flags}")).fails_with(&["'compnay'", "did you mean 'company'?"]);
    }
    shell.diff("<(cat a.jsonl) <(cat b.jsonl) --key compnay").fails_with(&["did you mean 'company'?"]);
}
