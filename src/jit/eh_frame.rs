//! Registration of a module's `.eh_frame` with the unwinder.

use std::ffi::c_void;

unsafe extern "C" {
    fn __register_frame(table: *const c_void);
    fn __deregister_frame(table: *const c_void);
}

/// An `.eh_frame` section that is registered with the unwinder.
pub(super) struct EhFrameRegistration(usize);

impl EhFrameRegistration {
    /// # Safety
    /// The section at `address` is valid and zero-terminated, and outlives the result.
    pub unsafe fn register(address: usize) -> Self {
        // SAFETY: guaranteed by the caller.
        unsafe { __register_frame(std::ptr::with_exposed_provenance(address)) };
        Self(address)
    }
}

impl Drop for EhFrameRegistration {
    fn drop(&mut self) {
        // SAFETY: the section is registered, and is still mapped.
        unsafe { __deregister_frame(std::ptr::with_exposed_provenance(self.0)) };
    }
}
