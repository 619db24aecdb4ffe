//! The x86-64 relocations and stubs of the JIT's linker.

use crate::Fault;
use object::elf::*;

/// The size of a PLT stub in bytes.
pub(super) const STUB_SIZE: usize = 16;

/// The address that a relocation refers to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RelocationTarget {
    /// The symbol. For a thread-local one, its offset in the module's TLS block.
    Symbol,
    /// The symbol, or its stub.
    PltEntry,
    /// The GOT entry that contains the symbol's address.
    GotEntry,
    /// The argument of `__tls_get_addr` for the symbol.
    TlsGeneralDynamic,
    /// The argument of `__tls_get_addr` for the start of the module's TLS block.
    TlsLocalDynamic,
}

/// How a relocation is applied.
pub(super) struct Fixup {
    pub target: RelocationTarget,
    pub is_relative: bool,
    /// In bytes. A field of less than 8 bytes is signed.
    pub size: usize,
}

pub(super) fn get_fixup(ty: RelocationType) -> Result<Fixup, Fault> {
    let (target, is_relative, size) = match ty {
        R_X86_64_64 | R_X86_64_DTPOFF64 => (RelocationTarget::Symbol, false, 8),
        R_X86_64_32 | R_X86_64_32S | R_X86_64_DTPOFF32 => (RelocationTarget::Symbol, false, 4),
        R_X86_64_PC64 => (RelocationTarget::Symbol, true, 8),
        R_X86_64_PC32 => (RelocationTarget::Symbol, true, 4),
        R_X86_64_PLT32 => (RelocationTarget::PltEntry, true, 4),
        R_X86_64_GOTPCREL | R_X86_64_GOTPCRELX | R_X86_64_REX_GOTPCRELX => (RelocationTarget::GotEntry, true, 4),
        R_X86_64_TLSGD => (RelocationTarget::TlsGeneralDynamic, true, 4),
        R_X86_64_TLSLD => (RelocationTarget::TlsLocalDynamic, true, 4),
        R_X86_64_GOTTPOFF | R_X86_64_TPOFF32 | R_X86_64_TPOFF64 => {
            return Err(Fault::unsupported(
                "running assembly that accesses a thread-local variable by @tpoff or @gottpoff",
            ));
        }
        _ => return Err(Fault::unsupported(format_args!("running code with a relocation of type {}", ty.0))),
    };
    Ok(Fixup { target, is_relative, size })
}

/// Encodes the stub at `address`, which jumps through `slot`. If `argument` is `(position, value)`, the stub first
/// loads `value` into that argument register.
pub(super) fn encode_stub(address: usize, slot: usize, argument: Option<(usize, usize)>) -> [u8; STUB_SIZE] {
    let mut code = [0xcc; STUB_SIZE];
    if let Some((position, value)) = argument {
        // movabs $value, %rdi, %rsi, %rdx or %rcx
        code[..2].copy_from_slice(&[0x48, 0xb8 + [7, 6, 2, 1][position]]);
        code[2..10].copy_from_slice(&value.to_le_bytes());
    }
    // jmp *slot(%rip)
    let jump_offset = if argument.is_some() { 10 } else { 0 };
    code[jump_offset..jump_offset + 2].copy_from_slice(&[0xff, 0x25]);
    code[jump_offset + 2..jump_offset + 6]
        .copy_from_slice(&(slot.wrapping_sub(address + jump_offset + 6) as u32).to_le_bytes());
    code
}

/// Returns the address of a symbol that `__builtin_cpu_supports` uses. `libgcc_s` exports only some of them, and only
/// for old binaries, so a linker takes them from the static libgcc.
#[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
pub(super) fn find_libgcc_symbol(name: &[u8]) -> Option<usize> {
    #[link(name = "gcc", kind = "static", modifiers = "-bundle")]
    unsafe extern "C" {
        static __cpu_model: u32;
        static __cpu_features2: u32;
        fn __cpu_indicator_init() -> i32;
    }
    match name {
        b"__cpu_model" => Some((&raw const __cpu_model).expose_provenance()),
        b"__cpu_features2" => Some((&raw const __cpu_features2).expose_provenance()),
        b"__cpu_indicator_init" => Some((__cpu_indicator_init as *const ()).expose_provenance()),
        _ => None,
    }
}

#[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
pub(super) fn find_libgcc_symbol(_: &[u8]) -> Option<usize> {
    None
}
