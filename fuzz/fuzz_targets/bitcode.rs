//! Any bytes as bitcode, through to the output.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ecsel_checks::any_module(&[b"BC\xc0\xde", input.get(4..).unwrap_or_default()].concat()));
