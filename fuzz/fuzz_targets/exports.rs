//! Fuzzes the reading of closing lines, dumps, FIX logs and arrays in documents. The first byte of the input
//! sets the read size.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [first_byte, bytes @ ..] = input {
        let read_size = usize::from(*first_byte) + 1;
        abreast_fuzz::check_rewriting(bytes, read_size);
        abreast_fuzz::check_array_in_document(bytes, read_size);
    }
});
