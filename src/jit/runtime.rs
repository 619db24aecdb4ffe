//! The runtime support that the linker and the dynamic loader provide to a shared library: per-module exit handlers and
//! thread-local variables.
//!
//! The address of a module's [`ModuleRuntime`] is its `__dso_handle`.

use super::imports::Libraries;
use super::tls::ModuleTls;
use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(super) type Handler = unsafe extern "C" fn(*mut c_void);

unsafe extern "C" {
    fn __cxa_atexit(handler: Handler, argument: *mut c_void, module: *const c_void) -> c_int;
    fn __cxa_at_quick_exit(handler: Handler, module: *const c_void) -> c_int;
    fn __cxa_thread_atexit_impl(handler: Handler, argument: *mut c_void, inside_library: *const c_void) -> c_int;
    fn __register_atfork(prepare: Handler, parent: Handler, child: Handler, module: *const c_void) -> c_int;
    fn __cxa_finalize(module: *const c_void);
    fn __stack_chk_fail();
}

/// The definition that an import resolves to.
pub(super) enum ResolvedImport {
    Address(usize),
    /// The address of a function, and the index of the argument in which its stub passes the module's handle.
    WithHandle(usize, usize),
}

/// The destructor and the address of a thread-local variable. `None` once it has run or its module is dropped.
type PendingDestructor = Mutex<Option<(Handler, usize)>>;

/// A thread-local variable that a shared library defines.
struct ForeignTlsVariable {
    libraries: usize,
    name: CString,
}

#[derive(Default)]
pub(super) struct ModuleRuntime {
    tls: Option<ModuleTls>,
    foreign_variables: Vec<Arc<ForeignTlsVariable>>,
    thread_destructors: Mutex<Vec<(libc::pthread_t, Arc<PendingDestructor>)>>,
    /// Whether the C library may hold handlers for this module.
    has_handlers: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ModuleRuntime {
    pub fn handle(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }

    /// Resolves the import `name` if the runtime defines it.
    pub fn resolve_import(&mut self, name: &[u8]) -> Option<ResolvedImport> {
        let with_handle = |function: *const (), argument_index| {
            ResolvedImport::WithHandle(function.expose_provenance(), argument_index)
        };
        let import = match name {
            b"__tls_get_addr" => {
                return Some(ResolvedImport::Address((get_tls_address as *const ()).expose_provenance()));
            }
            b"__stack_chk_fail_local" => {
                return Some(ResolvedImport::Address((__stack_chk_fail as *const ()).expose_provenance()));
            }
            b"__dso_handle" => ResolvedImport::Address(self.handle()),
            b"atexit" | b"__cxa_atexit" => with_handle(__cxa_atexit as _, 2),
            b"at_quick_exit" => with_handle(__cxa_at_quick_exit as _, 1),
            b"pthread_atfork" => with_handle(__register_atfork as _, 3),
            b"__cxa_thread_atexit" | b"__cxa_thread_atexit_impl" => with_handle(register_thread_destructor as _, 2),
            _ => return super::x86_64::find_libgcc_symbol(name).map(ResolvedImport::Address),
        };
        self.has_handlers = true;
        Some(import)
    }

    /// Registers `function` to run when the module is dropped or the process exits, in reverse order of registration.
    ///
    /// # Safety
    /// `function` is sound to call at that time.
    pub unsafe fn register_destructor(&mut self, function: Handler) {
        self.has_handlers = true;
        // SAFETY: the caller guarantees that `function` is sound, and `drop` unregisters it.
        unsafe { __cxa_atexit(function, std::ptr::null_mut(), std::ptr::from_ref(self).cast()) };
    }

    pub fn set_tls(&mut self, tls: ModuleTls) {
        self.tls = Some(tls);
    }

    /// Returns the argument of `__tls_get_addr` for the module's variable at `offset`.
    pub fn get_tls_index(&self, offset: usize) -> [usize; 2] {
        [self.handle(), offset]
    }

    /// Returns the argument of `__tls_get_addr` for the variable `name` of `libraries`, which must outlive `self`.
    pub fn create_foreign_tls_index(&mut self, libraries: &Libraries, name: &CStr) -> [usize; 2] {
        let variable = Arc::new(ForeignTlsVariable {
            libraries: std::ptr::from_ref(libraries).expose_provenance(),
            name: name.into(),
        });
        let address = Arc::as_ptr(&variable).expose_provenance();
        self.foreign_variables.push(variable);
        [0, address]
    }
}

impl Drop for ModuleRuntime {
    fn drop(&mut self) {
        if self.has_handlers {
            let thread = get_thread_id();
            // A destructor may add another, so the list is not locked while one runs.
            while let Some((owner, pending)) = { lock(&self.thread_destructors).pop() } {
                if owner == thread { run_destructor(&pending) } else { *lock(&pending) = None }
            }
            // SAFETY: this runs the module's handlers, whose soundness the caller of `jit` guarantees.
            unsafe { __cxa_finalize(std::ptr::from_ref(self).cast()) };
            lock(&self.thread_destructors).iter().for_each(|(_, pending)| *lock(pending) = None);
        }
    }
}

/// Unlike `std::thread::current`, this works in the destructor of a pthread key.
fn get_thread_id() -> libc::pthread_t {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() }
}

