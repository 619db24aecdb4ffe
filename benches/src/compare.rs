//! Compiles real programs with ecsel and with LLVM, runs both builds, and prints the figures side by side.

mod chart;
mod interfaces;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use ecsel_benches::{Flow, Program, Target, command, name, run, time};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Prints compile time, run time and code size for ecsel and for LLVM 22. Each time is the minimum of several runs.
#[derive(Parser)]
struct Arguments {
    /// The command to measure.
    #[arg(long)]
    ecsel: PathBuf,
    /// The programs; all by default.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Program>,
    #[arg(long, value_delimiter = ',', default_value = "debug,opt,raw")]
    flows: Vec<Flow>,
    /// The target. Programs for a target other than the host run under QEMU.
    #[arg(long, default_value = "x86_64")]
    target: Target,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Also draw compile time against run time, in this SVG file.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Measure the other interfaces instead: textual IR, assembly output, a minimal module and batches.
    #[arg(long, conflicts_with_all = ["chart", "flows", "target"])]
    interfaces: bool,
}

const SCALING_RUNS: u32 = 9;

/// The compile time and run time in milliseconds, and the code size in KiB.
type Measurements = [f64; 3];

/// Runs the commands that create `object`, then links and runs it. Returns the measurements and the program's stdout.
fn measure(
    &Arguments { runs, target, .. }: &Arguments,
    compile: &mut [Command],
    object: &Path,
) -> Result<(Measurements, String)> {
    let (compile_time, _) = time(runs, compile)?;
    let program = object.with_extension("");
    run(&mut command(
        "clang++-22",
        &format!("-target {} -fuse-ld=lld -lm -lpthread", target.triple()),
        object,
        &program,
    ))?;
    let (run_time, output) = time(runs, &mut [target.create_run_command(&program)])?;
    let mut size = 0.0;
    for line in
        run(Command::new("llvm-size-22").arg("-A").arg(object))?.lines().filter(|line| line.starts_with(".text"))
    {
        size += line.split_whitespace().nth_back(1).context("a section without a size")?.parse::<f64>()? / 1024.0;
    }
    Ok(([compile_time, run_time, size], output))
}

/// Returns the measurements of ecsel and of LLVM, and the speed-up of two threads over one.
fn compare(arguments: &Arguments, program: Program, flow: Flow) -> Result<([Measurements; 2], f64)> {
    let module = program.build_bitcode(arguments.target, flow)?;
    let [ours, reference, optimised] = ["ecsel.o", "llvm.o", "optimised.bc"].map(|file| module.with_file_name(file));
    let llc =
        |level, input| command("llc-22", &format!("{level} -filetype=obj -relocation-model=pic"), input, &reference);
    let (level, mut llvm) = match flow {
        Flow::Debug => ("-O0", vec![llc("-O0", &module)]),
        Flow::Opt => ("-O2", vec![llc("-O2", &module)]),
        Flow::Raw => ("-O3", vec![command("opt-22", "-O2", &module, &optimised), llc("-O2", &optimised)]),
    };
    let ecsel = |threads| [command(&arguments.ecsel, &format!("{level} -j{threads}"), &module, &ours)];
    let scaling = time(SCALING_RUNS, &mut ecsel(1))?.0 / time(SCALING_RUNS, &mut ecsel(2))?.0;
    let (ours, output) = measure(arguments, &mut ecsel(1), &ours)?;
    let (reference, expected) = measure(arguments, &mut llvm, &reference)?;
    ensure!(output == expected, "our build of {} prints\n{output}and LLVM's prints\n{expected}", name(program));
    Ok(([ours, reference], scaling))
}

/// Returns the compile-time speed-up, and the run time and code size relative to LLVM's.
fn compute_ratios([ours, reference]: [Measurements; 2]) -> Measurements {
    [reference[0] / ours[0], ours[1] / reference[1], ours[2] / reference[2]]
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let programs = if arguments.only.is_empty() { Program::value_variants() } else { &arguments.only };
    let programs = &Vec::from_iter(programs.iter().copied().filter(|program| program.exists_for(arguments.target)));
    if arguments.interfaces {
        return interfaces::time_all(&arguments, programs);
    }
    println!("{:14}{:>27}{:>27}{:>27}", "", "compile, one core (ms)", "run (ms)", "code (KiB)");
    let headings = ["faster", "ratio", "ratio"].map(|ratio| format!("{:>10}{:>9}{ratio:>8}", "ecsel", "LLVM"));
    println!("{:14}{}", "", headings.concat());
    let mut points = Vec::new();
    for &flow in &arguments.flows {
        let (mut means, mut mean_scaling) = ([1.0; 3], 1.0);
        for &program in programs {
            let (measurements @ [ours, reference], scaling) = compare(&arguments, program, flow)?;
            mean_scaling *= scaling.powf(1.0 / programs.len() as f64);
            points.push((flow, (ours[0] / reference[0], ours[1] / reference[1])));
            print!("{:6}{:8}", name(flow), name(program));
            for (column, ratio) in compute_ratios(measurements).into_iter().enumerate() {
                print!("{:10.0}{:9.0}{ratio:8.2}", ours[column], reference[column]);
                means[column] *= ratio.powf(1.0 / programs.len() as f64);
            }
            println!();
        }
        println!("{:6}{:8}{}", name(flow), "geomean", means.map(|mean| format!("{mean:27.2}")).concat());
        // Amdahl's law, with all parallel overhead counted as the serial fraction.
        let serial = (2.0 / mean_scaling - 1.0f64).max(0.0);
        let [on_16, on_64] = [16.0, 64.0].map(|cores| 1.0 / (serial + (1.0 - serial) / cores));
        let percent = 100.0 * serial;
        println!(
            "{:6}two cores {mean_scaling:.2}x, so {percent:.0}% serial; predicted {on_16:.1}x on 16 and {on_64:.1}x on 64",
            name(flow)
        );
    }
    arguments.chart.map_or(Ok(()), |path| chart::draw(&path, &points))
}
