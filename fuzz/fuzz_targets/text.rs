//! Any bytes as text, through to the output.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ecsel_checks::any_module(input));
