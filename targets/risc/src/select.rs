//! Builds machine instructions from table rows, and selects the nodes that AArch64 and RISC-V handle identically.

use crate::{Info, Isa, MachineNodePayload, MemAccess, Pseudo, SymbolAccess};
use ecsel_codegen::{
    Address, AddressBase, Extension, JumpTable, MInst, MInstRow, MOpcode, MOperandRow, MachineInstFlags, Op,
    OperandFlags, RegClass, SdValue, VReg,
};
use ecsel_ir::{Global, Linkage, TlsModel, Type};
use ecsel_isel::{AddressMode, CallKind, Callee, Select, def, fixed, known_bits, read, sign_bits, tied};

/// A source operand.
#[derive(Clone, Copy)]
pub enum SourceOperand {
    Value(SdValue),
    /// [`VReg::NONE`] is the zero register.
    Reg(VReg),
    /// The value of the row's last immediate field.
    Number(i64),
    /// Additional bits of the instruction word.
    Bits(u32),
}

macro_rules! arg_from {
    ($($variant:ident $ty:ty,)+) => {$(
        impl From<$ty> for SourceOperand {
            #[inline(always)]
            fn from(value: $ty) -> Self { Self::$variant(value) }
        }
    )+};
}

arg_from! { Value SdValue, Reg VReg, Number i64, Bits u32, }

/// The instruction selector of a load-store target. The target implements constants and cross-class moves, and the
/// provided methods build on them.
pub trait RiscSelector<'a>: Select<'a> {
    type Isa: Isa;

    /// Returns the register contents that represent `constant`.
    fn constant_bits(&self, constant: SdValue) -> i64;
    /// Whether materializing a constant of type `ty` with `bits` in each lane is cheaper than loading it.
    fn is_cheap_constant(&self, ty: Type, bits: u64) -> bool;
    /// Moves the bits of `vreg` to a register of the other class, with type `ty`.
    fn emit_cross_class_move(&mut self, vreg: VReg, ty: Type) -> VReg;

    /// Returns an operand that reads `vreg`, or the zero register for [`VReg::NONE`].
    #[inline(always)]
    fn read_or_zero(vreg: VReg) -> MOperandRow {
        if vreg.is_some() { read(vreg) } else { fixed(read(vreg), Self::Isa::ZERO) }
    }

    /// Returns the register of `value`, or [`VReg::NONE`] if it is the integer zero.
    #[inline(always)]
    fn reg_or_zero(&mut self, value: SdValue) -> VReg {
        if self.constant(value) == Some(0) && self.type_of(value).is_int() { VReg::NONE } else { self.reg(value) }
    }

    /// Emits the table row `form`. `ty` is the type of its result, and determines the size of its first operand. An
    /// operand with a different `sized` letter takes its size from its own type.
    #[inline(never)]
    fn emit_form(&mut self, form: &'static Info, ty: Type, args: &[SourceOperand]) -> VReg {
        let (mut operands, mut count) = ([read(VReg::NONE); 4], usize::from(form.defines));
        let mut bits = Self::Isa::size_bits(form.sizings[0], ty);
        for &arg in args {
            let vreg = match arg {
                SourceOperand::Value(value) => {
                    if form.sizings[count] != form.sizings[0] {
                        bits |= Self::Isa::size_bits(form.sizings[count], self.type_of(value));
                    }
                    let takes_zero = form.takes_zero[count] && !(form.is_tied && count == 1);
                    if takes_zero { self.reg_or_zero(value) } else { self.reg(value) }
                }
                SourceOperand::Reg(vreg) => vreg,
                SourceOperand::Number(number) => {
                    bits |= form.encode_imm(number);
                    continue;
                }
                SourceOperand::Bits(extra_bits) => {
                    bits |= extra_bits;
                    continue;
                }
            };
            operands[count] = Self::read_or_zero(vreg);
            count += 1;
        }
        debug_assert_eq!(count, form.registers.into(), "{}", form.name);
        let mut result = VReg::NONE;
        if form.defines {
            result = self.create_vreg(ty);
            operands[0] = def(result);
        }
        if form.is_tied {
            operands[..2].iter_mut().for_each(|operand| operand.flags |= OperandFlags::TIED);
        }
        let inst = self.emit_machine_inst(form.opcode(), 0u16, MachineInstFlags::empty(), &operands[..count], None);
        self.mir.insts.set_imm(inst, bits.into());
        result
    }

