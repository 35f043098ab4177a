//! Fuzzes the parsing of JSON in each framing. The first byte of the input sets the read size.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [first_byte, bytes @ ..] = input {
        let read_sizes = [usize::from(*first_byte) + 1];
        abreast_fuzz::check_json(bytes, &read_sizes);
    }
});
