//! Emits instruction words as bytes or text, and expands the target-independent pseudo-instructions.

use crate::{AsmDialect, FrameLowering, Isa, MemAccess, Pseudo, SymbolAccess};
use ecsel_codegen::{Address, AddressBase, Assembly, MBlock, MInst, MOpcode, PReg, RegClass, RegSet};
use ecsel_emit::{Emit, Label, Statement, Writer, inline_assembly, select_label};
use ecsel_ir::{Fault, TlsModel};
use ecsel_object::{Reloc, RelocKind, Symbol};

/// A symbolic operand: the address of `symbol` plus `addend`, or the part of it that `modifier` selects.
#[derive(Clone, Copy, Debug)]
pub struct SymbolReference {
    pub symbol: Symbol,
    pub addend: i64,
    /// The relocation modifier in assembly syntax, such as `lo12`; empty for the whole address.
    pub modifier: &'static str,
}

impl SymbolReference {
    #[must_use]
    pub fn with_modifier(self, modifier: &'static str) -> Self {
        Self { modifier, ..self }
    }
}

/// The emitter of a load-store target. The target implements the primitive operations, and the provided methods build
/// on them. Any primitive may clobber the scratch register, unless that is one of its operands.
pub trait RiscEmitter<'a>: Emit<'a> + Sized {
    type Isa: AsmDialect;

    /// Emits the instruction `word`, which has no symbolic operand.
    #[inline(always)]
    fn emit_word(&mut self, word: u32) {
        self.emit_uncompressed(word);
    }
    fn emit_copy(&mut self, to: PReg, from: PReg, bytes: u16);
    /// Returns the largest part of `addend` that one instruction can add.
    fn get_max_addend(addend: i64) -> i64;
    /// Emits `to = from + addend`. Either register may be the stack pointer.
    fn emit_add_imm(&mut self, to: PReg, from: PReg, addend: i64);
    /// Emits `to = sp - bytes`.
    fn emit_sp_minus_register(&mut self, to: PReg, bytes: PReg);
    /// Rounds the stack pointer down to a multiple of `align`.
    fn emit_stack_realignment(&mut self, align: ecsel_ir::Align);
    /// Branches to `target` if the stack pointer is greater than the scratch register.
    fn emit_branch_if_sp_above_scratch(&mut self, target: Label);
    fn emit_constant(&mut self, reg: PReg, bits: i64, bytes: u16);
    fn emit_address(&mut self, reg: PReg, reference: SymbolReference, symbol_access: SymbolAccess);
    fn emit_tls_address(&mut self, reg: PReg, reference: SymbolReference, model: TlsModel);
    fn emit_access(&mut self, access: MemAccess, reg: PReg, base: PReg, offset: i32);
    fn emit_symbol_access(&mut self, access: MemAccess, reg: PReg, reference: SymbolReference);
    fn emit_direct_call(&mut self, symbol: Symbol, is_tail: bool);
    /// Emits an indirect call, tail call or jump, as `kind` selects, to the address in `reg`.
    fn emit_indirect_branch(&mut self, reg: PReg, kind: Pseudo);
    /// Expands a pseudo-instruction whose operands or expansion are target-specific.
    fn expand_target_pseudo(&mut self, inst: MInst, pseudo: Pseudo);
    /// Sets `reg` to 1 if the flags satisfy `condition`, and otherwise to 0.
    fn emit_set_condition(&mut self, reg: PReg, condition: u8);

    /// Stores or loads the callee-saved registers `saves`. The stores are preceded by decrementing the stack pointer by
    /// `depth`, and the loads are followed by incrementing it, each with its CFI.
    fn emit_callee_saves(&mut self, is_store: bool, saves: &[(PReg, i32)], depth: u32);
    /// The largest frame size that is allocated with one adjustment, before any register is saved.
    const MAX_SINGLE_ADJUSTMENT: u32;
    /// The largest negative offset from the frame pointer that one load or store can encode.
    const MAX_FP_OFFSET: i32;
    /// Signs the return address in the prologue, or authenticates it in the epilogue.
    fn emit_return_address_signing(&mut self, _is_prologue: bool) {}

    /// Emits `word` without compressing it.
    #[inline(always)]
    fn emit_uncompressed(&mut self, word: u32) {
        match self.out().is_text {
            true => self.print_word(word, None),
            false => self.out().write_bytes(&word.to_le_bytes()),
        }
    }

    /// Prints `word`, with `expression`, if any, instead of its last immediate.
    #[cold]
    fn print_word(&mut self, word: u32, expression: Option<&[u8]>) {
        // A symbol name need not be UTF-8, so it replaces a placeholder after formatting.
        const PLACEHOLDER: &str = "\0";
        let text = Self::Isa::table().print(word, expression.map(|_| PLACEHOLDER));
        let text = text.unwrap_or_else(|| panic!("{word:#010x} matches no row of the instruction table"));
        let (before, after) = text.split_once(PLACEHOLDER).unwrap_or((&text, ""));
        self.out()
            .write_bytes(&[b"\t", before.as_bytes(), expression.unwrap_or_default(), after.as_bytes(), b"\n"].concat());
    }

