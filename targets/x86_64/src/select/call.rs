//! Selection of calls, tail calls and returns.

use super::Selection;
use super::control::VARIANT_64;
use crate::inst::{MachineNodePayload, Pseudo, SymbolAccess, Variant, opcode};
use crate::registers::X87;
use ecsel_codegen::{Address, MInstRow, MOpcode, MOperandRow, MachineInstFlags, OperandFlags, RegSet, SdValue};
use ecsel_ir::Type;
use ecsel_isel::{AddressMode, CallKind, Callee, Select, def, fixed, read};
use ecsel_x86_asm::Form;

/// An instruction whose operands have not been pushed, with the register or memory operand that holds its callee.
struct CallInst {
    row: MInstRow,
    callee: Option<MOperandRow>,
    memory: Option<AddressMode>,
}

impl From<MInstRow> for CallInst {
    fn from(row: MInstRow) -> Self {
        Self { row, callee: None, memory: None }
    }
}

impl Selection<'_> {
    /// Selects a `Call`, `TailCall` or `Return` node.
    pub(super) fn select_call(&mut self, node: SdValue) {
        let (kind, no_flags) = (self.classify_call(node), MachineInstFlags::empty());
        // This may emit instructions, so it precedes the operands of the call.
        for (value, _) in self.get_call_arguments(node) {
            self.reg(value);
        }
        let CallInst { mut row, callee, memory } = match kind {
            CallKind::Return => {
                for &stack_register in X87.iter().rev() {
                    if let Some((value, _)) = self.get_call_arguments(node).find(|&(_, reg)| reg == stack_register) {
                        self.push_x87(value);
                    }
                }
                self.row(MOpcode::RETURN, Variant(0), no_flags).into()
            }
            CallKind::Assembly(index) => self.row(Pseudo::Assembly.opcode(), Variant(index), no_flags).into(),
            CallKind::Instruction(payload) => {
                let MachineNodePayload { form, variant, imm, in_memory } = payload.into();
                let memory = in_memory.then(|| self.select_address(self.operand(node, 0), 0));
                let row = MInstRow { imm: imm.into(), ..self.row(opcode(form), variant, no_flags) };
                CallInst { row, callee: None, memory }
            }
            CallKind::Call { callee, is_tail } => self.select_callee(callee, self.operand(node, 0), is_tail),
        };
        self.apply_call_site(node, kind, &mut row);
        if let Some(callee) = callee {
            self.mir.operands.push(callee);
        }
        for (value, reg) in self.get_call_arguments(node).filter(|(_, reg)| !X87.contains(reg)) {
            let vreg = self.reg(value);
            self.mir.operands.push(fixed(read(vreg), reg));
        }
        if let CallKind::Instruction(_) = kind {
            self.push_clobbers(self.get_call_site(node).clobbers);
        }
        self.push_results();
        self.finish(row, memory);
        for (result, _) in self.results().filter(|(_, reg)| X87.contains(reg)) {
            let vreg = self.pop_x87(self.type_of(result));
            self.define(result, vreg);
        }
    }

    /// Returns the call or jump to `callee`, whose address is `value`.
    #[inline]
    fn select_callee(&mut self, callee: Callee, value: SdValue, is_tail: bool) -> CallInst {
        let [direct, indirect] = if is_tail { [Form::JMP_rel, Form::JMP_rm] } else { [Form::CALL_rel, Form::CALL_rm] };
        let (callee, memory) = match callee {
            Callee::Direct(symbol) => {
                let row = self.row(opcode(direct), VARIANT_64, MachineInstFlags::empty());
                return MInstRow { address: Address::new(symbol, 0), ..row }.into();
            }
            Callee::Got(symbol) => {
                (None, Some(Address { mode: SymbolAccess::Got as u8, ..Address::new(symbol, 0) }.into()))
            }
            Callee::Indirect if !is_tail && self.may_fold(value) && self.dag.memory(value).ty == Type::I64 => {
                (None, Some(self.select_access_address(value, 0)))
            }
            Callee::Indirect => {
                let flags = if is_tail { OperandFlags::CALLER_SAVED_ONLY } else { OperandFlags::FOLDABLE };
                (Some(MOperandRow { flags, ..read(self.reg(value)) }), None)
            }
        };
        CallInst { row: self.row(opcode(indirect), VARIANT_64, MachineInstFlags::empty()), callee, memory }
    }

    /// Pushes a definition for each `Result` of the current node, except those on the x87 stack.
    #[inline(always)]
    pub(super) fn push_results(&mut self) {
        for (result, reg) in self.results().filter(|(_, reg)| !X87.contains(reg)) {
            let vreg = self.get_or_create_vreg(result);
            self.mir.operands.push(fixed(def(vreg), reg));
        }
    }

    /// Adds a dead definition for each of `registers`, for an instruction whose `imm` cannot hold a clobber mask.
    fn push_clobbers(&mut self, registers: RegSet) {
        for reg in registers.iter() {
            let vreg = self.mir.add_vreg(reg.class(), 8);
            self.mir.operands.push(fixed(def(vreg), reg));
        }
    }
}
