//! Benchmarks of textual input, assembly output, a minimal module and batches.

use crate::Arguments;
use anyhow::Result;
use ecsel_benches::{Flow, Program, Target, command, list_files, name, run, time};
use std::fs;
use std::path::Path;
use std::process::Command;

const TEN_LINES: &str = r#"target triple = "x86_64-pc-linux-gnu"
define i32 @gcd(i32 %a, i32 %b) {
  %done = icmp eq i32 %b, 0
  br i1 %done, label %end, label %again
again:
  %rest = urem i32 %a, %b
  %result = call i32 @gcd(i32 %b, i32 %rest)
  ret i32 %result
end: ret i32 %a
}"#;
const LLC_OBJECT: &str = "-filetype=obj -relocation-model=pic";

pub fn time_all(arguments: &Arguments, programs: &[Program]) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    for &program in programs {
        text_and_assembly(arguments, program, scratch.path())?;
    }
    ten_lines(arguments, scratch.path())?;
    batch(arguments, programs, scratch.path())?;
    many_modules(arguments, scratch.path())
}

fn text_and_assembly(arguments: &Arguments, program: Program, scratch: &Path) -> Result<()> {
    let [text, object, assembly] = ["module.ll", "out.o", "out.s"].map(|file| scratch.join(file));
    for (flow, level) in [(Flow::Debug, "-O0"), (Flow::Opt, "-O2")] {
        let bitcode = program.build_bitcode(Target::X86_64, flow)?;
        run(&mut command("llvm-dis-22", "", &bitcode, &text))?;
        let flags = format!("{level} -j1");
        let ecsel = |input, output| time(3 * arguments.runs, &mut [command(&arguments.ecsel, &flags, input, output)]);
        let text_cost = ecsel(&text, &object)?.0 / ecsel(&bitcode, &object)?.0;
        let llc = command("llc-22", &format!("{level} -relocation-model=pic"), &bitcode, &assembly);
        let speedup = time(arguments.runs, &mut [llc])?.0 / ecsel(&bitcode, &assembly)?.0;
        let (flow, program) = (name(flow), name(program));
        println!(
            "{flow:6}{program:8}text costs {text_cost:.2}x bitcode; assembly comes {speedup:.1}x faster than llc's"
        );
    }
    Ok(())
}

fn ten_lines(arguments: &Arguments, scratch: &Path) -> Result<()> {
    let [input, output] = ["ten.ll", "out.o"].map(|file| scratch.join(file));
    fs::write(&input, TEN_LINES)?;
    let (ours, _) = time(50, &mut [command(&arguments.ecsel, "-O2", &input, &output)])?;
    let (reference, _) = time(50, &mut [command("llc-22", &format!("-O2 {LLC_OBJECT}"), &input, &output)])?;
    println!("ten lines: {ours:.1} ms, and llc {reference:.1} ms");
    Ok(())
}

fn batch_options(inputs: &Path) -> [std::ffi::OsString; 5] {
    ["-O2".into(), "-j2".into(), "--out-dir".into(), inputs.with_extension("out").into(), inputs.into()]
}

/// Compiles all translation units on two cores, and compares with two `llc` processes.
fn batch(arguments: &Arguments, programs: &[Program], scratch: &Path) -> Result<()> {
    let (directory, mut count) = (scratch.join("units"), 0);
    fs::create_dir(&directory)?;
    for program in programs {
        for unit in list_files(&program.build_bitcode(Target::X86_64, Flow::Opt)?.with_file_name("units"), "bc")? {
            fs::copy(unit, directory.join(format!("{count}.bc")))?;
            count += 1;
        }
    }
    let (mut ecsel, mut llc) = (Command::new(&arguments.ecsel), Command::new("sh"));
    ecsel.args(batch_options(&directory));
    llc.args(["-c", &format!("ls -S *.bc | xargs -P2 -n1 llc-22 -O2 {LLC_OBJECT}")]).current_dir(&directory);
    let ((ours, _), (reference, _)) = (time(arguments.runs, &mut [ecsel])?, time(arguments.runs, &mut [llc])?);
    println!("{count} units on two cores: {ours:.0} ms, and llc {reference:.0} ms: {:.1}x faster", reference / ours);
    Ok(())
}

/// The peak memory of batches that repeat Lua's translation units.
fn many_modules(arguments: &Arguments, scratch: &Path) -> Result<()> {
    let units = list_files(&Program::Lua.build_bitcode(Target::X86_64, Flow::Opt)?.with_file_name("units"), "bc")?;
    for count in [1_000, 10_000] {
        let [directory, peak] = [&count.to_string(), "peak"].map(|file| scratch.join(file));
        fs::create_dir(&directory)?;
        for (index, unit) in units.iter().cycle().take(count).enumerate() {
            fs::copy(unit, directory.join(format!("{index}.bc")))?;
        }
        let mut timed = Command::new("/usr/bin/time");
        timed.args(["-f%M", "-o"]).args([&peak, &arguments.ecsel]).args(batch_options(&directory));
        let (milliseconds, _) = time(1, &mut [timed])?;
        let mebibytes = fs::read_to_string(&peak)?.trim().parse::<f64>()? / 1024.0;
        println!("{count} modules on two cores: {milliseconds:.0} ms, {mebibytes:.1} MiB");
    }
    Ok(())
}