    fn emit_with_symbol(&mut self, word: u32, SymbolReference { symbol, addend, modifier }: SymbolReference) {
        let kind = Self::Isa::get_relocation(modifier, word).expect("`modifier` is valid for `word`");
        let out = self.out();
        if out.is_text {
            let expression = out.format_symbol_expression(symbol, matches!(kind, RelocKind::Field(_)), "", addend);
            return self.print_word(word, Some(&Self::Isa::format_with_modifier(modifier, &expression)));
        }
        out.code.relocs.push(Reloc { offset: out.offset(), kind, symbol, addend });
        out.write_bytes(&(word | Self::Isa::implied_bits(modifier)).to_le_bytes());
    }

    /// Encodes `inst`, whose opcode is the table row `form`.
    #[inline(always)]
    fn encode_inst(&mut self, inst: MInst, form: &crate::Info) -> u32 {
        let mir = self.out().mir;
        let registers = mir.insts.operands(inst).iter().zip(form.shifts);
        let start = form.bits | mir.insts.imm(inst) as u32;
        registers.fold(start, |word, (operand, shift)| word | u32::from(mir.operands.reg(operand).number()) << shift)
    }

    /// Encodes the conditional branch `inst`, with a zero offset.
    #[inline]
    fn encode_branch(&mut self, inst: MInst) -> u32 {
        let form = Self::Isa::form(self.out().mir.insts.opcode(inst)).expect("a branch opcode is a table row");
        self.encode_inst(inst, form)
    }

    fn get_symbol_reference(&mut self, address: Address) -> SymbolReference {
        let symbol = self.out().get_symbol(address.address_base).expect("`address` is based on a symbol");
        SymbolReference { symbol, addend: address.offset.into(), modifier: "" }
    }

    /// Returns the memory access of `inst` if it is a load, a store, a spill or a reload.
    #[inline(always)]
    fn get_access(&mut self, inst: MInst) -> Option<MemAccess> {
        let out = self.out();
        match (out.mir.insts.opcode(inst), out.mir.insts.variant(inst)) {
            (opcode, variant) if opcode == Pseudo::Load.opcode() || opcode == Pseudo::Store.opcode() => {
                Some(variant.into())
            }
            (opcode @ (MOpcode::SPILL | MOpcode::RELOAD), bytes) => {
                let bytes = if out.reg(inst, 0).class() == RegClass::Int { 8 } else { bytes };
                Some(MemAccess::new(opcode == MOpcode::SPILL, bytes.into()))
            }
            _ => None,
        }
    }

    /// Resolves `address` of `inst` to a base register and an offset. Returns `None` if it is based on a symbol.
    #[inline(always)]
    fn resolve_address(&mut self, inst: MInst, address: Address) -> Option<(PReg, i32)> {
        let mir = self.out().mir;
        Some(match address.address_base {
            AddressBase::None => (self.out().reg(inst, 1), address.offset),
            AddressBase::Slot(slot) => self.resolve_frame_offset(mir.slots.offset(slot).wrapping_add(address.offset)),
            AddressBase::Incoming => self.resolve_frame_offset(address.offset),
            AddressBase::Outgoing => (Self::Isa::STACK_POINTER, address.offset),
            AddressBase::AboveOutgoing => {
                (Self::Isa::STACK_POINTER, address.offset.wrapping_add_unsigned(mir.frame.outgoing_size))
            }
            _ => return None,
        })
    }

    /// Emits a load or a store whose address has no index register.
    #[inline(always)]
    fn emit_access_inst(&mut self, inst: MInst, access: MemAccess) {
        let (reg, address) = (self.out().reg(inst, 0), self.out().mir.insts.address(inst));
        match self.resolve_address(inst, address) {
            Some((base, offset)) => self.emit_access(access, reg, base, offset),
            None => {
                let reference = self.get_symbol_reference(address);
                self.emit_symbol_access(access, reg, reference);
            }
        }
    }

