//! The locations of source variables during code generation. The tables are empty without debug info.

use crate::{AddressBase, MBlock, MInst, PReg, SdValue, Slot, VReg};
use ecsel_ir::Inst;
use ecsel_tables::Optional;

/// The location of a debug record's value at the current point of the pipeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ValueLocation {
    #[default]
    Unavailable,
    Node(SdValue),
    Virtual(VReg),
    Register(PReg),
    Slot(Slot),
    Constant(u64),
    /// The value itself is this stack address.
    Address(AddressBase, i32),
}

/// The code generation state of one debug record.
#[derive(Clone, Copy, Debug, Default)]
pub struct DebugValueBinding {
    pub location: ValueLocation,
    /// The block that contains the record; `NONE` if the record has no position or is unreachable.
    pub block: MBlock,
}

/// A half-open range of instruction positions in which a debug record is valid and its value has one location.
#[derive(Clone, Copy, Debug)]
pub struct VariableLocationRange {
    /// The index in the body's debug records.
    pub record: u32,
    pub location: ValueLocation,
    pub start: u32,
    pub end: u32,
    /// The last instruction of the range is a call that clobbers the value. A debugger that inspects this frame from
    /// the callee looks up the last byte of the call, so the emitted range must exclude that byte.
    pub ends_in_call: bool,
}

impl VariableLocationRange {
    /// The `end` of a range that covers the whole function.
    pub const WHOLE_FUNCTION: u32 = u32::MAX;
}

#[derive(Default)]
pub struct MachineDebug {
    /// One entry for each of the body's debug records.
    pub bindings: Vec<DebugValueBinding>,
    /// The IR instruction that ends each block.
    pub terminators: Optional<MBlock, Inst>,
    /// The one-based position of each instruction before block layout; empty if no range needs positions. The end of
    /// each block also has a position, after that of its last instruction.
    pub positions: Optional<MInst, u32>,
    pub ranges: Vec<VariableLocationRange>,
    /// Pairs of an instruction that tail merging kept and the identical one that it removed.
    pub merged: Vec<(MInst, MInst)>,
}

impl MachineDebug {
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.bindings.clear();
        self.terminators.clear();
        self.positions.clear();
        self.ranges.clear();
        self.merged.clear();
    }
}
