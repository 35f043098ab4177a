//! What `abreast profile` finds and says.

use serde_json::{Value, json};

use crate::shell::Shell;

/// A record every ten seconds, with the key and the delay in seconds that its number gives.
fn side(key: impl Fn(u32) -> String, delay: impl Fn(u32) -> i64) -> String {
    (0..300).fold("k,t\n".to_owned(), |text, nth| {
        text + &format!("{},{}\n", key(nth), 1_800_000_000 + 10 * i64::from(nth) + delay(nth))
    })
}

fn plain(nth: u32) -> String {
    format!("{nth}")
}

fn profile(shell: &Shell, arguments: &str) -> Value {
    shell.run(&format!("abreast profile {arguments} --json")).exits(0).rows().remove(0)
}

#[test]
fn the_command_can_be_pasted_whatever_the_names() {
    let shell = Shell::with(&[(
        "-it's $(a) log",
        "kind;the key;a,b\nin \"x\";A;01/03/2026 10:00:05\nout;a;01/03/2026 10:00:02\nin \"x\";B;01/03/2026 10:00:00\nout;B;01/03/2026 10:04:00\n",
    )]);
    let flags = r#"--key 'the key' --time 'a\,b' --left-where 'kind=in "x"' --right-where kind=out --date-order dmy --timezone=-03:00 --ignore-case"#;
    let recommended = &profile(&shell, &format!("./-* ./-* {flags}"))["recommended"];
    assert_eq!(
        ["within", "disorder", "cardinality"].map(|name| recommended[name].as_str().unwrap()),
        ["-3s..5m", "5s", "one-to-one"]
    );
    assert_eq!(shell.run(recommended["command"].as_str().unwrap()).kinds(), "matched matched");
    let shown = shell.run(&format!("abreast profile ./-* ./-* {flags}")).exits(0).says(&["█"]).stdout;
    assert_eq!(shown.lines().last(), recommended["command"].as_str());
}

#[test]
fn near_misses_are_named_and_ordinary_delays_are_not() {
    let spread = |nth: u32| i64::from(nth % 100);
    let left = side(|nth| format!("{nth}a"), |_| 0);
    for (left, right, expected) in [
        (left.clone(), side(|nth| format!("{nth}a"), spread), json!([])),
        (left.clone(), side(|nth| format!("{nth}a"), |nth| i64::from(nth) * 120), json!([])),
        (
            left.clone(),
            side(|nth| format!("{nth}{}", if nth < 7 { 'A' } else { 'a' }), spread),
            json!([["case", 7]]),
        ),
        (left, side(|nth| format!("{nth:03}a"), spread), json!([["leading-zeros", 100]])),
        (side(plain, |_| 0), side(|nth| format!("{nth}.0"), spread), json!([["trailing-zero", 300]])),
        (side(plain, |_| 0), side(plain, |nth| spread(nth) - 7_200), json!([["time-zone", 300]])),
        (
            side(plain, |_| 0),
            side(plain, |nth| spread(nth) + if nth % 10 == 0 { 3_600 } else { 0 }),
            json!([["time-zone", 30]]),
        ),
        (side(plain, |nth| 1 + spread(nth)), side(plain, |_| 0), json!([["swapped", 300]])),
    ] {
        let found = profile(&Shell::with(&[("a", &left), ("b", &right)]), "a b --key k --time t");
        let misses =
            found["near_misses"].as_array().unwrap().iter().map(|miss| json!([miss["kind"], miss["pairs"]]));
        assert_eq!(Value::from_iter(misses), expected);
    }
}

#[test]
fn repeated_ids_are_counted_and_the_recommendation_drops_them() {
    let shell = Shell::with(&[
        ("a", "k,t,id\nA,1,x\nB,2,y\n"),
        ("b", "k,t,id\nA,2,p\nA,2,p\nB,3,q\nB,50,q\nC,51,\nC,52,\n"),
    ]);
    let found = profile(&shell, "a b --key k --time t --id id");
    assert_eq!(
        found["right"]["repeated_ids"],
        json!({"ids": 2, "copies": 2, "with_different_content": 1, "examples": ["q"]})
    );
    assert_eq!(
        (&found["cardinality"], &found["recommended"]["id_for"]),
        (&json!("one-to-one"), &json!("1m"))
    );
    let kinds = shell.run(found["recommended"]["command"].as_str().unwrap()).kinds();
    assert_eq!(kinds, "matched duplicate matched duplicate orphaned orphaned");
    assert_eq!(profile(&shell, "a b --key k --time t")["cardinality"], "one-to-many");
}

