//! The tables of module flags, named metadata, and metadata attachments of globals.

use super::Support::{Hint, Implemented, Rejected};
use super::{NameTable, Support, is_front_end_name};
use crate::{Fault, ModuleFlag};

/// The stack alignment in bytes that the ABI of every target specifies.
const ABI_STACK_ALIGNMENT: u64 = 16;

static MODULE_FLAGS: NameTable<Support> = NameTable::new(&[
    (
        Implemented,
        "PIE Level, Code Model, SemanticInterposition, RtLibUseGOT, Dwarf Version, ProfileSummary, target-abi,
        cf-protection-branch, cf-protection-return, branch-target-enforcement, guarded-control-stack,
        sign-return-address, sign-return-address-all, sign-return-address-with-bkey, probe-stack, stack-probe-size,
        stack-protector-guard*",
    ),
    // Defaults for the functions that LLVM's passes create, and facts that the globals and attributes repeat.
    (
        Hint,
        "PIC Level, uwtable, frame-pointer, direct-access-external-data, wchar_size, min_enum_size, riscv-isa,
        Debug Info Version, debug-info-assignment-tracking, cf-branch-label-scheme",
    ),
    // Optional optimisations, and parameters of features that are rejected themselves.
    (
        Hint,
        "SmallDataLimit, SkipRaxSetup, CG Profile, thread-model, Large Data Threshold, indirect_branch_cs_prefix,
        aarch64-elf-pauthabi-platform",
    ),
    // Read only by LLVM's IR passes and its link-time optimiser.
    (
        Hint,
        "openmp, openmp-device, ThinLTO, UnifiedLTO, EnableSplitLTOUnit, LTOPostLink, Virtual Function Elim,
        StrictVTablePointers*, CSProfileSummary, EnableValueProfiling, MemProfProfileFilename, nosanitize_*,
        alloc-token-*, Cross-DSO CFI, CFI Canonical Jump Tables, cfi-normalize-integers, Unique Source File*",
    ),
    // Read only for other object formats and architectures.
    (Hint, "SDK Version, MaxTLSAlign, NumRegisterParameters, cfguard, ehcontguard, float-abi, amdhsa_*, amdgpu_*"),
    (
        Rejected,
        "override-stack-alignment, function_return_thunk_extern, kcfi*, branch-protection-pauth-lr, ptrauth*,
        aarch64-elf-pauthabi-version, DWARF64, CodeView*, ms-hotpatch, exception-model, Objective-C*, Swift*",
    ),
]);

/// LLVM's code generator reads no list outside the `llvm.` namespace.
static NAMED_METADATA: NameTable<Support> = NameTable::new(&[
    (Implemented, "llvm.module.flags, llvm.dbg.cu, llvm.ident, llvm.commandline, llvm.dependent-libraries"),
    (
        Hint,
        "llvm.errno.tbaa, llvm.gcov, llvm.asan.globals, llvm.tysan.globals, llvm.embedded.objects, llvm.printf.*,
        llvm.debugify, llvm.mir.debugify, llvm.named.register.*, *",
    ),
    (Rejected, "llvm.linker.options, llvm.pseudo_probe_desc, llvm.stats, llvm.*"),
]);

/// The attachments of functions and variables. LLVM's code generator ignores the kinds that front ends define.
static GLOBAL_ATTACHMENTS: NameTable<Support> = NameTable::new(&[
    (Implemented, "dbg, prof, associated, section_prefix"),
    (
        Hint,
        "type, vcall_visibility, callback, annotation, srcloc, PGOFuncName, PGOName, implicit.ref, inline_history, *",
    ),
    (Rejected, "absolute_symbol, exclude, func_sanitize, kcfi_type, pcsections, elf_section_properties"),
]);

/// Rejects a module flag that is not implemented, unless its value requests the default.
/// `value` is `None` if it is a metadata node.
pub fn check_module_flag(key: &str, value: Option<&ModuleFlag>) -> Result<(), Fault> {
    let default = match key {
        "override-stack-alignment" => ModuleFlag::Int(ABI_STACK_ALIGNMENT),
        "exception-model" => ModuleFlag::String("dwarf".into()),
        _ => ModuleFlag::Int(0),
    };
    let is_rejected = MODULE_FLAGS.get(key).map_or(!is_front_end_name(key), |support| support == Rejected);
    if is_rejected && value != Some(&default) {
        return Err(Fault::unsupported(format_args!("the module flag \"{key}\"")));
    }
    Ok(())
}

/// Rejects a `"Dwarf Version"` other than 4 and 5 among the module `flags`. It matters only if there is debug info.
pub fn check_dwarf_version(flags: &[(Box<str>, ModuleFlag)]) -> Result<(), Fault> {
    match flags.iter().find(|(key, _)| &**key == "Dwarf Version") {
        Some(&(_, ModuleFlag::Int(version @ (1..4 | 6..)))) => Err(Fault::unsupported(format_args!(
            "the module flag \"Dwarf Version\" with the value {version}; expected 4 or 5"
        ))),
        _ => Ok(()),
    }
}

/// Rejects a non-empty named metadata list that is not implemented.
pub fn check_named_metadata(name: &[u8]) -> Result<(), Fault> {
    check_metadata_name(&NAMED_METADATA, "the named metadata", name)
}

/// Rejects a kind of attachment of a function or variable that is not implemented.
pub fn check_global_attachment(kind: &[u8]) -> Result<(), Fault> {
    check_metadata_name(&GLOBAL_ATTACHMENTS, "the metadata attachment", kind)
}

fn check_metadata_name(table: &NameTable<Support>, description: &str, name: &[u8]) -> Result<(), Fault> {
    let name = String::from_utf8_lossy(name);
    match table.get(&name) {
        Some(Implemented | Hint) => Ok(()),
        Some(Rejected) | None => Err(Fault::unsupported(format_args!("{description} !{name}"))),
    }
}
