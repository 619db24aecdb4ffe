//! The reader for textual IR.
//!
//! The serial phase first locates the top-level statements, each of which starts a line, and skips function bodies by
//! matching braces. It then parses all statements except the bodies and the metadata nodes.

mod attributes;
mod constants;
mod debug;
mod function;
mod instructions;
mod lexer;
mod metadata;
mod module;
mod outline;
mod types;

pub(crate) use function::Scratch;
pub(crate) use module::read;

use crate::build::Result;
use crate::{Diagnostic, SourceLocation};
use ahash::RandomState;
use ecsel_ir::{Block, Fault, FunctionAttributes, Global, Module, Type};
use lexer::{Ident, Lexer};
use std::collections::HashMap;
use std::sync::Arc;

/// The maximum nesting depth of types and constants, which bounds the parser's recursion.
const MAX_NESTING_DEPTH: u32 = 200;

/// A symbol table for one namespace, with named and numbered entries.
struct SymbolTable<T> {
    named: HashMap<Box<[u8]>, T, RandomState>,
    numbered: HashMap<u32, T, RandomState>,
}

impl<T> Default for SymbolTable<T> {
    fn default() -> Self {
        Self { named: HashMap::default(), numbered: HashMap::default() }
    }
}

impl<T> SymbolTable<T> {
    #[inline]
    fn get(&self, ident: &Ident) -> Option<&T> {
        match ident {
            Ident::Number(number) => self.numbered.get(number),
            Ident::Name(name) => self.named.get(&**name),
        }
    }

    /// Returns whether `ident` was undefined.
    fn insert(&mut self, ident: &Ident, value: T) -> bool {
        match ident {
            Ident::Number(number) => self.numbered.insert(*number, value).is_none(),
            Ident::Name(name) => self.named.insert(name[..].into(), value).is_none(),
        }
    }
}

/// The module-level symbol tables that function bodies refer to.
#[derive(Default)]
pub(crate) struct Index {
    globals: SymbolTable<Global>,
    /// The index in `types` of each named type. That entry is `None` until the type has been parsed.
    type_numbers: SymbolTable<usize>,
    types: Vec<Option<Type>>,
    attribute_groups: HashMap<u64, Arc<FunctionAttributes>, RandomState>,
    nodes: metadata::Positions,
    /// The block of each label, for the functions that a `blockaddress` refers to.
    blocks: HashMap<Global, SymbolTable<Block>, RandomState>,
    /// The text position of the parameter list of each definition.
    parameters: Vec<usize>,
}

/// The parser for constructs that occur both inside and outside function bodies: types, attributes, constants and
/// metadata.
struct Parser<'a> {
    lexer: Lexer<'a>,
    index: &'a Index,
    module: &'a Module,
    depth: u32,
    /// The named types that were referenced before they were parsed.
    missing_types: Vec<usize>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a [u8], position: usize, index: &'a Index, module: &'a Module) -> Self {
        Self { lexer: Lexer::new(text, position), index, module, depth: 0, missing_types: Vec::new() }
    }

    fn parse_nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING_DEPTH {
            return Err(Fault::unsupported(format_args!(
                "a type or constant that nests more than {MAX_NESTING_DEPTH} deep"
            )));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Parses a comma-separated list, including the bracket `close`.
    #[inline]
    fn parse_list(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.lexer.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.lexer.eat(b',') {
                return self.lexer.expect(close);
            }
        }
    }

    /// Runs `parse`, and adds the source location to its error.
    fn run<T>(mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T, Diagnostic> {
        parse(&mut self).map_err(|fault| locate(&self.lexer, fault))
    }
}

#[cold]
fn locate(lexer: &Lexer, fault: Fault) -> Diagnostic {
    let (before, after) = lexer.text.split_at(lexer.error_position.min(lexer.text.len()));
    let start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
    let end = before.len() + memchr::memchr2(b'\n', b'\r', after).unwrap_or(after.len());
    let line = memchr::memchr_iter(b'\n', before).count() + 1;
    let column = String::from_utf8_lossy(&before[start..]).chars().count() + 1;
    let text = String::from_utf8_lossy(&lexer.text[start..end]).into();
    Diagnostic { fault, location: Some(Box::new(SourceLocation { line, column, text })) }
}
