//! Call frame information, and its encoding as CIEs and FDEs in `.eh_frame`.

use crate::{Reloc, RelocKind, Symbol, abi, write_signed, write_unsigned};
use ecsel_ir::Global;
use gimli::constants::*;
use std::fmt;

/// A CFI instruction. Registers are DWARF register numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cfi {
    DefCfa(u8, i64),
    DefCfaOffset(i64),
    DefCfaRegister(u8),
    AdjustCfaOffset(i64),
    /// The register is saved at this offset from the CFA.
    Offset(u8, i64),
    /// The register is saved at this offset from the current CFA register.
    RelOffset(u8, i64),
    /// The first register is saved in the second.
    Register(u8, u8),
    Restore(u8),
    Undefined(u8),
    SameValue(u8),
    RememberState,
    RestoreState,
    /// One raw byte of a CFI instruction (`.cfi_escape`).
    Escape(u8),
}

impl Cfi {
    /// Toggles whether the return address is signed, on AArch64.
    pub const NEGATE_RETURN_ADDRESS_STATE: Self = Self::Escape(DW_CFA_AARCH64_negate_ra_state.0);
}

/// The assembler directive.
impl fmt::Display for Cfi {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Cfi::DefCfa(register, offset) => write!(f, ".cfi_def_cfa {register}, {offset}"),
            Cfi::DefCfaOffset(offset) => write!(f, ".cfi_def_cfa_offset {offset}"),
            Cfi::DefCfaRegister(register) => write!(f, ".cfi_def_cfa_register {register}"),
            Cfi::AdjustCfaOffset(change) => write!(f, ".cfi_adjust_cfa_offset {change}"),
            Cfi::Offset(register, offset) => write!(f, ".cfi_offset {register}, {offset}"),
            Cfi::RelOffset(register, offset) => write!(f, ".cfi_rel_offset {register}, {offset}"),
            Cfi::Register(register, destination) => write!(f, ".cfi_register {register}, {destination}"),
            Cfi::Restore(register) => write!(f, ".cfi_restore {register}"),
            Cfi::Undefined(register) => write!(f, ".cfi_undefined {register}"),
            Cfi::SameValue(register) => write!(f, ".cfi_same_value {register}"),
            Cfi::RememberState => f.write_str(".cfi_remember_state"),
            Cfi::RestoreState => f.write_str(".cfi_restore_state"),
            Cfi::Escape(byte) => write!(f, ".cfi_escape {byte}"),
        }
    }
}

/// The target-specific contents of the CIE.
pub struct FrameRules {
    pub section_type: abi::SectionType,
    /// Every offset of a saved register is a multiple of this.
    pub data_alignment: i64,
    pub return_address: u8,
    /// The initial instructions, which describe the state at function entry.
    pub initial: &'static [Cfi],
}

/// The pointer encoding for a 32-bit PC-relative address.
pub(crate) const DIRECT: u8 = DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;
/// The pointer encoding for the 32-bit PC-relative address of a pointer slot.
pub(crate) const INDIRECT: u8 = DW_EH_PE_indirect.0 | DIRECT;

/// Appends one CIE or FDE with its relocations.
pub(crate) struct EhFrameWriter<'a> {
    rules: &'a FrameRules,
    out: &'a mut Vec<u8>,
    relocs: &'a mut Vec<Reloc>,
    start: usize,
}

impl<'a> EhFrameWriter<'a> {
    pub fn new(rules: &'a FrameRules, out: &'a mut Vec<u8>, relocs: &'a mut Vec<Reloc>) -> Self {
        let start = out.len();
        out.extend_from_slice(&[0; 4]);
        Self { rules, out, relocs, start }
    }

    fn write_relocated_field(&mut self, kind: RelocKind, symbol: Symbol, addend: u32) {
        self.relocs.push(Reloc { offset: (self.out.len() - self.start) as u32, kind, symbol, addend: addend.into() });
        self.out.extend_from_slice(&[0; 4]);
    }

    /// Writes the CIE for `personality`, which may be `NONE`.
    pub fn write_cie(mut self, personality: Global) {
        self.out.extend_from_slice(&[0, 0, 0, 0, 1]);
        self.out.extend_from_slice(if personality.is_some() { b"zPLR\0\x01" } else { b"zR\0\x01" });
        write_signed(self.out, self.rules.data_alignment);
        self.out.push(self.rules.return_address);
        if personality.is_some() {
            self.out.extend_from_slice(&[7, INDIRECT]);
            self.write_relocated_field(RelocKind::Relative(4), Symbol::PointerTo(personality), 0);
            self.out.extend_from_slice(&[DIRECT, DIRECT]);
        } else {
            self.out.extend_from_slice(&[1, DIRECT]);
        }
        let initial = self.rules.initial;
        self.finish(initial.iter().map(|&cfi| (0, cfi)));
    }

