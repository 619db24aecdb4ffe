//! Any text as module-level and as inline assembly.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ecsel_checks::assembly(input));
