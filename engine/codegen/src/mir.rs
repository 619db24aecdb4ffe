//! Machine IR: target instructions over virtual registers, in SSA form with block parameters.
//!
//! The register allocator sets each operand's `reg` and inserts copies, spills and reloads; operands keep their `vreg`
//! for the checker. Instruction order is independent of ids: a block's instructions are a range of [`Mir::order`],
//! which passes rebuild.
//!
//! No instruction refers to a block. A block's [`TerminatorKind`] and its edges describe the control flow, so splitting
//! or threading an edge updates one table cell. The emitter generates the prologue, the epilogues and the jumps that
//! the final block order requires. Condition flags are never live into a block.

use crate::{
    Address, AddressBase, Frame, JumpTable, PReg, PoolEntry, RegClass, RegSet, Slot, SlotKind, SlotRow, Slots,
};
use bevy_ecs::component::Component;
use ecsel_ir::{Align, Block, Global, Inst, Value};
use ecsel_tables::{Map, Optional, Span, table};
use std::ops::Range;

/// The opcode of a machine instruction: target-independent below `FIRST_TARGET`, and target-specific from there on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MOpcode(pub u16);

impl MOpcode {
    /// Emits no code, like LLVM's `IMPLICIT_DEF`. It defines the arguments in the entry block, the exception in a
    /// landing pad, and undefined values. With tied operands it implements `freeze`.
    pub const DEFINE: Self = Self(0);
    /// Operands: destination, source. The variant is the size in bytes, as for `SPILL` and `RELOAD`.
    pub const COPY: Self = Self(1);
    /// Stores its operand at its address.
    pub const SPILL: Self = Self(2);
    /// Loads its operand from its address.
    pub const RELOAD: Self = Self(3);
    /// Returns from the function, after the epilogue if its block is `FRAMED`. Operands: the results.
    pub const RETURN: Self = Self(4);
    pub const FIRST_TARGET: u16 = 16;
}

bitflags::bitflags! {
    /// The properties of a machine instruction that target-independent passes need.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct MachineInstFlags: u8 {
        /// `imm` is the [`RegSet`] that the instruction clobbers, after it has read its operands.
        const CLOBBERS = 1;
        /// A call, which needs an aligned stack and therefore a frame.
        const CALL = 1 << 1;
        /// The call that unwinds along edge 1 of a [`TerminatorKind::Invoke`].
        const INVOKE = 1 << 2;
        /// It reads or writes the stack pointer or the frame pointer other than through its `address`.
        const NEEDS_FRAME = 1 << 3;
        /// It must be neither merged nor duplicated: it may define labels, or its address is significant.
        const NOT_DUPLICABLE = 1 << 4;
        /// Its `address` is a memory operand.
        const MEMORY = 1 << 5;
    }

    /// The constraints of a register operand. With no bit set, it is a use of any register of its class.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct OperandFlags: u8 {
        const DEF = 1;
        /// `reg` is preassigned. If `vreg` is `NONE`, the allocator ignores the operand.
        const FIXED = 1 << 1;
        /// The n-th tied definition is assigned the register of the n-th tied use.
        const TIED = 1 << 2;

        /// A use that may be folded into a memory operand. The allocator then removes the operand, and sets the address
        /// and [`MachineInstFlags::MEMORY`].
        const FOLDABLE = 1 << 3;
        /// A tied use that may be swapped with the next operand.
        const COMMUTABLE = 1 << 4;
        /// A use that must not be in a callee-saved register, because it is read after the epilogue.
        const CALLER_SAVED_ONLY = 1 << 5;
    }
}

impl OperandFlags {
    pub const USE: Self = Self::empty();
}

table! {
    /// The machine instructions of one function, in no particular order.
    pub MInsts[MInst] {
        opcode: MOpcode,
        /// Target-defined: the operand size, the condition code and so on.
        variant: u16,
        flags: MachineInstFlags,
        operands: Span<MOperand>,
        imm: i64,
        address: Address,
    }
}

table! {
    /// The register operands of instructions, the parameters of blocks and the arguments of edges.
    pub MOperands[MOperand] { vreg: VReg, flags: OperandFlags, reg: PReg }
}

table! {
    /// The virtual registers.
    pub VRegs[VReg] {
        class: RegClass,
        /// The number of bytes of the register that hold the value.
        width: u8,
        /// For a constant, the instruction that rematerializes it. That instruction is in no block, has this register
        /// as its only operand and preserves the condition flags. The allocator clones it wherever the value is needed.
        remat_inst: MInst,
    }
}

