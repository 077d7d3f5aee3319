#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| symidx_fuzz::embed(bytes));
