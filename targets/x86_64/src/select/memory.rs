//! Selection of loads, stores and atomic operations.

use super::Selection;
use super::instruction::{SourceOperand, get_operand_size};
use crate::inst::{Variant, opcode};
use crate::registers::RAX;
use ecsel_codegen::{Extension, MachineInstFlags, Op, SdValue, VReg};
use ecsel_ir::{Ordering, RmwOp, Type, sign_extend};
use ecsel_isel::{AddressMode, Select, def, fixed, read};
use ecsel_x86_asm::{Cond, Form, Mode, Prefix};

/// Returns the read-modify-write forms of `op`, with a register and with an immediate source.
fn get_rmw_forms(op: Op) -> Option<[Form; 2]> {
    use Form::*;
    Some(match op {
        Op::Add => [ADD_rm_r, ADD_rm_i],
        Op::Sub => [SUB_rm_r, SUB_rm_i],
        Op::And => [AND_rm_r, AND_rm_i],
        Op::Or => [OR_rm_r, OR_rm_i],
        Op::Xor => [XOR_rm_r, XOR_rm_i],
        _ => return None,
    })
}

impl Selection<'_> {
    pub(super) fn get_vector_load_form(bytes: u32) -> Form {
        match bytes {
            4 => Form::MOVSS_load,
            8 => Form::MOVSD_load,
            _ => Form::MOVUPS_load,
        }
    }

    #[inline(always)]
    pub(super) fn emit_load(&mut self, form: Form, ty: Type, address: AddressMode) -> VReg {
        let vreg = self.create_vreg(ty);
        self.selector.emit_machine_inst(
            opcode(form),
            self.get_variant(ty),
            MachineInstFlags::empty(),
            &[def(vreg)],
            Some(address),
        );
        vreg
    }

    #[inline(always)]
    pub(super) fn emit_store(&mut self, form: Form, ty: Type, vreg: VReg, address: AddressMode) {
        self.selector.emit_machine_inst(
            opcode(form),
            self.get_variant(ty),
            MachineInstFlags::empty(),
            &[read(vreg)],
            Some(address),
        );
    }

    /// Selects a load. An integer load zero-extends to the whole register, unless it sign-extends.
    #[inline]
    pub(super) fn select_load(&mut self, node: SdValue) -> VReg {
        let (memory, ty, address) = (self.dag.memory(node), self.type_of(node), self.select_access_address(node, 0));
        let (form, size) = match (ty.is_int(), memory.ty.bytes(), memory.extension == Extension::Sign) {
            (true, 8, _) => (Form::MOV_r_rm, ty),
            (true, 4, false) => (Form::MOV_r_rm, Type::I32),
            (true, 2, false) => (Form::MOVZX16, Type::I32),
            (true, _, false) => (Form::MOVZX8, Type::I32),
            (true, 4, true) => (Form::MOVSXD, ty),
            (true, 2, true) => (Form::MOVSX16, ty),
            (true, _, true) => (Form::MOVSX8, if ty == Type::I64 { ty } else { Type::I32 }),
            (false, 2 | 10, _) => return self.emit_f16_or_f80_load(ty, address),
            (false, 16, _) if memory.ordering != Ordering::NotAtomic => (Form::MOVAPS_load, ty),
            (false, bytes, _) => (Self::get_vector_load_form(bytes), ty),
        };
        let vreg = self.get_or_create_vreg(node);
        self.selector.emit_machine_inst(
            opcode(form),
            self.get_variant(size),
            MachineInstFlags::empty(),
            &[def(vreg)],
            Some(address),
        );
        VReg::NONE
    }

    pub(super) fn emit_f16_or_f80_load(&mut self, ty: Type, address: AddressMode) -> VReg {
        if ty == Type::F80 {
            let significand = self.emit_load(Form::MOVSD_load, ty, address);
            return self.emit_form(
                Form::PINSRW,
                ty,
                &[significand.into(), address.with_added_offset(8).into(), 4.into()],
            );
        }
        let bits = self.emit_load(Form::MOVZX16, Type::I32, address);
        self.emit_form(Form::MOVD_to_xmm, ty, &[bits.into()])
    }

    #[inline]
    pub(super) fn select_store(&mut self, node: SdValue) -> VReg {
        let (memory, value) = (self.dag.memory(node), self.operand(node, 0));
        let (ty, address) = (memory.ty, self.select_access_address(node, 1));
        let int = if ty == Type::I1 { ty } else { Type::int(ty.bits()) };
        let number = |bits| if ty == Type::I1 { bits as i64 } else { sign_extend(bits, ty.bits()) };
        if memory.ordering == Ordering::SeqCst {
            let vreg = self.reg(value);
            self.emit_form_with_variant(Form::XCHG, self.get_variant(ty), ty, &[address.into(), vreg.into()], &[]);
        } else if let Some(imm) =
            self.constant(value).filter(|_| !ty.is_vector()).map(number).filter(|&imm| i32::try_from(imm).is_ok())
        {
            let inst = self.selector.emit_machine_inst(
                opcode(Form::MOV_rm_i),
                self.get_variant(int),
                MachineInstFlags::empty(),
                &[],
                Some(address),
            );
            self.mir.insts.set_imm(inst, imm);
        } else if ty.is_int() {
            if !(memory.is_simple() && self.try_select_rmw_store(node, value, address)) {
                let vreg = self.reg(value);
                self.emit_store(Form::MOV_rm_r, ty, vreg, address);
            }
        } else {
            let vreg = self.reg(value);
            self.emit_float_store(ty, vreg, address);
        }
        VReg::NONE
    }

    pub(super) fn emit_float_store(&mut self, ty: Type, vreg: VReg, address: AddressMode) {
        let (form, last_word) = match ty.bytes() {
            2 => (None, Some(0)),
            4 => (Some(Form::MOVSS_store), None),
            8 => (Some(Form::MOVSD_store), None),
            10 => (Some(Form::MOVSD_store), Some(4)),
            _ => (Some(Form::MOVUPS_store), None),
        };
        if let Some(form) = form {
            self.emit_store(form, ty, vreg, address);
        }
        if let Some(word) = last_word {
            let bits = self.emit_form(Form::PEXTRW, Type::I32, &[vreg.into(), i64::from(word).into()]);
            self.emit_store(Form::MOV_rm_r, Type::I16, bits, address.with_added_offset(2 * word));
        }
    }

    /// Selects `store (op (load p), x), p` as one read-modify-write instruction. Returns whether it matched.
    #[inline]
    fn try_select_rmw_store(&mut self, store: SdValue, value: SdValue, address: AddressMode) -> bool {
        let (op, memory, pointer) = (self.dag.op(value), self.dag.memory(store), self.operand(store, 1));
        let Some(forms) = get_rmw_forms(op).filter(|_| self.has_one_use(value) && memory.ty == self.type_of(value))
        else {
            return false;
        };
        let is_old_value = |&side: &usize| {
            let load = self.operand(value, side);
            self.may_fold(load)
                && self.dag.memory(load).ty == memory.ty
                && self.dag.memory(load).segment == memory.segment
                && {
                    let source = self.operand(load, 0);
                    source == pointer
                        || self.dag.address(source).is_some() && self.dag.address(source) == self.dag.address(pointer)
                }
        };
        let Some(side) = (0..if op == Op::Sub { 1 } else { 2 }).find(is_old_value) else { return false };
        self.emit_rmw(forms, self.get_variant(memory.ty), address, self.operand(value, 1 - side));
        true
    }

    fn emit_rmw(
        &mut self,
        [with_register, with_immediate]: [Form; 2],
        variant: Variant,
        address: AddressMode,
        value: SdValue,
    ) {
        let (form, source) = self
            .as_imm32(value)
            .map_or((with_register, SourceOperand::Value(value)), |imm| (with_immediate, imm.into()));
        self.emit_form_with_variant(form, variant, Type::VOID, &[address.into(), source], &[]);
    }

    pub(super) fn select_atomic_rmw(&mut self, node: SdValue) -> VReg {
        let (memory, value, address) =
            (self.dag.memory(node), self.operand(node, 1), self.select_access_address(node, 0));
        let (ty, variant) = (memory.ty, self.get_variant(memory.ty));
        let op = match memory.rmw {
            RmwOp::Xchg => {
                return self.emit_form_with_variant(Form::XCHG, variant, ty, &[address.into(), value.into()], &[]);
            }
            RmwOp::Add => Op::Add,
            RmwOp::Sub => Op::Sub,
            RmwOp::And => Op::And,
            RmwOp::Or => Op::Or,
            _ => Op::Xor,
        };
        let locked = variant.with_prefix(Prefix::LOCK);
        if let (None, Some(forms)) = (self.get_vreg(node), get_rmw_forms(op)) {
            self.emit_rmw(forms, locked, address, value);
            return VReg::NONE;
        }
        let addend = match (op, self.as_imm32(value)) {
            (Op::Sub, Some(imm)) => self.materialize_int(-imm),
            (Op::Sub, None) => self.emit_form(Form::NEG, ty, &[value.into()]),
            _ => self.reg(value),
        };
        self.emit_form_with_variant(Form::XADD, locked, ty, &[address.into(), addend.into()], &[])
    }

    pub(super) fn select_cmpxchg(&mut self, node: SdValue) -> VReg {
        let (ty, address) = (self.type_of(node), self.select_access_address(node, 0));
        let ([expected, new], old) =
            ([1, 2].map(|index| self.reg(self.operand(node, index))), self.get_or_create_vreg(node));
        let variant = Variant::new(get_operand_size(ty), Mode::Sse).with_prefix(Prefix::LOCK);
        self.selector.emit_machine_inst(
            opcode(Form::CMPXCHG),
            variant,
            MachineInstFlags::empty(),
            &[read(new), fixed(read(expected), RAX), fixed(def(old), RAX)],
            Some(address),
        );
        self.define_flag_result(node, Cond::E);
        VReg::NONE
    }
}