/// The kind of control transfer at the end of a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TerminatorKind {
    /// None: the block ends in a trap or in a `noreturn` call.
    #[default]
    Unreachable,
    /// The last instruction is a return or a tail call.
    Return,
    /// An unconditional jump along the only edge.
    Jump,
    /// The last instruction is a conditional branch: edge 0 if it is taken, edge 1 otherwise.
    Branch,
    /// The last instruction jumps to an entry of this table.
    Table(JumpTable),
    /// The last instruction jumps to a `blockaddress`.
    Indirect,
    /// Edge 0 on normal return, or edge 1 when the call flagged [`MachineInstFlags::INVOKE`] unwinds to this
    /// `landingpad`.
    Invoke(Inst),
}

impl TerminatorKind {
    /// Whether the block's last instruction is its terminator.
    #[inline]
    pub fn has_instruction(self) -> bool {
        !matches!(self, Self::Unreachable | Self::Jump | Self::Invoke(_))
    }
}

bitflags::bitflags! {
    /// The properties of a machine block.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct BlockFlags: u8 {
        /// It is rarely executed.
        const COLD = 1;
        /// It runs between the prologue and the epilogue.
        const FRAMED = 1 << 1;
        /// It is the top of a hot loop, and is aligned.
        const ALIGNED = 1 << 2;
        /// Its incoming edges cannot be split, so no value is live into it in a register.
        const UNSPLITTABLE_IN_EDGES = 1 << 3;
    }
}

table! {
    /// The blocks of the DAG and of the machine IR. The first ones correspond to the IR blocks with the same indices.
    pub MBlocks[MBlock] {
        /// The block's range of [`Mir::order`].
        start: u32,
        end: u32,
        params: Span<MOperand>,
        terminator: TerminatorKind,
        edges: Span<Edge>,
        flags: BlockFlags,
        /// The estimated execution count per call of the function. Only computed when optimising.
        frequency: f32,
    }
}

table! {
    /// The outgoing edges of all blocks.
    pub Edges[Edge] {
        to: MBlock,
        /// The probability that the source block takes this edge.
        probability: f32,
        /// Whether `probability` is a static heuristic, which the `flow` pass overrides for cold blocks and loop exits.
        is_heuristic: bool,
        /// One value for each parameter of the successor.
        arguments: Span<MOperand>,
    }
}

/// The target of a `blockaddress` of this function.
#[derive(Clone, Copy, Debug)]
pub enum LabelTarget {
    /// The successor along this edge of the function's only indirect branch.
    Edge(Edge),
    Block(MBlock),
}

/// The number of most recent constant pool entries that are searched for a duplicate.
const RECENT_POOL_ENTRIES: usize = 16;

/// The machine IR of one function.
#[derive(Component, Default)]
pub struct Mir {
    pub function: Global,
    /// Whether register allocation has run: operands have physical registers, and the code is no longer in SSA form.
    pub is_allocated: bool,
    pub insts: MInsts,
    pub operands: MOperands,
    pub vregs: VRegs,
    pub blocks: MBlocks,
    pub edges: Edges,
    /// The reachable blocks: in reverse post-order before register allocation, and in their final order after layout.
    /// The entry block is first.
    pub block_order: Vec<MBlock>,
    pub order: Vec<MInst>,
    /// The IR instruction that each machine instruction was selected for. Empty without debug info.
    pub origin: Optional<MInst, Inst>,
    pub debug: crate::MachineDebug,
    pub slots: Slots,
    pub frame: Frame,
    /// The start and length of each constant in `pool_bytes`. Each is aligned to its length, a power of two.
    pub pool: Map<PoolEntry, (u32, u32)>,
    pub pool_bytes: Vec<u8>,
    /// Each table's range of `table_entries`. An emitted table holds 32-bit offsets from its own start.
    pub jump_tables: Map<JumpTable, Range<u32>>,
    pub table_entries: Vec<Edge>,
    pub externals: Vec<std::borrow::Cow<'static, str>>,
    /// The `blockaddress` constants that the code references.
    pub block_addresses: Vec<(Global, Block)>,
    /// The target of each `blockaddress` of this function. A block that is not listed is never a branch target.
    pub labels: Vec<(Block, LabelTarget)>,
    /// The exception type infos, in the order of their one-based `llvm.eh.typeid.for` ids.
    pub type_infos: Vec<Value>,
    pub assemblies: Vec<crate::Assembly>,
}

