//! The state that the inline assembly of all functions of a module shares.

use ecsel_assembler::{Inline, Session};
use ecsel_ir::{Fault, Global, GlobalKind, Module};
use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

/// The definitions of module-level assembly, and the names that the assembly of functions defines and tests.
#[derive(Default)]
pub struct ModuleAssembly {
    /// Computed when the first statement of inline assembly needs it.
    pub(crate) initial_session: OnceLock<Session>,
    names: Mutex<Names>,
}

#[derive(Default)]
struct Names {
    /// The first function that defines each name.
    first_definition: BTreeMap<String, Global>,
    /// The last function in which a condition found each name undefined.
    last_assumption: BTreeMap<String, Global>,
}

impl ModuleAssembly {
    /// Records the names that `inline`, a statement of `function`, defines and tests.
    pub(crate) fn record_names(&self, function: Global, inline: &mut Inline) {
        if inline.defined_names.is_empty() && inline.names_assumed_undefined.is_empty() {
            return;
        }
        let mut names = self.names.lock().expect("`names` mutex poisoned");
        for name in inline.defined_names.drain(..) {
            names.first_definition.entry(name).and_modify(|first| *first = function.min(*first)).or_insert(function);
        }
        for name in inline.names_assumed_undefined.drain(..) {
            names.last_assumption.entry(name).and_modify(|last| *last = function.max(*last)).or_insert(function);
        }
    }

    /// Rejects a module in which `.ifdef` or `.ifndef` would have given another result if the functions had been
    /// assembled in order, as one text.
    pub fn check_conditions(&self, module: &Module) -> Result<(), Fault> {
        let Names { first_definition, last_assumption } = &*self.names.lock().expect("`names` mutex poisoned");
        if last_assumption.is_empty() {
            return Ok(());
        }
        let is_defined_earlier =
            |&(name, function): &(&String, &Global)| first_definition.get(name).is_some_and(|first| first < function);
        let in_assembly = last_assumption.iter().find(is_defined_earlier).map(|(name, _)| name.as_str());
        let find_function = || {
            module.globals.iter().find_map(|(global, data)| {
                let name = str::from_utf8(module.name(global)).ok()?;
                let is_function = data.is_defined() && matches!(data.kind, GlobalKind::Function { .. });
                (is_function && global <= *last_assumption.get(name)?).then_some(name)
            })
        };
        in_assembly.or_else(find_function).map_or(Ok(()), |name| {
            Err(Fault::unsupported(format_args!(
                "inline assembly that tests whether `{name}`, a symbol of an earlier function, is defined"
            )))
        })
    }
}
