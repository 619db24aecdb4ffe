//! The thread pool. Under `make` or `cargo` it starts a worker for each token that their jobserver grants.

use rayon::{ThreadBuilder, ThreadPoolBuilder};
use std::num::NonZeroUsize;
use std::os::unix::thread::JoinHandleExt;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

/// Idle workers search each other's queues, which takes time quadratic in their number.
const MAX_THREADS_PER_CORE: usize = 4;

/// How the workers end after the work is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shutdown {
    /// They terminate with the process, which is about to exit.
    Detach,
    /// They are joined, since the process goes on to run a program. Their heaps keep the default settings.
    Join,
}

/// Returns `requested_count`, or else `RAYON_NUM_THREADS` or the number of cores, within the limit for this machine.
fn get_thread_count(requested_count: Option<NonZeroUsize>) -> usize {
    let get_core_count = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    match requested_count.or_else(|| std::env::var("RAYON_NUM_THREADS").ok()?.parse().ok()).map(NonZeroUsize::get) {
        Some(count @ ..=MAX_THREADS_PER_CORE) => count,
        Some(count) => count.min(MAX_THREADS_PER_CORE * get_core_count()),
        None => get_core_count(),
    }
}

/// Runs `work` on this thread, in a pool of `requested_count` threads, or else of as many as there are cores and
/// tokens.
///
/// If a thread cannot be created, the others do its work.
pub fn run_in_pool<T: Send>(
    requested_count: Option<NonZeroUsize>,
    shutdown: Shutdown,
    work: impl FnOnce() -> T + Send,
) -> T {
    let jobserver = requested_count.is_none().then(crate::jobserver::connect).flatten();
    let mut builder = ThreadPoolBuilder::new().num_threads(get_thread_count(requested_count)).use_current_thread();
    if shutdown == Shutdown::Detach {
        builder = builder.start_handler(|_| crate::heap::request_huge_pages());
    }
    let mut workers = Vec::new();
    let builder = builder.spawn_handler(|worker| {
        workers.push(worker);
        Ok(())
    });
    let pool = builder.build().expect("this thread is in no other pool, and the spawn handler cannot fail");

    let (handles, tokens) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let mut helper = None;
    if let Some(jobserver) = jobserver {
        let (worker_count, handles, tokens) = (workers.len(), handles.clone(), tokens.clone());
        let start_worker = move |token: std::io::Result<_>| {
            if let Ok(token) = token
                && let Some(handle) = workers.pop().and_then(spawn_worker)
            {
                handles.lock().expect("`handles` mutex poisoned").push(handle);
                tokens.lock().expect("`tokens` mutex poisoned").push(token);
            }
        };
        helper = jobserver.into_helper_thread(start_worker).ok();
        helper.iter().for_each(|helper| (0..worker_count).for_each(|_| helper.request_token()));
    } else {
        handles.lock().expect("`handles` mutex poisoned").extend(workers.into_iter().map_while(spawn_worker));
    }
    let result = pool.install(work);
    // This stops the helper, releases the tokens, and makes the workers exit.
    drop((helper, tokens, pool));
    if shutdown == Shutdown::Join {
        // A worker's panic has been reported by the panic hook.
        handles.lock().expect("`handles` mutex poisoned").drain(..).for_each(|handle| _ = handle.join());
    }
    result
}

/// Starts `worker` on a different core. Otherwise Linux may queue it behind its busy parent for over a millisecond.
fn spawn_worker(worker: ThreadBuilder) -> Option<JoinHandle<()>> {
    let handle = std::thread::Builder::new().spawn(|| worker.run()).ok()?;
    let size = size_of::<libc::cpu_set_t>();
    #[allow(unsafe_code)]
    // SAFETY: all zeros is a valid `cpu_set_t`, each call receives its size, and `handle` keeps the thread id valid.
    unsafe {
        let (mut allowed_cores, current_core) = (std::mem::zeroed(), libc::sched_getcpu());
        if libc::sched_getaffinity(0, size, &mut allowed_cores) == 0 && current_core >= 0 {
            let mut other_cores = allowed_cores;
            libc::CPU_CLR(current_core as usize, &mut other_cores);
            // The first call migrates the thread, unless there is no other core. The second restores its affinity.
            for cores in [other_cores, allowed_cores] {
                libc::pthread_setaffinity_np(handle.as_pthread_t(), size, &cores);
            }
        }
    }
    Some(handle)
}
