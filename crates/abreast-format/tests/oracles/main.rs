//! Property tests that check this crate's parsers against established libraries. The input is random but
//! seeded, and is cut at every byte.

mod checks;
mod times;

use fastrand::Rng;

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Returns up to `most` random pieces, concatenated.
fn random_text(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pick(rng, pieces)).collect()
}

/// Returns the read sizes to test. With a size of one, a cut is attempted at every byte.
fn random_read_sizes(rng: &mut Rng) -> [usize; 3] {
    [1, rng.usize(2..20), rng.usize(20..200)]
}

/// Changes, adds or removes a byte or two. New bytes are picked from `bytes`.
fn damage(rng: &mut Rng, text: &str, bytes: &[u8]) -> Vec<u8> {
    let mut damaged = text.as_bytes().to_vec();
    for _ in 0..rng.usize(1..3) {
        let at = rng.usize(..=damaged.len());
        damaged.splice(
            at..damaged.len().min(at + rng.usize(..2)),
            rng.bool().then(|| bytes[rng.usize(..bytes.len())]),
        );
    }
    damaged
}

fn random_csv(rng: &mut Rng) -> String {
    let ending = pick(rng, &["\n", "\r\n"]);
    // A field is quoted with a chance of `quoting` in four. Level 1 also has line breaks and stray quotes.
    let quoting = rng.u8(..4);
    let field = |rng: &mut Rng, stem: &str| match rng.u8(..4) < quoting {
        true if quoting == 1 => {
            format!("\"{stem}{}\"", random_text(rng, &["\"\"", ",", "\n", "\r\n", " ", "é"], 4))
        }
        true => format!("\"{}{stem}\"", random_text(rng, &["\"\"", ",", "x", "0123456789"], 3)),
        false if quoting == 1 => format!("{stem}{}", random_text(rng, &["\"", "x", " "], 3)),
        false => format!("{stem}{}", random_text(rng, &["1", "23", "0000000"], 3)),
    };
    let rows: Vec<String> = (0..rng.usize(1..14)).map(|_| field(rng, "1") + "," + &field(rng, "k")).collect();
    rows.join(ending) + pick(rng, &[ending, ending, ending, ""])
}

#[test]
fn csv_agrees_with_the_csv_crate() {
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let text = random_csv(&mut rng);
        let read_sizes = random_read_sizes(&mut rng);
        assert!(checks::check_csv(text.as_bytes(), &read_sizes), "seed {seed}: {text:?}");
        for _ in 0..3 {
            checks::check_csv(&damage(&mut rng, &text, b"\"\",\n\r \xFF"), &read_sizes);
        }
    }
}

#[test]
fn a_record_has_the_same_fields_when_parsed_without_the_bytes_after_it() {
    for text in [" \"\r, \"\r,", "a,k\r\r\n", "a,k\r,\n"] {
        checks::check_csv(text.as_bytes(), &[1]);
    }
}

fn random_value(rng: &mut Rng, depth: u32, space: &str) -> String {
    let string_pieces = [
        "a",
        " ",
        "é",
        "\\n",
        "\\\"",
        "\\\\",
        "\\u00e9",
        "\\ud83d\\ude00",
        "]",
        "}",
        "a long run of plain text",
    ];
    let values =
        |rng: &mut Rng| (0..rng.usize(..3)).map(|_| random_value(rng, depth + 1, space)).collect::<Vec<_>>();
    match rng.u8(..if depth < 3 { 8 } else { 6 }) {
        0..3 => format!("\"{}\"", random_text(rng, &string_pieces, 3)),
        3..6 => pick(
            rng,
            &["0", "-12.50", "1e3", "2E-2", "1772373909", "12345678901234567890123", "true", "false", "null"],
        )
        .into(),
        6 => format!("[{}{space}]", values(rng).join(",")),
        _ => format!(
            "{{{}}}",
            values(rng).iter().map(|value| format!("\"k\":{space}{value}")).collect::<Vec<_>>().join(",")
        ),
    }
}

fn random_records(rng: &mut Rng, space: &str) -> Vec<String> {
    let record = |rng: &mut Rng| {
        let key = if rng.u8(..8) == 0 { "\\u006b" } else { "k" };
        format!("{{\"a\":{space}{},\"{key}\":{}}}", random_value(rng, 1, space), random_value(rng, 1, space))
    };
    (0..rng.usize(1..10)).map(|_| record(rng)).collect()
}