/// Replaces `__tls_get_addr`. If `runtime` is 0, `payload` is the address of a [`ForeignTlsVariable`], and otherwise an
/// offset in the module's TLS block.
unsafe extern "C" fn get_tls_address(&[runtime, payload]: &[usize; 2]) -> *mut c_void {
    // SAFETY: the argument is from `get_tls_index` or `create_foreign_tls_index`, and its module is alive, since its
    // code is running.
    unsafe {
        let Some(runtime) = std::ptr::with_exposed_provenance::<ModuleRuntime>(runtime).as_ref() else {
            let ForeignTlsVariable { libraries, name } = &*std::ptr::with_exposed_provenance(payload);
            let libraries = &*std::ptr::with_exposed_provenance::<Libraries>(*libraries);
            return std::ptr::with_exposed_provenance_mut(libraries.lookup_symbol(name).unwrap_or(0));
        };
        runtime.tls.as_ref().map_or(std::ptr::null_mut(), |tls| tls.get_variables().add(payload).cast())
    }
}

/// Runs `pending` under its lock, so that the module cannot be dropped while the destructor runs.
fn run_destructor(pending: &PendingDestructor) {
    let mut pending = lock(pending);
    if let Some((destructor, variable)) = pending.take() {
        // SAFETY: the module registered this destructor, and is still loaded.
        unsafe { destructor(std::ptr::with_exposed_provenance_mut(variable)) };
    }
}

/// Replaces `__cxa_thread_atexit`, whose destructors would otherwise run after their module is unloaded.
unsafe extern "C" fn register_thread_destructor(
    destructor: Handler,
    variable: *mut c_void,
    runtime: &ModuleRuntime,
) -> c_int {
    unsafe extern "C" fn run_and_free(pending: *mut c_void) {
        // SAFETY: `pending` comes from the `Arc::into_raw` below, and the C library calls this function once.
        let pending = unsafe { Arc::from_raw(pending.cast_const().cast::<PendingDestructor>()) };
        run_destructor(&pending);
    }
    let pending = Arc::new(Mutex::new(Some((destructor, variable.expose_provenance()))));
    let mut destructors = lock(&runtime.thread_destructors);
    if destructors.len() == destructors.capacity() {
        destructors.retain(|(_, pending)| Arc::strong_count(pending) > 1);
    }
    destructors.push((get_thread_id(), pending.clone()));
    // SAFETY: the handler is in this library, whose address the last argument passes to the C library.
    unsafe { __cxa_thread_atexit_impl(run_and_free, Arc::into_raw(pending).cast_mut().cast(), run_and_free as _) }
}
