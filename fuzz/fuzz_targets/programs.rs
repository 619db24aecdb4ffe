//! Generated programs, in the interpreter after each pass, and compiled at each level.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ecsel_checks::passes(input);
    ecsel_checks::programs(input);
});
