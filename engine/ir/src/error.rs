//! Errors from building, compiling and loading a module.

/// The kind and the message of an error. The caller adds the file and the function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The input is not valid LLVM IR.
    #[error("invalid IR: {0}")]
    Invalid(Box<str>),
    /// The input is valid, but uses a feature that ecsel does not implement.
    #[error("unsupported: {0}")]
    Unsupported(Box<str>),
    /// A file, a library, a symbol or memory is unavailable.
    #[error("{0}")]
    Unavailable(Box<str>),
    /// An option has an invalid value.
    #[error("{0}")]
    BadOption(Box<str>),
    #[error("cancelled")]
    Cancelled,
    /// An internal compiler error: a panic was caught.
    #[error("a bug in {0}")]
    Bug(Box<str>),
}

impl Fault {
    #[cold]
    pub fn invalid(message: impl std::fmt::Display) -> Self {
        Self::Invalid(message.to_string().into())
    }

    #[cold]
    pub fn unavailable(message: impl std::fmt::Display) -> Self {
        Self::Unavailable(message.to_string().into())
    }

    #[cold]
    pub fn bad_option(message: impl std::fmt::Display) -> Self {
        Self::BadOption(message.to_string().into())
    }

    /// Converts the `panic` payload that `catch_unwind` returned for `component`.
    #[cold]
    pub fn bug(component: impl std::fmt::Display, panic: &(dyn std::any::Any + Send)) -> Self {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self::Bug(format!("{component}: {}", message.unwrap_or("panic without a message")).into())
    }

    #[cold]
    pub fn unsupported(message: impl std::fmt::Display) -> Self {
        Self::Unsupported(message.to_string().into())
    }
}

/// A [`Fault`], with its source location if the input is text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault}")]
pub struct Diagnostic {
    pub fault: Fault,
    /// `None` for bitcode, and for errors that concern the whole module.
    pub location: Option<Box<SourceLocation>>,
}

/// A position in a text file. `line` and `column` are one-based.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLocation {
    pub line: usize,
    pub column: usize,
    /// The source line, without its terminator.
    pub text: String,
}

impl From<Fault> for Diagnostic {
    fn from(fault: Fault) -> Self {
        Self { fault, location: None }
    }
}
