//! Inline assembly: operand formatting, and the instructions before and after a statement.

use super::Emitter;
use super::writer::InstWriter;
use crate::inst::SymbolAccess;
use ecsel_codegen::{AsmOperand, Assembly, MBlock, MInst, PReg, RegClass};
use ecsel_emit::{Statement, inline_assembly, select_label};
use ecsel_ir::{Fault, Type};
use ecsel_x86_asm::{Cond, Form, Inst, Mem, Size, gpr, gpr_name};

impl<'a> Emitter<'a> {
    pub(super) fn emit_inline_asm(&mut self, block: MBlock, inst: MInst, assembly: &'a Assembly) -> Result<(), Fault> {
        let frame_pointer = PReg::int(gpr::RBP);
        let is_frame_pointer = |operand| self.mir.operands.reg(operand) == frame_pointer;
        if self.mir.frame.has_frame_pointer
            && (self.mir.clobbers(inst).contains(frame_pointer)
                || self.mir.insts.operands(inst).iter().any(is_frame_pointer))
        {
            return Err(Fault::unsupported("inline assembly that uses `rbp` in a function with a frame pointer"));
        }
        let statement = Statement::new(&mut self.out, assembly);
        let get_x87_slot =
            |index: usize| Mem::new(assembly.x87_buffer.number(), (index as u32 * Assembly::X87_SLOT_BYTES) as i32);
        for (index, &ty) in assembly.x87_inputs.iter().enumerate().rev() {
            self.out.emit_inst(
                create_x87_access(ty, [Form::FLD_m32, Form::FLD_m64, Form::FLD_m80]).with_mem(get_x87_slot(index)),
            );
        }

        inline_assembly(self, block, inst, &statement)?;
        select_label(self, assembly.selector, &statement.labels);
        for operand in &assembly.operands {
            if let &AsmOperand::Condition(cond, reg) = operand {
                self.out.emit_inst(
                    Inst::new(Form::SETCC, Size::B).with_cond(Cond::from_bits(cond)).with_regs(&[reg.number()]),
                );
            }
        }
        for (index, &ty) in (assembly.x87_inputs.len()..).zip(&assembly.x87_outputs) {
            self.out.emit_inst(
                create_x87_access(ty, [Form::FSTP_m32, Form::FSTP_m64, Form::FSTP_m80]).with_mem(get_x87_slot(index)),
            );
        }
        (0..assembly.x87_unpopped_count).for_each(|_| self.out.emit_inst(Inst::new(Form::FSTP_st, Size::D)));
        Ok(())
    }

    pub(super) fn format_operand(&mut self, operand: AsmOperand, modifier: &str, is_att: bool) -> Option<Vec<u8>> {
        let sigil = if is_att && modifier != "V" { "%" } else { "" };
        let address = |disp: &[u8], base: &str| match is_att {
            true => [disp, format!("(%{base})").as_bytes()].concat(),
            false => [format!("[{base} + ").as_bytes(), disp, b"]"].concat(),
        };
        let omits_prefix = matches!(modifier, "c" | "P" | "p" | "l" | "a");
        let text = match operand {
            AsmOperand::Register(reg, ty) if reg.class() == RegClass::Vector => {
                let is_wide = modifier == "t" || (modifier != "x" && ty.bits() > 128);
                format!(
                    "{sigil}{}mm{}",
                    if modifier == "g" {
                        'z'
                    } else if is_wide {
                        'y'
                    } else {
                        'x'
                    },
                    reg.number()
                )
            }
            AsmOperand::Register(reg, ty) => {
                let (number, size) = match modifier {
                    "a" => return Some(address(b"0", gpr_name(reg.number(), Size::Q))),
                    "b" => (reg.number(), Size::B),
                    "h" => (gpr::AH + Some(reg.number()).filter(|&number| number < 4)?, Size::B),
                    "w" => (reg.number(), Size::W),
                    "k" => (reg.number(), Size::D),
                    "q" | "V" | "A" => (reg.number(), Size::Q),
                    _ => (reg.number(), Size::for_bits(ty.bits())),
                };
                format!("{}{sigil}{}", if modifier == "A" && is_att { "*" } else { "" }, gpr_name(number, size))
            }
            AsmOperand::Immediate(number) if modifier == "n" => number.wrapping_neg().to_string(),
            AsmOperand::Immediate(number) => format!("{}{number}", if is_att && !omits_prefix { "$" } else { "" }),
            AsmOperand::Symbol(address_base, offset) => {
                let name = self.out.format_address_base(address_base, offset)?;
                let prefix: &[u8] = match (modifier, is_att) {
                    ("a", _) if self.out.options.pic => return Some(address(&name, "rip")),
                    ("n", _) => b"-",
                    _ if omits_prefix => b"",
                    (_, true) => b"$",
                    (_, false) => b"offset ",
                };
                return Some([prefix, &name].concat());
            }
            AsmOperand::Memory { base, address_base, offset, segment } => {
                let offset = offset.checked_add(if modifier == "H" { 8 } else { 0 })?;
                let segment = match SymbolAccess::from_raw(segment) {
                    SymbolAccess::Fs => format!("{sigil}fs:"),
                    SymbolAccess::Gs => format!("{sigil}gs:"),
                    _ => String::new(),
                };
                let text = match base.is_some() {
                    true => address(offset.to_string().as_bytes(), gpr_name(base.number(), Size::Q)),
                    false if modifier == "P" => self.out.format_address_base(address_base, offset)?,
                    false => address(&self.out.format_address_base(address_base, offset)?, "rip"),
                };
                return Some([segment.as_bytes(), &text].concat());
            }
            AsmOperand::Stack(position) => format!("{sigil}st({position})"),
            AsmOperand::Label(_) | AsmOperand::Condition(..) => return None,
        };
        Some(text.into_bytes())
    }
}

/// Returns the instruction of `forms`, which are for 32, 64 and 80 bits, that matches the size of `ty`.
fn create_x87_access(ty: Type, forms: [Form; 3]) -> Inst {
    Inst::new(forms[usize::from(ty.bits() > 32) + usize::from(ty.bits() > 64)], Size::D)
}
