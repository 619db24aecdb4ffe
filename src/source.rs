//! The inputs of a compiler.

use crate::build::ModuleBuilder;
use crate::{Error, Fault};
use ecsel_ir::Module;
use ecsel_reader::{Bodies, Input};
use std::path::{Path, PathBuf};

type Open = Box<dyn FnOnce() -> Result<Input, Fault> + Send>;

enum SourceKind {
    Bytes(Input),
    Deferred(Open),
    Built(ModuleBuilder),
}

/// A module to compile: bitcode or text, distinguished by content, or one that was built.
///
/// Bytes and strings convert to it as the module itself, and a [`Path`] as the file that holds it.
pub struct Source(SourceKind);

impl Source {
    /// A file, which is read when its compilation starts.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::later(path.display().to_string(), move || Ok(Box::new(std::fs::read(path)?)))
    }

    /// Bytes that `open` returns when the compilation starts. `name` appears in the error if it fails.
    pub fn later(name: String, open: impl FnOnce() -> std::io::Result<Input> + Send + 'static) -> Self {
        let describe_error = move |error| Fault::unavailable(format_args!("cannot read {name}: {error}"));
        Self(SourceKind::Deferred(Box::new(|| open().map_err(describe_error))))
    }

    /// Whether the input is known to be large enough for several threads.
    pub(crate) fn is_large(&self) -> bool {
        matches!(&self.0, SourceKind::Bytes(input) if input.len() > 1 << 16)
    }

    /// Reads all of the module but its function bodies.
    pub(crate) fn read(self) -> Result<(Module, Bodies), Error> {
        Ok(match self.0 {
            SourceKind::Bytes(input) => ecsel_reader::read(input)?,
            SourceKind::Deferred(open) => ecsel_reader::read(open()?)?,
            SourceKind::Built(module) => {
                let (module, bodies) = module.finish();
                ecsel_reader::assemble(module, bodies)?
            }
        })
    }
}

/// Bytes in any container, such as a mapped file, without a copy.
impl From<Input> for Source {
    fn from(input: Input) -> Self {
        Self(SourceKind::Bytes(input))
    }
}

macro_rules! from_bytes {
    ($($bytes:ty),+) => {$(
        impl From<$bytes> for Source {
            fn from(bytes: $bytes) -> Self {
                Self(SourceKind::Bytes(Box::new(Vec::<u8>::from(bytes))))
            }
        }
    )+};
}

from_bytes!(Vec<u8>, &[u8], String, &str);

impl From<&Path> for Source {
    fn from(path: &Path) -> Self {
        Self::file(path)
    }
}

impl From<PathBuf> for Source {
    fn from(path: PathBuf) -> Self {
        Self::file(path)
    }
}

impl From<ModuleBuilder> for Source {
    fn from(module: ModuleBuilder) -> Self {
        Self(SourceKind::Built(module))
    }
}
