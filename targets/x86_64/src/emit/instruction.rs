//! Emission of one machine instruction: its registers and its address, and the peepholes that depend on flag liveness.

use super::Emitter;
use super::writer::{InstWriter, SymbolModifier, SymbolReference};
use crate::inst::{Pseudo, SymbolAccess, Variant, form, opcode};
use ecsel_codegen::{Address, AddressBase, MBlock, MInst, MOpcode, MachineInstFlags, PReg, RegClass};
use ecsel_ir::Fault;
use ecsel_x86_asm::gpr::{RBP, RSP};
use ecsel_x86_asm::{Cond, Form, Inst, Mem, Mode, Segment, Size};

/// The maximum number of instructions that are scanned for a reader of the flags. Beyond it, the flags are assumed
/// live.
const MAX_FLAG_SCAN_LENGTH: usize = 12;

impl Emitter<'_> {
    #[inline]
    pub(super) fn reg(&self, inst: MInst, index: usize) -> PReg {
        self.mir.operands.reg(self.mir.insts.operands(inst).at(index))
    }

    /// Emits the first of `insts`, which extend to the end of `block`. Returns the number of instructions consumed.
    #[inline]
    pub(super) fn emit_next(&mut self, block: MBlock, insts: &[MInst]) -> Result<usize, Fault> {
        let (mir, inst) = (self.mir, insts[0]);
        let (code, flags) = (mir.insts.opcode(inst), mir.insts.flags(inst));
        match form(code) {
            Some(form) if flags.contains(MachineInstFlags::CALL) => self.emit_call(block, inst, form),
            Some(Form::MOV_r_i) if mir.insts.imm(inst) == 0 && self.can_use_xor_zeroing(insts) => {
                self.out.emit_inst(Inst::new(Form::XOR_rm_r, Size::D).with_regs(&[self.reg(inst, 0).number(); 3]));
            }
            Some(Form::ADD_rm_i) if matches!(mir.insts.imm(inst), 1 | -1) && !self.is_carry_live(&insts[1..]) => {
                self.emit_table_inst(inst, if mir.insts.imm(inst) == 1 { Form::INC } else { Form::DEC });
            }
            Some(form) => self.emit_table_inst(inst, form),
            None => match code {
                MOpcode::COPY if self.try_emit_lea(insts) => return Ok(2),
                MOpcode::COPY => self.emit_copy(self.reg(inst, 0), self.reg(inst, 1), mir.insts.variant(inst)),
                MOpcode::SPILL | MOpcode::RELOAD => {
                    let (mem, reference) = self.get_memory_operand(inst, mir.insts.address(inst));
                    let transfer =
                        self.create_access(code == MOpcode::SPILL, self.reg(inst, 0), mir.insts.variant(inst));
                    self.emit_with_optional_symbol(transfer.with_mem(mem), reference);
                }
                MOpcode::DEFINE => {}
                _ => self.expand_pseudo(
                    block,
                    inst,
                    Pseudo::from_raw(code).expect("a return is emitted as a terminator"),
                )?,
            },
        }
        Ok(1)
    }

    #[inline(always)]
    fn emit_with_optional_symbol(&mut self, inst: Inst, reference: Option<SymbolReference>) {
        match reference {
            Some(reference) => self.out.emit_with_symbol(inst, reference),
            None => self.out.emit_inst_inline(inst),
        }
    }

    /// Emits `inst` as the table row `form`.
    pub(super) fn emit_table_inst(&mut self, inst: MInst, form: Form) {
        let mir = self.mir;
        let (variant, operands) = (Variant(mir.insts.variant(inst)), mir.insts.operands(inst));
        let (size, mode, cond, prefix) =
            (variant.size(), variant.mode(), variant.cond(), variant.prefix() | self.prefix);
        let mut out = Inst { form, size, mode, cond, prefix, regs: [0; 4], mem: None, imm: mir.insts.imm(inst) };
        let is_memory = mir.insts.flags(inst).contains(MachineInstFlags::MEMORY);
        if !operands.is_empty() {
            // Repeating the last operand supplies the sources of an idiom such as `pxor x, x`.
            let regs = std::array::from_fn::<_, 4, _>(|index| self.reg(inst, index.min(operands.len() - 1)));
            out.regs = regs.map(PReg::number);
            if !regs[1].is_some() {
                self.break_false_dependency(&mut out, is_memory);
            }
        }
        let address = mir.insts.address(inst);
        if is_memory {
            let (mem, reference) = self.get_memory_operand(inst, address);
            return self.emit_with_optional_symbol(out.with_mem(mem), reference);
        }
        let modifier = match (form, address.address_base) {
            (_, AddressBase::None) => return self.out.emit_inst_inline(out),
            (Form::CALL_rel | Form::JMP_rel, AddressBase::Global(global)) if self.out.context.is_dso_local(global) => {
                SymbolModifier::Branch
            }
            (Form::CALL_rel | Form::JMP_rel, _) => SymbolModifier::Plt,
            _ if form.info().has_immediate && SymbolAccess::from_raw(address.mode) == SymbolAccess::Absolute => {
                SymbolModifier::Immediate
            }
            _ => return self.out.emit_inst(out),
        };
        let reference = self.out.get_symbol(address.address_base).map(|symbol| SymbolReference {
            symbol,
            addend: address.offset.into(),
            modifier,
        });
        self.emit_with_optional_symbol(out.with_imm(0), reference);
    }

    /// Chooses the register that supplies the upper lanes of a scalar result, so that there is no false dependency.
    fn break_false_dependency(&mut self, inst: &mut Inst, is_memory: bool) {
        let is_from_integer = matches!(inst.form, Form::CVTSI2SS | Form::CVTSI2SD);
        inst.regs[1] = inst.regs[if is_from_integer || is_memory { 0 } else { 2 }];
        if is_from_integer {
            self.out.emit_inst(Inst::new(Form::XORPS, Size::D).with_mode(self.mode).with_regs(&[inst.regs[0]; 3]));
        }
    }

    /// Converts `offset` from the canonical frame address to a memory operand that is valid in the current block.
    #[inline]
    pub(super) fn resolve_frame_offset(&self, offset: i32) -> Mem {
        match (self.out.is_framed(), self.mir.frame.has_frame_pointer) {
            (false, _) => Mem::new(RSP, offset.wrapping_add(8)),
            (true, true) => Mem::new(RBP, offset.wrapping_add(16)),
            (true, false) => Mem::new(RSP, offset.wrapping_add_unsigned(self.mir.frame.size)),
        }
    }

    #[inline(always)]
    fn get_memory_operand(&mut self, inst: MInst, address: Address) -> (Mem, Option<SymbolReference>) {
        let registers = usize::from(address.has_base_register) + usize::from(address.scale != 0);
        self.get_memory_operand_from(inst, self.mir.insts.operands(inst).len() - registers, address)
    }

    /// Returns the memory operand for `address`, whose registers are the operands of `inst` from index `first`.
    #[inline(always)]
    fn get_memory_operand_from(
        &mut self,
        inst: MInst,
        first: usize,
        address: Address,
    ) -> (Mem, Option<SymbolReference>) {
        let Address { address_base, offset, has_base_register, scale, mode } = address;
        let base = if has_base_register { self.reg(inst, first).number() } else { Mem::NONE };
        let index =
            if scale != 0 { self.reg(inst, first + usize::from(has_base_register)).number() } else { Mem::NONE };
        let mut mem = Mem::indexed(base, index, scale.trailing_zeros() as u8 & 3, offset);
        let symbol_access = SymbolAccess::from_raw(mode);
        mem.segment = match symbol_access {
            SymbolAccess::Fs => Segment::Fs,
            SymbolAccess::Gs => Segment::Gs,
            _ => Segment::None,
        };
        let stack = match address_base {
            AddressBase::None => return (mem, None),
            AddressBase::Slot(slot) => self.resolve_frame_offset(self.mir.slots.offset(slot)),
            AddressBase::Incoming => self.resolve_frame_offset(0),
            AddressBase::Outgoing => Mem::new(RSP, 0),
            AddressBase::AboveOutgoing => Mem::new(RSP, self.mir.frame.outgoing_size as i32),
            _ => {
                let modifier = match symbol_access {
                    SymbolAccess::Direct => SymbolModifier::Rip,
                    SymbolAccess::Got => SymbolModifier::Got,
                    SymbolAccess::GotTpOff => SymbolModifier::GotTpOff,
                    SymbolAccess::Fs => SymbolModifier::TpOff,
                    SymbolAccess::Absolute | SymbolAccess::Gs => SymbolModifier::Absolute,
                };
                if !matches!(modifier, SymbolModifier::Absolute | SymbolModifier::TpOff) {
                    assert!(!has_base_register && scale == 0, "an address relative to rip has no other register");
                    mem.base = Mem::RIP;
                }
                let reference = self.out.get_symbol(address_base).map(|symbol| SymbolReference {
                    symbol,
                    addend: offset.into(),
                    modifier,
                });
                return (Mem { disp: 0, ..mem }, reference);
            }
        };
        if has_base_register {
            assert!(scale == 0, "an address in the stack has at most one other register");
            mem.index = base;
        }
        (Mem { base: stack.base, disp: stack.disp.wrapping_add(offset), ..mem }, None)
    }

    fn vector_mode(&self, width: u16) -> Mode {
        if width == 32 { Mode::Vex256 } else { self.mode }
    }

    #[inline]
    pub(super) fn emit_copy(&mut self, to: PReg, from: PReg, width: u16) {
        let size = if width <= 4 { Size::D } else { Size::Q };
        let form = match (to.class() == RegClass::Int, from.class() == RegClass::Int) {
            _ if to == from => return,
            (true, true) => Form::MOV_rm_r,
            (true, false) => Form::MOVD_from_xmm,
            (false, true) => Form::MOVD_to_xmm,
            // With VEX, this operand order allows the two-byte prefix.
            (false, false) if from.number() >= 8 && to.number() < 8 => Form::MOVAPS_store,
            (false, false) => Form::MOVAPS_load,
        };
        self.out.emit_inst(
            Inst::new(form, size).with_mode(self.vector_mode(width)).with_regs(&[to.number(), from.number()]),
        );
    }

    /// Creates a load or a store of the low `width` bytes of `reg`, without its address.
    #[inline]
    pub(super) fn create_access(&self, is_store: bool, reg: PReg, width: u16) -> Inst {
        let forms = match width {
            _ if reg.class() == RegClass::Int => [Form::MOV_r_rm, Form::MOV_rm_r],
            ..=4 => [Form::MOVSS_load, Form::MOVSS_store],
            8 => [Form::MOVSD_load, Form::MOVSD_store],
            _ => [Form::MOVUPS_load, Form::MOVUPS_store],
        };
        let inst = Inst::new(forms[usize::from(is_store)], Size::for_bits(8 * u32::from(width)));
        inst.with_mode(self.vector_mode(width)).with_regs(&[reg.number()])
    }

    /// Whether the flags are dead before `insts`, the rest of a block.
    fn flags_are_dead(&self, insts: &[MInst]) -> bool {
        for &inst in insts.iter().take(MAX_FLAG_SCAN_LENGTH) {
            let code = self.mir.insts.opcode(inst);
            match form(code).map(Form::info) {
                _ if self.mir.insts.flags(inst).contains(MachineInstFlags::CALL) => return true,
                Some(info) if info.reads_flags || info.writes_flags => return !info.reads_flags,
                None if code.0 >= MOpcode::FIRST_TARGET => return false,
                _ => {}
            }
        }
        insts.len() <= MAX_FLAG_SCAN_LENGTH
    }

    /// Whether the carry flag may be live before `insts`, the rest of a block.
    fn is_carry_live(&self, insts: &[MInst]) -> bool {
        let Some(&next) = insts.first() else { return false };
        let cond = Variant(self.mir.insts.variant(next)).cond();
        let ignores = self.mir.insts.opcode(next) == opcode(Form::JCC)
            && !matches!(cond, Cond::B | Cond::AE | Cond::BE | Cond::A);
        !ignores && !self.flags_are_dead(insts)
    }

    fn can_use_xor_zeroing(&self, insts: &[MInst]) -> bool {
        self.mir.insts.address(insts[0]).address_base == AddressBase::None && self.flags_are_dead(&insts[1..])
    }

    /// Emits a copy and the following addition as one `lea`, if possible. Returns whether it did.
    #[inline]
    fn try_emit_lea(&mut self, insts: &[MInst]) -> bool {
        const ADD: [MOpcode; 2] = [opcode(Form::ADD_r_rm), opcode(Form::ADD_rm_r)];
        const ADD_CONSTANT: MOpcode = opcode(Form::ADD_rm_i);
        const SUBTRACT_CONSTANT: MOpcode = opcode(Form::SUB_rm_i);
        const SHIFT: MOpcode = opcode(Form::SHL_rm_i);
        let (mir, &[copy, add, ref rest @ ..]) = (self.mir, insts) else { return false };
        let code = mir.insts.opcode(add);
        if !(ADD.contains(&code) || matches!(code, ADD_CONSTANT | SUBTRACT_CONSTANT | SHIFT)) {
            return false;
        }
        let (to, from, size) = (self.reg(copy, 0), self.reg(copy, 1), Variant(mir.insts.variant(add)).size());
        if !mir.insts.flags(add).is_empty()
            || self.reg(add, 0) != to
            || from.class() != RegClass::Int
            || from.number() == RSP
            || size.bytes() > mir.insts.variant(copy).max(4).into()
        {
            return false;
        }
        let (base, imm) = (from.number(), mir.insts.imm(add) as i32);
        let mem = match code {
            ADD_CONSTANT => Mem::new(base, imm),
            SUBTRACT_CONSTANT if imm != i32::MIN => Mem::new(base, -imm),
            SHIFT if imm == 1 => Mem::indexed(base, base, 0, 0),
            SUBTRACT_CONSTANT | SHIFT => return false,
            _ if self.reg(add, 2) == to => Mem::indexed(base, base, 0, 0),
            // As a base, rbp and r13 need a displacement.
            _ if base & 7 == RBP || self.reg(add, 2).number() == RSP => {
                Mem::indexed(self.reg(add, 2).number(), base, 0, 0)
            }
            _ => Mem::indexed(base, self.reg(add, 2).number(), 0, 0),
        };
        if !self.flags_are_dead(rest) {
            return false;
        }
        self.out.set_source_location(add);
        self.out.emit_inst(Inst::new(Form::LEA, size.max(Size::D)).with_regs(&[to.number()]).with_mem(mem));
        true
    }

    /// Emits `vzeroupper` to avoid the AVX-SSE transition penalty, unless `inst` uses a 256-bit register.
    pub(super) fn emit_vzeroupper(&mut self, inst: MInst) {
        let mir = self.mir;
        let is_wide = |operand| {
            let vreg = mir.operands.vreg(operand);
            !mir.operands.flags(operand).contains(ecsel_codegen::OperandFlags::DEF)
                && vreg.is_some()
                && mir.vregs.width(vreg) == 32
        };
        if self.needs_vzeroupper && !mir.insts.operands(inst).iter().any(is_wide) {
            self.out.emit_inst(Inst::new(Form::VZEROUPPER, Size::D));
        }
    }

    fn emit_call(&mut self, block: MBlock, inst: MInst, form: Form) {
        self.emit_vzeroupper(inst);
        let start = self.out.start_call();
        self.emit_table_inst(inst, form);
        self.out.end_call(start, block, inst);
        // The second return of a `returns_twice` callee is an indirect jump.
        if self.settings.protect_branches && self.mir.frame.returns_twice {
            self.out.emit_inst(Inst::new(Form::ENDBR64, Size::D));
        }
    }

    pub(super) fn emit_runtime_call(&mut self, name: &str) {
        let symbol = self.out.code.name(name.as_bytes());
        self.out.emit_with_symbol(
            Inst::new(Form::CALL_rel, Size::D),
            SymbolReference { symbol, addend: 0, modifier: SymbolModifier::Plt },
        );
    }
}