#[test]
fn without_a_key_or_a_time_it_suggests_them() {
    let line = |nth: u32| {
        format!(
            "{{\"row\":\"r{nth}\",\"order\":{{\"no\":\"O{nth}\"}},\"shop\":{},\"at\":{}}}\n",
            nth % 3,
            1_800_000_100 + nth
        )
    };
    let row = |nth: u32| format!("{},2027-01-15T08:00:{:02}Z,O{nth},{}.50\n", nth % 3, nth % 60, nth);
    let shell = Shell::with(&[
        ("a", &("shop,placed,order_id,amount\n".to_owned() + &(0..500).map(row).collect::<String>())),
        ("b", &(100..700).map(line).collect::<String>()),
    ]);
    for arguments in ["a b", "<(cat a) <(cat b)", "a b --right-time at", "a b --left-key shop"] {
        let suggested = &profile(&shell, arguments)["suggested"];
        assert_eq!(
            ["left", "right", "overlap"].map(|name| &suggested["key"][0][name]),
            [&json!("order_id"), &json!("order.no"), &json!(0.8)]
        );
        assert_eq!(suggested["time"], json!({"left": ["placed"], "right": ["at"]}));
    }
    shell.run("eval $(abreast profile a b | tail -n 1)").exits(0).says(&["Delay of 400 pairs"]);
}

#[test]
fn pipes_need_no_disorder_even_if_one_feeds_both_sides() {
    let log = (0..40_000)
        .fold("k,t,type\n".to_owned(), |text, nth| text + &format!("{},{nth},{}\n", nth / 2, nth % 2));
    let (shell, flags) =
        (Shell::with(&[("log", &log)]), "--key k --time t --left-where type=0 --right-where type=1");
    let (from_file, from_pipe) =
        (profile(&shell, &format!("log log {flags}")), profile(&shell, &format!("- - {flags} < <(cat log)")));
    assert_eq!(
        (&from_file["delay"]["count"], &from_file["windows"]),
        (&json!(20_000), &from_pipe["windows"])
    );
}

#[test]
fn what_cannot_be_measured_is_said() {
    let shell = Shell::with(&[("a", "key,t\nA,1\nB,soon\n"), ("b", "key,t\nC,1\n"), ("none", "")]);
    let run = |arguments: &str| shell.run(&format!("abreast profile --time t {arguments}"));
    run("a b --key key").exits(0).says(&["No key is on both sides", "1 left record was rejected"]);
    assert_eq!(profile(&shell, "a none --key key --time t")["recommended"], Value::Null);
    run("a b --key keys").fails_with(&["did you mean 'key'?"]);
    run("a b --key key --horizon 0").fails_with(&["--horizon must be"]);
    for target in ["0%", "101%", "0.999", "NaN%"] {
        run(&format!("a b --key key --target {target}")).fails_with(&["is not a target"]);
    }
}

#[test]
fn a_key_that_is_used_again_does_not_widen_the_window() {
    let shell = Shell::with(&[]);
    shell.run("(echo k,t; seq 1000 | awk '{ print $1 \",\" $1 }'; echo 7,260000) >a; (echo k,t; seq 1000 | awk '{ print $1 \",\" $1 + 30 }') >b");
    let ran = shell.run("abreast profile a b --key k --time t --target 100%").exits(0);
    ran.says(&["--within 30s --cardinality one-to-one", "Only 1 key has several lefts"]);
    shell.run("abreast profile a b --key kk").fails_with(&["no record has a value in the field 'kk'"]);
}

#[test]
fn a_sample_names_the_heavy_keys_that_it_lacks_and_counts_no_more_than_was_read() {
    let shell = Shell::with(&[]);
    let feed = "seq 60000 | awk '{ print ($1 % 2 ? $1 : \"heavy\" $1 % 20) \",\" $1 }'";
    let ran = shell
        .run(&format!("(echo k,t; {feed}) >a; abreast profile a a --key k --time t --memory 4MiB --json"))
        .exits(0);
    let profile = &ran.says(&["The sample lacks", "such as 'heavy"]).rows()[0];
    assert!(profile["windows"][0]["matched"].as_u64().unwrap() <= 60_000);
}
