//! Thread-local storage for modules that are not registered with the dynamic loader.
//!
//! A thread gets a block for a module at its first access. The block must stay valid for as long as the thread runs
//! any code, which includes destructors of pthread keys and exit handlers, so no callback can free it. It is freed
//! once the thread id no longer exists.
//!
//! A first access may be in a signal handler or in the child of a `fork`, so nothing here locks or calls `malloc`.

use memmap2::{MmapOptions, MmapRaw};
use std::cell::Cell;
use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

/// The minimum number of allocations between two scans for the blocks of exited threads.
const MIN_SWEEP_INTERVAL: usize = 8;

/// The header of one thread's copy of one module's variables. It is in a list of the thread and in one of the module.
struct Block {
    /// The mapping that holds this header and the variables.
    mapping: MmapRaw,
    variables: *mut u8,
    /// Null once the module has been dropped. Then only the thread refers to the block.
    module: AtomicPtr<ModuleTls>,
    next_in_thread: Cell<*mut Block>,
    next_in_module: AtomicPtr<Block>,
    process_id: libc::pid_t,
    thread_id: libc::pid_t,
}

thread_local! {
    /// The head of this thread's list. It has no destructor, so it is usable until the thread has exited.
    static THREAD_BLOCKS: Cell<*mut Block> = const { Cell::new(null_mut()) };
}

/// The thread-local variables of one module. It must not move once a thread has accessed them.
pub(super) struct ModuleTls {
    /// The address of the initial contents.
    template: usize,
    size: usize,
    alignment: usize,
    blocks: AtomicPtr<Block>,
    allocations_until_sweep: AtomicUsize,
}

impl Block {
    fn has_thread_exited(&self) -> bool {
        // SAFETY: signal 0 only tests for existence. After a `fork` the thread has another id, and is assumed to run.
        unsafe {
            self.process_id == libc::getpid()
                && libc::syscall(libc::SYS_tgkill, self.process_id, self.thread_id, 0) != 0
                && *libc::__errno_location() == libc::ESRCH
        }
    }

    /// # Safety
    /// No list that is still traversed holds `block`.
    unsafe fn free(block: *mut Self) {
        // SAFETY: the mapping is moved out of the memory that it then unmaps.
        drop(unsafe { ptr::read(&raw const (*block).mapping) });
    }
}

impl ModuleTls {
    pub fn new(template: usize, size: usize, alignment: usize) -> Self {
        let allocations_until_sweep = AtomicUsize::new(MIN_SWEEP_INTERVAL);
        Self { template, size, alignment: alignment.max(1), blocks: AtomicPtr::default(), allocations_until_sweep }
    }

    /// Returns the address of the calling thread's variables.
    pub fn get_variables(&self) -> *mut u8 {
        self.find_variables().unwrap_or_else(|| {
            run_without_signals(|| self.find_variables().unwrap_or_else(|| self.allocate_variables()))
        })
    }

    fn find_variables(&self) -> Option<*mut u8> {
        let mut next = THREAD_BLOCKS.get();
        // SAFETY: while a thread runs, only it frees its blocks, after it has unlinked them.
        while let Some(block) = unsafe { next.as_ref() } {
            if ptr::eq(block.module.load(Ordering::Relaxed), self) {
                return Some(block.variables);
            }
            next = block.next_in_thread.get();
        }
        None
    }

    #[cold]
    fn allocate_variables(&self) -> *mut u8 {
        // Of concurrent threads, exactly one sees the counter reach zero.
        if self.allocations_until_sweep.fetch_sub(1, Ordering::Relaxed) == 1 {
            let mut live_count = 0;
            self.drain_blocks(|block| {
                live_count += 1;
                self.push_block(block);
            });
            self.allocations_until_sweep.store(live_count + MIN_SWEEP_INTERVAL, Ordering::Relaxed);
        }
        let mapping = MmapOptions::new().len(size_of::<Block>() + self.alignment + self.size).map_anon();
        let mapping = MmapRaw::from(mapping.expect("cannot allocate the thread-local variables of a module"));
        let block = mapping.as_mut_ptr().cast::<Block>();
        // SAFETY: the mapping has space for the header, the padding and the variables, and the template has `size`
        // bytes.
        unsafe {
            let variables = block.add(1).cast::<u8>().map_addr(|address| address.next_multiple_of(self.alignment));
            variables.copy_from(ptr::with_exposed_provenance(self.template), self.size);
            block.write(Block {
                mapping,
                variables,
                module: AtomicPtr::new(ptr::from_ref(self).cast_mut()),
                next_in_thread: Cell::new(THREAD_BLOCKS.get()),
                next_in_module: AtomicPtr::default(),
                process_id: libc::getpid(),
                thread_id: libc::gettid(),
            });
            THREAD_BLOCKS.set(block);
            self.push_block(block);
            variables
        }
    }

    fn push_block(&self, block: *mut Block) {
        self.blocks.update(Ordering::Release, Ordering::Relaxed, |head| {
            // SAFETY: the block is valid, and no other thread can free it before it is in the list.
            unsafe { (*block).next_in_module.store(head, Ordering::Relaxed) };
            block
        });
    }

    /// Empties the module's list. Frees the blocks of exited threads, and passes the others to `keep_block`.
    fn drain_blocks(&self, mut keep_block: impl FnMut(*mut Block)) {
        let mut next = self.blocks.swap(null_mut(), Ordering::Acquire);
        while !next.is_null() {
            let block = next;
            // SAFETY: this call owns the list, and an exited thread does not traverse its own.
            unsafe {
                next = (*block).next_in_module.load(Ordering::Relaxed);
                if (*block).has_thread_exited() { Block::free(block) } else { keep_block(block) }
            }
        }
    }
}

impl Drop for ModuleTls {
    fn drop(&mut self) {
        // SAFETY: a block is valid until its `module` is null.
        self.drain_blocks(|block| unsafe { (*block).module.store(null_mut(), Ordering::Release) });
        run_without_signals(|| THREAD_BLOCKS.with(free_orphaned_blocks));
    }
}

/// Frees the blocks of dropped modules in the calling thread's list, which starts at `link`.
fn free_orphaned_blocks(mut link: &Cell<*mut Block>) {
    // SAFETY: the blocks of this thread's list are valid, and one without a module is in no other list.
    unsafe {
        while let Some(block) = link.get().as_ref() {
            if block.module.load(Ordering::Acquire).is_null() {
                Block::free(link.replace(block.next_in_thread.get()));
            } else {
                link = &block.next_in_thread;
            }
        }
    }
}

/// Runs `work` with all signals blocked, and preserves `errno`.
fn run_without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is a valid signal set, and `errno` belongs to this thread.
    unsafe {
        let (errno, mut all_signals, mut old_mask) =
            (*libc::__errno_location(), std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all_signals);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all_signals, &mut old_mask);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &old_mask, null_mut());
        *libc::__errno_location() = errno;
        result
    }
}
