//! Totals in money, revisions and conflicts.

use serde_json::json;

use crate::shell::Shell;

#[test]
fn every_amount_that_is_read_is_in_one_total() {
    let left = "k,t,id,v,c,ok\nA,100,1,0.10,EUR,y\nA,100,1,0.10,EUR,y\nB,101,2,0.20,EUR,y\n,102,3,4,EUR,y\nC,103,4,8,EUR,n\n\
                D,50,5,16,EUR,y\nE,104,6,,EUR,y\nF,105,7,many,EUR,y\nG,106,8,\"1,000.00\",USD,y\nH,107,9,5,,y\n";
    let shell =
        Shell::with(&[("l.csv", left), ("r.csv", "k,t,id,v,c,ok\nA,101,1,0.11,EUR,y\nG,107,2,1000,EUR,y\n")]);
    let flags = "--id id --where ok=y --disorder 0 --compare v --tolerance v=0.01 --amount v --currency c --summary s.json";
    shell.join(&format!("l.csv r.csv {flags}")).exits(0).says(&[
        "right − left: 1,000.01 (0.01 tolerated, 1,000.00 mismatched)",
        "no currency",
        "'many'",
        r#""field":"c","left":"USD","right":"EUR""#,
    ]);
    let summary = shell.read("s.json");
    let euros = r#"{"currency":"EUR","left":{"read":28.40,"matched":0.10,"unmatched":0.20,"superseded":0,"duplicate":0.10,"late":16.00,"rejected":4.00,"filtered":8.00,"open":0}"#;
    assert!(summary.contains(euros), "{summary}");
    let accounts = &shell.json("s.json")["amounts"];
    assert_eq!(
        [0, 1, 2].map(|nth| accounts[nth]["currency"].clone()),
        [json!(null), json!("EUR"), json!("USD")]
    );
    assert_eq!(accounts[2]["difference"]["mismatched"], json!(-1000.0));
}

#[test]
fn a_total_is_exact_beyond_what_a_float_holds() {
    let shell = Shell::with(&[
        ("l.csv", "k,t,v\nA,1,99999999999999999999.99\nB,2,0.000000000000000001\n"),
        ("r.csv", "k,t,v\nA,1,1\n"),
    ]);
    shell.join("l.csv r.csv --amount v --out o --summary -").exits(0).says(&[
        r#""read":99999999999999999999.990000000000000001"#,
        r#""other":-99999999999999999998.990000000000000000"#,
    ]);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let many_currencies = String::from_iter((0..1_001).map(|number| format!("A,1,1,C{number}\n")));
    let shell =
        Shell::with(&[("l.csv", &format!("k,t,v,c\n{many_currencies}")), ("r.csv", "k,t,v,c\nA,1,1,C0\n")]);
    for (flags, message) in [
        ("--currency c", "--currency needs --amount"),
        ("--left-amount v", "the right side has no amount"),
        ("--amount w", "no column 'w'"),
        ("--amount v --currency c", "more than the limit of 1000 different values"),
        ("--revise 1s", "--revise needs --id"),
        ("--id v --deleted c=x", "--deleted needs --revise"),
        ("--fail-on conflict", "--fail-on conflict needs --id"),
        ("--format xlsx", "--out"),
    ] {
        shell.join(&format!("l.csv r.csv {flags}")).fails_with(&[message]);
    }
}

#[test]
fn a_duplicate_that_differs_is_a_conflict() {
    let left = "k,t,id,v,note\nA,1,e1,100,x\nA,1,e1,100.0,x\nA,1,e1,100,y\nA,1,e1,900,x\n";
    let shell = Shell::with(&[("l.csv", left), ("r.csv", "k,t,id,v,note\nA,2,f1,100,x\n")]);
    for (flags, expected) in [
        ("", [false, true, true]),
        ("--compare v", [false, false, true]),
        ("--amount v", [false, false, true]),
    ] {
        let finished = shell
            .join(&format!("l.csv r.csv --id id --fail-on conflict {flags}"))
            .exits(1)
            .says(&["warning: "]);
        assert_eq!(
            Vec::from_iter(finished.rows()[..3].iter().map(|row| row["conflict"] == true)),
            expected,
            "{flags}"
        );
    }
    let verdict =
        shell.diff("l.csv r.csv --key k --id id --compare v --numeric v --json").exits(0).rows().remove(0);
    assert_eq!(
        (&verdict["duplicate"]["left"], &verdict["conflicts"]),
        (&json!(3), &json!({"left": 1, "right": 0}))
    );
    assert!(verdict["warnings"][0].as_str().unwrap().contains("differ"), "{verdict}");
}

#[test]
fn the_newest_version_counts_even_under_another_key() {
    let left = "k,t,id,op\nA,1,e1,c\nB,2,e1,u\nC,3,e2,c\nC,4,e2,d\nB,12,e1,d\n";
    let shell = Shell::with(&[("l.csv", left), ("r.csv", "k,t,id,op\nB,3,f1,c\n")]);
    shell
        .join("l.csv r.csv --id id --revise 5s --deleted op=d --out o")
        .exits(0)
        .says(&["conflicts: 1 of the duplicates"]);
    assert_eq!(shell.read("o/superseded-left.csv"), "k,t,id,op,corrects\nA,1,e1,c,\nC,3,e2,c,\nC,4,e2,d,\n");
    assert!(shell.read("o/matched.csv").contains("B,2,e1,u,B,3,f1,c,1"));
    assert_eq!(
        shell.read("o/duplicate-left.csv"),
        "k,t,id,op,source,line,conflict\nB,12,e1,d,l.csv,6,true\n"
    );
}

#[test]
fn a_kind_of_row_that_outgrows_a_sheet_is_an_error_and_leaves_no_workbook() {
    let shell = Shell::with(&[("r.csv", "k,t\nZ,1\n")]);
    shell.run("{ echo k,t; yes A,1 | head -1048576; } >l.csv; true");
    shell.join("l.csv r.csv --format xlsx --out o").fails_with(&["pending", "1,048,575"]);
    assert_eq!(shell.list("o"), [""; 0]);
}
