//! The expansion of pseudo-instructions.

use super::Emitter;
use super::writer::{InstWriter, SymbolModifier, SymbolReference};
use crate::inst::{Pseudo, Variant};
use ecsel_codegen::{MBlock, MInst};
use ecsel_emit::ProbeEmitter;
use ecsel_ir::Fault;
use ecsel_x86_asm::gpr::{RDI, RSP};
use ecsel_x86_asm::{Cond, Form, Inst, Mem, Mode, Size};

impl Emitter<'_> {
    pub(super) fn expand_pseudo(&mut self, block: MBlock, inst: MInst, pseudo: Pseudo) -> Result<(), Fault> {
        let variant = Variant(self.mir.insts.variant(inst));
        match pseudo {
            Pseudo::ConditionalVectorMove => {
                let skip = self.out.new_label();
                self.out.emit_label_jump(Some(variant.cond().inverse()), skip);
                let is_wide = variant.mode() == Mode::Vex256;
                self.emit_copy(self.reg(inst, 0), self.reg(inst, 2), if is_wide { 32 } else { 16 });
                self.out.bind(skip);
            }
            Pseudo::TlsGeneralDynamic => {
                let symbol = self
                    .out
                    .get_symbol(self.mir.insts.address(inst).address_base)
                    .expect("a TLS address is based on a global");
                // The ABI fixes these 16 bytes, so that the linker can relax them.
                let argument = Inst::new(Form::LEA, Size::Q).with_regs(&[RDI]).with_mem(Mem::new(Mem::RIP, 0));
                self.out.emit_padding_prefixes(&[0x66]);
                self.out
                    .emit_with_symbol(argument, SymbolReference { symbol, addend: 0, modifier: SymbolModifier::TlsGd });
                if self.settings.calls_runtime_through_got {
                    let symbol = self.out.code.name(b"__tls_get_addr");
                    let call = Inst::new(Form::CALL_rm, Size::Q).with_mem(Mem::new(Mem::RIP, 0));
                    self.out.emit_padding_prefixes(&[0x66, 0x48]);
                    self.out
                        .emit_with_symbol(call, SymbolReference { symbol, addend: 0, modifier: SymbolModifier::Got });
                } else {
                    self.out.emit_padding_prefixes(&[0x66, 0x66, 0x48]);
                    self.emit_runtime_call("__tls_get_addr");
                }
            }
            Pseudo::ProbeStack => {
                let target = self.reg(inst, 0).number();
                let (loop_start, loop_test) = (self.out.new_label(), self.out.new_label());
                self.out.emit_label_jump(None, loop_test);
                self.out.bind(loop_start);
                self.emit_stack_probe();
                self.out.bind(loop_test);
                self.emit_stack_decrement(self.settings.probe_interval);
                self.out.emit_inst(Inst::new(Form::CMP_rm_r, Size::Q).with_regs(&[RSP, target]));
                self.out.emit_label_jump(Some(Cond::A), loop_start);
                self.out.emit_inst(Inst::new(Form::MOV_rm_r, Size::Q).with_regs(&[RSP, target]));
                self.emit_stack_probe();
            }
            Pseudo::Assembly => self.emit_inline_asm(block, inst, &self.mir.assemblies[usize::from(variant.0)])?,
            Pseudo::JumpIfNotEqualOrUnordered => unreachable!("a branch is emitted as a terminator"),
        }
        Ok(())
    }
}
