//! The classification of the target features, and the bits of those that change the generated code.

use ecsel_ir::Support::{self, Hint, Implemented, Rejected};
use ecsel_ir::{Fault, NameTable, check_target_features};
use ecsel_risc::parse_feature_lists;

/// The atomic instructions of Armv8.1.
pub const LSE: u64 = 1;
/// Without LSE, atomic operations call libgcc helpers that select an implementation at run time.
pub const OUTLINE_ATOMICS: u64 = 1 << 1;
/// The platform reserves `x18`.
pub const RESERVE_X18: u64 = 1 << 2;
/// An aligned `ldp` of two general registers is atomic (Armv8.4 and later).
pub const LSE2: u64 = 1 << 32;
/// Features that affect only inlining: a caller must have each one that its callee has.
const INLINING_FEATURES: [&str; 8] = ["crc", "aes", "sha2", "sha3", "dotprod", "i8mm", "rdm", "rcpc"];

static FEATURES: NameTable<Support> = NameTable::new(&[
    (Implemented, "+neon, +fp-armv8, +lse, +lse2, +outline-atomics, +reserve-x18, +crc, +aes, +sha2, +sha3, +dotprod"),
    // Extensions that the code generator does not use. Their unsupported intrinsics are rejected by name.
    (
        Hint,
        "+v8*, +v9*, +sve*, +ssve-*, +sme*, +fp8*, +f8*, +f16*, +CONTEXTIDREL2, +all, +altnzcv, +am, +amvs, +b16b16,
        +bf16, +brbe, +bti, +btie, +ccdp, +ccidx, +ccpp, +chk, +clrbhb, +cmh, +cmpbr, +complxnum, +cpa, +crypto,
        +cssc, +d128, +dit, +ecv, +el2vmsa, +el3, +ete, +f32mm, +f64mm, +faminmax, +fgt, +flagm, +fmv, +fp16fml,
        +fpac, +fprcvt, +fptoint, +fullfp16, +gcie, +gcs, +hbc, +hcx, +hinte, +i8mm, +ite, +jsconv, +lor, +ls64,
        +lscp, +lse128, +lsfe, +lsui, +lut, +mec, +mops, +mops-go, +mpam, +mpamv2, +mte, +mtetc, +nmi, +nv,
        +occmo, +pan, +pan-rwv, +pauth, +pauth-lr, +pcdphint, +perfmon, +poe2, +pops, +predres, +prfm-slc-target,
        +rand, +ras, +rasv2, +rcpc, +rcpc-immo, +rcpc3, +rdm, +rme, +sb, +sel2, +sm4, +spe, +spe-eef, +specres2,
        +specrestrict, +ssbs, +tev, +the, +tlb-rmi, +tlbid, +tlbiw, +tme, +tracev8.4, +trbe, +uaops, +vh, +wfxt, +xs",
    ),
    // Tuning.
    (
        Hint,
        "+addr-lsl-*, +aggressive-*, +alternate-*, +alu-lsl-fast, +arith-*, +ascend-store-address, +avoid-*,
        +balance-fp-ops, +cmp-bcc-fusion, +custom-cheap-as-move, +disable-*, +enable-select-opt, +exynos*,
        +force-32bit-jump-tables, +fuse-*, +ldp-aligned-only, +lsl-fast, +max-interleave-*, +no-*,
        +predictable-select-expensive, +slow-*, +store-pair-suppress, +stp-aligned-only, +use-*, +zcm*, +zcz*, +a3*,
        +a5*, +a6*, +a7*, +ampere*, +apple-*, +c1-*, +carmel, +cortex-*, +falkor, +fujitsu-*, +kryo, +neoverse*,
        +olympus, +oryon-*, +saphira, +thunderx*, +tsv110,
        +align-cmp-csel-pairs, +fast-*, +fixed-load-latency-*, +has-limited-*, +hip12, +mca-*",
    ),
    (
        Rejected,
        "+reserve-*, +call-saved-*, +harden-sls-*, +strict-align, +execute-only, +tagged-globals, +tpidr*,
        +fix-cortex-a53-835769",
    ),
]);

pub fn parse(changes: [&str; 2]) -> Result<u64, Fault> {
    let mut features = 0;
    for (name, is_enabled) in parse_feature_lists(changes) {
        let bit = match (name, is_enabled) {
            ("lse", _) => LSE,
            ("lse2", _) => LSE2,
            ("v8.1a" | "v8.2a" | "v8.3a", true) => LSE,
            ("outline-atomics", _) => OUTLINE_ATOMICS,
            ("reserve-x18", _) => RESERVE_X18,
            ("neon" | "fp-armv8", false) => return Err(Fault::unsupported("code without floating point and NEON")),
            (_, true) if name.starts_with("v9") || name.starts_with("v8.") => LSE | LSE2,
            _ => INLINING_FEATURES.iter().position(|&other| other == name).map_or(0, |position| 8 << position),
        };
        features = if is_enabled { features | bit } else { features & !bit };
    }
    check_target_features(&FEATURES, changes).map(|()| features)
}
