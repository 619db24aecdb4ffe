//! Selection of addresses, loads, stores and atomic operations.

use super::Selection;
use crate::immediates::is_imm12;
use crate::inst::{Form, encode_atomic_bits};
use ecsel_codegen::{Address, AddressBase, SdValue, VReg};
use ecsel_ir::{Ordering, RmwOp, Type, low_mask};
use ecsel_isel::{AddressMode, Select, def, read};
use ecsel_risc::{Info, Pseudo, RiscSelector, SourceOperand, encode_cmpxchg_variant};

/// The bits of a fence's predecessor and successor sets.
const READS: u32 = 2;
const WRITES: u32 = 1;

impl Selection<'_> {
    #[inline(always)]
    fn select_address(&mut self, address: SdValue) -> AddressMode {
        match self.dag.address(address) {
            Some((address_base, offset)) if address_base.is_stack() => Address::new(address_base, offset).into(),
            // In a loop, the address of a symbol is better kept in a register.
            Some((address_base, offset))
                if self.is_direct(address_base)
                    && self.mir.blocks.frequency(self.block) < ecsel_isel::LOOP_FREQUENCY =>
            {
                Address::new(address_base, offset).into()
            }
            _ => {
                let (base, offset) = Some(self.split_constant_offset(address))
                    .filter(|&(_, offset)| is_imm12(offset))
                    .unwrap_or((address, 0));
                AddressMode::with_base(self.reg(base), Address::new(AddressBase::None, offset as i32))
            }
        }
    }

    fn emit_fence(&mut self, before: u32, after: u32) -> VReg {
        self.emit_form(Form::FENCE, Type::VOID, &[(before << 24 | after << 20).into()])
    }

    pub(super) fn select_fence(&mut self, ordering: Ordering) -> VReg {
        match ordering {
            Ordering::Acquire => self.emit_fence(READS, READS | WRITES),
            Ordering::Release => self.emit_fence(READS | WRITES, WRITES),
            Ordering::AcqRel => self.emit_form(Form::FENCE_TSO, Type::VOID, &[]),
            Ordering::SeqCst => self.emit_fence(READS | WRITES, READS | WRITES),
            _ => VReg::NONE,
        }
    }

    #[inline]
    pub(super) fn select_load(&mut self, node: SdValue) -> VReg {
        let (mut access, ty, address_mode) =
            (self.get_access(node, false), self.type_of(node), self.select_address(self.operand(node, 0)));
        access.is_signed |= ty == Type::I32 && access.size == 2;
        if matches!(ty, Type::F16 | Type::BF16) {
            let bits = self.create_vreg(Type::I16);
            self.emit_memory_inst(access, def(bits), address_mode);
            return self.emit_cross_class_move(bits, ty);
        }
        let (ordering, operand) = (self.dag.memory(node).ordering, def(self.get_or_create_vreg(node)));
        if ordering == Ordering::SeqCst {
            self.select_fence(ordering);
        }
        self.emit_memory_inst(access, operand, address_mode);
        if ordering >= Ordering::Acquire { self.select_fence(Ordering::Acquire) } else { VReg::NONE }
    }

    #[inline]
    pub(super) fn select_store(&mut self, node: SdValue) -> VReg {
        let (access, value, ordering) =
            (self.get_access(node, true), self.operand(node, 0), self.dag.memory(node).ordering);
        let vreg = match self.type_of(value) {
            _ if self.constant(value) == Some(0) => VReg::NONE,
            Type::F16 | Type::BF16 => self.emit_form(Form::FMV_X_W, Type::I16, &[value.into()]),
            _ => self.low_bits_reg(value),
        };
        let address_mode = self.select_address(self.operand(node, 1));
        if ordering >= Ordering::Release {
            self.select_fence(Ordering::Release);
        }
        self.emit_memory_inst(access, Self::read_or_zero(vreg), address_mode);
        if ordering == Ordering::SeqCst { self.select_fence(ordering) } else { VReg::NONE }
    }

    pub(super) fn select_atomic_rmw(&mut self, node: SdValue) -> VReg {
        let (memory, mut value) = (self.dag.memory(node), SourceOperand::Value(self.operand(node, 1)));
        let form = match memory.rmw {
            RmwOp::Xchg => Form::AMOSWAP,
            RmwOp::Add | RmwOp::Sub => Form::AMOADD,
            RmwOp::And => Form::AMOAND,
            RmwOp::Or => Form::AMOOR,
            RmwOp::Xor => Form::AMOXOR,
            RmwOp::Max => Form::AMOMAX,
            RmwOp::Min => Form::AMOMIN,
            RmwOp::UMax => Form::AMOMAXU,
            _ => Form::AMOMINU,
        };
        if memory.rmw == RmwOp::Sub {
            value = self.emit_form(Form::NEG, memory.ty, &[value]).into();
        }
        self.emit_form(
            form,
            memory.ty,
            &[value, self.operand(node, 0).into(), encode_atomic_bits(memory.ty.bytes(), memory.ordering).into()],
        )
    }

    fn emit_binary(&mut self, form: &'static Info, ty: Type, left: VReg, right: impl Into<SourceOperand>) -> VReg {
        self.emit_form(form, ty, &[left.into(), right.into()])
    }

    /// Selects `cmpxchg`. An 8- or 16-bit value is exchanged under a mask, within its aligned 32-bit word.
    pub(super) fn select_cmpxchg(&mut self, node: SdValue) -> VReg {
        let (memory, ty) = (self.dag.memory(node), self.type_of(node));
        let mut address = self.reg(self.operand(node, 0));
        let [mut expected, mut new] = [1, 2].map(|index| self.extended_reg(self.operand(node, index), false));
        let (mut mask, mut shift) = (VReg::NONE, VReg::NONE);
        if ty.bits() < 32 {
            (shift, mask) = (
                self.emit_binary(Form::SLLI, Type::I64, address, 3i64),
                self.materialize_int(Type::I32, low_mask(ty.bits()) as i64),
            );
            address = self.emit_binary(Form::ANDI, Type::I64, address, -4i64);
            [expected, new, mask] =
                [expected, new, mask].map(|part| self.emit_binary(Form::SLL, Type::I32, part, shift));
        }
        let mut old = self.create_vreg(Type::I64);
        let [result_def, tied_input] = self.get_early_clobber_operands(old);
        self.emit_pseudo(
            Pseudo::CompareExchange,
            encode_cmpxchg_variant(memory),
            &[result_def, tied_input, read(address), read(expected), read(new), Self::read_or_zero(mask)],
        );
        if mask.is_some() {
            old = self.emit_binary(Form::AND, Type::I32, old, mask);
        }
        if self.get_vreg(node.second()).is_some() {
            let difference = self.emit_binary(Form::XOR, Type::I64, old, expected);
            let replaced = self.emit_form(Form::SEQZ, Type::I1, &[difference.into()]);
            self.define(node.second(), replaced);
        }
        if mask.is_some() { self.emit_binary(Form::SRL, Type::I32, old, shift) } else { old }
    }
}
