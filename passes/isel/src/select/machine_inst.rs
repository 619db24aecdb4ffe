//! Helpers for every target's selector: node queries, and the construction of machine instructions.

use crate::Selector;
use ecsel_codegen::{
    Address, MInst, MInstRow, MOpcode, MOperandRow, MachineInstFlags, Op, OperandFlags, PReg, SdValue, VReg,
};
use ecsel_ir::{Flags, Predicate, Type};
use ecsel_tables::Span;

/// A memory operand with its base and index registers.
#[derive(Clone, Copy)]
pub struct AddressMode {
    pub address: Address,
    pub base: VReg,
    pub index: VReg,
}

impl From<Address> for AddressMode {
    #[inline(always)]
    fn from(address: Address) -> Self {
        Self { address, base: VReg::NONE, index: VReg::NONE }
    }
}

impl AddressMode {
    pub fn with_base(base: VReg, address: Address) -> Self {
        Self { address: Address { has_base_register: true, ..address }, base, index: VReg::NONE }
    }

    pub fn with_index(self, index: VReg, scale: u8) -> Self {
        Self { address: Address { scale, ..self.address }, index, ..self }
    }

    pub fn with_added_offset(self, bytes: i32) -> Self {
        Self { address: Address { offset: self.address.offset + bytes, ..self.address }, ..self }
    }
}

#[inline(always)]
pub fn def(vreg: VReg) -> MOperandRow {
    MOperandRow { vreg, flags: OperandFlags::DEF, reg: PReg::NONE }
}

#[inline(always)]
pub fn read(vreg: VReg) -> MOperandRow {
    MOperandRow { vreg, flags: OperandFlags::USE, reg: PReg::NONE }
}

#[inline(always)]
pub fn fixed(operand: MOperandRow, reg: PReg) -> MOperandRow {
    MOperandRow { flags: operand.flags | OperandFlags::FIXED, reg, ..operand }
}

impl<'a> Selector<'a> {
    #[inline(always)]
    pub fn op_of(&self, value: SdValue) -> Option<Op> {
        (value.result() == 0).then(|| self.dag.op(value))
    }

    #[inline(always)]
    pub fn operand(&self, value: SdValue, index: usize) -> SdValue {
        self.dag.operand(value, index)
    }

    #[inline(always)]
    pub fn type_of(&self, value: SdValue) -> Type {
        self.dag.ty(value)
    }

    #[inline(always)]
    pub fn predicate(&self, value: SdValue) -> Predicate {
        self.dag.predicate(value)
    }

    #[inline(always)]
    pub fn constant(&self, value: SdValue) -> Option<u64> {
        self.dag.constant(value)
    }

    #[inline(always)]
    pub fn signed_constant(&self, value: SdValue) -> Option<i64> {
        self.dag.signed_constant(value)
    }

    /// Whether `value` is defined in the current block and the current node is its only user.
    #[inline(always)]
    pub fn has_one_use(&self, value: SdValue) -> bool {
        self.dag.has_one_use(value) && self.dag.nodes.block(value.node()) == self.block
    }

    /// Emits an instruction with exactly `operands`, followed by the registers of `memory`.
    #[inline(always)]
    pub fn emit_machine_inst(
        &mut self,
        opcode: MOpcode,
        variant: impl Into<u16>,
        flags: MachineInstFlags,
        operands: &[MOperandRow],
        memory: Option<AddressMode>,
    ) -> MInst {
        let table = &mut self.mir.operands;
        let start = table.next_id();
        for &operand in operands {
            table.push(operand);
        }
        self.finish(
            MInstRow {
                opcode,
                variant: variant.into(),
                flags,
                operands: Span::new(start, 0),
                imm: 0,
                address: Default::default(),
            },
            memory,
        )
    }

    /// Emits `row`, whose operands have been pushed from `row.operands.start()` on, and appends the registers of
    /// `memory`.
    #[inline(always)]
    pub fn finish(&mut self, mut row: MInstRow, memory: Option<AddressMode>) -> MInst {
        let table = &mut self.mir.operands;
        if let Some(AddressMode { address, base, index }) = memory {
            if base.is_some() {
                table.push(read(base));
            }
            if index.is_some() {
                table.push(read(index));
            }
            (row.address, row.flags) = (address, row.flags | MachineInstFlags::MEMORY);
        }
        row.operands = Span::between(row.operands.start(), table.next_id());
        self.emit(row)
    }

    /// Returns an instruction row whose operands the caller is about to push.
    #[inline(always)]
    pub fn row(&self, opcode: MOpcode, variant: impl Into<u16>, flags: MachineInstFlags) -> MInstRow {
        MInstRow {
            opcode,
            variant: variant.into(),
            flags,
            operands: Span::new(self.mir.operands.next_id(), 0),
            imm: 0,
            address: Address::default(),
        }
    }

    /// Adds the constant `leaf` to the constant pool, padded to at least `min_bytes`, and returns its address.
    pub fn get_constant_pool_address(&mut self, leaf: SdValue, min_bytes: u32) -> AddressMode {
        let (ty, dag) = (self.type_of(leaf), self.dag);
        let mut bytes = [0; 32];
        match dag.constant(leaf) {
            Some(bits) => {
                let lane = ty.scalar().bytes() as usize;
                bytes
                    .chunks_mut(lane)
                    .take(ty.lanes() as usize)
                    .for_each(|chunk| chunk.copy_from_slice(&bits.to_le_bytes()[..lane]));
            }
            None => bytes[..ty.bytes() as usize].copy_from_slice(dag.constant_bytes(leaf)),
        }
        Address::new(self.mir.add_constant(&bytes[..ty.bytes().max(min_bytes) as usize]), 0).into()
    }

    /// Returns the `Result` nodes of the current node, with their registers.
    #[inline(always)]
    pub fn results(&self) -> impl Iterator<Item = (SdValue, PReg)> + use<'a> {
        let dag = self.dag;
        let results = self.following.iter().take_while(move |&&node| dag.nodes.op(node) == Op::Result);
        results.map(move |&node| (node.into(), PReg(dag.nodes.payload(node) as u8)))
    }

    #[inline]
    pub fn is_add_like(&self, value: SdValue) -> bool {
        self.dag.is(value, Op::Add) || self.dag.is(value, Op::Or) && self.dag.flags(value).contains(Flags::DISJOINT)
    }

    /// Whether the current node should repeat `compare` instead of reading its result from a register.
    #[inline]
    pub fn should_rematerialize_compare(&self, compare: SdValue) -> bool {
        // If the result is already in a register, repeating a comparison of another block only extends the live ranges
        // of its operands.
        let (block, blocks) = (self.dag.nodes.block(compare.node()), &self.mir.blocks);
        let is_cheap = || {
            blocks.frequency(block) >= blocks.frequency(self.block) / 2.0
                || self.constant(self.operand(compare, 1)).is_some()
        };
        block == self.block || self.settings.optimize && self.get_vreg(compare).is_none() && is_cheap()
    }
}

/// The block frequency, relative to the entry block, from which selection treats a block as part of a loop, and keeps
/// constants and symbol addresses in registers instead of folding them into each use.
pub const LOOP_FREQUENCY: f32 = 2.0;

/// Marks `operand` as one of a definition and a use that must have the same register.
#[inline(always)]
pub fn tied(operand: MOperandRow) -> MOperandRow {
    MOperandRow { flags: operand.flags | OperandFlags::TIED, ..operand }
}
