//! The machine code of one function.
//!
//! When the output is assembly, `bytes` holds text and every offset is the position of the start of a line in that
//! text. A target therefore describes CFI, call sites, jump tables and labels identically for both formats.

use crate::{Cfi, DebugInfo, Exceptions, SectionKind, abi};
use bevy_ecs::component::Component;
use ecsel_ir::{Align, Global};
use std::ops::Range;

/// The target of a relocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Global(Global),
    /// An external or assembler-defined symbol, from [`Code::name`].
    Named(u32),
    /// The start of this function.
    Text,
    /// From [`Code::add_constant`].
    Constant(u32),
    /// From [`Code::add_jump_table`].
    JumpTable(u32),
    /// The start of one of [`Code::fragments`].
    Fragment(u32),
    /// An address-taken block of any function, by its `blockaddress` number.
    Block(Global, u32),
    /// The first byte of any function.
    Start(Global),
    /// An offset in any function, referenced by its debug info.
    CodeOffset(Global, u32),
    /// A pointer-sized slot that holds the address of a global. The writer synthesises it on demand.
    PointerTo(Global),
    /// This function's exception table.
    ExceptionTable,
    /// The CIE for this personality function, or for functions without one if it is `NONE`.
    Cie(Global),
}

/// How the value `symbol + addend` is encoded in the relocated field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocKind {
    /// An absolute address of this size in bytes.
    Absolute(u8),
    /// An absolute address in four bytes, which the instruction sign-extends.
    Signed32,
    /// A PC-relative offset of this size in bytes.
    Relative(u8),
    /// A four-byte PC-relative offset to a function or its PLT entry.
    Call32,
    /// The subtrahend of a symbol difference. The next relocation is `Absolute` and has the same offset.
    Minus,
    /// The four-byte value `field - symbol`, as in the CIE pointer of an FDE. Both must be in the same section.
    Backward32,
    /// An ELF relocation type for an instruction field. A local symbol may be replaced with its section symbol.
    Field(u16),
    /// An ELF relocation type that only the linker can resolve.
    Linker(u16),
    /// Like `Linker`, for a thread-local symbol.
    Tls(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reloc {
    pub offset: u32,
    pub kind: RelocKind,
    pub symbol: Symbol,
    pub addend: i64,
}

/// The operands of a `.section` directive.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NamedSection {
    pub name: Vec<u8>,
    /// If `None`, the kind is that of an earlier section with this name, or the default for the name.
    pub kind: Option<SectionKind>,
    /// The name of its comdat group.
    pub group: Option<Vec<u8>>,
}

/// The contents that assembly adds to one section, outside a function body.
#[derive(Clone, Debug, Default)]
pub struct Fragment {
    pub section: NamedSection,
    pub align: Align,
    pub bytes: Vec<u8>,
    pub relocs: Vec<Reloc>,
}

/// The CFI between `.cfi_startproc` and `.cfi_endproc` in assembly.
#[derive(Clone, Debug)]
pub struct Frame {
    pub start: (Symbol, u32),
    pub len: u32,
    /// Each instruction with its offset from `start`.
    pub cfi: Vec<(u32, Cfi)>,
}

/// The effect of an assembler label or directive on a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolDirective {
    /// Defines the symbol at this offset from another symbol.
    Define(Symbol, i64),
    Absolute(i64),
    Common(u64, Align),
    /// `.symver`: the symbol is the versioned name of another symbol.
    VersionOf(Symbol),
    Binding(abi::SymbolBind),
    Visibility(abi::SymbolVisibility),
    Type(abi::SymbolType),
    Size(u64),
    /// `.addrsig_sym`: the linker must not fold the symbol with an identical one.
    AddressSignificant,
}

/// Variable-length lists, stored contiguously.
#[derive(Clone, Debug, Default)]
pub(crate) struct ListPool<T> {
    pub items: Vec<T>,
    ends: Vec<u32>,
}