    #[inline(always)]
    fn emit_pseudo(&mut self, pseudo: Pseudo, variant: u16, operands: &[MOperandRow]) -> MInst {
        self.emit_machine_inst(pseudo.opcode(), variant, MachineInstFlags::empty(), operands, None)
    }

    /// Creates a register with undefined contents, like `IMPLICIT_DEF`.
    fn create_undef(&mut self, ty: Type) -> VReg {
        let vreg = self.create_vreg(ty);
        self.emit_machine_inst(MOpcode::DEFINE, 0u16, MachineInstFlags::empty(), &[def(vreg)], None);
        vreg
    }

    /// Returns the operands that make `vreg` an early-clobber result: tying it to an undefined input keeps it distinct
    /// from the other inputs.
    fn get_early_clobber_operands(&mut self, vreg: VReg) -> [MOperandRow; 2] {
        [def(vreg), read(self.create_undef(Type::I64))].map(tied)
    }

    /// Materializes the constant `bits`, which has no DAG node, in a rematerializable register.
    fn materialize_int(&mut self, ty: Type, bits: i64) -> VReg {
        let vreg = self.create_vreg(ty);
        self.define_constant(vreg, ty, bits);
        self.mark_rematerializable(vreg, vreg);
        vreg
    }

    #[inline(always)]
    fn define_constant(&mut self, vreg: VReg, ty: Type, bits: i64) {
        let inst = self.emit_pseudo(
            Pseudo::Constant,
            ty.scalar().bytes() as u16 | if ty.is_vector() { Pseudo::SPLAT } else { 0 },
            &[def(vreg)],
        );
        self.mir.insts.set_imm(inst, bits);
    }

    /// Whether `address_base` is at a fixed offset from the code or from the stack.
    #[inline]
    fn is_direct(&self, address_base: AddressBase) -> bool {
        match address_base {
            // An undefined weak symbol is null, which may be out of PC-relative range.
            AddressBase::Global(global) => {
                self.cx.is_dso_local(global) && self.cx.module.globals[global].linkage != Linkage::ExternWeak
            }
            address_base => !matches!(address_base, AddressBase::External(_)),
        }
    }

    fn define_address(&mut self, vreg: VReg, address_base: AddressBase, offset: i32) {
        let mode = if self.is_direct(address_base) { SymbolAccess::Direct } else { SymbolAccess::Got } as u8;
        let inst = self.emit_pseudo(Pseudo::Address, 0, &[def(vreg)]);
        self.mir.insts.set_address(inst, Address { mode, ..Address::new(address_base, offset) });
    }

    /// Creates the register of `value` at its first use. A leaf is also materialized, and marked rematerializable.
    #[inline(never)]
    fn create_value_vreg(&mut self, value: SdValue) -> VReg {
        let (vreg, ty) = (self.get_or_create_vreg(value), self.type_of(value));
        match self.dag.op(value) {
            op if !op.is_leaf() => return vreg,
            // Even an undefined integer must satisfy the extension invariant of its type.
            Op::Undef if ty.is_int() => self.define_constant(vreg, ty, 0),
            Op::Undef => {
                self.emit_machine_inst(MOpcode::DEFINE, 0u16, MachineInstFlags::empty(), &[def(vreg)], None);
            }
            Op::Address => {
                let (address_base, offset) = AddressBase::unpack(self.dag.payload(value));
                self.define_address(vreg, address_base, offset);
            }
            Op::Constant if self.is_cheap_constant(ty, self.dag.payload(value)) => {
                self.define_constant(vreg, ty, self.constant_bits(value))
            }
            _ => {
                let address_mode = self.get_constant_pool_address(value, 4);
                self.emit_memory_inst(MemAccess::new(false, ty.bytes().max(4)), def(vreg), address_mode);
            }
        }
        self.mark_rematerializable(vreg, vreg);
        vreg
    }