#[test]
fn json_agrees_with_serde_json() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let is_array = rng.bool();
        let space = pick(&mut rng, if is_array { &["", "\n  "] } else { &["", " \t"] });
        let records = random_records(&mut rng, space);
        let read_sizes = random_read_sizes(&mut rng);
        let text = if is_array {
            format!("[{}]", records.join(",\n"))
        } else {
            records.join(pick(&mut rng, &["\n", "\r\n"])) + "\n"
        };
        assert!(checks::check_json(text.as_bytes(), &read_sizes) >= records.len(), "seed {seed}: {text}");
        for _ in 0..3 {
            checks::check_json(&damage(&mut rng, &text, b"\"\\,:{}[]\n0.e-\x01\xFF"), &read_sizes);
        }
    }
}

#[test]
fn detection_does_not_depend_on_the_read_size_of_a_pipe() {
    let pieces = [
        "k", "v", "1", ",", ";", "\t", "\n", "\n", "\r\n", "\"", "#", " ", "sep=", "{", "[", "]", "}",
        "\"k\":1",
    ];
    for seed in 0..3_000 {
        let mut rng = Rng::with_seed(seed);
        checks::check_detection(random_text(&mut rng, &pieces, 16).as_bytes(), &random_read_sizes(&mut rng));
    }
}

#[test]
fn closing_lines_dumps_and_fix_logs_do_not_depend_on_the_read_size() {
    let pieces = [
        "a",
        "1",
        ",",
        ",",
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        "\"",
        "\\",
        "\\N",
        "---",
        "(2 rows)",
        "x",
        "NaN",
        "{\"a\":",
        "}",
        "8=FIX.4.4|",
        "35=8|",
        "10=001|",
        "95=3|96=",
        "|",
        "\x01",
    ];
    for seed in 0..2_000 {
        let mut rng = Rng::with_seed(seed);
        let text = random_text(&mut rng, &pieces, 20);
        for read_size in random_read_sizes(&mut rng) {
            checks::check_rewriting(text.as_bytes(), read_size);
        }
    }
}

#[test]
fn an_array_in_a_document_is_the_one_that_serde_json_finds() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let [before, inside, after] = [(); 3].map(|()| random_value(&mut rng, 0, ""));
        let records = random_records(&mut rng, "").join(",");
        let text = format!(r#"{{"0":{before},"a":{{"a":{inside},"b":[{records}]}},"b":{after}}}"#);
        let document: serde_json::Value = serde_json::from_str(&text).unwrap();
        for read_size in random_read_sizes(&mut rng) {
            checks::check_array_in_document(document.to_string().as_bytes(), read_size);
            checks::check_array_in_document(&damage(&mut rng, &text, b"\"\\,:{}[]\n\xFF"), read_size);
        }
    }
}

#[test]
fn no_expression_panics_on_any_value() {
    let expressions = [
        "a + n",
        "a * a * a",
        "n / a",
        "round(n, a)",
        "round(a, 2)",
        "substr('héllo', a, a)",
        "-a",
        "abs(a) > n",
        "split_part(a, ',', a)",
        "a || n",
        "lpad(a, 3, a)",
        "case when a then 1 end",
        "a % n",
    ];
    let pieces = ["0", "1", "-", "9999999999999999999", ",", ".", "e", "(", ")", "€", " ", "\"", "\\", "DR"];
    let mut rng = Rng::with_seed(1);
    for _ in 0..3_000 {
        checks::check_expression(pick(&mut rng, &expressions), &random_text(&mut rng, &pieces, 5));
    }
}

#[test]
fn numbers_and_durations_agree_with_the_libraries() {
    let mut rng = Rng::with_seed(1);
    let mut equal = 0;
    for _ in 0..30_000 {
        let [one, other] = [(); 2].map(|()| random_text(&mut rng, &["0", "0", "1", "1", ".", "e", "-"], 6));
        equal += usize::from(checks::check_numbers(&one, &other) && one != other);
        checks::check_duration(&random_text(&mut rng, &["1", "25", ".5", "h", "m", "s", "ms", "ns", "-"], 5));
    }
    assert!(equal > 100, "only {equal} pairs were spellings of one number");
}

