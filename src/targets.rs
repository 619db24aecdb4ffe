//! The targets, and the selection of one by a triple.

use ecsel_ir::Fault;
use ecsel_target_interface::Target;
use std::str::FromStr;
use target_lexicon::{BinaryFormat, Environment, OperatingSystem};

/// The targets whose cargo features are enabled.
const TARGETS: &[&dyn Target] = &[
    #[cfg(feature = "x86_64")]
    &ecsel_x86::X86,
    #[cfg(feature = "aarch64")]
    &ecsel_aarch64::AArch64,
    #[cfg(feature = "riscv64")]
    &ecsel_riscv64::RiscV64,
];

/// The architecture of a module without a triple. It does not depend on the cargo features, so neither does any output.
const DEFAULT_ARCHITECTURE: &str = "x86_64";

/// Returns the target that `triple` names.
pub(crate) fn for_triple(triple: &str) -> Result<&'static dyn Target, Fault> {
    let mut components = triple.split('-');
    let architecture = components.next().filter(|name| !name.is_empty()).unwrap_or(DEFAULT_ARCHITECTURE);
    let target = TARGETS.iter().find(|target| target.get_architectures().contains(&architecture));
    target.copied().filter(|_| is_supported_platform(components)).ok_or_else(|| {
        let triple = if triple.is_empty() { architecture } else { triple };
        let names = Vec::from_iter(TARGETS.iter().map(|target| target.get_architectures()[0])).join(", ");
        if TARGETS.is_empty() {
            return Fault::unsupported(format_args!("the target {triple}; ecsel was built with no target feature"));
        }
        Fault::unsupported(format_args!("the target {triple}; this build of ecsel compiles for Linux on {names}"))
    })
}

/// Parses a component of a triple that may end in a version, such as `linux5.10.0`.
fn parse_component<T: FromStr>(component: &str) -> Option<T> {
    let name = component.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    component.parse().or_else(|_| name.parse()).ok()
}

/// Whether the `components` after the architecture name Linux or bare metal, with ELF and the LP64 ABI.
///
/// LLVM identifies a component by its name at any position and accepts any vendor. `target_lexicon::Triple` does
/// neither, so each component is parsed separately.
fn is_supported_platform<'a>(components: impl Iterator<Item = &'a str>) -> bool {
    components.enumerate().all(|(index, component)| {
        if let Some(system) = parse_component(component) {
            matches!(system, OperatingSystem::Linux | OperatingSystem::None_ | OperatingSystem::Unknown)
        } else if let Some(format) = parse_component::<BinaryFormat>(component) {
            format == BinaryFormat::Elf
        } else if let Some(environment) = parse_component(component) {
            use Environment::{Android, Eabi, Gnu, Gnueabi, Musl, Newlib, Ohos, Uclibc};
            matches!(environment, Gnu | Musl | Uclibc | Android | Ohos | Newlib | Eabi | Gnueabi)
        } else {
            // The vendor is arbitrary. `llvm` and `mlibc` name C libraries.
            index == 0 || ["", "llvm", "mlibc"].contains(&component)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_triple_is_accepted_only_if_its_target_is_enabled() {
        for (triple, architecture, is_enabled) in [
            ("", "x86_64", cfg!(feature = "x86_64")),
            ("x86_64-unknown-linux-gnu", "x86_64", cfg!(feature = "x86_64")),
            ("aarch64-unknown-linux-gnu", "aarch64", cfg!(feature = "aarch64")),
            ("riscv64-unknown-linux-gnu", "riscv64", cfg!(feature = "riscv64")),
        ] {
            match for_triple(triple) {
                Ok(target) => assert_eq!((target.get_architectures()[0], is_enabled), (architecture, true)),
                Err(error) => assert!(!is_enabled && error.to_string().contains(&format!("the target {architecture}"))),
            }
        }
    }
}
