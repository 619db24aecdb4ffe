//! The AArch64 part of the assembler: modifiers, relocations, and the aliases that the table cannot express.

use super::object::fill_with_nops;
use crate::inst::{Cond, Form, SF_BIT};
use crate::{AArch64, registers};
use ecsel_assembler::{Assembler, Error, InstructionSet, Syntax};
use ecsel_encoding::Field;
use ecsel_object::{RelocKind, abi};
use ecsel_risc::{AsmDialect, EncodedInst, Isa, assemble_statement};

impl AsmDialect for AArch64 {
    fn split_modifier(text: &str) -> (&str, &str) {
        text.strip_prefix(':').and_then(|rest| rest.split_once(':')).unwrap_or(("", text))
    }

    fn format_with_modifier(modifier: &str, expression: &[u8]) -> Vec<u8> {
        if modifier.is_empty() { expression.into() } else { [b":", modifier.as_bytes(), b":", expression].concat() }
    }

    #[inline]
    fn get_relocation(modifier: &str, word: u32) -> Option<RelocKind> {
        use abi::*;
        let (field, linker, tls) = (RelocKind::Field as fn(_) -> _, RelocKind::Linker, RelocKind::Tls);
        let (is_page, is_add) = (word & 0x9f00_0000 == Form::ADRP.bits, word & 0x7f80_0000 == Form::ADD_I.bits);
        let is_access = word & 0x3b00_0000 == Form::ACCESS.bits;
        let (kind, ty): (fn(u16) -> RelocKind, _) = match modifier {
            "" if word == Form::BL.bits => (field, R_AARCH64_CALL26),
            "" if word == Form::B.bits => (field, R_AARCH64_JUMP26),
            "" if is_page => (field, R_AARCH64_ADR_PREL_PG_HI21),
            "" if word & 0x9f00_0000 == Form::ADR.bits => (field, R_AARCH64_ADR_PREL_LO21),
            "" if word & 0x7e00_0000 == Form::TBZ_W.bits => (field, R_AARCH64_TSTBR14),
            "" if word & 0x3b00_0000 == 0x1800_0000 => (field, R_AARCH64_LD_PREL_LO19),
            "" => (field, R_AARCH64_CONDBR19),
            "lo12" if is_add => (field, R_AARCH64_ADD_ABS_LO12_NC),
            "lo12" if is_access && word & 0x0480_0000 == 0x0480_0000 => (field, R_AARCH64_LDST128_ABS_LO12_NC),
            "lo12" if is_access => {
                let by_size = [
                    R_AARCH64_LDST8_ABS_LO12_NC,
                    R_AARCH64_LDST16_ABS_LO12_NC,
                    R_AARCH64_LDST32_ABS_LO12_NC,
                    R_AARCH64_LDST64_ABS_LO12_NC,
                ];
                (field, by_size[word as usize >> 30])
            }
            "got" if is_page => (linker, R_AARCH64_ADR_GOT_PAGE),
            "got_lo12" if is_access => (linker, R_AARCH64_LD64_GOT_LO12_NC),
            "gottprel" if is_page => (tls, R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21),
            "gottprel_lo12" if is_access => (tls, R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC),
            "tprel_hi12" if is_add => (tls, R_AARCH64_TLSLE_ADD_TPREL_HI12),
            "tprel_lo12" if is_add => (tls, R_AARCH64_TLSLE_ADD_TPREL_LO12),
            "tprel_lo12_nc" if is_add => (tls, R_AARCH64_TLSLE_ADD_TPREL_LO12_NC),
            "tlsdesc" if is_page => (tls, R_AARCH64_TLSDESC_ADR_PAGE21),
            "tlsdesc_lo12" if is_add => (tls, R_AARCH64_TLSDESC_ADD_LO12),
            "tlsdesc_lo12" if is_access => (tls, R_AARCH64_TLSDESC_LD64_LO12),
            "tlsdesccall" => (tls, R_AARCH64_TLSDESC_CALL),
            _ => return None,
        };
        Some(kind(ty.0 as u16))
    }

