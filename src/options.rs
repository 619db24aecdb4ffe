//! The options of a compilation.

use crate::{CodegenOptions, OptLevel, WaveOptions};

/// The kind of output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileType {
    /// An ELF object.
    #[default]
    Object,
    /// Assembly for GNU as or clang.
    Assembly,
    /// The IR before code generation, as text.
    Ir,
}

/// The options of a [`Compiler`](crate::Compiler). The default is a position-independent object at `-O2`, for the
/// module's own target.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub codegen: CodegenOptions,
    /// Overrides the module's target triple.
    pub triple: Option<String>,
    pub file_type: FileType,
    pub function_sections: bool,
    pub data_sections: bool,
    /// Lists the symbols whose address is significant, so that `lld --icf=safe` can fold the others.
    pub address_significance: bool,
    /// Omits ecsel's name and version from `.comment`.
    pub omit_ident: bool,
    pub waves: WaveOptions,
    pub inspection: Inspection,
}

impl From<OptLevel> for Options {
    fn from(level: OptLevel) -> Self {
        Self { codegen: CodegenOptions { level, ..CodegenOptions::default() }, ..Self::default() }
    }
}

/// The debugging options of the pipeline. Their results are in the [`Report`](crate::Report).
///
/// Passes and groups are selected by name. In the lists of what to print or draw, `all` selects every pass.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// Times each pass over each wave, and measures the tables.
    pub time_passes: bool,
    pub print_before: Vec<String>,
    pub print_after: Vec<String>,
    /// Writes each function as a Graphviz graph after these passes.
    pub draw_after: Vec<String>,
    /// Makes the output the text of the module, or of its functions, after this pass.
    pub stop_after: Option<String>,
    /// Disables these optional passes or groups.
    pub disable: Vec<String>,
    /// At `-O3`, runs only these passes or groups of the optimiser.
    pub only: Option<Vec<String>>,
    /// Checks the IR, the DAG and the machine IR after every pass, and verifies each register allocation.
    pub verify_each: bool,
}