    #[inline(always)]
    fn emit_memory_inst(&mut self, access: MemAccess, operand: MOperandRow, address_mode: AddressMode) {
        let pseudo = if access.is_store { Pseudo::Store } else { Pseudo::Load };
        self.emit_machine_inst(pseudo.opcode(), access, MachineInstFlags::empty(), &[operand], Some(address_mode));
    }

    /// Returns the memory access of the `Load` or `Store` `node`.
    #[inline(always)]
    fn get_access(&self, node: SdValue, is_store: bool) -> MemAccess {
        let memory = self.dag.memory(node);
        let is_signed = !is_store && memory.extension == Extension::Sign;
        MemAccess {
            is_signed,
            is_simple: memory.is_simple(),
            indexing: memory.indexing,
            ..MemAccess::new(is_store, memory.ty.bytes())
        }
    }

    /// Splits `address` into a base and a constant offset, which an addressing mode can add at no cost.
    #[inline(always)]
    fn split_constant_offset(&self, address: SdValue) -> (SdValue, i64) {
        match self.is_add_like(address).then(|| self.constant(self.operand(address, 1))).flatten() {
            Some(offset) => (self.operand(address, 0), offset as i64),
            None => (address, 0),
        }
    }

    /// Whether the register of the narrow integer `value` is known to be sign-extended if `is_signed`, or else
    /// zero-extended.
    fn is_extended(&self, value: SdValue, is_signed: bool) -> bool {
        let bits = self.type_of(value).bits();
        match self.op_of(value) {
            _ if bits == 1 => !is_signed,
            Some(Op::Load) => {
                let memory = self.dag.memory(value);
                if memory.extension == Extension::Sign { is_signed } else { !is_signed || memory.ty.bits() < bits }
            }
            Some(Op::ZExt) => true,
            Some(Op::LShr) => !is_signed,
            Some(Op::SExt | Op::AShr) => is_signed,
            Some(Op::And) => self.signed_constant(self.operand(value, 1)).is_some_and(|mask| mask >= 0),
            Some(Op::Trunc)
                if self.settings.optimize
                    && let source = self.operand(value, 0)
                    && let width @ 32.. = self.type_of(source).bits() =>
            {
                if is_signed {
                    sign_bits(self.dag, source) > width - bits
                } else {
                    known_bits(self.dag, source).max(width) >> bits == 0
                }
            }
            _ => false,
        }
    }

    /// Strips the negations from `condition`, and returns whether their number is odd.
    #[inline]
    fn strip_negations(&self, mut condition: SdValue) -> (SdValue, bool) {
        let mut is_inverted = false;
        while self.dag.is(condition, Op::Xor) && self.constant(self.operand(condition, 1)) == Some(1) {
            (condition, is_inverted) = (self.operand(condition, 0), !is_inverted);
        }
        (condition, is_inverted)
    }

    /// Returns the register of the shift amount `count` for type `ty`, skipping the extensions and masks that do not
    /// change the bits that the processor reads.
    fn shift_amount(&mut self, mut count: SdValue, ty: Type) -> VReg {
        let used_bits = u64::from(ty.bits().max(32) - 1);
        while self.type_of(count) != Type::I1 {
            match self.op_of(count) {
                Some(Op::ZExt | Op::AnyExt | Op::Trunc) => {}
                Some(Op::And)
                    if ty.bits() >= 32
                        && self.constant(self.operand(count, 1)).is_some_and(|mask| mask & used_bits == used_bits) => {}
                _ => break,
            }
            count = self.operand(count, 0);
        }
        self.reg(count)
    }

