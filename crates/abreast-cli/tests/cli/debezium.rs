//! `--envelope debezium`, on events in the shapes that Debezium's documentation gives.

use serde_json::{Value, json};

use crate::shell::Shell;

/// An event about a row, which is in `before` for a deletion.
pub fn event(operation: &str, row: Value, second: u64) -> Value {
    let (before, after) = if operation == "d" { (row, Value::Null) } else { (Value::Null, row) };
    json!({"before": before, "after": after, "op": operation, "source": {"table": "t", "ts_ms": 1_772_366_400_000 + 1_000 * second}})
}

fn lines(values: impl IntoIterator<Item = Value>) -> String {
    values.into_iter().map(|value| format!("{value}\n")).collect()
}

/// Row 1 ends as `b`, and row 2 is deleted. A tombstone and a heartbeat are among the events.
fn history() -> [Value; 6] {
    [
        event("r", json!({"id": 1, "v": "a"}), 0),
        event("c", json!({"id": 2, "v": "x"}), 1),
        event("u", json!({"id": 1, "v": "b"}), 2),
        event("d", json!({"id": 2, "v": null}), 3),
        Value::Null,
        json!({"ts_ms": 1_772_366_404_000_u64}),
    ]
}

const LAST: &str = "--left-envelope debezium --key id --last";

#[test]
fn events_end_as_their_table_however_they_are_wrapped() {
    let wrappers: [fn(Value) -> Value; 3] = [
        |event| event,
        |event| json!({"schema": null, "payload": event}),
        |event| json!({"topic": "t", "offset": 1, "payload": (!event.is_null()).then(|| event.to_string())}),
    ];
    for wrap in wrappers {
        let shell = Shell::with(&[("table.csv", "id,v\n1,b\n"), ("stale.csv", "id,v\n1,b\n2,x\n")]);
        // A topic that has been compacted may start with a tombstone.
        shell.write("events.jsonl", lines([Value::Null].into_iter().chain(history()).map(wrap)));
        let verdict = &shell.diff(&format!("events.jsonl table.csv {LAST} --json")).exits(0).rows()[0];
        let counts = ["read", "superseded", "deleted", "filtered"].map(|name| &verdict[name]["left"]);
        assert_eq!(counts, [7, 2, 1, 3]);
        shell.diff(&format!("events.jsonl stale.csv {LAST}")).exits(1).says(&["at key '2' (only-right)"]);
    }
}

#[test]
fn a_schema_says_how_values_are_encoded() {
    let columns = [
        ("bytes", "org.apache.kafka.connect.data.Decimal", json!("+y4="), "-12.34"),
        ("struct", "io.debezium.data.VariableScaleDecimal", json!({"scale": 3, "value": "MDk="}), "12.345"),
        ("int32", "io.debezium.time.Date", json!(20_513), "2026-03-01"),
        ("int32", "org.apache.kafka.connect.data.Date", json!(-1), "1969-12-31"),
        ("int64", "io.debezium.time.Timestamp", json!(1_772_366_400_500_u64), "2026-03-01T12:00:00.500"),
        (
            "int64",
            "io.debezium.time.MicroTimestamp",
            json!(1_529_507_596_945_104_u64),
            "2018-06-20T15:13:16.945104",
        ),
        ("int64", "io.debezium.time.MicroTimestamp", json!(9_223_372_036_825_200_000_u64), "infinity"),
        ("string", "io.debezium.time.ZonedTimestamp", json!("2026-03-01T12:00:00Z"), "2026-03-01T12:00:00Z"),
        ("int64", "io.debezium.time.MicroTime", json!(3_661_000_000_u64), "01:01:01"),
        ("bytes", "", json!("AP8="), "00ff"),
    ];
    for (schema_type, name, value, expected) in columns {
        let column = json!({"field": "v", "type": schema_type, "name": name, "parameters": {"scale": "2"}});
        let image = |field| json!({"field": field, "type": "struct", "fields": [column]});
        let schema = json!({"type": "struct", "fields": [image("before"), image("after")]});
        let events = ["c", "d"]
            .map(|operation| json!({"schema": schema, "payload": event(operation, json!({"v": value}), 0)}));
        let shell = Shell::with(&[("events.jsonl", &lines(events)), ("none.csv", "v\n")]);
        let rows = shell.diff("events.jsonl none.csv --left-envelope debezium --all --json").exits(1).rows();
        for row in &rows[..2] {
            assert_eq!(row["left"]["record"]["v"].to_string().trim_matches('"'), expected, "{name}");
        }
    }
}

