//! Appends instructions to the code, as bytes or as text.

use super::jumps::Branches;
use ecsel_emit::{Label, Writer};
use ecsel_object::{Reloc, RelocKind, Symbol, abi};
use ecsel_x86_asm::{Cond, Encoded, Inst, Prefix, Size, Symbols, WINDOW};

/// The kind of a symbolic operand, which determines its relocation and its assembly modifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolModifier {
    /// The target of a call or jump that may go through the PLT.
    Plt,
    /// The target of a call or jump to a `dso_local` symbol.
    Branch,
    Rip,
    Got,
    /// An absolute displacement.
    Absolute,
    Immediate,
    TpOff,
    GotTpOff,
    TlsGd,
}

#[derive(Clone, Copy, Debug)]
pub struct SymbolReference {
    pub symbol: Symbol,
    pub addend: i64,
    pub modifier: SymbolModifier,
}

/// Extends the writer with x86-64 instructions.
pub trait InstWriter {
    /// Emits redundant prefixes that pad a sequence for linker relaxation.
    fn emit_padding_prefixes(&mut self, bytes: &[u8]);
    fn emit_inst(&mut self, inst: Inst);
    /// Like `emit_inst`, but inlined, for the hot call sites where the fields of `inst` can stay in registers.
    fn emit_inst_inline(&mut self, inst: Inst);
    /// Emits `inst`, whose displacement, immediate or branch target is `reference`.
    fn emit_with_symbol(&mut self, inst: Inst, reference: SymbolReference);
    fn emit_label_jump(&mut self, cond: Option<Cond>, target: Label);
}

impl InstWriter for Writer<'_> {
    fn emit_padding_prefixes(&mut self, bytes: &[u8]) {
        match self.is_text {
            true => bytes.iter().for_each(|byte| self.print(format_args!("\t.byte\t{byte:#x}"))),
            false => self.write_bytes(bytes),
        }
    }

    #[inline(never)]
    fn emit_inst(&mut self, inst: Inst) {
        self.emit_inst_inline(inst);
    }

    #[inline(always)]
    fn emit_inst_inline(&mut self, inst: Inst) {
        match self.is_text {
            true => print_instruction(self, inst),
            false => _ = encode(self, &inst),
        }
    }

    fn emit_with_symbol(&mut self, inst: Inst, reference: SymbolReference) {
        let SymbolReference { symbol, addend, modifier } = reference;
        let in_immediate = matches!(modifier, SymbolModifier::Plt | SymbolModifier::Branch | SymbolModifier::Immediate);
        let inst = inst.with_prefix(if in_immediate { Prefix::WIDE_IMM } else { Prefix::WIDE_DISP });
        if self.is_text {
            return print_with_symbol(self, inst, reference, in_immediate);
        }
        let encoded = encode(self, &inst);
        let field_to_end = if in_immediate { encoded.imm_len } else { encoded.imm_len + 4 };
        let relative = addend - field_to_end as i64;
        let (kind, addend) = match modifier {
            SymbolModifier::Plt | SymbolModifier::Branch => (RelocKind::Call32, relative),
            SymbolModifier::Rip => (RelocKind::Relative(4), relative),
            SymbolModifier::Got => (super::object::get_got_relocation(inst.form, encoded), relative),
            SymbolModifier::Immediate if field_to_end == 8 || inst.size != Size::Q => {
                (RelocKind::Absolute(field_to_end as u8), addend)
            }
            SymbolModifier::Absolute | SymbolModifier::Immediate => (RelocKind::Signed32, addend),
            SymbolModifier::TpOff => (RelocKind::Tls(abi::R_X86_64_TPOFF32.0 as u16), addend),
            SymbolModifier::GotTpOff => (RelocKind::Tls(abi::R_X86_64_GOTTPOFF.0 as u16), relative),
            SymbolModifier::TlsGd => (RelocKind::Tls(abi::R_X86_64_TLSGD.0 as u16), relative),
        };
        let offset = self.offset() - field_to_end as u32;
        self.code.relocs.push(Reloc { offset, kind, symbol, addend });
    }

    #[inline]
    fn emit_label_jump(&mut self, cond: Option<Cond>, target: Label) {
        match self.is_text {
            true => self.print(format_args!("\tj{}\t{}", cond.map_or("mp", Cond::name), self.label_name(target))),
            false => self.reserve_jump::<Branches>(cond.map_or(Branches::ALWAYS, |cond| cond as u32), target),
        }
    }
}

#[inline(always)]
fn encode(out: &mut Writer, inst: &Inst) -> Encoded {
    let encoded = inst.encode(out.reserve_bytes(WINDOW).try_into().expect("the reserved slice has `WINDOW` bytes"));
    out.advance(encoded.len);
    encoded
}

#[cold]
fn print_instruction(out: &mut Writer, inst: Inst) {
    out.print(format_args!("\t{inst}"));
}

#[cold]
fn print_with_symbol(out: &mut Writer, inst: Inst, reference: SymbolReference, in_immediate: bool) {
    let SymbolReference { symbol, addend, modifier } = reference;
    let suffix = match modifier {
        SymbolModifier::Branch | SymbolModifier::Rip | SymbolModifier::Absolute | SymbolModifier::Immediate => "",
        SymbolModifier::Plt => "@PLT",
        SymbolModifier::Got => "@GOTPCREL",
        SymbolModifier::TpOff => "@TPOFF",
        SymbolModifier::GotTpOff => "@GOTTPOFF",
        SymbolModifier::TlsGd => "@TLSGD",
    };
    let expression = out.format_symbol_expression(
        symbol,
        matches!(modifier, SymbolModifier::Rip | SymbolModifier::Branch),
        suffix,
        addend,
    );
    // A symbol name need not be UTF-8, so it replaces a placeholder after formatting.
    const PLACEHOLDER: &str = "\0";
    let symbols = Symbols { disp: (!in_immediate).then_some(PLACEHOLDER), imm: in_immediate.then_some(PLACEHOLDER) };
    let mut text = String::from("\t");
    inst.print(&mut text, symbols).expect("writing to a `String` cannot fail");
    let (before, after) = text.split_once(PLACEHOLDER).expect("the form has a symbolic operand");
    out.write_bytes(&[before.as_bytes(), &expression, after.as_bytes(), b"\n"].concat());
}
