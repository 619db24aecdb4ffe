//! Tracks the call frame information (CFI) at the current code offset, and emits the instructions that change it.
//!
//! A depth is a distance below the canonical frame address (CFA). Registers are DWARF register numbers.

use crate::Writer;
use ecsel_object::Cfi;

/// The state of the CFI at the current code offset.
#[derive(Clone, Copy, Default)]
pub(crate) struct CfiState {
    /// The prologue has executed, and no epilogue has.
    is_framed: bool,
    /// The CFA is defined relative to the frame pointer.
    uses_frame_pointer: bool,
    /// The CFI locates the callee-saved registers in the frame.
    has_saves: bool,
    /// `DW_CFA_remember_state` has saved the rules of the framed state.
    is_remembered: bool,
}

/// The register that the CFA is defined relative to.
#[derive(Clone, Copy)]
pub enum CfaBase {
    /// The stack pointer, or a register that temporarily replaces it.
    StackPointer(u8),
    FramePointer(u8),
}

/// The CFA rules of a function outside its prologue and epilogues.
pub struct CfaRules {
    pub stack_pointer: u8,
    /// The depth of the stack pointer in a block without a frame.
    pub entry_depth: u32,
    pub frame_pointer: u8,
    /// The depth of the frame pointer in a block with a frame, if the function has a frame pointer.
    pub frame_pointer_depth: u32,
    /// Whether the framed state is saved with `DW_CFA_remember_state`, instead of being restated.
    pub remembers_state: bool,
}

impl Writer<'_> {
    /// Whether the prologue has executed at the current offset, and no epilogue has.
    #[inline(always)]
    pub fn is_framed(&self) -> bool {
        self.cfi_state.is_framed
    }

    /// Records the end of the prologue if `is_framed`, or else of an epilogue.
    #[inline(always)]
    pub fn set_framed(&mut self, is_framed: bool) {
        self.cfi_state.is_framed = is_framed;
    }

    pub(crate) fn is_cfa_based_on_frame_pointer(&self) -> bool {
        self.cfi_state.uses_frame_pointer
    }

    /// Records that the stack pointer is at `depth`. The CFI changes only if the CFA is based on it.
    #[inline]
    pub fn set_stack_depth(&mut self, depth: u32) {
        if !self.cfi_state.uses_frame_pointer {
            self.add_cfi(Cfi::DefCfaOffset(depth.into()));
        }
    }

    /// Defines the CFA as `depth` bytes above `base`.
    #[inline]
    pub fn define_cfa(&mut self, base: CfaBase, depth: u32) {
        let register = self.track_cfa_base(base);
        self.add_cfi(Cfi::DefCfa(register, depth.into()));
    }

    /// Bases the CFA on `base`, which has the same value as the previous base.
    #[inline]
    pub fn set_cfa_base(&mut self, base: CfaBase) {
        let register = self.track_cfa_base(base);
        self.add_cfi(Cfi::DefCfaRegister(register));
    }

    #[inline]
    fn track_cfa_base(&mut self, base: CfaBase) -> u8 {
        self.cfi_state.uses_frame_pointer = matches!(base, CfaBase::FramePointer(_));
        let (CfaBase::StackPointer(register) | CfaBase::FramePointer(register)) = base;
        register
    }

    /// Records that each register of `saves` is at its offset from the CFA if `has_saves`, or else has its entry value.
    #[inline]
    pub fn set_saved_registers(&mut self, saves: impl Iterator<Item = (u8, i64)>, has_saves: bool) {
        if std::mem::replace(&mut self.cfi_state.has_saves, has_saves) != has_saves {
            for (register, offset) in saves {
                self.add_cfi(if has_saves { Cfi::Offset(register, offset) } else { Cfi::Restore(register) });
            }
        }
    }

    /// Saves the rules of the framed state, for the next block that has a frame.
    #[inline]
    pub fn remember_cfi_state(&mut self) {
        self.cfi_state.is_remembered = true;
        self.add_cfi(Cfi::RememberState);
    }

    /// Whether the CFI already describes a block that `is_framed` or not.
    #[inline(always)]
    pub fn is_cfi_in_sync(&self, is_framed: bool) -> bool {
        (self.cfi_state.is_framed, self.cfi_state.has_saves) == (is_framed, is_framed)
    }

    /// Changes the CFI from its state after the previous block in layout order to that of a block that `is_framed` or
    /// not. Returns whether `DW_CFA_restore_state` did so, which also restores any target-specific state.
    pub fn sync_cfi(&mut self, is_framed: bool, rules: &CfaRules, saves: impl Iterator<Item = (u8, i64)>) -> bool {
        let frame = &self.mir.frame;
        if std::mem::replace(&mut self.cfi_state.is_framed, is_framed) != is_framed {
            let stack_pointer = CfaBase::StackPointer(rules.stack_pointer);
            match (is_framed, frame.has_frame_pointer) {
                (true, uses_frame_pointer) if self.cfi_state.is_remembered => {
                    self.cfi_state = CfiState { is_framed, uses_frame_pointer, has_saves: true, is_remembered: false };
                    self.add_cfi(Cfi::RestoreState);
                    return true;
                }
                (true, true) => self.define_cfa(CfaBase::FramePointer(rules.frame_pointer), rules.frame_pointer_depth),
                (true, false) => self.set_stack_depth(frame.size),
                (false, _) if rules.remembers_state => {
                    self.remember_cfi_state();
                    self.define_cfa(stack_pointer, rules.entry_depth);
                }
                (false, true) => self.define_cfa(stack_pointer, rules.entry_depth),
                (false, false) => self.set_stack_depth(rules.entry_depth),
            }
        }
        self.set_saved_registers(saves, is_framed);
        false
    }
}
