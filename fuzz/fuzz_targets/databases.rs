//! Fuzzes the readers of PostgreSQL's values and of Debezium's change events.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    abreast_fuzz::check_postgres_value(bytes);
    abreast_fuzz::check_change_events(bytes);
    for json in [serde_json::json!("PT1S"), serde_json::json!([["PT1S"], null])] {
        abreast_fuzz::check_postgres_text(&String::from_utf8_lossy(bytes), &json);
    }
});
