//! The x86-64 part of the assembler: converts parsed instructions to bytes and relocations.

use super::frame::{DWARF_RETURN_ADDRESS, DWARF_XMM0, dwarf_number};
use super::object::get_got_relocation;
use ecsel_assembler::{Assembler, Error, InstructionSet, Syntax, Value};
use ecsel_object::{RelocKind, abi};
use ecsel_x86_asm::{Dialect, Form, Inst, Mem, Number, Prefix, Register, Size, fill_with_nops, parse};

pub struct AssemblerState {
    initial: Dialect,
    dialect: Dialect,
}

impl AssemblerState {
    pub fn new(dialect: Dialect) -> Self {
        Self { initial: dialect, dialect }
    }
}

/// Returns the relocation for `modifier` in a field of `size` bytes, and whether it is PC-relative.
fn get_modifier_relocation(modifier: &str, size: u8) -> Option<(RelocKind, bool)> {
    let linker = |ty: abi::RelocationType| RelocKind::Linker(ty.0 as u16);
    let tls = |ty: abi::RelocationType| RelocKind::Tls(ty.0 as u16);
    Some(match (modifier, size) {
        ("PLT", 4) => (RelocKind::Call32, true),
        ("GOTPCREL", 4) => (linker(abi::R_X86_64_GOTPCREL), true),
        ("GOTTPOFF", 4) => (tls(abi::R_X86_64_GOTTPOFF), true),
        ("TLSGD", 4) => (tls(abi::R_X86_64_TLSGD), true),
        ("TLSLD", 4) => (tls(abi::R_X86_64_TLSLD), true),
        ("TPOFF", 4) => (tls(abi::R_X86_64_TPOFF32), false),
        ("TPOFF", 8) => (tls(abi::R_X86_64_TPOFF64), false),
        ("DTPOFF", 4) => (tls(abi::R_X86_64_DTPOFF32), false),
        ("DTPOFF", 8) => (tls(abi::R_X86_64_DTPOFF64), false),
        ("GOT", 4) => (linker(abi::R_X86_64_GOT32), false),
        ("GOT", 8) => (linker(abi::R_X86_64_GOT64), false),
        ("GOTOFF", 8) => (linker(abi::R_X86_64_GOTOFF64), false),
        ("PLTOFF", 8) => (linker(abi::R_X86_64_PLTOFF64), false),
        ("SIZE", 4) => (linker(abi::R_X86_64_SIZE32), false),
        ("SIZE", 8) => (linker(abi::R_X86_64_SIZE64), false),
        _ => return None,
    })
}

/// A displacement or immediate field of the instruction that was just emitted.
struct Field {
    /// The distance from the start of the field to the end of the instruction.
    from_end: usize,
    size: u8,
    /// The relocation for a value without a modifier.
    default_kind: RelocKind,
    /// The relocation for `@GOTPCREL`.
    got: Option<RelocKind>,
}

impl Field {
    fn fix_up(self, assembler: &mut Assembler, mut value: Value) -> Result<(), Error> {
        let is_relative = matches!(self.default_kind, RelocKind::Relative(_) | RelocKind::Call32);
        let kind = match value.modifier.take().as_deref() {
            None => self.default_kind,
            Some(modifier) => {
                match get_modifier_relocation(modifier, self.size).filter(|relocation| relocation.1 == is_relative) {
                    Some((kind, _)) => self.got.filter(|_| modifier == "GOTPCREL" && value.offset == 0).unwrap_or(kind),
                    None => return Err(format!("`@{modifier}` in this operand")),
                }
            }
        };
        if is_relative {
            value.offset = value.offset.wrapping_sub(self.from_end as i64);
        }
        assembler.fix_up(assembler.offset() - self.from_end as u32, kind, value)
    }
}

impl InstructionSet for AssemblerState {
    fn syntax(&self) -> Syntax {
        Syntax { comment: "#", word_bytes: 2, aligns_by_powers: false }
    }

    fn restart(&mut self) {
        self.dialect = self.initial;
    }

    fn instruction(&mut self, assembler: &mut Assembler, text: &str) -> Result<(), Error> {
        let mut values = Vec::new();
        let mut evaluate = |text: &str| {
            let value = assembler.evaluate(text)?;
            Ok(value.known().map(Number::Known).unwrap_or_else(|| {
                values.push(value);
                Number::Symbolic(values.len() - 1)
            }))
        };
        let parsed = parse(text, self.dialect, &mut evaluate)?;
        assembler.bytes().extend(&parsed.prefixes);
        let Some(inst) = parsed.inst else { return Ok(()) };
        let [disp, imm] = [parsed.symbolic_disp, parsed.symbolic_imm].map(|index| Some(values[index?].clone()));
        if let (Form::JMP_rel | Form::JCC, Some(target)) = (inst.form, &imm)
            && target.modifier.is_none()
            && let Some(imm) = assembler.short_jump(target, 2, -128..128)
        {
            Inst { imm, prefix: Prefix::empty(), ..inst }.append_to(assembler.bytes());
            return Ok(());
        }

        let encoded = inst.append_to(assembler.bytes());
        if let (Some(value), Some(mem)) = (disp, inst.mem) {
            let default_kind = if mem.base == Mem::RIP { RelocKind::Relative(4) } else { RelocKind::Signed32 };
            let got = Some(get_got_relocation(inst.form, encoded));
            Field { from_end: encoded.imm_len + 4, size: 4, default_kind, got }.fix_up(assembler, value)?;
        }
        if let Some(value) = imm {
            let size = encoded.imm_len as u8;
            let default_kind = match (parsed.is_branch, size) {
                (true, 4) => RelocKind::Call32,
                (true, _) => RelocKind::Relative(size),
                (false, 4) if inst.size == Size::Q || inst.form == Form::PUSH_i => RelocKind::Signed32,
                (false, _) => RelocKind::Absolute(size),
            };
            Field { from_end: encoded.imm_len, size, default_kind, got: None }.fix_up(assembler, value)?;
        }
        Ok(())
    }

    fn directive(&mut self, _: &mut Assembler, name: &str, arguments: &str) -> Result<bool, Error> {
        match (name, arguments) {
            ("intel_syntax", "" | "noprefix") => self.dialect = Dialect::Intel,
            ("att_syntax", "" | "prefix") => self.dialect = Dialect::Att,
            ("code64" | "arch", _) => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn data_relocation(&self, modifier: &str, size: u8) -> Option<RelocKind> {
        get_modifier_relocation(modifier, size).map(|(kind, _)| kind)
    }

    fn dwarf_register(&self, name: &str) -> Option<u8> {
        match Register::parse(name.trim_start_matches('%'))? {
            Register::Gpr(number, Size::Q) => Some(dwarf_number(number)),
            Register::Rip => Some(DWARF_RETURN_ADDRESS),
            Register::Xmm(number) => Some(DWARF_XMM0 + number),
            _ => None,
        }
    }

    fn fill_with_nops(&self, bytes: &mut [u8]) {
        fill_with_nops(bytes);
    }
}
