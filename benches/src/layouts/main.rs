//! Benchmarks data layouts: every storage, wave size and thread count, on any IR.

mod chart;
mod measure;

use anyhow::{Context, Result};
use clap::Parser;
use ecsel_benches::run;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Builds ecsel with each storage, compiles the files with each wave size and number of threads, and
/// writes layouts.csv and layouts.svg.
#[derive(Parser)]
struct Arguments {
    /// Modules, as bitcode or text. The chart shows their sum
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The output directory
    #[arg(long, value_name = "DIR", default_value = ".")]
    out_dir: PathBuf,
    /// The optimisation level
    #[arg(short = 'O', default_value_t = 2)]
    level: u8,
    /// `columns`, or the name of a storage's cargo feature
    #[arg(long, value_delimiter = ',', default_value = "columns,rows,archetypes")]
    storages: Vec<String>,
    /// A directory with an ecsel executable for each storage, named after it, to use instead of building them
    #[arg(long, value_name = "DIR")]
    prebuilt: Option<PathBuf>,
    /// Values for --wave-size
    #[arg(long, value_delimiter = ',', default_value = "function,2048,16384,module")]
    waves: Vec<String>,
    /// [default: one, and one for each core]
    #[arg(long, value_delimiter = ',')]
    threads: Vec<usize>,
    /// Each time is the minimum of this many runs
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Skip cachegrind, which takes most of the time
    #[arg(long)]
    no_cache_misses: bool,
}

/// One row of the CSV file.
struct Row {
    input: String,
    storage: String,
    wave: String,
    threads: usize,
    measure: &'static str,
    /// The pass or the table; `all` for the whole run.
    of: String,
    value: f64,
}

/// Builds the command with `storage`, and returns the path of a copy that later builds do not overwrite.
fn build(storage: &str, directory: &Path) -> Result<PathBuf> {
    eprintln!("Building ecsel with {storage}");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args([
        "build",
        "--release",
        "--package=ecsel",
        "--bin=ecsel",
        "--message-format=json",
    ]);
    let messages = run(cargo.args((storage != "columns").then(|| format!("--features={storage}"))))?;
    let executable =
        |line| Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.to_owned());
    let copy = directory.join(storage);
    std::fs::copy(messages.lines().find_map(executable).context("cargo built no executable")?, &copy)?;
    Ok(copy)
}

fn write_csv(path: &Path, rows: &[Row]) -> Result<()> {
    let mut file = csv::Writer::from_path(path)?;
    file.write_record(["input", "storage", "wave", "threads", "measure", "of", "value"])?;
    for Row { input, storage, wave, threads, measure, of, value } in rows {
        file.write_record([input, storage, wave, &threads.to_string(), *measure, of, &value.to_string()])?;
    }
    Ok(file.flush()?)
}

fn main() -> Result<()> {
    let mut arguments = Arguments::parse();
    if arguments.threads.is_empty() {
        arguments.threads = vec![1, std::thread::available_parallelism()?.get()];
        arguments.threads.dedup();
    }
    std::fs::create_dir_all(&arguments.out_dir)?;
    let (scratch, mut rows) = (tempfile::tempdir()?, Vec::new());
    let command = |storage: &String| match &arguments.prebuilt {
        Some(directory) => Ok(directory.join(storage)),
        None => build(storage, scratch.path()),
    };
    let commands = arguments.storages.iter().map(command).collect::<Result<Vec<_>>>()?;
    for input in &arguments.inputs {
        for (storage, ecsel) in arguments.storages.iter().zip(&commands) {
            for (wave, &threads) in
                arguments.waves.iter().flat_map(|wave| arguments.threads.iter().map(move |threads| (wave, threads)))
            {
                eprintln!("{}: {storage}, waves of {wave}, -j{threads}", input.display());
                let options = [format!("-O{}", arguments.level), format!("-j{threads}"), format!("--wave-size={wave}")];
                let experiment = measure::Experiment { ecsel, options, input, scratch: scratch.path() };
                let mut measurements = experiment.measure_times_and_tables(arguments.runs)?;
                measurements.extend(experiment.measure_allocations()?);
                // Valgrind serialises threads and simulates a single cache.
                if threads == 1 && !arguments.no_cache_misses {
                    measurements.extend(experiment.measure_cache_misses()?);
                }
                rows.extend(measurements.into_iter().map(|(measure, of, value)| Row {
                    input: input.display().to_string(),
                    storage: storage.clone(),
                    wave: wave.clone(),
                    threads,
                    measure,
                    of,
                    value,
                }));
            }
        }
    }
    write_csv(&arguments.out_dir.join("layouts.csv"), &rows)?;
    chart::draw(&arguments.out_dir.join("layouts.svg"), &arguments, &rows)
}
