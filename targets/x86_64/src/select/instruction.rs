//! Builds one machine instruction from a form and its operands, using the properties in the instruction table.

use super::Selection;
use crate::inst::{MachineNodePayload, Variant, mode, opcode};
use ecsel_codegen::{MInstRow, MOperandRow, MachineInstFlags, Op, OperandFlags, SdValue, VReg};
use ecsel_ir::{Align, Type};
use ecsel_isel::{AddressMode, Select, def, fixed, read};
use ecsel_tables::Span;
use ecsel_x86_asm::{Form, Info, Size};

/// An explicit source operand.
#[derive(Clone, Copy)]
pub(super) enum SourceOperand {
    /// In the r/m position, a load or a constant may be folded.
    Value(SdValue),
    Reg(VReg),
    Imm(i64),
    /// The r/m operand, whether it is read or written.
    Mem(AddressMode),
    /// A register with undefined contents.
    Ignored,
}

macro_rules! arg_from {
    ($($variant:ident $ty:ty,)+) => {$(
        impl From<$ty> for SourceOperand {
            #[inline(always)]
            fn from(value: $ty) -> Self {
                Self::$variant(value)
            }
        }
    )+};
}

arg_from! { Value SdValue, Reg VReg, Imm i64, Mem AddressMode, }

#[inline(always)]
pub(super) fn get_operand_size(ty: Type) -> Size {
    if ty.is_int() { Size::for_bits(ty.bits()) } else { Size::D }
}

/// Whether the low bits of the result of `form` depend only on the low bits of its operands. Such a form uses the
/// 32-bit size, which needs no prefix and has no partial register dependency.
#[inline]
fn ignores_upper_bits(form: Form) -> bool {
    use Form::*;
    matches!(
        form,
        ADD_r_rm | ADD_rm_i | SUB_r_rm | SUB_rm_i | AND_r_rm | AND_rm_i | OR_r_rm | OR_rm_i | XOR_r_rm | XOR_rm_i
    ) || matches!(form, IMUL_r_rm | IMUL_r_rm_i | NEG | NOT | SHL_rm_i | MOVSX8 | MOVD_from_xmm)
}

