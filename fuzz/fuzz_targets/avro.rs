//! Fuzzes the reading of Avro files. Whatever it gives before any error must be JSON Lines.
#![no_main]

use std::io::{BufRead, BufReader};

use abreast_convert::avro::AvroLines;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let lines = BufReader::new(AvroLines::new(bytes, true, 1 << 16)).split(b'\n');
    for line in lines.take(1_000).map_while(Result::ok) {
        serde_json::from_slice::<serde::de::IgnoredAny>(&line).unwrap();
    }
});
