//! The instruction table, which `build.rs` generates from the rows in `table/`.

use std::fmt;

use crate::encode::{Encoding, Imm, Shape};
use crate::syntax::{Operand, RegKind, RegOrMem, Syntax};
use crate::{Feature, Mode, Size};

include!(concat!(env!("OUT_DIR"), "/table.rs"));

/// The register file of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Gpr,
    Xmm,
}

/// The size of a memory operand in bytes.
#[derive(Clone, Copy, Debug)]
enum Width {
    BySize,
    /// With 128-bit and with 256-bit vectors.
    ByMode(u8, u8),
}

/// The properties of a form that code generation needs. Counts and positions describe the register variant.
#[derive(Debug)]
pub struct Info {
    /// How many explicit registers are written.
    pub defs: u8,
    /// How many explicit registers are read.
    pub uses: u8,
    /// The class of each def, then of each use.
    pub classes: [Class; 4],
    /// How many defs are tied, without and with VEX.
    tied: [u8; 2],
    /// The def that may be memory instead.
    pub rm_def: Option<u8>,
    /// The use that may be memory instead, counted from the first use.
    pub rm_use: Option<u8>,
    /// Whether there is a variant without a memory operand.
    pub takes_register: bool,
    /// Whether there is a variant with a memory operand.
    pub takes_memory: bool,
    pub reads_memory: bool,
    pub writes_memory: bool,
    width: Width,
    /// The index of the address is a vector register.
    pub vector_index: bool,
    unaligned: bool,
    /// The first two uses may be swapped. Scalar vector forms take their upper lanes from the first.
    pub commutative: bool,
    pub reads_flags: bool,
    pub writes_flags: bool,
    /// The form has side effects beyond its operands, its implicit registers and the flags.
    pub has_effects: bool,
    pub has_immediate: bool,
    /// Without VEX, the last use must be xmm0.
    pub uses_xmm0: bool,
    features: [Option<Feature>; 3],
}

impl Info {
    /// How many defs share a register with the use at the same position: 0, 1, or 2 for exchanges and gathers.
    #[inline]
    pub fn tied(&self, mode: Mode) -> u8 {
        self.tied[usize::from(mode != Mode::Sse)]
    }

    /// Returns the number of bytes that the memory variant accesses, or 0 if the operand has no size.
    #[inline]
    pub fn memory_bytes(&self, size: Size, mode: Mode) -> u32 {
        match self.width {
            Width::BySize => size.bytes(),
            Width::ByMode(narrow, wide) => u32::from(if mode == Mode::Vex256 { wide } else { narrow }),
        }
    }

    /// Whether the memory operand must be aligned to 16 bytes because the encoding has no VEX prefix.
    #[inline]
    pub fn needs_alignment(&self, mode: Mode) -> bool {
        mode == Mode::Sse && !self.unaligned && matches!(self.width, Width::ByMode(16, _))
    }

    /// The feature that the form needs in a mode. A VEX prefix on a vector instruction needs AVX as well.
    #[inline]
    pub fn feature(&self, mode: Mode) -> Option<Feature> {
        self.features[mode as usize]
    }
}

/// The instruction that implements an `llvm.x86.*` intrinsic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Intrinsic {
    pub form: Form,
    pub size: Size,
    /// It operates on 256-bit vectors.
    pub wide: bool,
}

impl Form {
    /// The number of forms.
    pub const COUNT: usize = COUNT;

    pub fn all() -> impl Iterator<Item = Form> {
        FORMS.iter().copied()
    }

    /// The inverse of `form as u16`.
    #[inline]
    pub fn from_index(index: u16) -> Form {
        FORMS[usize::from(index)]
    }

    #[inline]
    pub fn info(self) -> &'static Info {
        &INFOS[self as usize]
    }

    /// The name of the row.
    pub fn name(self) -> &'static str {
        self.syntax().name
    }

    /// The operand sizes of the row; empty if its size is fixed.
    pub fn sizes(self) -> &'static [Size] {
        self.syntax().sizes
    }

    /// Whether the row has an encoding for exactly `mode`.
    pub fn has_mode(self, mode: Mode) -> bool {
        self.encoding().modes[mode as usize] == mode
    }

    /// Looks up a full name, such as `llvm.x86.sse2.pmadd.wd`.
    pub fn for_intrinsic(name: &str) -> Option<Intrinsic> {
        let name = name.strip_prefix("llvm.x86.")?;
        INTRINSICS.binary_search_by_key(&name, |entry| entry.0).ok().map(|index| INTRINSICS[index].1)
    }

    #[inline]
    pub(crate) fn encoding(self) -> &'static Encoding {
        &ENCODINGS[self as usize]
    }

    pub(crate) fn syntax(self) -> &'static Syntax {
        &SYNTAXES[self as usize]
    }
}

impl fmt::Debug for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