impl Selection<'_> {
    /// Returns the variant for `ty`: the operand size of an integer, or the encoding of a float or vector.
    #[inline(always)]
    pub(super) fn get_variant(&self, ty: Type) -> Variant {
        Variant::new(get_operand_size(ty), mode(self.features, ty.bits()))
    }

    /// Emits `form` with the result type and the operand size of `ty`.
    pub(super) fn emit_form(&mut self, form: Form, ty: Type, args: &[SourceOperand]) -> VReg {
        let mut variant = self.get_variant(ty);
        if ty.is_int() && ty.bits() < 32 && ignores_upper_bits(form) {
            variant = Variant::new(Size::D, variant.mode());
        } else if self.has_feature(ecsel_x86_asm::Feature::Avx)
            && args.iter().any(|arg| matches!(arg, SourceOperand::Value(value) if self.type_of(*value).bits() > 128))
        {
            variant = Variant::new(variant.size(), ecsel_x86_asm::Mode::Vex256);
        }
        self.emit_form_with_variant(form, variant, ty, args, &[])
    }

    /// Emits `form` with an explicit `variant` and `implicit` operands. `result` is the type of its definitions, if
    /// any.
    #[inline(never)]
    pub(super) fn emit_form_with_variant(
        &mut self,
        form: Form,
        variant: Variant,
        result: Type,
        args: &[SourceOperand],
        implicit: &[MOperandRow],
    ) -> VReg {
        let (info, mode) = (form.info(), variant.mode());
        let memory_bytes = info.memory_bytes(variant.size(), mode);
        // A load can be folded into the r/m operand only if that operand is not also a definition.
        let foldable = if info.takes_memory && info.rm_def.is_none() {
            info.rm_use.map_or(usize::MAX, usize::from)
        } else {
            usize::MAX
        };
        let commutes = info.commutative && (!result.is_vector() || memory_bytes >= result.bytes());
        let mut swapped = 0;
        if let [SourceOperand::Value(first), SourceOperand::Value(second), ..] = *args
            && commutes
            && foldable == 1
        {
            swapped = usize::from(self.can_fold(first, info, variant) && !self.can_fold(second, info, variant));
        }
        let (mut uses, mut count, mut imm, mut memory, mut may_spill) = ([VReg::NONE; 4], 0, 0, None, usize::MAX);
        for position in 0..args.len() {
            uses[count] = match args[if position < 2 { position ^ swapped } else { position }] {
                SourceOperand::Imm(number) => {
                    imm = number;
                    continue;
                }
                SourceOperand::Mem(address) => {
                    memory = Some(address);
                    continue;
                }
                SourceOperand::Value(value) if position == foldable && self.can_fold(value, info, variant) => {
                    memory = Some(self.fold_memory_operand(value, memory_bytes));
                    continue;
                }
                SourceOperand::Value(value) => self.reg(value),
                SourceOperand::Reg(vreg) => vreg,
                SourceOperand::Ignored => VReg::NONE,
            };
            let fits_slot = || {
                memory_bytes <= self.mir.vregs.width(uses[count]).into()
                    && !(self.settings.realign_stack && info.needs_alignment(mode))
            };
            if position == foldable && fits_slot() {
                may_spill = count;
            }
            count += 1;
        }

        let in_memory = u8::from(memory.is_some() && info.rm_def.is_some());
        let (defs, mut tied) = (info.defs - in_memory, info.tied(mode).saturating_sub(in_memory));
        tied = if uses[0].is_none() { 0 } else { tied };
        let (start, mut defined) = (self.mir.operands.next_id(), VReg::NONE);
        for position in 0..defs {
            let vreg = self.create_vreg(result);
            defined = if position == 0 { vreg } else { defined };
            self.mir.operands.push(MOperandRow {
                flags: if position < tied { OperandFlags::DEF | OperandFlags::TIED } else { OperandFlags::DEF },
                ..def(vreg)
            });
        }
        for (position, &vreg) in uses[..count].iter().enumerate() {
            let mut operand = read(vreg);
            operand.flags.set(OperandFlags::TIED, position < tied.into());
            operand.flags.set(OperandFlags::COMMUTABLE, position == 0 && tied == 1 && commutes && count >= 2);
            operand.flags.set(OperandFlags::FOLDABLE, position == may_spill);
            if info.uses_xmm0 && position + 1 == count && (mode == ecsel_x86_asm::Mode::Sse || !form.has_mode(mode)) {
                operand = fixed(read(vreg), crate::registers::xmm(0));
            }
            self.mir.operands.push(operand);
        }
        for &operand in implicit {
            self.mir.operands.push(operand);
        }
        let (operands, address) = (Span::new(start, 0), Default::default());
        self.finish(
            MInstRow {
                opcode: opcode(form),
                variant: variant.0,
                flags: MachineInstFlags::empty(),
                operands,
                imm,
                address,
            },
            memory,
        );
        defined
    }

    /// Looks through the single-use truncations and bitcasts of `value`, to find a load whose low bytes it is.
    #[inline]
    fn find_foldable_source(&self, value: SdValue) -> SdValue {
        match self.dag.op(value) {
            // A short vector is loaded as a scalar, followed by two bitcasts.
            Op::Bitcast if self.dag.has_one_use(value) && self.dag.is(self.operand(value, 0), Op::Bitcast) => {
                let inner = self.operand(value, 0);
                if self.dag.has_one_use(inner) { self.operand(inner, 0) } else { value }
            }
            Op::Trunc | Op::Bitcast if self.dag.has_one_use(value) && self.type_of(value) != Type::I1 => {
                self.operand(value, 0)
            }
            _ => value,
        }
    }

    /// Whether `value` can be folded as the memory operand of the form `info`.
    #[inline]
    fn can_fold(&self, value: SdValue, info: &Info, variant: Variant) -> bool {
        let source = self.find_foldable_source(value);
        match self.dag.op(source) {
            Op::Load if self.folds_loads && self.may_fold(source) => {
                let memory = self.dag.memory(source);
                let is_aligned = memory.align >= Align(4) || !info.needs_alignment(variant.mode());
                info.memory_bytes(variant.size(), variant.mode()) <= memory.ty.bytes() && is_aligned
            }
            // In a loop, a constant is better kept in a register.
            Op::Constant | Op::Bytes if source == value && !self.type_of(value).is_int() => {
                self.constant(value) != Some(0) && self.mir.blocks.frequency(self.block) < ecsel_isel::LOOP_FREQUENCY
            }
            _ => false,
        }
    }

    fn fold_memory_operand(&mut self, value: SdValue, bytes: u32) -> AddressMode {
        let source = self.find_foldable_source(value);
        if self.dag.op(source) != Op::Load {
            return self.get_constant_pool_address(source, bytes);
        }
        self.mark_reads_memory();
        self.select_access_address(source, 0)
    }

    /// Selects a `Machine` or `Effect` node.
    pub(super) fn select_machine_node(&mut self, node: SdValue) -> VReg {
        let (defined, ty) = (self.emit_machine_node(node), self.type_of(node));
        if defined.is_none() && ty != Type::VOID {
            self.emit_set_condition(MachineNodePayload::from(self.dag.payload(node)).variant.cond())
        } else {
            defined
        }
    }

    pub(super) fn emit_machine_node(&mut self, node: SdValue) -> VReg {
        let MachineNodePayload { form, variant, imm, in_memory } = self.dag.payload(node).into();
        let (info, dag) = (form.info(), self.dag);
        // An unpack with a folded load would read 16 bytes, and only 8 are valid.
        if matches!(form, Form::UNPCKLPD | Form::PUNPCKLQDQ)
            && self.type_of(node).bits() == 128
            && let (low, high) = (dag.operand(node, 0), dag.operand(node, 1))
            && dag.is(self.find_foldable_source(high), Op::Load)
            && self.can_fold(high, Form::MOVHPS_load.info(), variant)
        {
            let address = self.fold_memory_operand(high, 8);
            return self.emit_form_with_variant(
                Form::MOVHPS_load,
                variant,
                self.type_of(node),
                &[low.into(), address.into()],
                &[],
            );
        }
        let has_address = in_memory || info.takes_memory && !info.takes_register;
        let (mut args, count) = ([SourceOperand::Imm(imm.into()); 5], dag.operand_count(node));
        for (position, value) in dag.operands(node).enumerate() {
            args[position] = if has_address && position + 1 == count {
                SourceOperand::Mem(self.select_address(value, 0))
            } else {
                SourceOperand::Value(value)
            };
        }
        self.emit_form_with_variant(form, variant, self.type_of(node), &args[..=count], &[])
    }
}
