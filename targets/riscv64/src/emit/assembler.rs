//! The RISC-V part of the assembler: modifiers, relocations, directives and pseudo-instructions.

use super::object::fill_with_nops;
use crate::features::{self, COMPRESSED};
use crate::immediates::{self, sign_extend_imm12};
use crate::inst::Form;
use crate::registers::{self, RA, SCRATCH, ZERO};
use crate::{RiscV64, compress};
use ecsel_assembler::{Assembler, Error, InstructionSet, Syntax, Value};
use ecsel_codegen::PReg;
use ecsel_encoding::Field;
use ecsel_object::{RelocKind, abi};
use ecsel_risc::{AsmDialect, EncodedInst, assemble_statement};

/// The control and status registers that are accessible in user mode.
const CSRS: [(&str, u32); 6] =
    [("fflags", 1), ("frm", 2), ("fcsr", 3), ("cycle", 0xc00), ("time", 0xc01), ("instret", 0xc02)];

impl AsmDialect for RiscV64 {
    fn split_modifier(text: &str) -> (&str, &str) {
        text.strip_prefix('%').and_then(|rest| Some(rest.split_at(rest.find('(')?))).unwrap_or(("", text))
    }

    fn format_with_modifier(modifier: &str, expression: &[u8]) -> Vec<u8> {
        if modifier.is_empty() {
            expression.into()
        } else {
            [b"%", modifier.as_bytes(), b"(", expression, b")"].concat()
        }
    }

    #[inline]
    fn get_relocation(modifier: &str, word: u32) -> Option<RelocKind> {
        use abi::*;
        let (field, linker, tls) = (RelocKind::Field as fn(_) -> _, RelocKind::Linker, RelocKind::Tls);
        let (opcode, low) = (word & 0x7f, |load, store| if word & 0x7b == Form::SB.bits { store } else { load });
        let (is_relative, is_upper) = (opcode == Form::AUIPC.bits, opcode == Form::LUI.bits);
        let (kind, ty): (fn(u16) -> RelocKind, _) = match modifier {
            "call" if is_relative => (field, R_RISCV_CALL_PLT),
            "pcrel_hi" if is_relative => (field, R_RISCV_PCREL_HI20),
            "got_pcrel_hi" if is_relative => (linker, R_RISCV_GOT_HI20),
            "tls_ie_pcrel_hi" if is_relative => (tls, R_RISCV_TLS_GOT_HI20),
            "tls_gd_pcrel_hi" if is_relative => (tls, R_RISCV_TLS_GD_HI20),
            "hi" if is_upper => (field, R_RISCV_HI20),
            "tprel_hi" if is_upper => (tls, R_RISCV_TPREL_HI20),
            _ if is_relative || is_upper => return None,
            "pcrel_lo" => (linker, low(R_RISCV_PCREL_LO12_I, R_RISCV_PCREL_LO12_S)),
            "lo" => (field, low(R_RISCV_LO12_I, R_RISCV_LO12_S)),
            "tprel_lo" => (tls, low(R_RISCV_TPREL_LO12_I, R_RISCV_TPREL_LO12_S)),
            "" => (field, if opcode == Form::J.bits { R_RISCV_JAL } else { R_RISCV_BRANCH }),
            _ => return None,
        };
        Some(kind(ty.0 as u16))
    }

    fn adjust_immediate(modifier: &str, _: &Field, _: u32, number: i64) -> Option<i64> {
        match modifier {
            "hi" => Some(number.wrapping_add(0x800) >> 12 & 0xf_ffff),
            "lo" => Some(sign_extend_imm12(number)),
            _ => None,
        }
    }
}

/// The assembler state that `.option` and `.attribute` modify.
pub struct AssemblerState {
    initial: bool,
    /// Whether instructions are compressed. `pushed` saves the value for each `.option push`.
    compresses: bool,
    pushed: Vec<bool>,
    has_attributes: bool,
}

impl AssemblerState {
    pub fn new(compresses: bool) -> Self {
        Self { initial: compresses, compresses, pushed: Vec::new(), has_attributes: false }
    }

    fn append_word(&self, assembler: &mut Assembler, word: u32) {
        match compress(word).filter(|_| self.compresses) {
            Some(half) => assembler.bytes().extend(half.to_le_bytes()),
            None => assembler.bytes().extend(word.to_le_bytes()),
        }
    }

