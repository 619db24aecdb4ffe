//! The classification of the target features. [`ecsel_x86_asm::Features`] holds those that select instructions.

use ecsel_ir::NameTable;
use ecsel_ir::Support::{self, Hint, Implemented, Rejected};

pub static FEATURES: NameTable<Support> = NameTable::new(&[
    (
        Implemented,
        "+x87, +fxsr, +sse, +sse2, +sse3, +ssse3, +sse4.1, +sse4.2, +avx, +avx2, +fma, +f16c, +avxvnni, +aes, +vaes,
        +pclmul, +vpclmulqdq, +sha, +gfni, +bmi, +bmi2, +lzcnt, +popcnt, +crc32, +adx, +movbe, +cx16, +sahf, +prfchw,
        +rdrnd, +rdseed, +rdpid, +fsgsbase, +xsave, +xsaveopt, +xsavec, +clflushopt, +clwb, +pku, +rtm, +shstk,
        +serialize, +64bit, +64bit-mode, +cmov, +cx8, +nopl, +vzeroupper, -vzeroupper",
    ),
    // Extensions that the code generator does not use. Their intrinsics are rejected by name.
    (
        Hint,
        "+mmx, +3dnow, +3dnowa, +sse4a, +avx*, +evex512, +amx-*, +fma4, +xop, +tbm, +lwp, +cldemote, +clzero,
        +cmpccxadd, +enqcmd, +hreset, +invpcid, +kl, +widekl, +movdir64b, +movdiri, +movrs, +mwaitx, +pconfig,
        +prefetchi, +prefetchwt1, +ptwrite, +raoint, +rdpru, +sgx, +sha512, +sm3, +sm4, +tsxldtrk, +uintr, +usermsr,
        +waitpkg, +wbnoinvd, +xsaves, +egpr, +ndd, +nf, +ccmp, +cf, +ppx, +push2pop2, +zu, +jmpabs,
        +inline-asm-use-gpr32, +sse-unaligned-mem",
    ),
    // Tuning.
    (
        Hint,
        "+allow-light-256-bit, +branch-hint, +branchfusion, +macrofusion, +ermsb, +fsrm, +false-deps-*, +fast*,
        +idivl-to-divb, +idivq-to-divl, +lea-sp, +lea-uses-ag, +no-bypass-delay*, +pad-short-functions, +prefer-*,
        +sbb-dep-breaking, +slow-*, +tuning-*, +use-glm-div-sqrt-costs, +use-slm-arith-costs",
    ),
    (
        Rejected,
        "+soft-float, +retpoline*, +harden-sls-*, +lvi-cfi, +lvi-load-hardening, +seses, +tagged-globals, +x32,
        +reserve-*, +16bit-mode, +32bit-mode, -64bit, -64bit-mode, -x87, -cmov",
    ),
]);

/// The bit of `-vzeroupper`, above those of [`ecsel_x86_asm::Features`]. No `vzeroupper` is inserted in such a function.
pub const NO_VZEROUPPER: u64 = 1 << 63;

/// Returns [`NO_VZEROUPPER`] if the last mention of `vzeroupper` in the feature `lists` disables it, and otherwise 0.
pub fn parse_vzeroupper(lists: [&str; 2]) -> u64 {
    let mut changes = lists.into_iter().flat_map(|list| list.split(',')).map(str::trim);
    match changes.rfind(|change| change.trim_start_matches(['+', '-']) == "vzeroupper") {
        Some("-vzeroupper") => NO_VZEROUPPER,
        _ => 0,
    }
}
