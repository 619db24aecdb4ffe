//! Output of warnings, dumps, pass timings and traces.

use crate::arguments::Arguments;
use crate::files::{self, InputFiles};
use ecsel::passes::InsertionPoint;
use ecsel::{Dump, Report};
use ecsel_drivers::print_to_stderr;
use std::collections::HashMap;
use std::fmt::Write as _;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

/// The maximum number of bytes of a function name in a file name.
const MAX_FILE_STEM_LENGTH: usize = 100;

fn select_dumps<'a>(
    arguments: &'a Arguments,
    report: &'a Report,
    is_dot_graph: bool,
) -> impl Iterator<Item = &'a Dump> {
    let is_named = |dump: &Dump| arguments.only_function.as_ref().is_none_or(|name| name.as_bytes() == dump.function);
    report.dumps.iter().filter(move |dump| dump.is_dot_graph == is_dot_graph && is_named(dump))
}

/// Concatenates the textual dumps. If they come from several pipeline positions, each gets a title with its position.
pub fn format_dumps(arguments: &Arguments, report: &Report) -> String {
    let get_position = |dump: &Dump| (dump.insertion_point, dump.pass);
    let first = select_dumps(arguments, report, false).next().map(get_position);
    let has_titles = select_dumps(arguments, report, false).any(|dump| Some(get_position(dump)) != first);
    let format_dump = |dump: &Dump| match dump.insertion_point {
        _ if !has_titles => dump.text.clone(),
        InsertionPoint::Before => format!("; before {}\n{}\n", dump.pass, dump.text.trim_start()),
        InsertionPoint::After => format!("; after {}\n{}\n", dump.pass, dump.text.trim_start()),
    };
    select_dumps(arguments, report, false).map(format_dump).collect()
}

/// Formats the warnings about the module `input_name`, one per line.
pub fn format_warnings(input_name: &str, report: &Report) -> String {
    report.warnings.iter().map(|warning| format!("ecsel: warning: {input_name}: {warning}\n")).collect()
}

/// Prints the warnings and the textual dumps, and writes the graphs as `FUNCTION.NUMBER.PASS.dot`.
pub fn write_dumps(arguments: &Arguments, report: &Report) -> Result<(), String> {
    print_to_stderr(format_warnings(&arguments.input_name(), report) + &format_dumps(arguments, report));
    let (directory, mut counts) = (&arguments.draw_dir, HashMap::<String, usize>::new());
    for dump in select_dumps(arguments, report, true) {
        std::fs::create_dir_all(directory)
            .map_err(|error| format!("cannot create {}: {error}", directory.display()))?;
        let sanitize_byte = |&byte: &u8| if byte.is_ascii_alphanumeric() { char::from(byte) } else { '_' };
        let stem: String = dump.function.iter().take(MAX_FILE_STEM_LENGTH).map(sanitize_byte).collect();
        // The number orders a function's graphs, and distinguishes functions with the same `stem`.
        let count = counts.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
        files::write_file(
            &directory.join(format!("{}.{count:02}.{}.dot", if stem.is_empty() { "_" } else { &stem }, dump.pass)),
            dump.text.as_bytes(),
            &arguments.input_files,
        )?;
    }
    Ok(())
}

/// Prints the pass timings and the table sizes, and writes the trace.
pub fn write_timings(arguments: &Arguments, report: &Report, input_files: &InputFiles) -> Result<(), String> {
    if arguments.time_passes && !report.spans.is_empty() {
        let (times, mut text) = (report.times(), String::new());
        let total: Duration = times.iter().map(|&(_, time)| time).sum();
        for (pass, time) in times.into_iter().chain([("total", total)]) {
            let (milliseconds, share) = (time.as_secs_f64() * 1e3, 100.0 * time.div_duration_f64(total));
            let _ = writeln!(text, "{milliseconds:9.3} ms {share:5.1}%  {pass}");
        }
        for (table, bytes) in &report.table_bytes {
            let _ = writeln!(text, "{bytes:13} bytes  {table}");
        }
        print_to_stderr(text);
    }
    arguments
        .trace
        .as_ref()
        .map_or(Ok(()), |path| files::write_file(path, report.chrome_trace().as_bytes(), input_files))
}
