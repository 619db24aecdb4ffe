//! The component that records which transforms a function still needs.

use bevy_ecs::component::Component;
use ecsel_analysis::instructions::get_function_flags;
use ecsel_ir::{Body, FunctionFlags, Module};

bitflags::bitflags! {
    /// A set of the optimiser's transforms.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Transforms: u32 {
        const SROA = 1;
        /// A run of `sroa` that only rebuilds SSA form after blocks were duplicated, and so requests nothing further.
        const SSA_REPAIR = 1 << 1;
        const LOWER_EXPECT = 1 << 2;
        const INSTCOMBINE = 1 << 3;
        const GVN = 1 << 4;
        const MEMCPY_OPT = 1 << 5;
        const DSE = 1 << 6;
        const DCE = 1 << 7;
        const SIMPLIFY_CFG = 1 << 8;
        /// The inliner, for all calls. Without `PROFITABLE_INLINING` it inlines only `alwaysinline` calls.
        const INLINER = 1 << 9;
        const PROFITABLE_INLINING = 1 << 10;
        const JUMP_THREADING = 1 << 11;
        const LOWER_CONSTANT_INTRINSICS = 1 << 12;
        const LOOP_ROTATE = 1 << 13;
        const LOOP_UNROLL = 1 << 14;
        const LICM = 1 << 15;
        const IF_CONVERT = 1 << 16;
        const DROP_ASSUMPTIONS = 1 << 17;
        const SINK = 1 << 18;
        const TAIL_CALLS = 1 << 19;

        /// The transforms that share one traversal.
        const COMBINER = Self::INSTCOMBINE.bits() | Self::GVN.bits() | Self::MEMCPY_OPT.bits() | Self::DSE.bits();
        const CLEANUP = Self::DCE.bits() | Self::SIMPLIFY_CFG.bits();
        /// The transforms of the simplification fixpoint.
        const SIMPLIFICATION = Self::SROA.bits() | Self::SSA_REPAIR.bits() | Self::COMBINER.bits() | Self::CLEANUP.bits();
        /// The transforms that prepare a function for code generation.
        const FINISH = Self::IF_CONVERT.bits() | Self::DROP_ASSUMPTIONS.bits() | Self::SINK.bits() | Self::TAIL_CALLS.bits();
        /// The transforms without which a function cannot be compiled. Neither an option nor `optnone` disables them.
        const REQUIRED = Self::INLINER.bits() | Self::LOWER_CONSTANT_INTRINSICS.bits();
    }
}

/// The transforms that may find work in a function.
///
/// A transform runs only if it is pending, and requests those that its changes may enable. A fixpoint repeats for a
/// function while one of its transforms is pending.
#[derive(Component, Default)]
pub struct Worklist {
    pending: Transforms,
    enabled: Transforms,
    /// Whether the inliner, jump threading, intrinsic lowering or a user's pass has changed the body since it was loaded.
    pub is_modified: bool,
}

impl Worklist {
    /// An empty worklist for `body`, which ignores requests for the transforms that are not in `enabled`.
    pub fn new(module: &Module, body: &Body, enabled: Transforms) -> Self {
        let is_optimized = !get_function_flags(module, body).intersects(FunctionFlags::OPTNONE | FunctionFlags::NAKED);
        let enabled = if is_optimized { enabled } else { enabled & Transforms::REQUIRED };
        Self { pending: Transforms::empty(), enabled, is_modified: false }
    }

    #[inline]
    pub fn request(&mut self, transforms: Transforms) {
        self.pending |= transforms & self.enabled;
    }

    /// Removes `transforms` from the pending set, and returns those that were in it.
    #[inline]
    pub fn take(&mut self, transforms: Transforms) -> Transforms {
        let taken = self.pending & transforms;
        self.pending -= transforms;
        taken
    }

    #[inline]
    pub fn has_pending(&self, transforms: Transforms) -> bool {
        self.pending.intersects(transforms)
    }

    #[inline]
    pub fn is_enabled(&self, transform: Transforms) -> bool {
        self.enabled.contains(transform)
    }
}
