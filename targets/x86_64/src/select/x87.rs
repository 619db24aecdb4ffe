//! Selection of `x86_fp80` operations. The operands are pushed on the x87 stack through memory for each operation, and
//! the result is popped.

use super::Selection;
use crate::inst::{Variant, opcode};
use ecsel_codegen::{Address, AddressBase, MachineInstFlags, SdValue, SlotKind, VReg};
use ecsel_ir::{Align, Type};
use ecsel_isel::{AddressMode, Select};
use ecsel_x86_asm::Form;

/// The bits of the control word that make conversions round towards zero.
const ROUND_TOWARD_ZERO: i64 = 0xc00;

impl Selection<'_> {
    /// Returns the transfer slot: 16 bytes for a value, or 8 for an integer followed by two control words.
    fn get_x87_transfer_slot(&mut self) -> AddressMode {
        if self.x87_slot.is_none() {
            self.x87_slot = self.mir.add_slot(SlotKind::Spill, 16, Align(4));
        }
        Address::new(AddressBase::Slot(self.x87_slot), 0).into()
    }

    fn emit_x87_inst(&mut self, form: Form, register: i64, memory: Option<AddressMode>) {
        let inst = self.selector.emit_machine_inst(opcode(form), Variant(0), MachineInstFlags::empty(), &[], memory);
        self.mir.insts.set_imm(inst, register);
    }

    pub(super) fn push_x87(&mut self, value: SdValue) {
        let ty = self.type_of(value);
        let address = if self.folds_loads && self.may_fold(value) && self.dag.memory(value).ty == ty {
            self.mark_reads_memory();
            self.select_access_address(value, 0)
        } else if ty == Type::F80 && self.dag.op(value) == ecsel_codegen::Op::Bytes {
            self.get_constant_pool_address(value, 16)
        } else {
            let (vreg, slot) = (self.reg(value), self.get_x87_transfer_slot());
            match ty {
                Type::F80 => self.emit_store(Form::MOVUPS_store, ty, vreg, slot),
                _ if ty.is_int() => self.emit_store(Form::MOV_rm_r, ty, vreg, slot),
                _ => self.emit_float_store(ty, vreg, slot),
            }
            slot
        };
        let form = match ty {
            Type::I32 => Form::FILD_m32,
            Type::I64 => Form::FILD_m64,
            Type::F32 => Form::FLD_m32,
            Type::F64 => Form::FLD_m64,
            _ => Form::FLD_m80,
        };
        self.emit_x87_inst(form, 0, Some(address));
    }

    pub(super) fn pop_x87(&mut self, ty: Type) -> VReg {
        let slot = self.get_x87_transfer_slot();
        if ty.is_int() {
            let (saved_control_word, truncating_control_word) = (slot.with_added_offset(8), slot.with_added_offset(10));
            self.emit_x87_inst(Form::FNSTCW, 0, Some(saved_control_word));
            let word = self.emit_load(Form::MOVZX16, Type::I32, saved_control_word);
            let word = self.emit_form(Form::OR_rm_i, Type::I32, &[word.into(), ROUND_TOWARD_ZERO.into()]);
            self.emit_store(Form::MOV_rm_r, Type::I16, word, truncating_control_word);
            self.emit_x87_inst(Form::FLDCW, 0, Some(truncating_control_word));
            self.emit_x87_inst(if ty == Type::I64 { Form::FISTP_m64 } else { Form::FISTP_m32 }, 0, Some(slot));
            self.emit_x87_inst(Form::FLDCW, 0, Some(saved_control_word));
            return self.emit_load(Form::MOV_r_rm, ty, slot);
        }
        if ty == Type::F80 {
            self.emit_x87_inst(Form::FSTP_m80, 0, Some(slot));
            return self.emit_f16_or_f80_load(ty, slot);
        }
        self.emit_x87_inst(if ty == Type::F32 { Form::FSTP_m32 } else { Form::FSTP_m64 }, 0, Some(slot));
        self.emit_load(Self::get_vector_load_form(ty.bytes()), ty, slot)
    }

    /// Pushes `operands`, applies `form` if there is one, and pops the result as `ty`.
    pub(super) fn emit_x87_op(&mut self, form: Option<Form>, ty: Type, operands: &[SdValue]) -> VReg {
        operands.iter().for_each(|&operand| self.push_x87(operand));
        if let Some(form) = form {
            self.emit_x87_inst(form, 1, None);
        }
        self.pop_x87(ty)
    }

    pub(super) fn compare_x87(&mut self, left: SdValue, right: SdValue, signals: bool) {
        self.push_x87(right);
        self.push_x87(left);
        self.emit_x87_inst(if signals { Form::FCOMIP } else { Form::FUCOMIP }, 1, None);
        self.emit_x87_inst(Form::FSTP_st, 0, None);
    }
}