    /// Emits `auipc base` with the high part of `target`, followed by `low`, which adds the low part.
    fn append_pc_relative_pair(
        assembler: &mut Assembler,
        base: PReg,
        modifier: &str,
        target: &str,
        low: u32,
    ) -> Result<(), Error> {
        let (mut target, auipc_label) = (assembler.evaluate(target)?, assembler.label_here()?);
        target.modifier.take_if(|name| name == "PLT");
        Self::append_with_fixup(assembler, Form::AUIPC.encode(&[base]), modifier, target)?;
        if modifier == "call" {
            assembler.bytes().extend(low.to_le_bytes());
            return Ok(());
        }
        Self::append_with_fixup(assembler, low, "pcrel_lo", auipc_label)
    }

    fn append_with_fixup(assembler: &mut Assembler, word: u32, modifier: &str, value: Value) -> Result<(), Error> {
        let (offset, kind) =
            (assembler.offset(), RiscV64::get_relocation(modifier, word).expect("`modifier` is valid for `word`"));
        assembler.bytes().extend(word.to_le_bytes());
        assembler.fix_up(offset, kind, value)
    }

    fn assemble_row(&self, assembler: &mut Assembler, text: &str) -> Result<(), Error> {
        let (offset, assembled) = (assembler.offset(), assemble_statement::<RiscV64>(assembler, text));
        match assembled {
            Ok(EncodedInst { word, fixup: None }) => self.append_word(assembler, word),
            // An invalid instruction still occupies four bytes, so that the following labels do not move.
            _ => assembler.bytes().extend(assembled.as_ref().map_or(0, |assembled| assembled.word).to_le_bytes()),
        }
        assembled?.fixup.map_or(Ok(()), |(kind, value)| assembler.fix_up(offset, kind, value))
    }

    /// Emits `.riscv.attributes`, with the ISA string `architecture` and the stack alignment.
    fn emit_attributes(&mut self, assembler: &mut Assembler, architecture: &str) -> Result<(), Error> {
        const TAG_FILE: u8 = 1;
        const STACK_ALIGN_AND_ARCH: [u8; 3] = [4, 16, 5];
        self.compresses = architecture.contains("_c2p0");
        let with_length =
            |head: &[u8], body: Vec<u8>| [head, &((head.len() + 4 + body.len()) as u32).to_le_bytes(), &body].concat();
        let file = with_length(&[TAG_FILE], [&STACK_ALIGN_AND_ARCH, architecture.as_bytes(), b"\0"].concat());
        let contents = [b"A", &with_length(b"", [b"riscv\0", &file[..]].concat())[..]].concat();
        assembler
            .statement(self, &format!(".pushsection .riscv.attributes, \"\", @{}", abi::SHT_RISCV_ATTRIBUTES.0))?;
        assembler.bytes().extend(contents);
        assembler.statement(self, ".popsection")
    }
}

impl InstructionSet for AssemblerState {
    fn syntax(&self) -> Syntax {
        Syntax { comment: "#", word_bytes: 4, aligns_by_powers: true }
    }

    fn restart(&mut self) {
        *self = Self::new(self.initial);
    }

