//! Readers of LLVM bitcode and textual IR.
//!
//! [`read`] is the short serial phase: it reads the module-level records and the byte range of each body. After that
//! any thread can [`decode`](Bodies::decode) any body directly into a reused [`Body`]. The result is fully validated,
//! except for dominance.

mod bitcode;
mod build;
mod identify;
mod text;

use build::metadata::MetadataCache;
use build::{BuildScratch, Builder, Intrinsic};
use ecsel_ir::{Block, Body, Diagnostic, Fault, Global, Module, SourceLocation};
use ecsel_tables::Map;
use std::ops::Range;
use std::sync::Arc;

/// The supported LLVM versions.
pub const VERSIONS: &str = "LLVM 16 to 23";

/// The contents of an input file.
pub type Input = Box<dyn std::ops::Deref<Target = [u8]> + Send + Sync>;

/// How much of the instructions' metadata to read. Debug locations are always read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MetadataLevel {
    None,
    /// Branch weights.
    BranchWeights,
    /// Also [`Body::access_metadata`].
    Full,
}

/// The module-level data that building any body needs.
#[derive(Default)]
struct ModuleContext {
    intrinsics: Map<Global, Intrinsic>,
    /// The address-taken blocks that are known before any body is decoded, sorted.
    labels: Vec<(Global, Block)>,
}

impl ModuleContext {
    fn labels(&self, function: Global) -> impl Iterator<Item = Block> {
        let start = self.labels.partition_point(|label| label.0 < function);
        self.labels[start..].iter().take_while(move |label| label.0 == function).map(|label| label.1)
    }
}

/// A function definition, and the byte range of its body in the input.
struct Definition {
    function: Global,
    bytes: Range<usize>,
}

enum BodySource {
    /// Bodies that were built and checked in memory.
    Built(Vec<Body>),
    Bitcode(Arc<bitcode::Index>),
    Text(Arc<text::Index>),
}

/// The input and the index of either reader, as a `DebugSource`.
struct Source<I>(Arc<Input>, Arc<I>);

/// The bodies of a module, not yet decoded. They are numbered in module order.
pub struct Bodies {
    input: Arc<Input>,
    definitions: Vec<Definition>,
    context: ModuleContext,
    syntax: BodySource,
}

/// The arguments with which either reader decodes one body.
struct BodyRequest<'a> {
    bodies: &'a Bodies,
    /// The index of the body in `bodies`.
    number: usize,
    builder: Builder<'a>,
    metadata_level: MetadataLevel,
    metadata_cache: &'a mut MetadataCache,
}

/// Per-thread scratch buffers for decoding. They cache metadata, so they must be used for one module only.
#[derive(Default)]
pub struct Scratch {
    build: BuildScratch,
    metadata_cache: MetadataCache,
    bitcode: bitcode::Scratch,
    text: text::Scratch,
}

/// Reads a module without its bodies. The format is detected from the contents.
pub fn read(input: Input) -> Result<(Module, Bodies), Diagnostic> {
    let is_bitcode = bitcode::is_bitcode(&input);
    let input = if is_bitcode { input } else { identify::normalize_text(input)? };
    let (mut module, definitions, syntax, mut labels) = if is_bitcode {
        let (module, definitions, index) = bitcode::read(&input)?;
        let labels = build::globals::block_addresses(&module.constants).collect();
        (module, definitions, BodySource::Bitcode(Arc::new(index)), labels)
    } else {
        let (module, definitions, index, labels) =
            text::read(&input).map_err(|error| identify::refine_error(&input, error))?;
        (module, definitions, BodySource::Text(Arc::new(index)), labels)
    };
    labels.sort_unstable();
    let context = ModuleContext { intrinsics: build::globals::finish(&mut module)?, labels };
    let input = Arc::new(input);
    module.debug_source = match &syntax {
        BodySource::Bitcode(index) if !module.compile_units.is_empty() => {
            Some(Box::new(Source(input.clone(), index.clone())))
        }
        BodySource::Text(index) if !module.compile_units.is_empty() => {
            Some(Box::new(Source(input.clone(), index.clone())))
        }
        _ => None,
    };
    Ok((module, Bodies { input, definitions, context, syntax }))
}

/// Combines `module` with `bodies` that were built in memory, and validates its globals.
pub fn assemble(mut module: Module, mut bodies: Vec<Body>) -> Result<(Module, Bodies), Fault> {
    bodies.sort_by_cached_key(|body| body.function);
    for body in &bodies {
        if let ecsel_ir::GlobalKind::Function { defined, .. } = &mut module.globals[body.function].kind {
            *defined = true;
        }
    }
    let context = ModuleContext { intrinsics: build::globals::finish(&mut module)?, labels: Vec::new() };
    let definitions = bodies.iter().map(|body| Definition { function: body.function, bytes: 0..0 }).collect();
    Ok((module, Bodies { input: Arc::new(Box::new(&[][..])), definitions, context, syntax: BodySource::Built(bodies) }))
}

impl Bodies {
    pub fn len(&self) -> usize {
        self.definitions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.definitions.is_empty()
    }

    pub fn function(&self, index: usize) -> Global {
        self.definitions[index].function
    }

    /// An estimate of the instruction count of body `index`.
    pub fn size(&self, index: usize) -> usize {
        match &self.syntax {
            BodySource::Bitcode(_) => self.definitions[index].bytes.len() / 8 + 1,
            BodySource::Text(_) => self.definitions[index].bytes.len() / 64 + 1,
            BodySource::Built(bodies) => bodies[index].insts.len(),
        }
    }

    /// Decodes body `index` into `body`, replacing its contents.
    pub fn decode(
        &self,
        module: &Module,
        index: usize,
        metadata_level: MetadataLevel,
        body: &mut Body,
        scratch: &mut Scratch,
    ) -> Result<(), Diagnostic> {
        let definition = &self.definitions[index];
        let builder = Builder::new(module, &self.context, definition.function, body, &mut scratch.build)?;
        scratch.metadata_cache.start_function();
        let request = BodyRequest {
            bodies: self,
            number: index,
            builder,
            metadata_level,
            metadata_cache: &mut scratch.metadata_cache,
        };
        match &self.syntax {
            BodySource::Built(bodies) => {
                request.builder.body.copy_from(&bodies[index]);
                Ok(())
            }
            BodySource::Text(reader) => reader.decode(request, &mut scratch.text),
            BodySource::Bitcode(reader) => {
                Ok(reader.decode(request, &mut scratch.bitcode).map_err(|fault| reader.add_producer(fault))?)
            }
        }
    }
}
