//! The source variables of a function, and the debug records that describe their values.
//!
//! Debug records are stored separately from the instructions and do not count as uses, so they cannot affect code
//! generation. A positioned record is valid from its position to the variable's next record. An unpositioned record is
//! valid wherever its value is live. Only unpositioned records survive the optimiser, whose edits invalidate those that
//! become incorrect.

use crate::{Block, Body, DebugNode, Inst, Location, Metadata, Opcode, Value};
use ecsel_tables::{BitSet, Map, id};

/// The number of GEPs that are followed from the value of a debug record towards its base object.
const MAX_GEP_DEPTH: usize = 8;

id! {
    /// A variable of one function, or of one call that was inlined into it.
    pub Variable
}

/// A bit range of a variable (`DW_OP_LLVM_fragment`). The default is the whole variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fragment {
    pub offset: u32,
    /// Zero for the whole variable.
    pub size: u32,
}

impl Fragment {
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        let starts_in = |a: Self, b: Self| b.size == 0 || a.offset.wrapping_sub(b.offset) < b.size;
        starts_in(self, other) || starts_in(other, self)
    }
}

/// A `#dbg_declare` or a `#dbg_value`.
#[derive(Clone, Copy, Debug)]
pub struct DebugRecord {
    pub variable: Variable,
    pub fragment: Fragment,
    /// [`Value::NONE`] if the variable has been optimised out.
    pub value: Value,
    /// The DWARF operations to apply to `value`, or `NONE`.
    pub expression: Metadata,
    /// Whether the expression yields the variable's address instead of its value.
    pub is_address: bool,
    /// The instruction that a positioned record precedes; otherwise `NONE`.
    pub before: Inst,
}

/// The variables of a [`Body`].
#[derive(Clone, Default)]
pub struct Variables {
    /// The `DILocalVariable` of each variable, and its inlined-at location or `NONE`.
    pub list: Map<Variable, (DebugNode, Location)>,
    /// Positioned records are in program order.
    pub records: Vec<DebugRecord>,
    invalidated: BitSet<Inst>,
}

impl Variables {
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.list.clear();
        self.records.clear();
        self.invalidated.reset(0);
    }

    /// Invalidates the debug records of `inst`, which has been duplicated, or is an `alloca` whose store was erased.
    #[inline]
    pub(crate) fn invalidate_debug_records(&mut self, inst: Inst) {
        if !self.records.is_empty() {
            self.invalidated.insert(inst);
        }
    }
}

impl Body {
    /// Whether `value` is a constant, a parameter, or defined in `block` or the entry block. In those cases it cannot
    /// be redefined without `block` executing.
    pub fn is_defined_in_block_or_entry(&self, value: Value, block: Block) -> bool {
        let def_block = value.as_inst().and_then(|inst| self.insts.block(inst).get());
        def_block.is_none_or(|def_block| def_block == block || def_block == self.entry())
    }

    /// The current value of an unpositioned `record` after all replacements, or `None` if the record was invalidated.
    pub fn recorded_value(&self, record: &DebugRecord) -> Option<Value> {
        let is_valid = |inst| !self.variables.invalidated.contains(inst);
        let mut value = Some(record.value).filter(|&value| value != Value::NONE && record.before.is_none())?;
        while let Some(inst) = value.as_inst() {
            if !is_valid(inst) {
                return None;
            }
            let Some(next) = self.replacement(inst) else { break };
            value = next;
        }
        // A GEP is also invalid if its base object is. The depth limit keeps the check constant-time.
        let base = |inst: &Inst| (self.insts.opcode(*inst) == Opcode::Gep).then(|| self.operand(*inst, 0).as_inst())?;
        let is_live_and_valid = |inst| self.insts.opcode(inst) != Opcode::Removed && is_valid(inst);
        std::iter::successors(value.as_inst(), base).take(MAX_GEP_DEPTH).all(is_live_and_valid).then_some(value)
    }
}
