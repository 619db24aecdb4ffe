//! Formatting of inline assembly operands.

use super::Emitter;
use ecsel_codegen::{AsmOperand, RegClass};

impl Emitter<'_> {
    pub(super) fn format_operand(&mut self, operand: AsmOperand, modifier: &str) -> Option<Vec<u8>> {
        let text = match (operand, modifier) {
            (AsmOperand::Register(reg, _), _) => match (reg.class(), modifier) {
                (RegClass::Int, "a") => format!("[x{}]", reg.number()),
                (RegClass::Int, "") => format!("x{}", reg.number()),
                (RegClass::Vector, "") => format!("v{}", reg.number()),
                (RegClass::Int, "w" | "x") | (RegClass::Vector, "b" | "h" | "s" | "d" | "q") => {
                    format!("{modifier}{}", reg.number())
                }
                _ => return None,
            },
            (AsmOperand::Immediate(0), "w" | "x") => format!("{modifier}zr"),
            (AsmOperand::Immediate(number), "n") => number.wrapping_neg().to_string(),
            (AsmOperand::Immediate(number), _) => number.to_string(),
            (AsmOperand::Symbol(address_base, offset), "" | "c") => {
                return self.out.format_address_base(address_base, offset);
            }
            (AsmOperand::Memory { base, .. }, "" | "a") => format!("[x{}]", base.number()),
            _ => return None,
        };
        Some(text.into_bytes())
    }
}
