//! Batch compilation.
//!
//! Each thread takes the largest remaining module, and keeps only that one in memory. The functions of a module are
//! jobs of the same pool, so threads that run out of modules steal functions from the last ones.

use crate::arguments::Arguments;
use crate::files::InputFiles;
use crate::inputs::BatchInputs;
use crate::{files, format_error, print_error, reports};
use ecsel::{Cancellation, Compiler, Finished, Report};
use ecsel_drivers::print_to_stderr;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use serde_json::json;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

/// The results of a set of modules.
#[derive(Default)]
pub struct BatchStatistics {
    pub compiled: usize,
    pub input_bytes: u64,
    pub output_bytes: u64,
    /// The name and the error message of each input that failed.
    pub failures: Vec<(String, String)>,
}

impl BatchStatistics {
    fn merge(&mut self, other: Self) {
        self.compiled += other.compiled;
        self.input_bytes += other.input_bytes;
        self.output_bytes += other.output_bytes;
        self.failures.extend(other.failures);
    }

    /// The report of `--stats=json`.
    pub fn to_json(&self, start: Instant, report: &Report) -> serde_json::Value {
        let failures = self.failures.iter().map(|(input, error)| json!({ "input": input, "error": error }));
        json!({
            "compiled": self.compiled,
            "failed": self.failures.len(),
            "input_bytes": self.input_bytes,
            "output_bytes": self.output_bytes,
            "seconds": start.elapsed().as_secs_f64(),
            "threads": rayon::current_num_threads(),
            "failures": Vec::from_iter(failures),
            "passes": Vec::from_iter(report.times().into_iter().map(|(name, time)| json!({ "name": name, "seconds": time.as_secs_f64() }))),
            "tables": Vec::from_iter(report.table_bytes.iter().map(|(name, bytes)| json!({ "name": name, "bytes": bytes }))),
        })
    }
}

/// Compiles every input into `output_directory`, and reports each failure as it occurs. Adds the files that it
/// discovers to `input_files`.
pub fn compile_batch(
    arguments: &Arguments,
    compiler: &Compiler,
    output_directory: &Path,
    start: Instant,
    report: &mut Report,
    input_files: &mut InputFiles,
) -> BatchStatistics {
    let mut inputs = BatchInputs::collect(&arguments.inputs, arguments.output_extension().unwrap_or("o"));
    inputs.paths.iter().for_each(|path| input_files.insert(path));
    inputs.assign_output_paths(output_directory, input_files);
    let BatchInputs { mut modules, errors, .. } = inputs;
    modules.sort_by_key(|module| std::cmp::Reverse(module.size));
    // The bar is hidden unless standard error is a terminal.
    let bar = ProgressBar::new(modules.iter().map(|module| module.size).sum());
    bar.set_style(
        ProgressStyle::with_template("{wide_bar} {percent:>3}%  {bytes_per_sec}  {eta} left")
            .expect("the progress bar template is valid"),
    );
    let report_failure = |name: String, message: String| {
        bar.suspend(|| print_error(&message));
        BatchStatistics { failures: vec![(name, message)], ..BatchStatistics::default() }
    };
    let mut statistics = BatchStatistics::default();
    for (path, error) in errors {
        statistics
            .merge(report_failure(path.display().to_string(), format!("cannot read {}: {error}", path.display())));
    }
    if modules.is_empty() && statistics.failures.is_empty() {
        statistics = report_failure(arguments.inputs[0].display().to_string(), "the inputs contain no LLVM IR".into());
    }

    let totals = Mutex::new((statistics, report));
    let sources = modules.iter().map(|module| (module, module.source()));
    compiler.compile_all(sources, &Cancellation::default(), |Finished { key: module, output, report, .. }| {
        let text = reports::format_dumps(arguments, &report);
        if !text.is_empty() {
            bar.suspend(|| print_to_stderr(format_args!("{}:\n{text}", module.name())));
        }
        if !report.warnings.is_empty() {
            bar.suspend(|| print_to_stderr(reports::format_warnings(&module.name(), &report)));
        }
        let written = output
            .map_err(|error| format_error(&module.name(), &error))
            .and_then(|contents| write_output(arguments, &module.output, &contents, input_files));
        let module_statistics = match written {
            Ok(output_bytes) => {
                BatchStatistics { compiled: 1, input_bytes: module.size, output_bytes, failures: Vec::new() }
            }
            Err(message) => report_failure(module.name(), message),
        };
        bar.inc(module.size);
        let (statistics, total_report) = &mut *totals.lock().expect("`totals` mutex poisoned");
        statistics.merge(module_statistics);
        total_report.merge(&report);
    });
    let (mut statistics, _) = totals.into_inner().expect("`totals` mutex poisoned");
    statistics.failures.sort();

    bar.finish_and_clear();
    if !bar.is_hidden() {
        let (seconds, BatchStatistics { compiled, input_bytes, .. }) = (start.elapsed().as_secs_f64(), &statistics);
        let (size, rate) = (HumanBytes(*input_bytes), HumanBytes((*input_bytes as f64 / seconds) as u64));
        let failures = if statistics.failures.is_empty() {
            String::new()
        } else {
            format!("; {} failed", statistics.failures.len())
        };
        let noun = if *compiled == 1 { "module" } else { "modules" };
        print_to_stderr(format_args!(
            "Compiled {compiled} {noun} ({size}) in {seconds:.2} s: {:.0} a second, {rate}/s{failures}\n",
            *compiled as f64 / seconds
        ));
    }
    statistics
}

/// Writes `contents` to `path`, except with `--filetype=null`, and returns its size.
fn write_output(arguments: &Arguments, path: &Path, contents: &[u8], input_files: &InputFiles) -> Result<u64, String> {
    if arguments.output_extension().is_some() {
        let created = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        created.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        files::write_file(path, contents, input_files)?;
    }
    Ok(contents.len() as u64)
}
