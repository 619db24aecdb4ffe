//! Printing and reading, and text against bitcode.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    ecsel_checks::round_trip(input);
    // This starts a process, so it is only for a few inputs.
    if input.len().is_multiple_of(61) {
        ecsel_checks::text_and_bitcode(&input[input.len().saturating_sub(400)..]);
    }
});