    /// Emits an instruction that is neither a load nor a store.
    #[inline(always)]
    fn emit_non_memory_inst(&mut self, block: MBlock, inst: MInst) -> Result<(), Fault> {
        let mir = self.out().mir;
        let (opcode, variant) = (mir.insts.opcode(inst), mir.insts.variant(inst));
        let reg = |index| mir.operands.reg(mir.insts.operands(inst).at(index));
        if let Some(form) = Self::Isa::form(opcode) {
            let word = self.encode_inst(inst, form);
            self.emit_word(word);
            return Ok(());
        }
        let address = mir.insts.address(inst);
        match Pseudo::from_raw(opcode) {
            None if opcode == MOpcode::COPY && reg(0) != reg(1) => self.emit_copy(reg(0), reg(1), variant),
            None => {}
            Some(Pseudo::Constant) => self.emit_constant(reg(0), mir.insts.imm(inst), variant),
            Some(Pseudo::Address) => match self.resolve_address(inst, address) {
                Some((base, offset)) => self.emit_add_imm(reg(0), base, offset.into()),
                None if address.mode == SymbolAccess::Direct as u8 => {
                    let reference = self.get_symbol_reference(address);
                    self.emit_address(reg(0), reference, SymbolAccess::Direct);
                }
                None => {
                    let reference = self.get_symbol_reference(Address { offset: 0, ..address });
                    self.emit_address(reg(0), reference, SymbolAccess::Got);
                    self.emit_add_imm(reg(0), reg(0), address.offset.into());
                }
            },
            Some(Pseudo::Call) => {
                let start = self.out().start_call();
                self.emit_call(inst, Pseudo::Call);
                self.out().end_call(start, block, inst);
                // The second return of a `returns_twice` callee is an indirect jump.
                if mir.frame.returns_twice && self.out().settings.protect_branches {
                    self.emit_branch_target_marker(false);
                }
            }
            Some(Pseudo::Jump) => self.emit_indirect_branch(reg(0), Pseudo::Jump),
            Some(Pseudo::Assembly) => self.emit_inline_asm(block, inst)?,
            Some(Pseudo::FramePointer) => self.emit_add_imm(reg(0), Self::Isa::FRAME_POINTER, 0),
            Some(Pseudo::SetStack) => self.emit_add_imm(Self::Isa::STACK_POINTER, reg(0), 0),
            Some(Pseudo::GrowStack) => self.emit_dynamic_allocation(reg(0)),
            Some(Pseudo::ThreadLocal) => {
                let (reference, model) = (
                    self.get_symbol_reference(address),
                    [TlsModel::LocalExec, TlsModel::InitialExec].into_iter().find(|&model| model as u16 == variant),
                );
                self.emit_tls_address(reg(0), reference, model.unwrap_or(TlsModel::GeneralDynamic));
            }
            Some(pseudo) => self.expand_target_pseudo(inst, pseudo),
        }
        Ok(())
    }

    #[inline]
    fn emit_call(&mut self, inst: MInst, kind: Pseudo) {
        let out = self.out();
        match out.get_symbol(out.mir.insts.address(inst).address_base) {
            Some(symbol) => self.emit_direct_call(symbol, kind == Pseudo::TailCall),
            None => {
                let callee = out.reg(inst, 0);
                self.emit_indirect_branch(callee, kind);
            }
        }
    }

    /// Emits the epilogue if `is_framed`, and then the tail call `inst` or the instruction `return_word`.
    fn emit_return_or_tail_call(&mut self, inst: MInst, is_framed: bool, return_word: u32) {
        if is_framed {
            self.emit_frame_teardown();
        }
        if self.out().mir.insts.opcode(inst) == MOpcode::RETURN {
            self.emit_word(return_word)
        } else {
            self.emit_call(inst, Pseudo::TailCall)
        }
    }

    #[cold]
    fn emit_inline_asm(&mut self, block: MBlock, inst: MInst) -> Result<(), Fault> {
        let mir = self.out().mir;
        let assembly = &mir.assemblies[usize::from(mir.insts.variant(inst))];
        let operands = mir
            .insts
            .operands(inst)
            .iter()
            .fold(RegSet::EMPTY, |all, operand| all | RegSet::singleton(mir.operands.reg(operand)));
        if mir.frame.has_frame_pointer && (operands | mir.clobbers(inst)).contains(Self::Isa::FRAME_POINTER) {
            return Err(Fault::unsupported(
                "inline assembly that uses the frame pointer register in a function with a frame pointer",
            ));
        }
        let statement = Statement::new(self.out(), assembly);
        inline_assembly(self, block, inst, &statement)?;
        select_label(self, assembly.selector, &statement.labels);
        for operand in &assembly.operands {
            if let &ecsel_codegen::AsmOperand::Condition(condition, reg) = operand {
                self.emit_set_condition(reg, condition);
            }
        }
        Ok(())
    }
}

/// Returns an upper bound on the function's size in bytes, for choosing jump forms in assembly output, where label
/// offsets are unknown. Returns 0 for object output.
pub fn max_code_size(out: &Writer) -> i64 {
    /// The maximum size in bytes of one machine instruction other than inline assembly.
    const MAX_EXPANSION_SIZE: usize = 40;
    /// The size assumed for inline assembly that contains one of `REPEAT_DIRECTIVES`.
    const UNBOUNDED_SIZE: usize = 1 << 30;
    const REPEAT_DIRECTIVES: [&str; 9] =
        [".fill", ".space", ".skip", ".zero", ".nops", ".org", ".rept", ".irp", "align"];
    let estimate_assembly_size = |assembly: &Assembly| {
        let text = String::from_utf8_lossy(&out.context.module.inline_asms.key(assembly.source).text);
        if REPEAT_DIRECTIVES.iter().any(|directive| text.contains(directive)) { UNBOUNDED_SIZE } else { 2 * text.len() }
    };
    if !out.is_text {
        return 0;
    }
    let instructions = out.mir.order.len() + 8 * out.mir.block_order.len();
    (MAX_EXPANSION_SIZE * instructions + out.mir.assemblies.iter().map(estimate_assembly_size).sum::<usize>()) as i64
}
