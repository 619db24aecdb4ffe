//! Generated programs on each target, beside `llc`.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ecsel_checks::programs_on(ecsel_checks::TARGETS[input.len() % 3], &[input]);
});
