//! Formatting of inline assembly operands.

use super::Emitter;
use crate::registers::name;
use ecsel_codegen::AsmOperand;

impl Emitter<'_> {
    pub(super) fn format_operand(&mut self, operand: AsmOperand, modifier: &str) -> Option<Vec<u8>> {
        let text = match (operand, modifier) {
            (AsmOperand::Register(..), "i") => String::new(),
            (_, "i") => "i".into(),
            (AsmOperand::Register(reg, _), "" | "z") => name(reg).into(),
            (AsmOperand::Register(reg, _), "N") => reg.number().to_string(),
            (AsmOperand::Immediate(0), "z") => "zero".into(),
            (AsmOperand::Immediate(number), "n") => number.wrapping_neg().to_string(),
            (AsmOperand::Immediate(number), _) => number.to_string(),
            (AsmOperand::Symbol(address_base, offset), "" | "c") => {
                return self.out.format_address_base(address_base, offset);
            }
            (AsmOperand::Memory { base, .. }, "") | (AsmOperand::Register(base, _), "a") => {
                format!("0({})", name(base))
            }
            _ => return None,
        };
        Some(text.into_bytes())
    }
}
