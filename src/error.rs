//! Why a module could not be compiled.

use ecsel_ir::SourceLocation;
use ecsel_ir::{Fault, Module};
use ecsel_runtime::Failure;

/// A fault, with its location in the input.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{fault}", .symbol_name.as_ref().map_or(String::new(), |symbol_name| format!("in {symbol_name}: ")))]
pub struct Error {
    pub fault: Fault,
    /// The function or variable, with its `@`.
    pub symbol_name: Option<String>,
    /// The line and column, for a fault that was found while reading text.
    pub location: Option<Box<SourceLocation>>,
    /// The number of later functions that also failed.
    pub additional_error_count: usize,
}

impl Error {
    pub(crate) fn from_first_failure(module: &Module, failures: Vec<Failure>) -> Option<Self> {
        let additional_error_count = failures.len().checked_sub(1)?;
        let Failure { function, error } = failures.into_iter().next()?;
        let symbol_name = Some(format!("@{}", String::from_utf8_lossy(module.name(function))));
        Some(Self { symbol_name, additional_error_count, ..error.into() })
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self { fault, symbol_name: None, location: None, additional_error_count: 0 }
    }
}

impl From<ecsel_ir::Diagnostic> for Error {
    fn from(error: ecsel_ir::Diagnostic) -> Self {
        Self { location: error.location, ..error.fault.into() }
    }
}

impl From<ecsel_object::Error> for Error {
    fn from(error: ecsel_object::Error) -> Self {
        Self { symbol_name: Some(error.context), ..error.fault.into() }
    }
}
