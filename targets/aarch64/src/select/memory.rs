//! Selection of addresses, loads, stores and atomic operations.

use super::Selection;
use crate::features::LSE;
use crate::inst::{Cond, Form};
use ecsel_codegen::{Address, AddressBase, Indexing, MOperandRow, MachineInstFlags, Op, SdValue, VReg};
use ecsel_ir::{Ordering, RmwOp, Type};
use ecsel_isel::{AddressMode, Select, def, read, tied};
use ecsel_risc::{MemAccess, Pseudo, RiscSelector, encode_cmpxchg_variant, get_acquire_release_bits};

/// The `mode` of an address is the instruction's `option` field, which selects the extension of the index.
const UXTW: u8 = 2;
const LSL: u8 = 3;
const SXTW: u8 = 6;

/// Whether `offset` is encodable in an access of `bytes` bytes.
fn is_legal_offset(offset: i64, bytes: u32) -> bool {
    let bytes = i64::from(bytes);
    (-256..256).contains(&offset) || (0..4096 * bytes).contains(&offset) && offset % bytes == 0
}

impl Selection<'_> {
    /// Selects the addressing mode of an access of `bytes` bytes at `address`.
    #[inline(always)]
    fn select_address(&mut self, address: SdValue, bytes: u32) -> AddressMode {
        match self.dag.address(address) {
            Some((address_base, offset)) if address_base.is_stack() => Address::new(address_base, offset).into(),
            _ => self.match_address(address, bytes),
        }
    }

    fn match_address(&mut self, address: SdValue, bytes: u32) -> AddressMode {
        // `:lo12:` is scaled like any offset, so the symbol must be aligned. In a loop its address is better kept in a
        // register.
        if let Some((address_base @ AddressBase::Global(global), offset)) = self.dag.address(address)
            && self.is_direct(address_base)
            && self.mir.blocks.frequency(self.block) < ecsel_isel::LOOP_FREQUENCY
            && self.cx.module.globals[global].align.is_some_and(|align| align.bytes() >= bytes.into())
            && offset % bytes as i32 == 0
        {
            return Address::new(address_base, offset).into();
        }
        let (base, offset) = self.split_constant_offset(address);
        if base != address && is_legal_offset(offset, bytes) {
            return AddressMode::with_base(self.reg(base), Address::new(AddressBase::None, offset as i32));
        }
        if !self.is_add_like(address) || !self.is_profitable_to_fold(address) {
            return AddressMode::with_base(self.reg(address), Address::default());
        }
        let [left, right] = [0, 1].map(|side| self.operand(address, side));
        let (base, (index, scale, mode)) = match self.match_index(right, bytes) {
            unscaled if unscaled.0 == right && self.match_index(left, bytes).0 != left => {
                (right, self.match_index(left, bytes))
            }
            index => (left, index),
        };
        AddressMode::with_base(self.reg(base), Address { mode, ..Address::default() })
            .with_index(self.reg(index), scale)
    }

    /// Matches `value` as an index register. Returns the source, the scale and the extension.
    fn match_index(&self, mut value: SdValue, bytes: u32) -> (SdValue, u8, u8) {
        let mut scale = 1;
        if self.dag.is(value, Op::Shl)
            && self.constant(self.operand(value, 1)) == Some(bytes.ilog2().into())
            && self.is_profitable_to_fold(value)
        {
            (value, scale) = (self.operand(value, 0), bytes as u8);
        }
        match self.op_of(value) {
            Some(op @ (Op::ZExt | Op::SExt))
                if self.type_of(self.operand(value, 0)) == Type::I32 && self.is_profitable_to_fold(value) =>
            {
                (self.operand(value, 0), scale, if op == Op::SExt { SXTW } else { UXTW })
            }
            _ => (value, scale, LSL),
        }
    }

    #[inline]
    pub(super) fn select_load(&mut self, node: SdValue) -> VReg {
        let (access, address) = (self.get_access(node, false), self.operand(node, 0));
        if !access.is_simple && self.dag.memory(node).ordering >= Ordering::Acquire {
            let (ty, memory) = (self.type_of(node), self.dag.memory(node));
            let loaded = self.emit_form(Form::LDAR, ty, &[address.into(), (u32::from(access.size) << 30).into()]);
            return if access.is_signed {
                self.emit_bitfield_extract(true, Type::I64, loaded, 0, memory.ty.bits())
            } else {
                loaded
            };
        }
        let operand = def(self.get_or_create_vreg(node));
        self.emit_load_or_store(access, operand, address, node.second())
    }

    #[inline]
    pub(super) fn select_store(&mut self, node: SdValue) -> VReg {
        let (access, value, address) = (self.get_access(node, true), self.operand(node, 0), self.operand(node, 1));
        if !access.is_simple && self.dag.memory(node).ordering >= Ordering::Release {
            return self.emit_form(
                Form::STLR,
                Type::VOID,
                &[value.into(), address.into(), (u32::from(access.size) << 30).into()],
            );
        }
        let is_zero = self.constant(value) == Some(0) && access.size <= 3;
        let operand = Self::read_or_zero(if is_zero { VReg::NONE } else { self.reg(value) });
        self.emit_load_or_store(access, operand, address, node.second())
    }

    /// Emits a load or a store. With pre- or post-indexing, the node's last operand is the increment, and
    /// `updated_address` is its result.
    #[inline(always)]
    fn emit_load_or_store(
        &mut self,
        access: MemAccess,
        operand: MOperandRow,
        address: SdValue,
        updated_address: SdValue,
    ) -> VReg {
        if access.indexing == Indexing::None {
            let address_mode = self.select_address(address, 1 << access.size);
            self.emit_memory_inst(access, operand, address_mode);
            return VReg::NONE;
        }
        let step = self.dag.payload(self.operand(updated_address, 1 + usize::from(access.is_store)));
        let [after, before] = [def(self.get_or_create_vreg(updated_address)), read(self.reg(address))].map(tied);
        let pseudo = if access.is_store { Pseudo::Store } else { Pseudo::Load };
        let inst =
            self.emit_machine_inst(pseudo.opcode(), access, MachineInstFlags::empty(), &[operand, after, before], None);
        self.mir.insts.set_address(inst, Address::new(AddressBase::None, step as i32));
        VReg::NONE
    }

    pub(super) fn select_prefetch(&mut self, node: SdValue) -> VReg {
        let [writes, locality, is_data] =
            [1, 2, 3].map(|index| self.constant(self.operand(node, index)).unwrap_or(0) as u32);
        let kind = if is_data == 0 { 1 } else { 2 * (writes & 1) };
        let policy = if locality == 0 { 1 } else { 2 * (3 - locality.min(3)) };
        self.emit_form(Form::PRFM, Type::VOID, &[self.operand(node, 0).into(), (kind << 3 | policy).into()])
    }

    pub(super) fn select_atomic_rmw(&mut self, node: SdValue) -> VReg {
        let (memory, value) = (self.dag.memory(node), self.operand(node, 1));
        let (form, transform) = match memory.rmw {
            RmwOp::Xchg => (Form::SWP, None),
            RmwOp::Add => (Form::LDADD, None),
            RmwOp::Sub => (Form::LDADD, Some(Form::NEG)),
            RmwOp::And => (Form::LDCLR, Some(Form::MVN)),
            RmwOp::Or => (Form::LDSET, None),
            RmwOp::Xor => (Form::LDEOR, None),
            RmwOp::Max => (Form::LDSMAX, None),
            RmwOp::Min => (Form::LDSMIN, None),
            RmwOp::UMax => (Form::LDUMAX, None),
            _ => (Form::LDUMIN, None),
        };
        let value = match transform {
            Some(transform) => self.emit_form(transform, memory.ty, &[value.into()]),
            None => self.reg(value),
        };
        let [acquires, releases] = get_acquire_release_bits(memory.ordering);
        let operands = [read(value), def(self.get_or_create_vreg(node)), read(self.reg(self.operand(node, 0)))];
        let inst = self.emit_machine_inst(form.opcode(), 0u16, MachineInstFlags::empty(), &operands, None);
        self.mir.insts.set_imm(inst, (memory.ty.bytes().ilog2() << 30 | acquires << 23 | releases << 22).into());
        VReg::NONE
    }

    pub(super) fn select_cmpxchg(&mut self, node: SdValue) -> VReg {
        let (memory, [address, expected, new]) =
            (self.dag.memory(node), [0, 1, 2].map(|index| self.operand(node, index)));
        let extended_expected = self.extended_reg(expected, false);
        let old = if self.settings.features & LSE != 0 {
            let [acquires, releases] = get_acquire_release_bits(memory.ordering);
            let bits = memory.ty.bytes().ilog2() << 30 | acquires << 22 | releases << 15;
            self.emit_form(Form::CAS, memory.ty, &[extended_expected.into(), new.into(), address.into(), bits.into()])
        } else {
            let (old, [address, new]) =
                (self.create_vreg(memory.ty), [address, new].map(|value| read(self.reg(value))));
            let [result_def, tied_input] = self.get_early_clobber_operands(old);
            self.emit_pseudo(
                Pseudo::CompareExchange,
                encode_cmpxchg_variant(memory),
                &[result_def, tied_input, address, read(extended_expected), new],
            );
            old
        };
        if self.get_vreg(node.second()).is_some() {
            self.emit_form(Form::CMP, memory.ty, &[old.into(), extended_expected.into()]);
            let replaced = self.emit_form(Form::CSET, Type::I1, &[Cond::NE.bits().into()]);
            self.define(node.second(), replaced);
        }
        old
    }
}
