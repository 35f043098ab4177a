//! CSV rows, cuts and detection. The first byte is the size of the reads.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [step, bytes @ ..] = input {
        let steps = [usize::from(*step) + 1];
        abreast_fuzz::csv(bytes, &steps);
        abreast_fuzz::detection(bytes, &steps);
    }
});