    fn instruction(&mut self, assembler: &mut Assembler, text: &str) -> Result<(), Error> {
        let (mnemonic, operands) = text.split_once([' ', '\t']).unwrap_or((text, ""));
        let operands = Vec::from_iter(operands.split(',').map(str::trim));
        let register = |name: &str| registers::parse(name).ok_or_else(|| format!("`{name}` is not a register"));
        let format_sign_injection = |name, [to, from]: [&str; 2]| {
            format!("fsgnj{name}{} {to}, {from}, {from}", &mnemonic[mnemonic.len() - 2..])
        };
        let canonical_text = match (mnemonic, &operands[..]) {
            ("li", &[to, number]) => {
                let number =
                    assembler.evaluate(number)?.known().ok_or_else(|| format!("`{number}` is not a constant"))?;
                immediates::materialize(register(to)?, number)
                    .into_iter()
                    .for_each(|word| self.append_word(assembler, word));
                return Ok(());
            }
            ("call", &[target]) => {
                return Self::append_pc_relative_pair(assembler, RA, "call", target, Form::JALR.encode(&[RA, RA]));
            }
            ("tail", &[target]) => {
                return Self::append_pc_relative_pair(
                    assembler,
                    SCRATCH,
                    "call",
                    target,
                    Form::JALR.encode(&[ZERO, SCRATCH]),
                );
            }
            ("jump", &[target, base]) => {
                return Self::append_pc_relative_pair(
                    assembler,
                    register(base)?,
                    "call",
                    target,
                    Form::JALR.encode(&[ZERO, register(base)?]),
                );
            }
            // Loading from the GOT is correct for `la` in both position-independent and static code.
            ("lla" | "la" | "lga" | "la.tls.ie" | "la.tls.gd", &[to, target]) => {
                let (form, modifier) = match mnemonic {
                    "lla" => (Form::ADDI, "pcrel_hi"),
                    "la" if assembler.evaluate(target)?.offset != 0 => (Form::ADDI, "pcrel_hi"),
                    "la.tls.ie" => (Form::LD, "tls_ie_pcrel_hi"),
                    "la.tls.gd" => (Form::ADDI, "tls_gd_pcrel_hi"),
                    _ => (Form::LD, "got_pcrel_hi"),
                };
                return Self::append_pc_relative_pair(
                    assembler,
                    register(to)?,
                    modifier,
                    target,
                    form.encode(&[register(to)?; 2]),
                );
            }
            ("lb" | "lbu" | "lh" | "lhu" | "lw" | "lwu" | "ld", &[reg @ base, target])
            | ("sb" | "sh" | "sw" | "sd" | "flw" | "fld" | "fsw" | "fsd", &[reg, target, base])
                if !target.ends_with(')') =>
            {
                let word = assemble_statement::<RiscV64>(assembler, &format!("{mnemonic} {reg}, 0({base})"))?.word;
                return Self::append_pc_relative_pair(assembler, register(base)?, "pcrel_hi", target, word);
            }
            // `%tprel_add` only enables linker relaxation.
            ("add", &[to, a, b, annotation]) if annotation.starts_with("%tprel_add") => format!("add {to}, {a}, {b}"),
            ("fmv.s" | "fmv.d", &[to, from]) => format_sign_injection("", [to, from]),
            ("fneg.s" | "fneg.d", &[to, from]) => format_sign_injection("n", [to, from]),
            ("fabs.s" | "fabs.d", &[to, from]) => format_sign_injection("x", [to, from]),
            _ if mnemonic.starts_with("csr") => {
                let resolve_csr = |operand: &&str| {
                    CSRS.iter().find(|csr| csr.0 == *operand).map_or(operand.to_string(), |csr| csr.1.to_string())
                };
                format!("{mnemonic} {}", Vec::from_iter(operands.iter().map(resolve_csr)).join(", "))
            }
            _ if let Some(name) = mnemonic.strip_prefix("c.") => {
                let name = name.trim_end_matches("16sp").trim_end_matches("4spn").trim_end_matches("sp");
                let is_two_address = operands.len() == 2
                    && !operands[1].ends_with(')')
                    && !["li", "lui", "mv", "beqz", "bnez"].contains(&name);
                let first = if is_two_address { &operands[..1] } else { &[] };
                return Self::new(true)
                    .assemble_row(assembler, &format!("{name} {}", [first, &operands].concat().join(", ")));
            }
            _ => text.into(),
        };
        self.assemble_row(assembler, &canonical_text)
    }

    fn directive(&mut self, assembler: &mut Assembler, name: &str, arguments: &str) -> Result<bool, Error> {
        let (first, rest) = arguments.split_once(',').unwrap_or((arguments, ""));
        match (name, first.trim()) {
            ("option", "push") => self.pushed.push(self.compresses),
            ("option", "pop") => {
                self.compresses = self.pushed.pop().ok_or("`.option pop` without a matching `.option push`")?
            }
            ("option", "rvc" | "norvc") => self.compresses = first.trim() == "rvc",
            ("option", "arch") => {
                let current = if self.compresses { "+c" } else { "-c" };
                self.compresses =
                    features::parse([current, &rest.replace(' ', "")]).is_ok_and(|features| features & COMPRESSED != 0);
            }
            ("option", "relax" | "norelax" | "pic" | "nopic") => {}
            ("attribute", "arch") if !std::mem::replace(&mut self.has_attributes, true) => {
                self.emit_attributes(assembler, rest.trim().trim_matches('"'))?
            }
            ("attribute", _) => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn data_relocation(&self, modifier: &str, size: u8) -> Option<RelocKind> {
        (modifier == "PLT" && size == 4).then_some(RelocKind::Call32)
    }

    fn dwarf_register(&self, name: &str) -> Option<u8> {
        registers::parse(name).map(|reg| reg.0)
    }

    fn fill_with_nops(&self, bytes: &mut [u8]) {
        fill_with_nops(bytes);
    }
}
