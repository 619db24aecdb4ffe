//! The register allocator against its checker.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ecsel_checks::allocation(input));