#[test]
fn a_text_has_the_digest_of_a_typed_value_only_if_they_are_equal() {
    // The text, and how many of the kinds hold it exactly.
    for (text, kinds) in [
        ("007", 5),
        ("-7.50", 3),
        ("1e2", 5),
        ("0.1000000000000000001", 0),
        ("0.30000000000000004", 1),
        ("16777217", 4),
        ("1e-400", 0),
        ("NaN", 2),
        ("true", 1),
        ("2026-03-01", 2),
        ("2026-03-01 01:00:00+01:00", 2),
        ("2026-03-01T14:05:09.120", 1),
        ("2026-03-01T14:05:09.1201", 0),
        ("9999-12-31 00:00:00", 2),
    ] {
        assert_eq!(checks::check_typed_value(text), kinds, "{text}");
    }
    let mut rng = Rng::with_seed(1);
    for _ in 0..5_000 {
        checks::check_typed_value(&random_text(
            &mut rng,
            &["0", "0", "1", "37", "99999999", ".", "e", "-"],
            7,
        ));
        let date = pick(&mut rng, &["0000-01-01", "0001-01-01", "1677-12-31", "2024-02-29", "9999-12-31"]);
        let time = pick(&mut rng, &["", "T00:00", " 23:59:59", "T23:59:60", "T12:00:00.5", "T12:00:00.0001"]);
        checks::check_typed_value(&format!("{date}{time}{}", pick(&mut rng, &["", "Z", "+01:00", "-05:30"])));
    }
}

#[test]
fn any_bytes_from_postgres_are_refused_or_give_json() {
    let mut rng = Rng::with_seed(1);
    let words = [0, 0, 0, 1, 1, 2, 4, 8, 9_999, 0x4000, 0xC000, 0x7FFF, 0xFFFF, 0x8000, 0x3132, 0x017B];
    let mut accepted = 0;
    for _ in 0..3_000 {
        let length = [2, 4, 8, rng.usize(..20)][rng.usize(..4)];
        let value =
            Vec::from_iter((0..length).flat_map(|_| u16::to_be_bytes(words[rng.usize(..words.len())])));
        accepted += checks::check_postgres_value(&value);
        // An array that has the value as its one element.
        let header = [1, 0, 25, 1, 1, value.len() as u32].map(u32::to_be_bytes).concat();
        accepted += checks::check_postgres_value(&[header, value].concat());
    }
    assert!(accepted > 20_000, "{accepted}");
}

#[test]
fn damaged_change_events_keep_their_lines_and_stay_json() {
    let types =
        ["VariableScaleDecimal", "Decimal", "Bits", "Json", "Date", "MicroTime", "MicroDuration", "IsoDate"];
    let values =
        [r#""+y4=""#, r#"{"scale":-3,"value":"MDk="}"#, "-9223372036854775808", r#""[1,\n2]""#, "[1e9]"];
    let mut rng = Rng::with_seed(1);
    for _ in 0..5_000 {
        let (name, value) = (pick(&mut rng, &types), pick(&mut rng, &values));
        let event = format!(
            r#"{{"schema":{{"type":"struct","fields":[{{"field":"after","type":"struct","fields":[{{"field":"v","name":"io.debezium.data.{name}","parameters":{{"scale":"2","length":"9"}}}}]}}]}},"payload":{{"op":"u","after":{{"v":{value}}}}}}}"#
        );
        let events = format!("{event}\nnull\n{{\"@tombstone\":true,\"@key\":{value}}}\n");
        assert_eq!(checks::check_change_events(events.as_bytes()), 3);
        checks::check_change_events(&damage(&mut rng, &events, b"\"{}[]\\\n-9e"));
    }
}

#[test]
fn postgres_text_equals_the_same_arrays_and_intervals_on_either_side() {
    let typed = serde_json::json!([["PT1S"], ["P1D"]]);
    let dumped = r#"{{00:00:01},{"1 day"}}"#;
    assert!(checks::check_postgres_text(dumped, &typed));
    assert!(!checks::check_postgres_text(&dumped.replace("day", "mon"), &typed));
    let mut rng = Rng::with_seed(1);
    for _ in 0..5_000 {
        let damaged = damage(&mut rng, dumped, b"{}\",\\ 9:.-");
        checks::check_postgres_text(&String::from_utf8_lossy(&damaged), &typed);
    }
}
