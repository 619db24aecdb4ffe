//! The AArch64 parameters of the object writer.

use crate::AArch64;
use crate::inst::Form;
use crate::registers::{LR, SP};
use ecsel_ir::Module;
use ecsel_object::{Cfi, FrameRules, Machine, RelocKind, abi, property_note};

pub static OBJECT_TARGET_INFO: Machine = Machine {
    elf_machine: abi::EM_AARCH64,
    elf_flags: |_| 0,
    relocation_type,
    fill_with_nops,
    frame_rules: FrameRules {
        section_type: abi::SHT_PROGBITS,
        data_alignment: -4,
        return_address: LR.number(),
        initial: &[Cfi::DefCfa(SP.number(), 0)],
    },
    call_relocation: "R_AARCH64_PLT32",
    has_leb128_differences: true,
    debug_tls: None,
    module_assembly,
    assemble: |source, code| ecsel_assembler::assemble_module(source, &mut AArch64, code),
};

/// The `.arch` operand with which an assembler accepts every row of the table.
pub(super) const ALL_EXTENSIONS: &str = "armv8.6-a+crypto+sha3+fp16";

/// The `object` crate does not define this constant.
const R_AARCH64_PLT32: u32 = 314;

fn relocation_type(kind: RelocKind) -> Option<u32> {
    let ty = match kind {
        RelocKind::Absolute(2) => abi::R_AARCH64_ABS16,
        RelocKind::Absolute(4) => abi::R_AARCH64_ABS32,
        RelocKind::Absolute(8) => abi::R_AARCH64_ABS64,
        RelocKind::Relative(2) => abi::R_AARCH64_PREL16,
        RelocKind::Relative(4) => abi::R_AARCH64_PREL32,
        RelocKind::Relative(8) => abi::R_AARCH64_PREL64,
        RelocKind::Call32 => return Some(R_AARCH64_PLT32),
        RelocKind::Field(ty) | RelocKind::Linker(ty) | RelocKind::Tls(ty) => return Some(ty.into()),
        _ => return None,
    };
    Some(ty.0)
}

pub(super) fn fill_with_nops(bytes: &mut [u8]) {
    let (remainder, words) = bytes.as_rchunks_mut();
    remainder.fill(0);
    words.fill(Form::NOP.bits.to_le_bytes());
}

fn module_assembly(module: &Module) -> Vec<u8> {
    let flags = ["branch-target-enforcement", "sign-return-address", "guarded-control-stack"];
    let features = (0..).zip(flags).map(|(bit, flag)| u32::from(module.int_flag(flag) != 0) << bit).sum();
    let note = property_note(abi::GNU_PROPERTY_AARCH64_FEATURE_1_AND.0, features);
    [note.as_bytes(), &module.assembly].concat()
}
