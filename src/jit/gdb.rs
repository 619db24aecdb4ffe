//! Registration of a module with gdb, through its JIT interface.

use object::LittleEndian as Le;
use object::elf::{FileHeader64, SectionHeader64};
use object::read::elf::FileHeader;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

/// `jit_code_entry` of gdb's JIT interface.
#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    object: *const u8,
    size: u64,
}

const JIT_REGISTER_FN: u32 = 1;
const JIT_UNREGISTER_FN: u32 = 2;

/// `jit_descriptor` of gdb's JIT interface.
#[repr(C)]
struct Descriptor {
    version: u32,
    /// [`JIT_REGISTER_FN`] or [`JIT_UNREGISTER_FN`], for `relevant`.
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

// gdb finds these two symbols by name. They are weak, so that a host that contains another JIT still links, and shares
// them.
#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".pushsection .data.__jit_debug_descriptor, \"aw\"",
    ".weak __jit_debug_descriptor",
    ".type __jit_debug_descriptor, @object",
    ".balign 8",
    "__jit_debug_descriptor: .quad 1, 0, 0",
    ".size __jit_debug_descriptor, 24",
    ".popsection",
    ".pushsection .text.__jit_debug_register_code, \"ax\"",
    ".weak __jit_debug_register_code",
    ".type __jit_debug_register_code, @function",
    "__jit_debug_register_code: ret",
    ".size __jit_debug_register_code, 1",
    ".popsection",
);

/// Inserts `entry` into gdb's process-wide list if `is_added`, or else removes it, and notifies gdb.
///
/// # Safety
/// `entry` is valid, and is in the list if and only if `is_added` is false.
unsafe fn update_entry_list(entry: *mut Entry, is_added: bool) {
    #[cfg(target_arch = "x86_64")]
    unsafe extern "C" {
        static mut __jit_debug_descriptor: Descriptor;
        fn __jit_debug_register_code();
    }
    static LIST: Mutex<()> = Mutex::new(());
    let _guard = LIST.lock().unwrap_or_else(PoisonError::into_inner);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the lock is held, and the list holds only entries that are alive.
    unsafe {
        let descriptor = &raw mut __jit_debug_descriptor;
        if is_added {
            (*entry).next = (*descriptor).first;
        }
        let Entry { next, previous, .. } = *entry;
        let (new_next, new_previous) = if is_added { (entry, entry) } else { (next, previous) };
        *previous.as_mut().map_or(&raw mut (*descriptor).first, |previous| &raw mut previous.next) = new_next;
        if let Some(next) = next.as_mut() {
            next.previous = new_previous;
        }
        ((*descriptor).action, (*descriptor).relevant) =
            (if is_added { JIT_REGISTER_FN } else { JIT_UNREGISTER_FN }, entry);
        __jit_debug_register_code();
    }
}

/// An object that is registered with gdb.
pub(super) struct GdbRegistration {
    entry: *mut Entry,
    _object: Vec<u8>,
}

// SAFETY: `entry` is only accessed under the list's lock.
unsafe impl Send for GdbRegistration {}
// SAFETY: as for `Send`.
unsafe impl Sync for GdbRegistration {}

impl GdbRegistration {
    /// Registers `object`, whose sections are loaded at `addresses`. gdb relocates the debug info from the section
    /// headers.
    pub fn new(mut object: Vec<u8>, addresses: &[usize]) -> Self {
        let start = FileHeader64::<Le>::parse(&*object).expect("the compiler writes valid ELF").e_shoff(Le);
        let headers =
            object::pod::slice_from_bytes_mut::<SectionHeader64<Le>>(&mut object[start as usize..], addresses.len());
        for (header, &address) in
            headers.expect("`addresses` has one entry per section header").0.iter_mut().zip(addresses)
        {
            header.sh_addr.set(Le, address as u64);
        }
        let entry =
            Entry { next: null_mut(), previous: null_mut(), object: object.as_ptr(), size: object.len() as u64 };
        let entry = Box::into_raw(Box::new(entry));
        // SAFETY: the entry is new, and lives until `drop`.
        unsafe { update_entry_list(entry, true) };
        Self { entry, _object: object }
    }
}

impl Drop for GdbRegistration {
    fn drop(&mut self) {
        // SAFETY: the entry is in the list, and came from a box.
        unsafe {
            update_entry_list(self.entry, false);
            drop(Box::from_raw(self.entry));
        }
    }
}
