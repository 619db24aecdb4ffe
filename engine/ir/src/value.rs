//! The representation of operands.

use crate::{Block, Const, Global, Inst, Type};

ecsel_tables::id! {
    /// A metadata node or string of the module.
    pub Metadata
}

/// An operand in 32 bits: a tag in the low three bits, and an id or an inline constant in the others.
///
/// A scalar constant that fits is always encoded inline and never pooled, so two such constants are equal exactly when
/// their `Value`s are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

/// A [`Value`], unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    /// The result of an instruction, or a parameter.
    Inst(Inst),
    /// A small integer, sign-extended (`true` is -1); with `ptr` as its type, null.
    Small(Type, i64),
    /// A constant in the body's pool.
    LocalConst(Const),
    /// A constant in the module's pool.
    ModuleConst(Const),
    Global(Global),
    Block(Block),
    Metadata(Metadata),
    None,
}

const SMALL_TYPES: [Type; 8] = [Type::I1, Type::I8, Type::I16, Type::I32, Type::I64, Type::PTR, Type::VOID, Type::VOID];

impl Value {
    /// The number of distinct ids of each kind that a `Value` can encode.
    pub const MAX_IDS: usize = 1 << 29;
    pub const NONE: Self = Self(u32::MAX);
    pub const FALSE: Self = Self(1);
    pub const TRUE: Self = Self(!0 << 6 | 1);
    pub const NULL: Self = Self(5 << 3 | 1);

    #[inline(always)]
    const fn tagged(tag: u32, index: usize) -> Self {
        Self((index as u32) << 3 | tag)
    }

    #[inline(always)]
    pub const fn inst(inst: Inst) -> Self {
        Self::tagged(0, inst.index())
    }

    #[inline]
    pub const fn local_const(constant: Const) -> Self {
        Self::tagged(2, constant.index())
    }

    #[inline]
    pub const fn module_const(constant: Const) -> Self {
        Self::tagged(3, constant.index())
    }

    #[inline]
    pub const fn global(global: Global) -> Self {
        Self::tagged(4, global.index())
    }

    #[inline]
    pub const fn block(block: Block) -> Self {
        Self::tagged(5, block.index())
    }

    #[inline]
    pub const fn metadata(metadata: Metadata) -> Self {
        Self::tagged(6, metadata.index())
    }

    /// A placeholder for a forward reference during reading. It never occurs in a completed body.
    #[inline]
    pub const fn placeholder(number: usize) -> Self {
        Self::tagged(7, number)
    }

    #[inline(always)]
    pub fn as_placeholder(self) -> Option<usize> {
        (self.0 & 7 == 7).then_some(self.0 as usize >> 3)
    }

    /// Encodes the constant `bits` of type `ty` inline, or returns `None` if it does not fit.
    #[inline]
    pub fn small(ty: Type, bits: u64) -> Option<Self> {
        let code = match ty {
            Type::I1 => 0,
            Type::I8 => 1,
            Type::I16 => 2,
            Type::I32 => 3,
            Type::I64 => 4,
            Type::PTR if bits == 0 => 5,
            _ => return None,
        };
        let number = sign_extend(bits, ty.scalar_bits());
        (-1 << 25..1 << 25).contains(&number).then_some(Self((number as u32) << 6 | code << 3 | 1))
    }

    #[inline(always)]
    pub fn kind(self) -> ValueKind {
        let index = self.0 as usize >> 3;
        match self.0 & 7 {
            0 => ValueKind::Inst(Inst::new(index)),
            1 => ValueKind::Small(SMALL_TYPES[index & 7], i64::from(self.0 as i32 >> 6)),
            2 => ValueKind::LocalConst(Const::new(index)),
            3 => ValueKind::ModuleConst(Const::new(index)),
            4 => ValueKind::Global(Global::new(index)),
            5 => ValueKind::Block(Block::new(index)),
            6 => ValueKind::Metadata(Metadata::new(index)),
            _ => ValueKind::None,
        }
    }

    #[inline(always)]
    pub fn as_inst(self) -> Option<Inst> {
        (self.0 & 7 == 0).then_some(Inst::new(self.0 as usize >> 3))
    }

    #[inline]
    pub fn as_global(self) -> Option<Global> {
        (self.0 & 7 == 4).then_some(Global::new(self.0 as usize >> 3))
    }

    #[inline]
    pub fn as_block(self) -> Option<Block> {
        (self.0 & 7 == 5).then_some(Block::new(self.0 as usize >> 3))
    }

    /// Whether this is a small constant, a pooled one or the address of a global.
    #[inline]
    pub fn is_constant(self) -> bool {
        (1..=4).contains(&(self.0 & 7))
    }

    #[inline]
    pub const fn to_bits(self) -> u32 {
        self.0
    }
}

impl Default for Value {
    #[inline]
    fn default() -> Self {
        Self::NONE
    }
}

impl From<Inst> for Value {
    #[inline]
    fn from(inst: Inst) -> Self {
        Self::inst(inst)
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.kind().fmt(f)
    }
}

/// Sign-extends the low `width` bits of `bits`. `width` must be in `1..=64`.
#[inline]
pub const fn sign_extend(bits: u64, width: u32) -> i64 {
    (bits << (64 - width)) as i64 >> (64 - width)
}

/// A mask of the low `width` bits; all ones if `width` is 64 or more.
#[inline]
pub const fn low_mask(width: u32) -> u64 {
    if width >= 64 { u64::MAX } else { (1 << width) - 1 }
}
