//! JSON in each framing. The first byte is the size of the reads.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [step, bytes @ ..] = input {
        abreast_fuzz::json(bytes, &[usize::from(*step) + 1]);
    }
});
