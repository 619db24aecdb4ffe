//! Resolution of a module's imports in shared libraries and in the process.

use crate::Fault;
use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

/// The libraries that a compiler driver links by default, and that a Rust host may lack.
const SYSTEM_LIBRARIES: [&CStr; 4] = [c"libm.so.6", c"libgcc_s.so.1", c"libstdc++.so.6", c"libatomic.so.1"];

/// A handle from `dlopen`.
struct Library(*mut c_void);

// SAFETY: the functions of the dynamic linker may be called on any thread.
unsafe impl Send for Library {}
// SAFETY: as for `Send`.
unsafe impl Sync for Library {}

impl Library {
    /// # Safety
    /// The library's constructors are sound.
    unsafe fn open(name: &CStr, flags: i32) -> Option<Self> {
        // SAFETY: `name` is NUL-terminated, and the caller guarantees that the constructors are sound.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | flags) };
        (!handle.is_null()).then(|| Self(handle))
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and the module that used it has been dropped.
        unsafe { libc::dlclose(self.0) };
    }
}

/// Looks up `name`, which may be `symbol@version` from a `.symver` directive.
fn lookup_in_library(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: `handle` is open or is `RTLD_DEFAULT`, and the strings are NUL-terminated.
    let address = unsafe {
        match name.to_bytes().iter().position(|&byte| byte == b'@') {
            #[cfg(target_env = "gnu")]
            Some(index) => {
                let symbol = CString::new(&name.to_bytes()[..index]).ok()?;
                libc::dlvsym(handle, symbol.as_ptr(), name[index + 1..].as_ptr())
            }
            _ => libc::dlsym(handle, name.as_ptr()),
        }
    };
    if address.is_null() {
        // SAFETY: `dlerror` has no preconditions. It clears the error, which the module must not observe.
        unsafe { libc::dlerror() };
    }
    Some(address.expose_provenance()).filter(|&address| address != 0)
}

/// The libraries that one module keeps open.
pub(super) struct Libraries {
    explicit: Vec<Library>,
    system: [OnceLock<Option<Library>>; SYSTEM_LIBRARIES.len()],
}

impl Libraries {
    /// # Safety
    /// The libraries' constructors and destructors are sound.
    pub unsafe fn open(paths: &[PathBuf]) -> Result<Self, Fault> {
        let open = |path: &PathBuf| {
            let load_error = |cause: &dyn std::fmt::Display| {
                Fault::unavailable(format_args!("cannot load {}: {cause}", path.display()))
            };
            // Without a slash, `dlopen` does not search the working directory.
            let name = if path.is_file() { std::path::Path::new(".").join(path) } else { path.clone() };
            let name = CString::new(name.as_os_str().as_bytes()).map_err(|error| load_error(&error))?;
            // SAFETY: the caller guarantees that the library is sound, and `dlerror` returns a string after a failure.
            unsafe {
                Library::open(&name, 0).ok_or_else(|| load_error(&CStr::from_ptr(libc::dlerror()).to_string_lossy()))
            }
        };
        Ok(Self { explicit: paths.iter().map(open).collect::<Result<_, _>>()?, system: Default::default() })
    }

    /// Returns the address of the symbol `name`; for a thread-local one, that of the calling thread's instance.
    pub fn lookup_symbol(&self, name: &CStr) -> Option<usize> {
        let system = self.system.iter().zip(SYSTEM_LIBRARIES).filter_map(|(library, file)| {
            // SAFETY: these are system libraries. They are never unloaded, since they register exit handlers.
            library.get_or_init(|| unsafe { Library::open(file, libc::RTLD_NODELETE) }).as_ref()
        });
        let handles = self.explicit.iter().map(|library| library.0).chain([libc::RTLD_DEFAULT]);
        handles.chain(system.map(|library| library.0)).find_map(|handle| lookup_in_library(handle, name))
    }
}
