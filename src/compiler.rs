//! The reusable compiler, and its entry points.

use crate::job::Job;
use crate::passes::Extension;
use crate::pipeline_builder::PassPipeline;
use crate::{Error, Fault, Options, Report, Source};
use rayon::ThreadPool;
use rayon::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

/// Compiles any number of modules with one set of options, from any number of threads.
///
/// It keeps its workers and their tables between modules, so reuse it: a warm compiler compiles a small function in
/// microseconds. The output never depends on earlier modules or on the threads. Dropping it frees all its memory.
pub struct Compiler {
    pub(crate) options: Options,
    pool: Option<Arc<ThreadPool>>,
    extensions: Vec<Extension>,
    passes: OnceLock<Result<PassPipeline, Fault>>,
}

/// Cancels compilations from another thread. Its clones share one flag.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Modules in flight end with [`Fault::Cancelled`] after their current functions, and no more are started.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// The result for one module of a stream.
#[non_exhaustive]
pub struct Finished<K> {
    pub key: K,
    pub output: Result<Vec<u8>, Error>,
    pub report: Report,
    /// The number of finished modules in the stream, including this one.
    pub count: usize,
}

impl Default for Compiler {
    fn default() -> Self {
        Self::new(Options::default())
    }
}

impl Compiler {
    /// A compiler that uses the current `rayon` pool. `options` may be just an [`OptLevel`](crate::OptLevel).
    pub fn new(options: impl Into<Options>) -> Self {
        Self { options: options.into(), pool: None, extensions: Vec::new(), passes: OnceLock::new() }
    }

    /// Restricts the compiler to the threads of `pool`.
    #[must_use]
    pub fn with_pool(self, pool: Arc<ThreadPool>) -> Self {
        Self { pool: Some(pool), ..self }
    }

    /// Adds a user's pass or system. See [`passes`](crate::passes).
    #[must_use]
    pub fn with(mut self, extension: Extension) -> Self {
        self.extensions.push(extension);
        Self { passes: OnceLock::new(), ..self }
    }

    /// Compiles a module to the contents of a file.
    pub fn compile(&self, source: impl Into<Source>) -> Result<Vec<u8>, Error> {
        self.compile_with(source, &Cancellation::default(), &mut Report::default())
    }

    /// Compiles a module unless it is cancelled. `report` is filled as the options request, even on failure.
    pub fn compile_with(
        &self,
        source: impl Into<Source>,
        cancellation: &Cancellation,
        report: &mut Report,
    ) -> Result<Vec<u8>, Error> {
        self.run(source.into(), cancellation, report, &|_| Ok(()))
    }

    /// Compiles a stream of modules, and calls `finished` for each, in no particular order and on any thread.
    ///
    /// Each thread takes one module at a time, so memory is bounded by the modules in flight. At the end, idle threads
    /// share the functions of the last modules. A module that fails does not stop the others.
    pub fn compile_all<K, S: Into<Source>>(
        &self,
        sources: impl IntoIterator<Item = (K, S), IntoIter: Send>,
        cancellation: &Cancellation,
        finished: impl Fn(Finished<K>) + Sync,
    ) {
        let (sources, count) = (Mutex::new(sources.into_iter().fuse()), AtomicUsize::new(0));
        let next = || match cancellation.is_cancelled() {
            true => None,
            false => sources.lock().unwrap_or_else(PoisonError::into_inner).next(),
        };
        let work = |_| {
            while let Some((key, source)) = next() {
                let mut report = Report::default();
                let output = self.compile_with(source, cancellation, &mut report);
                finished(Finished { key, output, report, count: count.fetch_add(1, Relaxed) + 1 });
            }
        };
        self.in_pool(|| (0..rayon::current_num_threads()).into_par_iter().with_max_len(1).for_each(work));
    }

    fn in_pool<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    fn get_passes(&self) -> &Result<PassPipeline, Fault> {
        self.passes.get_or_init(|| PassPipeline::new(&self.options, &self.extensions))
    }

    /// Creates the first two workers. Further threads create their own, in parallel.
    fn preallocate_workers(&self) {
        if let Some(pipeline) = self.get_passes().as_ref().ok().and_then(PassPipeline::get_first_phase) {
            pipeline.preallocate_workers(rayon::current_num_threads().min(2));
        }
    }

    /// Compiles a module, after calling `adjust` on its job.
    pub(crate) fn run(
        &self,
        source: Source,
        cancellation: &Cancellation,
        report: &mut Report,
        adjust: &(dyn Fn(&mut Job) -> Result<(), Fault> + Sync),
    ) -> Result<Vec<u8>, Error> {
        let work = || {
            let start = Instant::now();
            // Reading the module is serial, so another thread can initialise a new compiler meanwhile.
            let module = match self.passes.get().is_none() && source.is_large() {
                true => rayon::join(|| source.read(), || self.preallocate_workers()).0,
                false => source.read(),
            };
            let passes = self.get_passes().as_ref().map_err(Fault::clone)?;
            let mut job = Job::new(module?, &self.options, cancellation)?;
            adjust(&mut job)?;
            job.record_time("read module", start);
            let mut job = Arc::new(job);
            let output = crate::phases::run_pipeline(passes, &mut job);
            *report = Report::of(job);
            output
        };
        let guarded =
            || catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Fault::bug("ecsel", &*panic).into()));
        self.in_pool(guarded)
    }
}