impl<T: Copy + PartialEq> ListPool<T> {
    /// The number of recent lists that `intern` searches, which keeps the total time linear.
    const SEARCH_WINDOW: u32 = 16;

    fn clear(&mut self) {
        self.items.clear();
        self.ends.clear();
    }

    pub fn len(&self) -> u32 {
        self.ends.len() as u32
    }

    pub fn range(&self, index: u32) -> Range<usize> {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous as usize]);
        start as usize..self.ends[index as usize] as usize
    }

    pub fn get(&self, index: u32) -> &[T] {
        &self.items[self.range(index)]
    }

    pub fn push(&mut self, items: impl IntoIterator<Item = T>) -> u32 {
        self.items.extend(items);
        self.ends.push(self.items.len() as u32);
        self.len() - 1
    }

    pub fn intern(&mut self, items: &[T]) -> u32 {
        let mut recent = self.len().saturating_sub(Self::SEARCH_WINDOW)..self.len();
        recent.find(|&index| self.get(index) == items).unwrap_or_else(|| self.push(items.iter().copied()))
    }
}

/// The machine code of one function with its side tables, or the output of module-level assembly.
#[derive(Component, Debug, Default)]
pub struct Code {
    /// [`Global::NONE`] for module-level assembly.
    pub function: Global,
    pub align: Align,
    pub bytes: Vec<u8>,
    pub relocs: Vec<Reloc>,
    /// The offset of the function's symbol. Only patchable NOPs precede it.
    pub entry: u32,
    /// Whether the function's first byte is to be listed in `__patchable_function_entries`.
    pub patchable: bool,
    pub debug: DebugInfo,
    /// The `blockaddress` number and the code offset of each address-taken block.
    pub labels: Vec<(u32, u32)>,
    /// Whether the function needs an FDE in `.eh_frame`.
    pub has_frame: bool,
    /// Each CFI instruction with its code offset, in ascending order.
    pub cfi: Vec<(u32, Cfi)>,
    pub exceptions: Exceptions,
    pub fragments: Vec<Fragment>,
    pub frames: Vec<Frame>,
    /// The directives that assembly applies to [`Symbol::Named`] symbols.
    pub symbol_directives: Vec<(Symbol, SymbolDirective)>,
    pub(crate) names: ListPool<u8>,
    pub(crate) constants: ListPool<u8>,
    pub(crate) jump_tables: ListPool<u32>,
}

impl Code {
    /// Clears the code for `function`, retaining its allocations.
    pub fn reset(&mut self, function: Global) {
        (self.function, self.align, self.has_frame) = (function, Align::ONE, false);
        (self.entry, self.patchable) = (0, false);
        self.debug.clear();
        self.bytes.clear();
        self.relocs.clear();
        self.labels.clear();
        self.cfi.clear();
        self.exceptions.clear();
        self.fragments.clear();
        self.frames.clear();
        self.symbol_directives.clear();
        self.names.clear();
        self.constants.clear();
        self.jump_tables.clear();
    }

    /// The symbol called `name`. The writer resolves it to a global of the module, to a symbol that assembly defines,
    /// or to an undefined symbol.
    pub fn name(&mut self, name: &[u8]) -> Symbol {
        Symbol::Named(self.names.intern(name))
    }

    /// Adds a constant pool entry. Its alignment is its length rounded up to a power of two, at most 64.
    pub fn add_constant(&mut self, bytes: &[u8]) -> Symbol {
        Symbol::Constant(self.constants.push(bytes.iter().copied()))
    }

    /// Adds a jump table whose `targets` are code offsets. Each entry is a 32-bit offset from the start of the table.
    /// Tables and constants are numbered from zero.
    pub fn add_jump_table(&mut self, targets: impl IntoIterator<Item = u32>) -> Symbol {
        Symbol::JumpTable(self.jump_tables.push(targets))
    }
}

pub(crate) fn constant_align(bytes: &[u8]) -> Align {
    Align::at_least(bytes.len().min(64) as u64)
}
