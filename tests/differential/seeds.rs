//! The seeds of the randomised tests. `ECSEL_SEEDS=START:END` replaces the default range of every test.

use crate::support::directory::{TestResult, ensure};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub fn get_seeds(default_seeds: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("ECSEL_SEEDS") else { return default_seeds };
    let range = text.split_once(':').and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.unwrap_or_else(|| panic!("ECSEL_SEEDS is `{text}`, expected START:END"))
}

/// Calls `check` with every seed, and fails with the seeds for which it panicked.
pub fn check_seeds(default_seeds: Range<u64>, mut check: impl FnMut(u64)) -> TestResult {
    let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| check(seed))).is_err();
    let failed_seeds = Vec::from_iter(get_seeds(default_seeds).filter(fails));
    ensure(failed_seeds.is_empty(), format_args!("failed seeds: {failed_seeds:?}"))
}