    /// `:tprel_hi12:` implies `lsl #12`.
    fn implied_bits(modifier: &str) -> u32 {
        u32::from(modifier == "tprel_hi12") << 22
    }

    /// A 32-bit constant may be written as signed or as unsigned.
    fn adjust_immediate(modifier: &str, field: &Field, word: u32, number: i64) -> Option<i64> {
        let is_pattern = ["mask", "wide", "inverse"].iter().any(|kind| field.name.starts_with(kind));
        let other = if number < 0 {
            (i32::try_from(number).ok()? as u32).into()
        } else {
            (u32::try_from(number).ok()? as i32).into()
        };
        (modifier.is_empty() && is_pattern && word & SF_BIT == 0).then_some(other)
    }
}

/// Rewrites an alias that duplicates or transforms an operand to its underlying instruction.
fn expand_alias(text: &str) -> Option<String> {
    let (mnemonic, operands) = text.split_once([' ', '\t'])?;
    let operands = Vec::from_iter(operands.split(',').map(str::trim));
    let inverse = |name| Some(Cond::NAMES[usize::from(Cond::parse(name)?.inverse().0)]);
    Some(match (&*mnemonic.to_ascii_lowercase(), &operands[..]) {
        ("mov", [to, from]) if to.ends_with('b') && to.contains('.') => format!("orr {to}, {from}, {from}"),
        ("ror", [to, from, amount]) if registers::parse(amount).is_none() => {
            format!("extr {to}, {from}, {from}, {amount}")
        }
        ("lsl", [to, from, "#0" | "0"]) => format!("lsr {to}, {from}, #0"),
        ("cinc" | "cinv" | "cneg", [to, from, cond]) => {
            format!("cs{} {to}, {from}, {from}, {}", &mnemonic[1..], inverse(cond)?)
        }
        ("bic", [to, from, mask]) if mask.starts_with('#') && !to.contains('.') => {
            format!("and {to}, {from}, ~({})", &mask[1..])
        }
        ("uxtw", [to, from]) => format!("ubfx {to}, x{}, #0, #32", from.get(1..)?),
        _ => return None,
    })
}

impl InstructionSet for AArch64 {
    fn syntax(&self) -> Syntax {
        Syntax { comment: "//", word_bytes: 4, aligns_by_powers: true }
    }

    fn restart(&mut self) {}

    fn instruction(&mut self, assembler: &mut Assembler, text: &str) -> Result<(), Error> {
        let assembled = assemble_statement::<Self>(assembler, expand_alias(text).as_deref().unwrap_or(text));
        // An invalid instruction still occupies four bytes, so that the following labels do not move.
        let (offset, word) = (assembler.offset(), assembled.as_ref().map_or(0, |assembled| assembled.word));
        assembler.bytes().extend(word.to_le_bytes());
        let EncodedInst { fixup, .. } = assembled?;
        fixup.map_or(Ok(()), |(kind, value)| assembler.fix_up(offset, kind, value))
    }

    fn directive(&mut self, assembler: &mut Assembler, name: &str, arguments: &str) -> Result<bool, Error> {
        if let Some(kind) = (name == "tlsdesccall").then(|| Self::get_relocation(name, 0)).flatten() {
            let symbol = assembler.evaluate(arguments)?;
            return assembler.fix_up(assembler.offset(), kind, symbol).map(|()| true);
        }
        // Every instruction of the table is accepted, regardless of the selected architecture.
        Ok(matches!(name, "arch" | "arch_extension" | "cpu"))
    }

    fn data_relocation(&self, modifier: &str, size: u8) -> Option<RelocKind> {
        (modifier == "PLT" && size == 4).then_some(RelocKind::Call32)
    }

    fn dwarf_register(&self, name: &str) -> Option<u8> {
        registers::parse(name).map(Self::dwarf_number)
    }

    fn fill_with_nops(&self, bytes: &mut [u8]) {
        fill_with_nops(bytes);
    }
}
