//! The register file of a target.

use ecsel_codegen::{PReg, RegClass, RegSet, RegisterLimit};
use ecsel_ir::Align;

/// The registers and the stack parameters of a target, for one function.
#[derive(Clone, Copy, Debug)]
pub struct RegisterFile {
    /// Includes the frame pointer, which the allocator removes if the function has one.
    pub allocatable: RegSet,
    pub callee_saved: RegSet,
    pub frame_pointer: PReg,
    /// The link register, or `PReg::NONE`. It counts as callee-saved, and calls clobber it.
    pub link: PReg,
    /// The number of bytes of a callee-saved vector register that every callee preserves.
    pub saved_vector_bytes: u8,
    /// The number of bytes of a callee-saved vector register that this function must preserve.
    pub preserved_vector_bytes: u8,
    /// Reserved for block-local values, so that a reload usually finds a free register.
    pub temporaries: RegSet,
    /// Registers that need a longer instruction encoding, and so are assigned last.
    pub long_encoding: RegSet,
    /// The registers in which a landing pad receives its exception.
    pub exception: RegSet,
    pub stack_align: Align,
    /// The number of bytes that a call instruction pushes.
    pub return_address_bytes: u32,
    /// The number of bytes below the stack pointer that a leaf function may use.
    pub red_zone_bytes: u32,
}

impl RegisterFile {
    /// Keeps the allocatable registers with the highest numbers, which are the least likely to carry arguments.
    pub fn apply_limit(&mut self, limit: RegisterLimit) {
        for class in [RegClass::Int, RegClass::Vector] {
            let registers = self.allocatable & class.registers();
            let caller_saved = (registers - self.callee_saved, limit.caller_saved_count);
            for (set, kept_count) in [caller_saved, (registers & self.callee_saved, limit.callee_saved_count)] {
                set.iter().take(set.len().saturating_sub(kept_count)).for_each(|reg| self.allocatable.remove(reg));
            }
        }
    }
}
