//! The read-only inputs of every pass: the module, the options, and the settings of each function.

use crate::AddressBase;
use bevy_ecs::component::Component;
use ecsel_ir::{
    CallConv, Const, Constant, FunctionAttributes, FunctionFlags, Global, GlobalKind, Linkage, Module, TlsModel, Value,
};
use ecsel_tables::BitSet;
use std::sync::{Mutex, OnceLock, PoisonError};

/// The optimisation level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OptLevel {
    O0,
    /// `O2` without transforms that increase code size.
    O1,
    /// For IR that LLVM has already optimised.
    #[default]
    O2,
    /// For unoptimised IR from a front end.
    O3,
}

/// Whether the code must be position-independent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RelocationModel {
    #[default]
    Pic,
    Static,
}

/// How many registers of each class the allocator may choose from. Operands in fixed registers are not affected.
#[derive(Clone, Copy, Debug)]
pub struct RegisterLimit {
    pub caller_saved_count: usize,
    pub callee_saved_count: usize,
}

/// The code generation options of a whole module.
#[derive(Clone, Debug, Default)]
pub struct CodegenOptions {
    pub level: OptLevel,
    pub relocation_model: RelocationModel,
    /// The processor for functions without a `target-cpu` attribute.
    pub cpu: String,
    /// The features of functions without a `target-features` attribute.
    pub default_features: String,
    /// Features such as `+avx2,-bmi`, applied after those of each function.
    pub features: String,
    /// Whether to run the symbolic checker on each register allocation.
    pub verify: bool,
    /// Shrinks the register file, so that tests of the allocator reach high register pressure with small functions.
    #[doc(hidden)]
    pub register_limit: Option<RegisterLimit>,
    /// Whether `unreachable` becomes a trap, except after a call that never returns.
    pub trap_unreachable: bool,
}

impl CodegenOptions {
    /// Returns the CPU name of a function with `attributes`, and the feature strings to apply to it in order.
    pub fn select_processor<'a>(&'a self, attributes: &'a FunctionAttributes) -> (&'a str, [&'a str; 2]) {
        let own_features = attributes.string("target-features").unwrap_or(&self.default_features);
        (attributes.string("target-cpu").unwrap_or(&self.cpu), [own_features, &self.features])
    }
}

/// A module that is being compiled.
pub struct Context {
    pub module: Module,
    pub options: CodegenOptions,
    referenced_by_data: OnceLock<BitSet<Global>>,
    warnings: Mutex<Vec<(Global, String)>>,
}

impl Context {
    pub fn new(module: Module, options: CodegenOptions) -> Self {
        Self { module, options, referenced_by_data: OnceLock::new(), warnings: Mutex::default() }
    }

    /// Whether a module-level constant, an initializer or an alias holds the address of `global`.
    pub fn is_referenced_by_data(&self, global: Global) -> bool {
        let collect_references = || {
            let (module, mut referenced) = (&self.module, BitSet::default());
            let mut insert = |value: Value| value.as_global().map(|global| referenced.insert(global));
            for index in 0..module.constants.len() {
                match module.constants.get(Const::new(index)) {
                    Constant::Aggregate(values) | Constant::Expr(_, _, values) => {
                        values.iter().for_each(|&value| _ = insert(value));
                    }
                    Constant::Splat(value) => _ = insert(value),
                    Constant::DsoLocalEquivalent(global) => _ = insert(Value::global(global)),
                    _ => {}
                }
            }
            for (_, data) in module.globals.iter() {
                if let GlobalKind::Variable { initializer: value, .. } | GlobalKind::Alias { aliasee: value } =
                    data.kind
                    && value != Value::NONE
                {
                    insert(value);
                }
            }
            referenced
        };
        self.referenced_by_data.get_or_init(collect_references).contains(global)
    }

    /// Reports a warning about `function`.
    #[cold]
    pub fn add_warning(&self, function: Global, message: String) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push((function, message));
    }

    /// Removes the warnings, and returns them in the module's order of functions.
    pub fn take_warnings(&self) -> Vec<(Global, String)> {
        let mut warnings = std::mem::take(&mut *self.warnings.lock().unwrap_or_else(PoisonError::into_inner));
        warnings.sort_by_key(|&(function, _)| function);
        warnings
    }

    /// Whether a call of `callee` loads its address from the GOT instead of using the PLT (`-fno-plt`).
    #[inline]
    pub fn is_called_through_got(&self, callee: AddressBase, settings: &Settings) -> bool {
        match callee {
            AddressBase::Global(global) if !self.is_dso_local(global) => {
                let attributes = self.module.attributes(self.module.globals[global].attributes());
                attributes.function.flags.contains(FunctionFlags::NONLAZYBIND)
            }
            AddressBase::External(_) => settings.calls_runtime_through_got,
            _ => false,
        }
    }

    /// Whether the address of `global` is resolved at static link time, so that it needs no GOT entry.
    #[inline]
    pub fn is_dso_local(&self, global: Global) -> bool {
        let data = &self.module.globals[global];
        data.dso_local
            && !matches!(data.kind, GlobalKind::IFunc { .. })
            && (data.linkage != Linkage::ExternWeak || self.options.relocation_model == RelocationModel::Static)
    }

    /// Returns the most efficient TLS model that is valid for `global` in this module.
    pub fn tls_model(&self, global: Global) -> TlsModel {
        let data = &self.module.globals[global];
        let executable =
            self.options.relocation_model == RelocationModel::Static || self.module.int_flag("PIE Level") != 0;
        data.tls.max(match (executable, data.dso_local) {
            (false, false) => TlsModel::GeneralDynamic,
            (false, true) => TlsModel::LocalDynamic,
            (true, false) => TlsModel::InitialExec,
            (true, true) => TlsModel::LocalExec,
        })
    }
}

/// The value of a function's `frame-pointer` attribute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FramePointer {
    #[default]
    None,
    NonLeaf,
    All,
}

/// The code generation options of one function, resolved from the options, the module flags and its attributes.
#[derive(Clone, Component, Copy, Debug, Default)]
pub struct Settings {
    /// False at `-O0` and for `optnone`.
    pub optimize: bool,
    /// Whether to trade code size for speed: false at `-O1`, and for `optsize` and `cold`.
    pub allow_code_growth: bool,
    pub flags: FunctionFlags,
    pub conv: CallConv,
    /// The target's feature bits.
    pub features: u64,
    pub frame_pointer: FramePointer,
    /// The maximum distance between stack probes in bytes; zero disables probes.
    pub probe_interval: u32,
    /// The incoming stack pointer may be less aligned than the ABI specifies.
    pub realign_stack: bool,
    /// Indirect branch targets need a marker instruction (`endbr64`, `bti`).
    pub protect_branches: bool,
    /// The return address is signed while it is spilled. With `signs_in_leaves` it is signed even if it is never
    /// spilled.
    pub signs_return_address: bool,
    pub signs_in_leaves: bool,
    pub jump_tables: bool,
    /// The module flag `"RtLibUseGOT"`: the calls that code generation adds bypass the PLT.
    pub calls_runtime_through_got: bool,
    /// An `instrument-function-*` attribute requests a call on entry or exit.
    pub instrumented: bool,
    /// Call `__fentry__` before the prologue.
    pub fentry: bool,
    /// The NOP counts that `patchable-function-entry` and `patchable-function-prefix` request.
    pub patchable_entry: u16,
    pub patchable_prefix: u16,
}
