//! The state that an inline assembly statement inherits: the symbols and macros of the module-level assembly, and those
//! of the earlier statements in its function.

use crate::macros::Macro;
use crate::{Assembler, Error, InstructionSet, SymbolState, Value};
use ahash::RandomState;
use ecsel_ir::Fault;
use std::collections::HashMap;
use std::sync::Arc;

/// The defined symbols, each with its value if that is an absolute constant.
type Symbols = HashMap<String, Option<i64>, RandomState>;

#[derive(Default)]
struct ModuleDefinitions {
    symbols: Symbols,
    macros: HashMap<String, Macro, RandomState>,
}

/// The definitions that are visible to the next statement of inline assembly in a function.
///
/// Functions are assembled independently, so none may change a definition of the module's.
#[derive(Clone, Default)]
pub struct Session {
    module: Arc<ModuleDefinitions>,
    /// The number of definitions of each numeric label.
    pub(crate) numeric_labels: HashMap<u64, u32, RandomState>,
    /// Copy-on-write, as is `macros`, because each assembler pass starts from a clone of the session.
    symbols: Arc<Symbols>,
    macros: Arc<HashMap<String, Macro, RandomState>>,
}

fn get_constant(symbol: &SymbolState) -> Option<i64> {
    symbol.value.as_ref().and_then(Value::known)
}

impl Session {
    /// The session with which each function starts, given the module's assembly.
    pub fn from_module(source: &[u8], target: &mut dyn InstructionSet) -> Result<Self, Fault> {
        let mut assembler = Assembler { scope: usize::MAX, ..Assembler::default() };
        assembler.run(source, target, &Self::default())?;
        let defined = assembler.symbols.iter().filter(|symbol| symbol.is_defined_in_pass);
        let symbols = defined.map(|symbol| (symbol.name.clone(), get_constant(symbol))).collect();
        let macros = Arc::unwrap_or_clone(assembler.session.macros);
        Ok(Self { module: Arc::new(ModuleDefinitions { symbols, macros }), ..Self::default() })
    }

    pub(crate) fn is_defined(&self, name: &str) -> bool {
        self.symbols.contains_key(name) || self.module.symbols.contains_key(name)
    }

    /// Resets `symbol` to its state at the start of a pass.
    pub(crate) fn restart_symbol(&self, symbol: &mut SymbolState) {
        symbol.is_defined_in_pass = false;
        if let Some(&Some(offset)) = self.symbols.get(&symbol.name).or_else(|| self.module.symbols.get(&symbol.name)) {
            (symbol.value, symbol.is_inherited) = (Some(Value { offset, ..Value::default() }), true);
        }
    }

    /// Adds those of `symbols` that a statement has defined, and returns their names.
    pub(crate) fn record_definitions(&mut self, symbols: &[SymbolState]) -> Result<Vec<String>, Fault> {
        let mut names = Vec::new();
        for symbol in symbols.iter().filter(|symbol| symbol.is_defined_in_pass && !symbol.is_numeric_label) {
            let (name, value) = (&symbol.name, get_constant(symbol));
            if self.module.symbols.get(name).is_some_and(|&module_value| module_value != value) {
                let message =
                    format_args!("inline assembly that changes `{name}`, which module-level assembly defines");
                return Err(Fault::unsupported(message));
            }
            Arc::make_mut(&mut self.symbols).insert(name.clone(), value);
            names.push(name.clone());
        }
        Ok(names)
    }

    pub(crate) fn get_macro(&self, name: &str) -> Option<&Macro> {
        self.macros.get(name).or_else(|| self.module.macros.get(name))
    }

    /// Defines the macro `name` or, if `definition` is `None`, removes it.
    pub(crate) fn set_macro(&mut self, name: String, definition: Option<Macro>) -> Result<(), Error> {
        if self.module.macros.contains_key(&name) {
            return Err(format!("a function cannot change the macro `{name}`, which module-level assembly defines"));
        }
        let macros = Arc::make_mut(&mut self.macros);
        match definition {
            Some(definition) => _ = macros.insert(name, definition),
            None => _ = macros.remove(&name).ok_or("no such macro")?,
        }
        Ok(())
    }
}
