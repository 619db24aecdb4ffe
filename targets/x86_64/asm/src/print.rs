//! Prints instructions in AT&T syntax.

use std::fmt::{self, Write};

use crate::encode::Imm;
use crate::syntax::{Bank, Operand, RegKind};
use crate::{Inst, Mem, Mode, Prefix, Segment, Size};

/// The symbolic expressions that replace an instruction's displacement and immediate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Symbols<'a> {
    pub disp: Option<&'a str>,
    /// The immediate, or the target of a branch.
    pub imm: Option<&'a str>,
}

#[rustfmt::skip]
pub(crate) const GPR_NAMES: [[&str; 16]; 4] = [
    ["al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil", "r8b", "r9b", "r10b", "r11b", "r12b", "r13b", "r14b", "r15b"],
    ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "r8w", "r9w", "r10w", "r11w", "r12w", "r13w", "r14w", "r15w"],
    ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "r8d", "r9d", "r10d", "r11d", "r12d", "r13d", "r14d", "r15d"],
    ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"],
];
pub(crate) const HIGH_BYTE_NAMES: [&str; 4] = ["ah", "ch", "dh", "bh"];
pub(crate) const PREFIX_NAMES: [(Prefix, &str); 4] =
    [(Prefix::LOCK, "lock"), (Prefix::REP, "rep"), (Prefix::REPNE, "repne"), (Prefix::NOTRACK, "notrack")];

/// The name of a general register at a size, without `%`.
pub fn gpr_name(number: u8, size: Size) -> &'static str {
    GPR_NAMES[size as usize].get(usize::from(number)).unwrap_or(&HIGH_BYTE_NAMES[usize::from(number & 3)])
}

fn print_register(out: &mut dyn Write, bank: Bank, number: u8) -> fmt::Result {
    match bank {
        Bank::Gpr(size) => write!(out, "%{}", gpr_name(number, size)),
        Bank::Xmm => write!(out, "%xmm{number}"),
        Bank::Ymm => write!(out, "%ymm{number}"),
    }
}

impl Mem {
    /// Prints the operand in AT&T syntax. `disp`, if any, replaces the displacement.
    pub fn print(&self, out: &mut dyn Write, disp: Option<&str>) -> fmt::Result {
        self.print_with(out, disp, Bank::Gpr(Size::Q), Bank::Gpr(Size::Q))
    }

    fn print_with(&self, out: &mut dyn Write, disp: Option<&str>, base: Bank, index: Bank) -> fmt::Result {
        out.write_str(match self.segment {
            Segment::None => "",
            Segment::Fs => "%fs:",
            Segment::Gs => "%gs:",
        })?;
        match disp {
            Some(disp) => out.write_str(disp)?,
            None if self.disp != 0 || self.base == Mem::NONE => write!(out, "{}", self.disp)?,
            None => {}
        }
        match (self.base, self.index) {
            (Mem::NONE, Mem::NONE) => return Ok(()),
            (Mem::RIP, _) => return out.write_str("(%rip)"),
            (Mem::NONE, _) => out.write_char('(')?,
            (number, _) => {
                out.write_char('(')?;
                print_register(out, base, number)?;
            }
        }
        if self.index != Mem::NONE {
            out.write_char(',')?;
            print_register(out, index, self.index)?;
            write!(out, ",{}", 1 << self.shift)?;
        }
        out.write_char(')')
    }
}

impl Inst {
    /// Prints the instruction in AT&T syntax, with no indentation or line break.
    pub fn print(&self, out: &mut dyn Write, symbols: Symbols) -> fmt::Result {
        let (row, syntax) = (self.form.encoding(), self.form.syntax());
        let (mut size, mode) = (row.sizes[self.size as usize], row.modes[self.mode as usize]);
        let mut mnemonic = syntax.get_mnemonic(syntax.att, size);
        if row.imm == Imm::Full && size == Size::Q {
            let wide = self.prefix.contains(Prefix::WIDE_IMM);
            if !wide && u32::try_from(self.imm).is_ok() {
                size = Size::D;
            } else if wide || i32::try_from(self.imm).is_err() {
                mnemonic = "movabs*";
            }
        }

        for (_, name) in PREFIX_NAMES.iter().filter(|(prefix, _)| self.prefix.contains(*prefix)) {
            write!(out, "{name} ")?;
        }
        if syntax.vex_marker {
            out.write_str("{vex} ")?;
        }
        if mode != Mode::Sse && self.form.has_mode(Mode::Sse) {
            out.write_char('v')?;
        }
        out.write_str(mnemonic.trim_end_matches('*'))?;
        if mnemonic.ends_with('*') {
            out.write_char(size.suffix())?;
        } else if row.cond_mask != 0 {
            out.write_str(self.cond.name())?;
        } else if syntax.width_suffix && mode != Mode::Sse && self.mem.is_some() {
            out.write_char(if mode == Mode::Vex256 { 'y' } else { 'x' })?;
        }

        for (position, operand) in syntax.operands(mode).rev().enumerate() {
            out.write_str(if position == 0 { "\t" } else { ", " })?;
            if syntax.indirect {
                out.write_char('*')?;
            }
            match (operand, self.mem, symbols.imm) {
                (Operand::RegOrMem(field), Some(mem), _) if field.memory => {
                    let base = Bank::Gpr(if self.prefix.contains(Prefix::ADDR32) { Size::D } else { Size::Q });
                    mem.print_with(out, symbols.disp, base, field.index.map_or(base, |kind| kind.bank(size, mode)))?;
                }
                (Operand::RegOrMem(field), mem, _) => {
                    let slot = field.slots[usize::from(mem.is_some())].trailing_zeros() as usize;
                    let bank = field.register.unwrap_or(RegKind::Sized).bank(size, mode);
                    print_register(out, bank, self.regs[slot & 3])?;
                }
                (Operand::Fixed(kind, number), ..) => print_register(out, kind.bank(size, mode), number)?,
                (Operand::Immediate, _, Some(symbol)) => write!(out, "${symbol}")?,
                (Operand::Immediate, ..) => match row.imm {
                    Imm::Byte | Imm::Count => write!(out, "${}", self.imm as u8)?,
                    Imm::Word => write!(out, "${}", self.imm as u16)?,
                    _ => write!(out, "${}", self.sized_imm(size))?,
                },
                (Operand::Target, _, Some(symbol)) => out.write_str(symbol)?,
                (Operand::Target, ..) => {
                    write!(out, ".{:+}", self.imm + self.encode(&mut [0; crate::WINDOW]).len as i64)?;
                }
                (Operand::StackTop, ..) => out.write_str("%st")?,
                (Operand::Stack, ..) => write!(out, "%st({})", self.imm)?,
            }
        }
        Ok(())
    }
}

impl fmt::Display for Inst {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.print(f, Symbols::default())
    }
}
