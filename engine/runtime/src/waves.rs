//! The queues from which workers take waves of functions.

use bevy_ecs::component::Component;
use ecsel_ir::Global;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// The function that an entity currently represents.
#[derive(Clone, Component, Copy, Debug, Default)]
pub struct Task {
    pub function: Global,
    /// Its index among the module's bodies.
    pub number: usize,
    /// Its approximate number of instructions.
    pub size: usize,
}

/// A source of waves that workers share.
pub trait Queue: Sync {
    /// Replaces the finished `wave`, which is empty at first, with the next. An empty result stops the worker.
    fn next_wave(&self, wave: &mut Vec<Task>);

    /// Called when a worker has panicked or was cancelled, and so will not finish its wave.
    fn abandon(&self) {}
}

/// How functions are batched. This affects the compile time, and never the output.
#[derive(Clone, Copy, Debug)]
pub struct WaveOptions {
    /// The number of instructions in a full wave. Below [`Self::SHARED`], each thread takes its own waves through all
    /// passes. Otherwise there is one wave at a time, and the threads share each pass.
    pub size: usize,
    /// Shuffles the order of the functions with this seed, for tests.
    pub shuffle: Option<u64>,
}

impl Default for WaveOptions {
    fn default() -> Self {
        Self { size: 2048, shuffle: None }
    }
}

impl WaveOptions {
    /// The minimum size of a wave that the threads share.
    pub const SHARED: usize = 1 << 16;
    /// The size at which each pass runs over the whole module before the next starts.
    pub const MODULE: usize = usize::MAX;
    /// The tables of even a tiny function occupy cache lines. A higher weight means fewer functions in a wave, and so
    /// more dispatches of each system.
    const MIN_FUNCTION_WEIGHT: usize = 64;

    pub(crate) fn are_shared(self) -> bool {
        self.size >= Self::SHARED
    }

    /// The size that a function adds to a wave.
    fn get_weight(task: &Task) -> usize {
        task.size.max(Self::MIN_FUNCTION_WEIGHT)
    }

    fn get_priority(self, task: &Task) -> u64 {
        let scramble = |seed| ahash::RandomState::with_seeds(seed, 1, 2, 3).hash_one(task.number);
        self.shuffle.map_or(Self::get_weight(task) as u64, scramble)
    }
}

/// A queue of independent functions.
///
/// The largest come first, which balances the load at the end. It also assigns every large function to a worker's first
/// entity, so the tables of the other entities stay small.
pub struct Waves {
    tasks: Vec<Task>,
    /// Wave `i` is `tasks[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<usize>,
    next: AtomicUsize,
}

impl Waves {
    pub fn new(mut tasks: Vec<Task>, options: WaveOptions) -> Self {
        // Small functions keep their input order, so the input is read sequentially.
        tasks.sort_by_key(|task| std::cmp::Reverse(options.get_priority(task)));
        let (mut bounds, mut weight) = (vec![0], 0);
        for (index, task) in tasks.iter().enumerate() {
            weight += WaveOptions::get_weight(task);
            if weight >= options.size || index + 1 == tasks.len() {
                bounds.push(index + 1);
                weight = 0;
            }
        }
        Self { tasks, bounds, next: AtomicUsize::new(0) }
    }
}

impl Queue for Waves {
    fn next_wave(&self, wave: &mut Vec<Task>) {
        wave.clear();
        if let Some(&[start, end, ..]) = self.bounds.get(self.next.fetch_add(1, Ordering::Relaxed)..) {
            wave.extend_from_slice(&self.tasks[start..end]);
        }
    }
}

/// A queue of functions that become ready while others are processed. An idle worker waits while any other is busy.
pub struct ReadyQueue {
    options: WaveOptions,
    state: Mutex<ReadyQueueState>,
    changed: Condvar,
}

#[derive(Default)]
struct ReadyQueueState {
    /// The priority, number, size and function of each task.
    ready: BinaryHeap<(u64, usize, usize, Global)>,
    busy_workers: usize,
    waiting_workers: usize,
    is_abandoned: bool,
}

impl ReadyQueue {
    pub fn new(options: WaveOptions) -> Self {
        Self { options, state: Mutex::default(), changed: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, ReadyQueueState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn extend(&self, tasks: &[Task]) {
        if tasks.is_empty() {
            return;
        }
        let mut state = self.lock();
        state
            .ready
            .extend(tasks.iter().map(|task| (self.options.get_priority(task), task.number, task.size, task.function)));
        if state.waiting_workers > 0 {
            self.changed.notify_all();
        }
    }
}

impl Queue for ReadyQueue {
    fn next_wave(&self, wave: &mut Vec<Task>) {
        let mut state = self.lock();
        state.busy_workers -= usize::from(!wave.is_empty());
        wave.clear();
        while state.ready.is_empty() && state.busy_workers > 0 && !state.is_abandoned {
            state.waiting_workers += 1;
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.waiting_workers -= 1;
        }
        let mut weight = 0;
        while let Some(&(_, number, size, function)) = state.ready.peek().filter(|_| !state.is_abandoned) {
            let task = Task { function, number, size };
            weight += WaveOptions::get_weight(&task);
            if weight > self.options.size && !wave.is_empty() {
                break;
            }
            state.ready.pop();
            wave.push(task);
        }
        state.busy_workers += usize::from(!wave.is_empty());
        if wave.is_empty() {
            self.changed.notify_all();
        }
    }

    fn abandon(&self) {
        self.lock().is_abandoned = true;
        self.changed.notify_all();
    }
}
