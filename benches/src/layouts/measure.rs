//! The measurements of one compilation.

use anyhow::{Context, Result, ensure};
use ecsel_benches::run;
use serde_json::Value;
use std::path::Path;
use std::process::Command;

pub const SECONDS: &str = "seconds";
pub const TABLE_BYTES: &str = "table bytes";
pub const ALLOCATIONS: &str = "allocations";
pub const HEAP_PEAK: &str = "peak heap bytes";
pub const L1_MISSES: &str = "L1 data misses";
pub const L2_MISSES: &str = "L2 data misses";
/// The subject of a measurement that covers the whole compilation.
pub const ALL: &str = "all";

/// The private caches of one core. The sizes are fixed, so that the counts are the same on every machine.
const CACHES: [&str; 3] = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64"];

/// The metric, the pass or table, and the value.
pub type Measurement = (&'static str, String, f64);

pub struct Experiment<'a> {
    pub ecsel: &'a Path,
    pub options: [String; 3],
    pub input: &'a Path,
    pub scratch: &'a Path,
}

impl Experiment<'_> {
    fn arguments<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.args(&self.options).args(["--filetype=null", "--"]).arg(self.input)
    }

    /// Returns the statistics of the fastest of `runs` runs.
    fn run_fastest(&self, runs: u32, option: Option<&str>) -> Result<(f64, Value)> {
        let once = |_| {
            let statistics: Value =
                serde_json::from_str(&run(self.arguments(Command::new(self.ecsel).arg("--stats=json").args(option)))?)?;
            Ok((statistics["seconds"].as_f64().context("the time is missing")?, statistics))
        };
        let all = (0..runs).map(once).collect::<Result<Vec<_>>>()?;
        all.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).context("there was no run")
    }

    /// The total time is measured in separate runs, since per-pass timing adds overhead.
    pub fn measure_times_and_tables(&self, runs: u32) -> Result<Vec<Measurement>> {
        let mut measurements = vec![(SECONDS, ALL.into(), self.run_fastest(runs, None)?.0)];
        let (_, statistics) = self.run_fastest(runs, Some("--time-passes"))?;
        for (measure, list, field) in [(SECONDS, "passes", "seconds"), (TABLE_BYTES, "tables", "bytes")] {
            let entries = statistics[list].as_array().into_iter().flatten().filter(|entry| entry["name"] != "inspect");
            measurements.extend(
                entries.filter_map(|entry| Some((measure, entry["name"].as_str()?.into(), entry[field].as_f64()?))),
            );
        }
        Ok(measurements)
    }

    /// Counted by glibc's `libmemusage`, which prints a summary at exit.
    pub fn measure_allocations(&self) -> Result<[Measurement; 2]> {
        let output = self.arguments(Command::new(self.ecsel).env("LD_PRELOAD", "libmemusage.so")).output()?;
        let summary = console::strip_ansi_codes(&String::from_utf8_lossy(&output.stderr)).into_owned();
        let after = |label: &str| -> Result<f64> {
            let (_, rest) = summary.split_once(label).with_context(|| format!("no `{label}` in:\n{summary}"))?;
            Ok(rest.split([' ', ',']).find(|word| !word.is_empty()).unwrap_or_default().parse()?)
        };
        let calls = after(" malloc|")? + after("realloc|")? + after(" calloc|")?;
        Ok([(ALLOCATIONS, ALL.into(), calls), (HEAP_PEAK, ALL.into(), after("heap peak:")?)])
    }

    pub fn measure_cache_misses(&self) -> Result<[Measurement; 3]> {
        let (file, mut valgrind) = (self.scratch.join("cachegrind.out"), Command::new("valgrind"));
        valgrind
            .args(["--tool=cachegrind", "--cache-sim=yes"])
            .args(CACHES)
            .arg(format!("--cachegrind-out-file={}", file.display()));
        run(self.arguments(valgrind.arg(self.ecsel)))?;
        let counts = String::from_utf8_lossy(&std::fs::read(file)?).into_owned();
        let words =
            |label| counts.lines().find_map(|line| line.strip_prefix(label)).unwrap_or_default().split_whitespace();
        let sum = |events: &[&str]| {
            let expected =
                Vec::from_iter(words("events:").zip(words("summary:")).filter(|(event, _)| events.contains(event)));
            ensure!(expected.len() == events.len(), "cachegrind did not count {events:?}");
            Ok(expected.iter().map(|(_, count)| count.parse::<f64>()).sum::<Result<f64, _>>()?)
        };
        Ok([
            ("instructions", ALL.into(), sum(&["Ir"])?),
            (L1_MISSES, ALL.into(), sum(&["D1mr", "D1mw"])?),
            (L2_MISSES, ALL.into(), sum(&["DLmr", "DLmw"])?),
        ])
    }
}