impl Mir {
    /// Clears the tables and keeps their capacity.
    pub fn reset(&mut self, function: Global) {
        self.function = function;
        self.is_allocated = false;
        self.insts.clear();
        self.operands.clear();
        self.vregs.clear();
        self.blocks.clear();
        self.edges.clear();
        self.block_order.clear();
        self.order.clear();
        self.origin.clear();
        self.debug.clear();
        self.slots.clear();
        self.frame = Frame::default();
        self.pool.clear();
        self.pool_bytes.clear();
        self.jump_tables.clear();
        self.table_entries.clear();
        self.externals.clear();
        self.block_addresses.clear();
        self.labels.clear();
        self.type_infos.clear();
        self.assemblies.clear();
    }

    #[inline]
    pub fn add_block(&mut self) -> MBlock {
        let (params, edges, terminator, flags) = Default::default();
        self.blocks.push(MBlockRow { start: 0, end: 0, params, terminator, edges, flags, frequency: 1.0 })
    }

    #[inline]
    pub fn add_vreg(&mut self, class: RegClass, width: u8) -> VReg {
        self.vregs.push(VRegRow { class, width, remat_inst: MInst::NONE })
    }

    #[inline]
    pub fn add_slot(&mut self, kind: SlotKind, size: u32, align: Align) -> Slot {
        self.slots.push(SlotRow { kind, size, align, shared_with: Slot::NONE, offset: 0 })
    }

    /// Adds a constant to the pool, padded with zeros to a power of two.
    pub fn add_constant(&mut self, bytes: &[u8]) -> AddressBase {
        let (start, len) = (self.pool_bytes.len(), bytes.len().next_power_of_two());
        self.pool_bytes.extend_from_slice(bytes);
        self.pool_bytes.resize(start + len, 0);
        // Equal constants are usually added close together; the linker merges the rest.
        let mut recent = self.pool.ids().rev().take(RECENT_POOL_ENTRIES);
        if let Some(entry) = recent.find(|&entry| self.constant(entry) == &self.pool_bytes[start..]) {
            self.pool_bytes.truncate(start);
            return AddressBase::Pool(entry);
        }
        AddressBase::Pool(self.pool.push((start as u32, len as u32)))
    }

    #[inline]
    pub fn constant(&self, entry: PoolEntry) -> &[u8] {
        let (start, len) = self.pool[entry];
        &self.pool_bytes[start as usize..][..len as usize]
    }

    pub fn external(&mut self, name: impl Into<std::borrow::Cow<'static, str>>) -> AddressBase {
        let name = name.into();
        let index = self.externals.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.externals.push(name);
            self.externals.len() - 1
        });
        AddressBase::External(index as u32)
    }

    #[inline]
    pub fn block_insts(&self, block: MBlock) -> &[MInst] {
        &self.order[self.blocks.start(block) as usize..self.blocks.end(block) as usize]
    }

    #[inline]
    pub fn successors(&self, block: MBlock) -> impl DoubleEndedIterator<Item = MBlock> + ExactSizeIterator + Clone {
        self.blocks.edges(block).iter().map(|edge| self.edges.to(edge))
    }

    /// The targets of a jump table, in order.
    pub fn table_targets(&self, table: JumpTable) -> impl ExactSizeIterator<Item = MBlock> {
        let Range { start, end } = self.jump_tables[table];
        self.table_entries[start as usize..end as usize].iter().map(|&edge| self.edges.to(edge))
    }

    pub fn label_block(&self, target: LabelTarget) -> MBlock {
        match target {
            LabelTarget::Edge(edge) => self.edges.to(edge),
            LabelTarget::Block(block) => block,
        }
    }

    /// Turns `inst` into a `DEFINE` without operands, which emits no code.
    pub fn erase(&mut self, inst: MInst) {
        self.insts.operands(inst).iter().for_each(|operand| self.operands.set_vreg(operand, VReg::NONE));
        self.insts.set_operands(inst, Default::default());
        self.insts.set_opcode(inst, MOpcode::DEFINE);
    }

    /// The registers that `inst` clobbers, besides its definitions.
    #[inline]
    pub fn clobbers(&self, inst: MInst) -> RegSet {
        RegSet(if self.insts.flags(inst).contains(MachineInstFlags::CLOBBERS) {
            self.insts.imm(inst) as u64
        } else {
            0
        })
    }
}
