//! Makes the C library's heap use huge pages. Page faults are otherwise a sixth of the run time at `-O0`.
//!
//! These settings are hints: if the library or the kernel ignores them, only performance is affected.
#![allow(unsafe_code)]

const MIB: usize = 1 << 20;
const HUGE_PAGE_SIZE: usize = 2 * MIB;
/// A module below this size touches so few pages that zeroing a huge page would take longer.
const SMALL_INPUT_SIZE: usize = MIB / 16;
const SMALL_HEAP_SIZE: usize = MIB / 2;
/// A multiple of any system's page size.
const PAGE_ALIGNMENT: usize = MIB / 16;
/// A lower estimate of the main thread's heap usage.
const BYTES_PER_INPUT_BYTE: usize = 3;
/// The increment by which the heap grows. It reserves address space; only touched pages consume memory.
const GROWTH_INCREMENT: usize = 60 * MIB;

/// Makes `malloc` serve large blocks from the heap, instead of mapping and unmapping each.
pub fn configure_malloc() {
    #[cfg(target_env = "gnu")]
    for (option, bytes) in [
        (libc::M_TOP_PAD, GROWTH_INCREMENT),
        (libc::M_MMAP_THRESHOLD, 16 * MIB),
        (libc::M_TRIM_THRESHOLD, 4 * GROWTH_INCREMENT),
    ] {
        // SAFETY: `mallopt` takes no pointers, and accepts any value.
        unsafe { libc::mallopt(option, bytes as i32) };
    }
    request_huge_pages();
}

/// Returns the first address of this thread's heap that a small module does not use.
fn find_unused_start() -> usize {
    let probe = std::hint::black_box(Vec::<u8>::with_capacity(SMALL_HEAP_SIZE));
    (probe.as_ptr().addr() + probe.capacity()).next_multiple_of(PAGE_ALIGNMENT)
}

fn advise_range(start: usize, len: usize, advice: i32) {
    // SAFETY: the advice values in this file change neither the contents nor the mapping of any memory.
    unsafe { libc::madvise(std::ptr::without_provenance_mut(start), len, advice) };
}

/// Requests huge pages for this thread's heap.
pub fn request_huge_pages() {
    advise_range(find_unused_start(), GROWTH_INCREMENT - MIB, libc::MADV_HUGEPAGE);
}

/// Leaks the rest of this thread's small pages, and returns the address of its first huge page.
fn skip_small_pages() -> usize {
    let start = find_unused_start();
    let huge_page_start = start.next_multiple_of(HUGE_PAGE_SIZE);
    std::hint::black_box(Vec::<u8>::with_capacity(huge_page_start - start + SMALL_HEAP_SIZE - PAGE_ALIGNMENT).leak());
    huge_page_start
}

/// Prepares the heaps for a module of `input_bytes` bytes.
///
/// Another thread prefaults the pages that this one will need. It would otherwise be idle while this thread reads the
/// module and writes the object, and zeroing new pages is a third of those steps.
pub fn prefault_for_input(input_bytes: usize) {
    if input_bytes < SMALL_INPUT_SIZE {
        return;
    }
    let (start, current_thread) = (skip_small_pages(), rayon::current_thread_index());
    let prefault_size = (BYTES_PER_INPUT_BYTE * input_bytes).min(GROWTH_INCREMENT - 2 * HUGE_PAGE_SIZE);
    rayon::spawn_broadcast(move |thread| {
        if Some(thread.index()) != current_thread {
            skip_small_pages();
        }
    });
    if rayon::current_num_threads() > 1 && prefault_size > HUGE_PAGE_SIZE {
        let pages = (start..start + prefault_size).step_by(HUGE_PAGE_SIZE).skip(1);
        rayon::spawn(move || pages.for_each(|page| advise_range(page, HUGE_PAGE_SIZE, libc::MADV_POPULATE_WRITE)));
    }
}
