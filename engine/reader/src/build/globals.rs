//! Validation of a module's globals, and classification of its intrinsic declarations.

use super::{Intrinsic, Result, Typed, ensure, types};
use ecsel_ir::*;
use ecsel_tables::Map;

pub(crate) fn address_space_error() -> Fault {
    Fault::unsupported("a global in an address space other than 0")
}

pub(crate) fn variable_attributes_error() -> Fault {
    Fault::unsupported("attributes on a variable (#pragma clang section)")
}

/// Appends the global's `name` to the message of `fault`.
#[cold]
pub(crate) fn add_global_name(fault: Fault, name: &[u8]) -> Fault {
    let name = name.escape_ascii();
    match fault {
        Fault::Invalid(description) => Fault::invalid(format_args!("{description}, in @{name}")),
        Fault::Unsupported(description) => Fault::unsupported(format_args!("{description}, in @{name}")),
        fault => fault,
    }
}

/// Sets the initializer, personality, aliasee or resolver of `global`.
pub(crate) fn set_operand(global: &mut GlobalData, operand: Typed) -> Result<()> {
    match &mut global.kind {
        GlobalKind::Variable { initializer, .. } => *initializer = operand.of_type(global.value_type)?,
        GlobalKind::Function { personality: pointer, .. }
        | GlobalKind::Alias { aliasee: pointer }
        | GlobalKind::IFunc { resolver: pointer } => *pointer = operand.of_type(Type::PTR)?,
    }
    Ok(())
}

/// Validates the globals of `module`, infers `dso_local`, and classifies its intrinsics.
pub(crate) fn finish(module: &mut Module) -> Result<Map<Global, Intrinsic>> {
    if module.globals.len().max(module.constants.len()) >= Value::MAX_IDS {
        return Err(Fault::unsupported("a module of more than 500 million globals or constants"));
    }
    let mut intrinsics = Map::default();
    intrinsics.reset(module.globals.len(), Intrinsic::No);
    for id in module.globals.ids() {
        intrinsics[id] = check_global(module, id).map_err(|fault| add_global_name(fault, module.name(id)))?;
        let global = &mut module.globals[id];
        let is_hidden = global.visibility != Visibility::Default && global.linkage != Linkage::ExternWeak;
        global.dso_local |= global.linkage.is_local() || is_hidden;
    }
    Ok(intrinsics)
}

pub(crate) fn block_addresses(pool: &Constants) -> impl Iterator<Item = (Global, Block)> {
    (0..pool.len()).filter_map(|index| match pool.get(Const::new(index)) {
        Constant::BlockAddress(function, block) => Some((function, block)),
        _ => None,
    })
}

fn check_global(module: &Module, id: Global) -> Result<Intrinsic> {
    let global = &module.globals[id];
    let is_defined = match global.kind {
        GlobalKind::Function { defined, .. } => {
            ensure!(global.value_type.kind() == Kind::Function, "a function has the type {}", global.value_type);
            ensure!(
                !matches!(global.linkage, Linkage::Common | Linkage::Appending),
                "a function has {} linkage, which is valid only for variables",
                global.linkage.name()
            );
            if let Some(name) = module.name(id).strip_prefix(b"llvm.") {
                ensure!(!defined, "an intrinsic has a body");
                return Ok(
                    Intrinsic::classify(name, &module.types, global.value_type).unwrap_or(Intrinsic::Misdeclared)
                );
            }
            defined
        }
        GlobalKind::Variable { initializer: Value::NONE, .. } => false,
        GlobalKind::Variable { .. } => {
            types::check_value(&module.types, global.value_type)?;
            if module.types.size(global.value_type) >= 1 << 47 {
                return Err(Fault::unsupported("a variable that is larger than the address space"));
            }
            true
        }
        GlobalKind::Alias { aliasee: target } | GlobalKind::IFunc { resolver: target } => {
            ensure!(target != Value::global(id), "an alias or ifunc refers to itself");
            true
        }
    };
    let may_be_declared = matches!(global.linkage, Linkage::External | Linkage::ExternWeak);
    ensure!(is_defined || may_be_declared, "a declaration has {} linkage", global.linkage.name());
    ensure!(!is_defined || global.linkage != Linkage::ExternWeak, "a definition has extern_weak linkage");
    Ok(Intrinsic::No)
}
