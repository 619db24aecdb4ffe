//! Checks that compile time and memory grow linearly on inputs that tend to cause quadratic behaviour.

mod shapes;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use shapes::{SHAPES, Shape};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The maximum cost ratio for a tenfold input.
const LIMIT: f64 = 13.0;

/// Compiles each stress input at a tenth of its size and at its full size, and compares the costs.
#[derive(Parser)]
struct Arguments {
    /// The shapes to measure [default: all]
    shapes: Vec<String>,
    /// The compiler to measure
    #[arg(long, default_value = "target/release/ecsel")]
    ecsel: PathBuf,
    /// The optimisation levels to measure
    #[arg(long, value_delimiter = ',', default_value = "0,1,2,3")]
    levels: Vec<u8>,
    /// Compare CPU time, which is fast but noisy, instead of instruction counts under callgrind
    #[arg(long)]
    by_time: bool,
    /// Only write the inputs to this directory
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,
}

/// Runs `command` and parses the numbers that follow `marker` in its stderr.
fn parse_measurements(command: &mut Command, marker: &str) -> Result<Vec<f64>> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let text = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {text}");
    let (_, rest) = text.lines().find_map(|line| line.split_once(marker)).context("the figure is missing")?;
    Ok(rest.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
}

/// Returns the cost (instructions or CPU seconds), the seconds and the peak memory in KiB of one compilation.
fn measure(arguments: &Arguments, level: u8, input: &Path) -> Result<[f64; 3]> {
    let under = |tool: &str, options: &[&str]| {
        let mut command = Command::new(tool);
        command.args(options).arg(&arguments.ecsel).args([&format!("-O{level}"), "-j1", "-filetype=null"]).arg(input);
        command
    };
    let used = parse_measurements(&mut under("/usr/bin/time", &["-f", "used: %U %S %M"]), "used:")?;
    let seconds = (used[0] + used[1]).max(0.01);
    let work = match arguments.by_time {
        true => seconds,
        false => parse_measurements(
            &mut under("valgrind", &["--tool=callgrind", "--callgrind-out-file=/dev/null"]),
            "Collected :",
        )?[0],
    };
    Ok([work, seconds, used[2]])
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let scratch = tempfile::tempdir()?;
    let directory = arguments.write.as_deref().unwrap_or(scratch.path());
    std::fs::create_dir_all(directory)?;
    let is_chosen =
        |shape: &&Shape| arguments.shapes.is_empty() || arguments.shapes.iter().any(|name| name == shape.name);
    let mut worst = 0f64;
    for shape in SHAPES.iter().filter(is_chosen) {
        let inputs =
            [shape.size / 10, shape.size].map(|size| (directory.join(format!("{}-{size}.ll", shape.name)), size));
        for (path, size) in &inputs {
            std::fs::write(path, (shape.generate)(*size))?;
        }
        for &level in arguments.levels.iter().filter(|_| arguments.write.is_none()) {
            let (small, large) = (measure(&arguments, level, &inputs[0].0)?, measure(&arguments, level, &inputs[1].0)?);
            let (work, memory) = (large[0] / small[0], large[2] / small[2]);
            let (name, size, seconds, mebibytes) = (shape.name, shape.size, large[1], large[2] / 1024.0);
            println!(
                "{name:14} {size:>9} -O{level}  work x{work:<5.1} memory x{memory:<5.1} {seconds:6.2} s {mebibytes:5.0} MiB"
            );
            worst = worst.max(work).max(memory);
        }
    }
    ensure!(worst <= LIMIT, "ten times the input cost {worst:.1} times as much");
    Ok(())
}