    /// Writes the FDE for `len` bytes of code at `start`. If there is a `personality`, it refers to the function's
    /// LSDA.
    pub fn write_fde(mut self, start: (Symbol, u32), len: u32, personality: Global, cfi: &[(u32, Cfi)]) {
        self.write_relocated_field(RelocKind::Backward32, Symbol::Cie(personality), 0);
        self.write_relocated_field(RelocKind::Relative(4), start.0, start.1);
        self.out.extend_from_slice(&len.to_le_bytes());
        self.out.push(if personality.is_some() { 4 } else { 0 });
        if personality.is_some() {
            self.write_relocated_field(RelocKind::Relative(4), Symbol::ExceptionTable, 0);
        }
        self.finish(cfi.iter().copied());
    }

    fn finish(self, cfi: impl Iterator<Item = (u32, Cfi)>) {
        let Self { rules, out, start, .. } = self;
        let mut cfa = if let Some(&Cfi::DefCfa(_, offset)) = rules.initial.first() { offset } else { 0 };
        let mut remembered = Vec::new();
        let mut position = 0;
        for (offset, cfi) in cfi {
            write_advance_loc(out, offset - position);
            position = offset;
            let mut write_instruction = |opcode: DwCfa, operands: &[u64]| {
                out.push(opcode.0);
                operands.iter().for_each(|&operand| write_unsigned(out, operand));
            };
            match cfi {
                Cfi::DefCfa(register, offset) => {
                    cfa = offset;
                    write_instruction(DW_CFA_def_cfa, &[register.into(), cfa as u64]);
                }
                Cfi::DefCfaOffset(offset) | Cfi::AdjustCfaOffset(offset) => {
                    cfa = if cfi == Cfi::DefCfaOffset(offset) { offset } else { cfa.wrapping_add(offset) };
                    write_instruction(DW_CFA_def_cfa_offset, &[cfa as u64]);
                }
                Cfi::DefCfaRegister(register) => write_instruction(DW_CFA_def_cfa_register, &[register.into()]),
                Cfi::Offset(register, offset) | Cfi::RelOffset(register, offset) => {
                    let from_cfa = if cfi == Cfi::Offset(register, offset) { offset } else { offset.wrapping_sub(cfa) };
                    match from_cfa / rules.data_alignment {
                        slot @ 0.. if register < 64 => {
                            write_instruction(DwCfa(DW_CFA_offset.0 | register), &[slot as u64])
                        }
                        slot => {
                            write_instruction(DW_CFA_offset_extended_sf, &[register.into()]);
                            write_signed(out, slot);
                        }
                    }
                }
                Cfi::Register(register, destination) => {
                    write_instruction(DW_CFA_register, &[register.into(), destination.into()])
                }
                Cfi::Restore(register @ ..64) => write_instruction(DwCfa(DW_CFA_restore.0 | register), &[]),
                Cfi::Restore(register) => write_instruction(DW_CFA_restore_extended, &[register.into()]),
                Cfi::Undefined(register) => write_instruction(DW_CFA_undefined, &[register.into()]),
                Cfi::SameValue(register) => write_instruction(DW_CFA_same_value, &[register.into()]),
                Cfi::RememberState => {
                    remembered.push(cfa);
                    write_instruction(DW_CFA_remember_state, &[]);
                }
                Cfi::RestoreState => {
                    cfa = remembered.pop().unwrap_or(cfa);
                    write_instruction(DW_CFA_restore_state, &[]);
                }
                Cfi::Escape(byte) => write_instruction(DwCfa(byte), &[]),
            }
        }
        // Pad to eight bytes, the section alignment: zero padding by the linker would be read as a terminator.
        let len = (out.len() - start).next_multiple_of(8);
        out.resize(start + len, DW_CFA_nop.0);
        out[start..start + 4].copy_from_slice(&(len as u32 - 4).to_le_bytes());
    }
}

fn write_advance_loc(out: &mut Vec<u8>, delta: u32) {
    let [a, b, c, d] = delta.to_le_bytes();
    match delta {
        0 => {}
        1..0x40 => out.push(DW_CFA_advance_loc.0 | a),
        0x40..0x100 => out.extend_from_slice(&[DW_CFA_advance_loc1.0, a]),
        0x100..0x10000 => out.extend_from_slice(&[DW_CFA_advance_loc2.0, a, b]),
        _ => out.extend_from_slice(&[DW_CFA_advance_loc4.0, a, b, c, d]),
    }
}
