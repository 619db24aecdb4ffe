//! The interface to the DWARF writer: the debug information of each function, and the sections built from it.

use crate::{Fragment, Options, Unit, write_unsigned};
use ahash::RandomState;
use ecsel_ir::{DebugNode, Fault, Global, Module};
use ecsel_tables::{Map, id};
use gimli::constants::{DW_OP_bit_piece, DW_OP_piece};
use std::collections::HashMap;
use std::ops::Range;

id! {
    /// An inlined call site.
    pub InlineSite
}

/// A source position with its scope, as in a `DILocation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    pub line: u32,
    pub column: u32,
    pub scope: DebugNode,
    pub inlined_at: InlineSite,
}

/// The source position of the code from `offset` to the next entry.
#[derive(Clone, Copy, Debug)]
pub struct LineEntry {
    pub offset: u32,
    pub point: SourcePosition,
}

/// A variable of the function, or of a call that was inlined.
#[derive(Clone, Debug)]
pub struct LocalVariable {
    pub node: DebugNode,
    pub inlined_at: InlineSite,
    /// The variable's range of [`DebugInfo::location_entries`], which is sorted by code offset.
    pub location_entries: Range<u32>,
}

/// The location of a variable within a code range.
#[derive(Clone, Debug)]
pub struct LocationListEntry {
    pub start: u32,
    pub end: u32,
    /// The range ends at `end - 1`.
    pub is_short: bool,
    /// A range of [`DebugInfo::expressions`].
    pub expression: Range<u32>,
    /// The number of bits that its `DW_OP_piece` operations describe; zero if the expression has none.
    pub covered: u32,
}

/// The debug information of one function. If `subprogram` is `NONE`, the other fields are unspecified.
#[derive(Clone, Debug, Default)]
pub struct DebugInfo {
    pub subprogram: DebugNode,
    /// The offset of the end of the code.
    pub len: u32,
    /// Sorted by offset. The code before the first entry is the prologue.
    pub lines: Vec<LineEntry>,
    pub sites: Map<InlineSite, SourcePosition>,
    pub locals: Vec<LocalVariable>,
    pub location_entries: Vec<LocationListEntry>,
    /// DWARF location descriptions. The frame base is the CFA.
    pub expressions: Vec<u8>,
}

impl DebugInfo {
    #[inline]
    pub(crate) fn clear(&mut self) {
        if std::mem::take(&mut self.subprogram).is_some() {
            self.lines.clear();
            self.sites.clear();
            self.locals.clear();
            self.location_entries.clear();
            self.expressions.clear();
        }
    }

    /// Stores in `out` the expression of `location`, for a variable of `size` bits.
    pub fn write_expression(&self, location: &LocationListEntry, size: u64, out: &mut Vec<u8>) {
        out.clear();
        out.extend_from_slice(&self.expressions[location.expression.start as usize..location.expression.end as usize]);
        // Debuggers show trailing bits without a piece as zero, so mark them as unavailable explicitly.
        if location.covered != 0 && size > location.covered.into() {
            write_piece(out, size - u64::from(location.covered));
        }
    }

    /// Iterates over all code offsets, so that they can be adjusted.
    pub(crate) fn offsets_mut(&mut self) -> impl Iterator<Item = &mut u32> {
        let location_entries =
            self.location_entries.iter_mut().flat_map(|location| [&mut location.start, &mut location.end]);
        self.lines.iter_mut().map(|line| &mut line.offset).chain(location_entries).chain([&mut self.len])
    }
}

/// Appends a piece operation for `bits` bits. Without a preceding location, the piece is unavailable.
pub fn write_piece(out: &mut Vec<u8>, bits: u64) {
    let is_byte_sized = bits.is_multiple_of(8);
    out.push(if is_byte_sized { DW_OP_piece.0 } else { DW_OP_bit_piece.0 });
    write_unsigned(out, if is_byte_sized { bits / 8 } else { bits });
    out.extend((!is_byte_sized).then_some(0));
}

/// Builds the debug sections for the compiled functions and variables of a module, which are in module order.
pub type DebugWriter = fn(&Module, &Options, &[Unit]) -> Result<DebugSections, Fault>;

/// The debug sections of a module.
#[derive(Default)]
pub struct DebugSections {
    /// The fragments of each compile unit. [`Symbol::Fragment`](crate::Symbol::Fragment) indexes the unit's own list.
    pub compile_units: Vec<Vec<Fragment>>,
    pub annotations: Annotations,
}

/// The debug directives of assembly output.
#[derive(Default)]
pub struct Annotations {
    /// The `.file` directives.
    pub files: Vec<u8>,
    /// The annotated assembly of each function.
    pub functions: HashMap<Global, Vec<u8>, RandomState>,
}
