//! The dumps, timings and warnings of a compilation.

use super::InsertionPoint;
use crate::Span;
use crate::job::Job;
use ecsel_ir::Global;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// The text of one function before or after one pass.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dump {
    /// Its name, which is bytes in no particular encoding.
    pub function: Vec<u8>,
    pub pass: &'static str,
    pub insertion_point: InsertionPoint,
    /// Whether the text is a graph for Graphviz.
    pub is_dot_graph: bool,
    pub text: String,
}

/// What [`Inspection`](crate::Inspection) asked for, and the warnings.
#[derive(Default)]
pub struct Report {
    /// One for each remaining call of a function with the attribute `warning`, in module order.
    pub warnings: Vec<String>,
    /// By function in module order, and then in the order of the passes.
    pub dumps: Vec<Dump>,
    /// Each step on the module and each pass over each wave, in the order in which they started.
    pub spans: Vec<Span>,
    /// The size of each table after code generation, in bytes, summed over the functions.
    pub table_bytes: Vec<(&'static str, usize)>,
    /// The module is freed with the report, so a command that is about to exit can skip freeing it.
    _job: Option<Arc<Job>>,
}

/// Adds `amount` to the entry for `name`. Names keep the order of their first occurrence.
fn add_to_total<T: std::ops::AddAssign>(sums: &mut Vec<(&'static str, T)>, name: &'static str, amount: T) {
    match sums.iter_mut().find(|(known, _)| *known == name) {
        Some((_, sum)) => *sum += amount,
        None => sums.push((name, amount)),
    }
}

impl Report {
    pub(crate) fn of(job: Arc<Job>) -> Self {
        let Collected { mut dumps, mut spans, table_bytes } = std::mem::take(&mut *job.collector.lock());
        dumps.sort_by_key(|&(function, _)| function);
        spans.sort_by_key(|span| span.start);
        let format_warning =
            |(function, message)| format!("in @{}: {message}", String::from_utf8_lossy(job.module.name(function)));
        let warnings = job.take_warnings().into_iter().map(format_warning).collect();
        Self { warnings, dumps: dumps.into_iter().map(|(_, dump)| dump).collect(), spans, table_bytes, _job: Some(job) }
    }

    /// The time of each step, summed over the waves.
    pub fn times(&self) -> Vec<(&'static str, Duration)> {
        let mut times = Vec::new();
        self.spans.iter().for_each(|span| add_to_total(&mut times, span.name, span.duration));
        times
    }

    /// Adds the timings and sizes of another module's report.
    pub fn merge(&mut self, other: &Self) {
        self.spans.extend(&other.spans);
        other.table_bytes.iter().for_each(|&(table, bytes)| add_to_total(&mut self.table_bytes, table, bytes));
    }

    /// The spans as JSON in Chrome's trace format, which Perfetto opens.
    pub fn chrome_trace(&self) -> String {
        let origin = self.spans.iter().map(|span| span.start).min();
        let event = |span: &Span| {
            let microseconds = |time: Duration| time.as_nanos() as f64 / 1e3;
            let (start, thread) = (span.start - origin.unwrap_or(span.start), span.thread.map_or(0, |index| index + 1));
            serde_json::json!({
                "name": span.name, "ph": "X", "pid": 1, "tid": thread,
                "ts": microseconds(start), "dur": microseconds(span.duration),
            })
        };
        serde_json::json!({ "traceEvents": Vec::from_iter(self.spans.iter().map(event)) }).to_string()
    }
}

#[derive(Default)]
struct Collected {
    dumps: Vec<(Global, Dump)>,
    spans: Vec<Span>,
    table_bytes: Vec<(&'static str, usize)>,
}

/// A report that the workers are still filling.
#[derive(Default)]
pub(crate) struct ReportCollector(Mutex<Collected>);

impl ReportCollector {
    fn lock(&self) -> MutexGuard<'_, Collected> {
        self.0.lock().expect("the report's mutex is not poisoned")
    }

    pub fn add_dump(&self, function: Global, dump: Dump) {
        self.lock().dumps.push((function, dump));
    }

    pub fn add_spans(&self, spans: Vec<Span>) {
        self.lock().spans.extend(spans);
    }

    pub fn add_sizes(&self, sizes: &[(&'static str, usize)]) {
        let mut collected = self.lock();
        sizes.iter().for_each(|&(table, bytes)| add_to_total(&mut collected.table_bytes, table, bytes));
    }
}
