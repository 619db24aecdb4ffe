//! The RISC-V parameters of the object writer.

use super::AssemblerState;
use crate::features::{self, COMPRESSED};
use crate::inst::Form;
use crate::registers::{RA, SP};
use ecsel_ir::{GlobalKind, Module};
use ecsel_object::{Cfi, FrameRules, Machine, RelocKind, abi};
use std::sync::Arc;

pub static OBJECT_TARGET_INFO: Machine = Machine {
    elf_machine: abi::EM_RISCV,
    elf_flags,
    relocation_type,
    fill_with_nops,
    frame_rules: FrameRules {
        section_type: abi::SHT_PROGBITS,
        data_alignment: -8,
        return_address: RA.0,
        initial: &[Cfi::DefCfa(SP.0, 0)],
    },
    call_relocation: "R_RISCV_PLT32",
    has_leb128_differences: false,
    debug_tls: None,
    module_assembly,
    assemble: |source, code| ecsel_assembler::assemble_module(source, &mut AssemblerState::new(false), code),
};

fn relocation_type(kind: RelocKind) -> Option<u32> {
    let ty = match kind {
        RelocKind::Absolute(4) => abi::R_RISCV_32,
        RelocKind::Absolute(8) => abi::R_RISCV_64,
        RelocKind::Relative(4) => abi::R_RISCV_32_PCREL,
        RelocKind::Call32 => abi::R_RISCV_PLT32,
        RelocKind::Field(ty) | RelocKind::Linker(ty) | RelocKind::Tls(ty) => return Some(ty.into()),
        _ => return None,
    };
    Some(ty.0)
}

pub(super) fn fill_with_nops(bytes: &mut [u8]) {
    let (remainder, words) = bytes.as_rchunks_mut();
    words.fill(Form::NOP.bits.to_le_bytes());
    // An odd byte is never executed, and two bytes are a `c.nop`.
    remainder.copy_from_slice(&[0, 1, 0][3 - remainder.len()..]);
}

/// Returns the union of the features of the module's functions, or those of RV64GC if it defines none.
fn module_features(module: &Module) -> u64 {
    let functions =
        module.globals.iter().filter(|(_, data)| matches!(data.kind, GlobalKind::Function { defined: true, .. }));
    let mut sets = Vec::from_iter(functions.map(|(_, data)| &module.attributes(data.attributes()).function));
    sets.sort_unstable_by_key(|set| Arc::as_ptr(set));
    sets.dedup_by_key(|set| Arc::as_ptr(set));
    let mut lists = Vec::from_iter(sets.iter().map(|set| set.string("target-features").unwrap_or_default()));
    lists.dedup();
    lists.extend(lists.is_empty().then_some(""));
    lists.into_iter().filter_map(|list| features::parse([list, ""]).ok()).fold(0, |all, features| all | features)
}

fn elf_flags(module: &Module) -> u32 {
    abi::EF_RISCV_FLOAT_ABI_DOUBLE.0 | if module_features(module) & COMPRESSED != 0 { abi::EF_RISCV_RVC.0 } else { 0 }
}

fn module_assembly(module: &Module) -> Vec<u8> {
    let architecture = features::get_isa_string(module_features(module));
    let start = format!("\t.option\tnorelax\n\t.attribute\tstack_align, 16\n\t.attribute\tarch, \"{architecture}\"\n");
    [start.as_bytes(), &module.assembly].concat()
}
