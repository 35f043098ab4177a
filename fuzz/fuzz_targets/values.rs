//! Times, durations and decimal numbers.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    abreast_fuzz::time(text);
    abreast_fuzz::span(text);
    if let Some((one, other)) = text.split_once(' ') {
        abreast_fuzz::numbers(one, other);
    }
});