    /// Selects the nodes that have no rule and no target-specific code.
    fn select_generic_node(&mut self, node: SdValue, op: Op) -> Option<VReg> {
        let (dag, payload) = (self.dag, self.dag.payload(node));
        let emit_with_operand = |selector: &mut Self, pseudo: Pseudo, flags| {
            let operand = read(selector.reg(dag.operand(node, 0)));
            selector.emit_machine_inst(pseudo.opcode(), 0u16, flags, &[operand], None);
        };
        match op {
            Op::Call | Op::TailCall | Op::Return => self.select_call(node),
            Op::Entry => {
                let row = self.row(MOpcode::DEFINE, 0u16, MachineInstFlags::empty());
                self.finish_with_results(row);
            }
            Op::Machine | Op::Effect => {
                let MachineNodePayload { form, bits } = MachineNodePayload::unpack::<Self::Isa>(payload);
                let mut args = [SourceOperand::Bits(0); 5];
                (0..).zip(dag.operands(node)).for_each(|(index, value)| args[index] = self.reg(value).into());
                let result = self.emit_form(form, dag.ty(node), &args);
                let inst = self.last_emitted();
                self.mir.insts.set_imm(inst, bits.into());
                return Some(result);
            }
            Op::BrTable => {
                let (index, table) = (self.reg(dag.operand(node, 0)), self.create_vreg(Type::I64));
                self.define_address(table, AddressBase::JumpTable(JumpTable::new(payload as usize)), 0);
                self.mark_rematerializable(table, table);
                self.emit_pseudo(Pseudo::TableJump, 0, &[read(table), read(index)]);
            }
            Op::BrIndirect => emit_with_operand(self, Pseudo::Jump, MachineInstFlags::empty()),
            Op::StackRestore => emit_with_operand(self, Pseudo::SetStack, MachineInstFlags::NEEDS_FRAME),
            Op::GrowStack => emit_with_operand(self, Pseudo::GrowStack, MachineInstFlags::NEEDS_FRAME),
            Op::Keep => dag.operands(node).for_each(|value| _ = self.reg(value)),
            Op::StackSave => {
                let vreg = self.get_or_create_vreg(node);
                let (address_base, offset) = AddressBase::unpack(payload);
                self.define_address(vreg, address_base, offset);
            }
            Op::TlsAddress => self.select_tls_address(node, Global::new(payload as usize)),
            Op::FrameAddress | Op::ReturnAddress => {
                return Some(self.select_frame_address(payload, op == Op::ReturnAddress));
            }
            _ => return None,
        }
        Some(VReg::NONE)
    }

    fn select_tls_address(&mut self, node: SdValue, global: Global) {
        let (model, vreg, (result, clobbers)) =
            (self.cx.tls_model(global), self.get_or_create_vreg(node), Self::Isa::TLS_CALL_REGISTERS);
        let is_call = !matches!(model, TlsModel::LocalExec | TlsModel::InitialExec);
        let inst = self.emit_pseudo(
            Pseudo::ThreadLocal,
            model as u16,
            &[if is_call { fixed(def(vreg), result) } else { def(vreg) }],
        );
        self.mir.insts.set_address(inst, Address::new(AddressBase::Global(global), 0));
        if is_call {
            self.mir.insts.set_flags(inst, MachineInstFlags::CALL | MachineInstFlags::CLOBBERS);
            self.mir.insts.set_imm(inst, clobbers.0 as i64);
            self.mir.frame.has_calls = true;
        }
    }

    /// Selects the frame address, or the return address if `is_return_address`, of the caller `depth` frames up.
    fn select_frame_address(&mut self, depth: u64, is_return_address: bool) -> VReg {
        self.mir.frame.has_frame_pointer = true;
        let (mut frame_address, record) = (self.create_vreg(Type::I64), Self::Isa::FRAME_RECORD_OFFSET);
        self.emit_machine_inst(
            Pseudo::FramePointer.opcode(),
            0u16,
            MachineInstFlags::NEEDS_FRAME,
            &[def(frame_address)],
            None,
        );
        for offset in std::iter::repeat_n(record, depth as usize).chain(is_return_address.then_some(record + 8)) {
            let address_mode = AddressMode::with_base(frame_address, Address::new(AddressBase::None, offset));
            frame_address = self.create_vreg(Type::I64);
            self.emit_memory_inst(MemAccess::new(false, 8), def(frame_address), address_mode);
        }
        if !is_return_address {
            return frame_address;
        }
        let stripped = self.create_vreg(Type::I64);
        let operands = [def(stripped), read(frame_address)].map(tied);
        self.emit_machine_inst(Pseudo::StripSignature.opcode(), 0u16, MachineInstFlags::NEEDS_FRAME, &operands, None);
        stripped
    }

