//! The classification of the target features, and the bits of those that affect code generation or assembler
//! directives.

use ecsel_ir::Support::{self, Hint, Implemented, Rejected};
use ecsel_ir::{Fault, NameTable, check_target_features};
use ecsel_risc::parse_feature_lists;

pub const ATOMICS: u64 = 1;
pub const COMPRESSED: u64 = 1 << 1;
pub const ZBA: u64 = 1 << 2;
pub const ZBB: u64 = 1 << 3;
/// Misaligned accesses are about as fast as aligned ones.
pub const UNALIGNED: u64 = 1 << 6;
/// A vector extension. The code generator does not use it, but it changes the ABI of vector arguments.
pub const VECTOR: u64 = 1 << 32;

/// The feature names, indexed by bit number.
const NAMES: [&str; 7] = ["a", "c", "zba", "zbb", "zbc", "zbs", "unaligned-scalar-mem"];

static FEATURES: NameTable<Support> = NameTable::new(&[
    (Implemented, "+64bit, +i, +m, +a, +f, +d, +c, +zba, +zbb, +zbc, +zbs, +unaligned-scalar-mem"),
    // Extensions and registers that the code generator does not use.
    (
        Hint,
        "+b, +h, +q, +v, +z*, +x*, +sd*, +sh*, +sm*, +ss*, +su*, +sv*, +rv*, +experimental*, +reserve-x3, +reserve-x4",
    ),
    // Tuning and optional optimisations.
    (
        Hint,
        "+relax, +save-restore, +no-*, +disable-*, +enable-*, +prefer-*, +optimized-*, +fast-unaligned-access,
        +add-load-fusion, +addi-load-fusion, +andes45, +auipc-addi-fusion, +auipc-load-fusion, +bfext-fusion,
        +conditional-cmv-fusion, +dlen-factor-2, +ld-add-fusion, +log-vrgather, +lui-addi-fusion, +lui-load-fusion,
        +mips-p8700, +permissive-zalrsc, +predictable-select-expensive, +sifive7, +single-element-vec-fp64,
        +unaligned-vector-mem, +use-postra-scheduler, +ventana-veyron, +vl-dependent-latency, +vxrm-pipeline-flush,
        +fusion-*",
    ),
    (
        Rejected,
        "+e, +32bit, +reserve-x*, +zfinx, +zdinx, +zhinx*, +tagged-globals, +forced-atomics, +exact-asm, -64bit, -m,
        -f, -d",
    ),
]);

/// Returns the features of RV64GC after applying the lists `changes`.
pub fn parse(changes: [&str; 2]) -> Result<u64, Fault> {
    check_target_features(&FEATURES, changes)?;
    let mut features = ATOMICS | COMPRESSED;
    for (name, is_enabled) in parse_feature_lists(changes) {
        match (name, is_enabled) {
            (_, true) if name == "v" || name.starts_with("zve") => features |= VECTOR,
            ("zve32x", false) => features &= !VECTOR,
            _ => {}
        }
        let bit = NAMES.iter().position(|&known| known == name).map_or(0, |position| 1 << position);
        features = if is_enabled { features | bit } else { features & !bit };
    }
    Ok(features)
}

/// Returns the names of the multi-letter extensions in `features`.
pub fn get_extensions(features: u64) -> impl Iterator<Item = &'static str> {
    (0..).zip(NAMES).filter(move |&(bit, name)| features >> bit & 1 != 0 && name.starts_with('z')).map(|(_, name)| name)
}

/// Returns the ISA string of `features`, with the version numbers that linkers require.
pub fn get_isa_string(features: u64) -> String {
    let optional = |feature, name| if features & feature != 0 { name } else { "" };
    let others: String = get_extensions(features).map(|name| format!("_{name}1p0")).collect();
    format!(
        "rv64i2p1_m2p0{}_f2p2_d2p2{}_zicsr2p0_zifencei2p0{others}",
        optional(ATOMICS, "_a2p1"),
        optional(COMPRESSED, "_c2p0")
    )
}