#[test]
fn the_operation_and_the_source_can_be_named_and_a_column_of_the_same_name_comes_first() {
    let shell = Shell::with(&[("events.jsonl", &lines(history())), ("created.csv", "id,v\n2,x\n")]);
    shell.diff("events.jsonl created.csv --left-envelope debezium --left-where op=c").exits(0);
    shell
        .diff(
            "events.jsonl created.csv --left-envelope debezium --left-filter 'source.ts_ms = 1772366401000'",
        )
        .exits(0);
    shell.write(
        "own.jsonl",
        lines([event("c", json!({"op": "add"}), 0), event("u", json!({"op": "cut"}), 1)]),
    );
    shell.write("own.csv", "op\ncut\n");
    for flag in ["op=cut", "@op=u"] {
        shell.diff(&format!("own.jsonl own.csv --left-envelope debezium --left-where {flag}")).exits(0);
    }
}

#[test]
fn a_deletion_withdraws_a_revised_record_from_a_join() {
    let shell = Shell::with(&[("events.jsonl", &lines(history()))]);
    shell.write("bank.csv", "id,t\n1,2026-03-01T12:00:05Z\n2,2026-03-01T12:00:05Z\n");
    let joined = shell.run(
        "abreast join events.jsonl bank.csv --left-envelope debezium --key id --left-id id --revise 1m \
         --left-time source.ts_ms --right-time t --within 10s --cardinality one-to-one",
    );
    let rows = joined.exits(0).rows();
    let of_kind = |kind: &str| Vec::from_iter(rows.iter().filter(|row| row["kind"] == kind));
    assert_eq!(Vec::from_iter(of_kind("matched").iter().map(|row| &row["left"]["v"])), ["b"]);
    assert_eq!([of_kind("superseded").len(), of_kind("orphaned").len()], [3, 1]);
}

#[test]
fn without_the_flag_a_deletion_stops_the_run_and_a_profile_suggests_it() {
    let shell = Shell::with(&[("all.jsonl", &lines(history().into_iter().take(4)))]);
    shell.write("lost.jsonl", lines(history().into_iter().take(3)));
    shell.diff("all.jsonl lost.jsonl --key after.id --last").fails_with(&["line 4", "--envelope debezium"]);
    let join = "abreast join all.jsonl lost.jsonl --key after.id --time source.ts_ms --within 1s --cardinality one-to-one";
    shell
        .run(&format!("{join} --id after.id --revise 1m --deleted op=d"))
        .fails_with(&["--envelope debezium"]);
    shell.run("abreast profile all.jsonl lost.jsonl").exits(0).says(&["lost.jsonl --envelope debezium"]);
    shell.diff("all.jsonl lost.jsonl --envelope debezium --key id --last").exits(1).says(&["at key '2'"]);
}

#[test]
fn an_event_that_cannot_be_read_as_a_row_is_never_passed_over() {
    for (event, cause) in [
        (json!({"op": "t", "source": {}}), "truncates the table"),
        (json!({"op": "d", "before": null, "after": null}), "does not say which"),
        (json!({"id": 1, "v": "b"}), "no member 'op'"),
        (event("d", json!({"id": null, "v": "b"}), 0), "REPLICA IDENTITY FULL"),
    ] {
        let shell = Shell::with(&[("events.jsonl", &lines([event])), ("table.csv", "id,v\n")]);
        shell.diff(&format!("events.jsonl table.csv {LAST}")).fails_with(&["line 1", cause]);
    }
    let unchanged = event("u", json!({"id": 1, "v": "__debezium_unavailable_value"}), 0);
    let shell = Shell::with(&[("events.jsonl", &lines([unchanged])), ("table.csv", "id,v\n1,long\n")]);
    shell.diff(&format!("events.jsonl table.csv {LAST}")).exits(1).says(&["REPLICA IDENTITY FULL"]);
    shell.diff(&format!("table.csv table.csv {LAST}")).fails_with(&["pass --right-envelope"]);
}