    /// Selects a `Call`, `TailCall` or `Return` node.
    fn select_call(&mut self, node: SdValue) {
        let kind = self.classify_call(node);
        let mut operands = smallvec::SmallVec::<[MOperandRow; 10]>::new();
        let mut address = Address::default();
        let (opcode, variant, flags) = match kind {
            CallKind::Return => (MOpcode::RETURN, 0, MachineInstFlags::empty()),
            CallKind::Assembly(index) => (Pseudo::Assembly.opcode(), index, MachineInstFlags::empty()),
            CallKind::Instruction(payload) => {
                (MOpcode(payload as u16), (payload >> 16) as u16, MachineInstFlags::CLOBBERS)
            }
            CallKind::Call { callee, is_tail } => {
                if let Callee::Direct(symbol) = callee {
                    address.address_base = symbol;
                } else {
                    let flags = if is_tail { OperandFlags::CALLER_SAVED_ONLY } else { OperandFlags::USE };
                    operands.push(MOperandRow { flags, ..read(self.reg(self.operand(node, 0))) });
                }
                (if is_tail { Pseudo::TailCall } else { Pseudo::Call }.opcode(), 0, MachineInstFlags::empty())
            }
        };
        for (value, reg) in self.get_call_arguments(node) {
            let mut vreg = self.reg(value);
            if self.mir.vregs.class(vreg) != reg.class() {
                vreg = self.emit_cross_class_move(vreg, get_register_type(self.type_of(value), reg.class()));
            }
            operands.push(fixed(read(vreg), reg));
        }
        let clobbers = self.get_call_site(node).clobbers;
        let mut row = MInstRow { imm: clobbers.0 as i64, address, ..self.row(opcode, variant, flags) };
        self.apply_call_site(node, kind, &mut row);
        if row.flags.contains(MachineInstFlags::CALL) {
            self.mir.frame.written.insert(Self::Isa::LINK);
        }
        operands.into_iter().for_each(|operand| _ = self.mir.operands.push(operand));
        self.finish_with_results(row);
    }

    /// Emits `row`, whose uses have been pushed, with a definition for each `Result` of the current node.
    #[inline]
    fn finish_with_results(&mut self, row: MInstRow) {
        let mut cross_class_results = smallvec::SmallVec::<[(SdValue, VReg); 2]>::new();
        for (result, reg) in self.results() {
            let ty = self.type_of(result);
            let is_cross_class = ty.is_int() != (reg.class() == RegClass::Int);
            let vreg = if is_cross_class {
                self.create_vreg(get_register_type(ty, reg.class()))
            } else {
                self.get_or_create_vreg(result)
            };
            cross_class_results.extend(is_cross_class.then_some((result, vreg)));
            self.mir.operands.push(fixed(def(vreg), reg));
        }
        self.finish(row, None);
        for (result, vreg) in cross_class_results {
            let moved = self.emit_cross_class_move(vreg, self.type_of(result));
            self.define(result, moved);
        }
    }
}

/// Returns the type that holds the bits of the scalar type `ty` in a register of `class`.
fn get_register_type(ty: Type, class: RegClass) -> Type {
    match (class, ty.bits()) {
        (RegClass::Int, ..=32) => Type::I32,
        (RegClass::Int, _) => Type::I64,
        (RegClass::Vector, ..=32) => Type::F32,
        (RegClass::Vector, _) => Type::F64,
    }
}

/// Returns the number of ones in `mask`, if it is a non-empty mask of low bits.
pub fn get_low_mask_width(mask: u64) -> Option<u32> {
    mask.wrapping_add(1).is_power_of_two().then(|| mask.count_ones()).filter(|&count| count != 0)
}
