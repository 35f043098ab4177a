//! Fuzzes the parsing of times, durations and typed values, and the comparison of decimal numbers.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    abreast_fuzz::check_time(text);
    abreast_fuzz::check_duration(text);
    abreast_fuzz::check_typed_value(text);
    if let Some((one, other)) = text.split_once(' ') {
        abreast_fuzz::check_numbers(one, other);
    }
});
