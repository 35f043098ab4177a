//! Fuzzes expressions and the reading of amounts. The first line is the expression, and the rest is a value.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (expression, value) = text.split_once('\n').unwrap_or(("a + 0", text));
    abreast_fuzz::check_expression(expression, value);
});
