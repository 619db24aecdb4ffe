//! The x86-64 parameters of the object writer.

use super::assembler::AssemblerState;
use super::frame::{DWARF_RETURN_ADDRESS, dwarf_number};
use ecsel_ir::Module;
use ecsel_object::{Cfi, FrameRules, Machine, RelocKind, abi};
use ecsel_x86_asm::{Dialect, Encoded, Form, fill_with_nops, gpr};

pub static OBJECT_TARGET_INFO: Machine = Machine {
    elf_machine: abi::EM_X86_64,
    elf_flags: |_| 0,
    relocation_type,
    fill_with_nops,
    frame_rules: FrameRules {
        section_type: abi::SHT_X86_64_UNWIND,
        data_alignment: -8,
        return_address: DWARF_RETURN_ADDRESS,
        initial: &[Cfi::DefCfa(dwarf_number(gpr::RSP), 8), Cfi::Offset(DWARF_RETURN_ADDRESS, -8)],
    },
    call_relocation: "R_X86_64_PLT32",
    has_leb128_differences: true,
    debug_tls: Some((abi::R_X86_64_DTPOFF64.0 as u16, "@dtpoff")),
    module_assembly,
    assemble: |source, code| ecsel_assembler::assemble_module(source, &mut AssemblerState::new(Dialect::Att), code),
};

fn relocation_type(kind: RelocKind) -> Option<u32> {
    let ty = match kind {
        RelocKind::Absolute(1) => abi::R_X86_64_8,
        RelocKind::Absolute(2) => abi::R_X86_64_16,
        RelocKind::Absolute(4) => abi::R_X86_64_32,
        RelocKind::Absolute(8) => abi::R_X86_64_64,
        RelocKind::Signed32 => abi::R_X86_64_32S,
        RelocKind::Relative(1) => abi::R_X86_64_PC8,
        RelocKind::Relative(2) => abi::R_X86_64_PC16,
        RelocKind::Relative(4) => abi::R_X86_64_PC32,
        RelocKind::Relative(8) => abi::R_X86_64_PC64,
        RelocKind::Call32 => abi::R_X86_64_PLT32,
        RelocKind::Linker(ty) | RelocKind::Tls(ty) => return Some(ty.into()),
        _ => return None,
    };
    Some(ty.0)
}

/// Returns the relocation for a GOT operand of `form`. The `GOTPCRELX` types allow the linker to relax the access.
pub fn get_got_relocation(form: Form, encoded: Encoded) -> RelocKind {
    let ty = match form {
        Form::MOV_r_rm if encoded.has_rex => abi::R_X86_64_REX_GOTPCRELX,
        Form::MOV_r_rm | Form::CALL_rm | Form::JMP_rm => abi::R_X86_64_GOTPCRELX,
        _ => abi::R_X86_64_GOTPCREL,
    };
    RelocKind::Linker(ty.0 as u16)
}

fn module_assembly(module: &Module) -> Vec<u8> {
    let mut text = protection_note(module).into_bytes();
    for line in module.assembly.split_inclusive(|&byte| byte == b'\n') {
        // LLVM treats `.intel_syntax` without an argument as `noprefix`, and GNU as does not.
        text.extend(if line.trim_ascii() == b".intel_syntax" { b".intel_syntax noprefix\n" } else { line });
    }
    if !module.assembly.is_empty() {
        text.extend(b"\n\t.att_syntax\n");
    }
    text
}

/// Returns the GNU property note that declares the code's IBT and shadow stack support.
fn protection_note(module: &Module) -> String {
    let is_set = |flag| u32::from(module.int_flag(flag) != 0);
    let features = is_set("cf-protection-branch") | is_set("cf-protection-return") << 1;
    ecsel_object::property_note(abi::GNU_PROPERTY_X86_FEATURE_1_AND.0, features)
}
