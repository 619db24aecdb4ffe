//! Types and their memory layout.
//!
//! Scalar and vector types are encoded directly in the 32 bits of a [`Type`], so passes need no table look-up for them,
//! and the SelectionDAG uses the same encoding for its value types. Struct, array and function types are indices into
//! the module's [`Types`], which uniques them structurally.

use crate::Interner;
use std::fmt;

/// The kind of a type, or of the element type of a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Kind {
    Void,
    Int,
    Ptr,
    Half,
    BFloat,
    Float,
    Double,
    X86Fp80,
    Fp128,
    Label,
    Metadata,
    Token,
    Struct,
    Array,
    Function,
    /// A valid type that is unsupported as the type of a value, such as a scalable vector.
    Other,
}

/// Bits 0-3 hold the [`Kind`], and bit 4 marks a vector. The remaining bits hold a bit width, an address space or an
/// index into [`Types`]. In a vector that field has 11 bits, and the top 16 bits hold the lane count.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Type(u32);

impl Type {
    const VECTOR: u32 = 16;
    /// Limited because the code size of a multiplication is quadratic in the width.
    pub const MAX_INT_BITS: u32 = 1 << 14;
    /// The limit for vectors in the input. Type legalization may widen a vector beyond it.
    pub const MAX_VECTOR_BITS: u32 = 1 << 19;
    pub const MAX_LANE_BITS: u32 = 2047;
    /// A power of two, so that a vector can always be widened to one.
    pub const MAX_LANES: u32 = 32768;

    pub const VOID: Self = Self::new(Kind::Void, 0);
    pub const I1: Self = Self::int(1);
    pub const I8: Self = Self::int(8);
    pub const I16: Self = Self::int(16);
    pub const I32: Self = Self::int(32);
    pub const I64: Self = Self::int(64);
    pub const I128: Self = Self::int(128);
    pub const PTR: Self = Self::pointer(0);
    pub const F16: Self = Self::new(Kind::Half, 16);
    pub const BF16: Self = Self::new(Kind::BFloat, 16);
    pub const F32: Self = Self::new(Kind::Float, 32);
    pub const F64: Self = Self::new(Kind::Double, 64);
    pub const F80: Self = Self::new(Kind::X86Fp80, 80);
    pub const F128: Self = Self::new(Kind::Fp128, 128);
    pub const LABEL: Self = Self::new(Kind::Label, 0);
    pub const METADATA: Self = Self::new(Kind::Metadata, 0);
    pub const TOKEN: Self = Self::new(Kind::Token, 0);

    #[inline]
    const fn new(kind: Kind, number: u32) -> Self {
        Self(kind as u32 | number << 5)
    }

    #[inline]
    pub const fn int(bits: u32) -> Self {
        Self::new(Kind::Int, bits)
    }

    #[inline]
    pub const fn pointer(address_space: u32) -> Self {
        Self::new(Kind::Ptr, address_space)
    }

    /// A vector of `lanes` elements of this scalar type, or `None` if it exceeds `MAX_LANE_BITS` or `MAX_LANES`.
    #[inline]
    pub const fn try_vector(self, lanes: u32) -> Option<Self> {
        let scalar = self.is_int() || self.is_float() || self.is_ptr();
        if scalar && self.0 >> 5 <= Self::MAX_LANE_BITS && lanes >= 1 && lanes <= Self::MAX_LANES {
            Some(self.vector(lanes))
        } else {
            None
        }
    }

    /// A vector of `lanes` elements of this type's scalar type.
    #[inline]
    pub const fn vector(self, lanes: u32) -> Self {
        Self(self.0 & 0xffff | Self::VECTOR | lanes << 16)
    }

    #[inline]
    pub const fn to_bits(self) -> u32 {
        self.0
    }

    #[inline]
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// The kind of this type, or of its lanes.
    #[inline]
    pub const fn kind(self) -> Kind {
        use Kind::*;
        const KINDS: [Kind; 16] = [
            Void, Int, Ptr, Half, BFloat, Float, Double, X86Fp80, Fp128, Label, Metadata, Token, Struct, Array,
            Function, Other,
        ];
        KINDS[self.0 as usize & 15]
    }

    #[inline]
    const fn number(self) -> u32 {
        self.scalar().0 >> 5
    }

    #[inline]
    pub const fn is_vector(self) -> bool {
        self.0 & Self::VECTOR != 0
    }

    /// Whether this is a scalar integer type. Use `ty.scalar().is_int()` to include vectors.
    #[inline]
    pub const fn is_int(self) -> bool {
        self.0 & 31 == Kind::Int as u32
    }

    #[inline]
    pub const fn is_ptr(self) -> bool {
        self.0 & 31 == Kind::Ptr as u32
    }

    #[inline]
    pub const fn is_float(self) -> bool {
        (self.0 & 31).wrapping_sub(Kind::Half as u32) <= Kind::Fp128 as u32 - Kind::Half as u32
    }

    #[inline]
    pub const fn is_aggregate(self) -> bool {
        (self.0 & 31).wrapping_sub(Kind::Struct as u32) <= 1
    }

    /// Whether this is an integer, a float, a pointer, or a vector of one of them.
    #[inline]
    pub const fn is_primitive(self) -> bool {
        (self.0 & 15).wrapping_sub(Kind::Int as u32) <= Kind::Fp128 as u32 - Kind::Int as u32
    }

    /// The element type of a vector, or `self` for a scalar.
    #[inline]
    pub const fn scalar(self) -> Self {
        if self.is_vector() { Self(self.0 & 0xffff & !Self::VECTOR) } else { self }
    }

    /// The lane count; 1 for a scalar.
    #[inline]
    pub const fn lanes(self) -> u32 {
        if self.is_vector() { self.0 >> 16 } else { 1 }
    }

    /// This type with its scalar type replaced by `scalar`.
    #[inline]
    pub const fn with_scalar(self, scalar: Self) -> Self {
        if self.is_vector() { scalar.vector(self.lanes()) } else { scalar }
    }

    /// This type with its scalar type replaced by the integer type of the same width.
    #[inline]
    pub const fn to_int(self) -> Self {
        self.with_scalar(Self::int(self.scalar_bits()))
    }

    #[inline]
    pub const fn address_space(self) -> u32 {
        self.number()
    }

    /// The width of a primitive type's lane. Every pointer has 64 bits.
    #[inline]
    pub const fn scalar_bits(self) -> u32 {
        if self.0 & 15 == Kind::Ptr as u32 { 64 } else { self.number() }
    }

    /// The width of a primitive type.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.scalar_bits() * self.lanes()
    }

    /// The store size of a primitive type, in bytes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }
}

/// Prints a primitive type in LLVM syntax. Other types print only their kind, because their structure is in [`Types`].
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_vector() {
            return write!(f, "<{} x {}>", self.lanes(), self.scalar());
        }
        f.write_str(match (self.kind(), self.number()) {
            (Kind::Int, bits) => return write!(f, "i{bits}"),
            (Kind::Ptr, 0) => "ptr",
            (Kind::Ptr, space) => return write!(f, "ptr addrspace({space})"),
            (Kind::Void, _) => "void",
            (Kind::Half, _) => "half",
            (Kind::BFloat, _) => "bfloat",
            (Kind::Float, _) => "float",
            (Kind::Double, _) => "double",
            (Kind::X86Fp80, _) => "x86_fp80",
            (Kind::Fp128, _) => "fp128",
            (Kind::Label, _) => "label",
            (Kind::Metadata, _) => "metadata",
            (Kind::Token, _) => "token",
            (Kind::Struct, _) => "a struct",
            (Kind::Array, _) => "an array",
            (Kind::Function, _) => "a function",
            (Kind::Other, _) => "a special type",
        })
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A power of two, kept as its logarithm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Align(pub u8);

impl Align {
    pub const ONE: Self = Self(0);

    /// The smallest alignment of at least `bytes`.
    #[inline]
    pub const fn at_least(bytes: u64) -> Self {
        Self(bytes.next_power_of_two().trailing_zeros() as u8)
    }

    #[inline]
    pub const fn bytes(self) -> u64 {
        1 << self.0
    }

    #[inline]
    pub const fn round_up(self, size: u64) -> u64 {
        size.saturating_add(self.bytes() - 1) & !(self.bytes() - 1)
    }

    /// The alignment of an address `offset` bytes after an address with this alignment.
    #[inline]
    pub fn at_offset(self, offset: u64) -> Self {
        Self(self.0.min(offset.trailing_zeros() as u8))
    }
}

/// The parts of a `target datalayout` that differ between the targets. All are little-endian with 64-bit pointers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataLayout {
    /// The ABI alignment of `i128`, and so of every wider integer.
    pub i128_align: Align,
}

impl Default for DataLayout {
    fn default() -> Self {
        Self { i128_align: Align(4) }
    }
}

/// The structure of a non-primitive type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Compound {
    Struct {
        fields: Box<[Type]>,
        packed: bool,
    },
    Array {
        element: Type,
        len: u64,
    },
    Function {
        result: Type,
        params: Box<[Type]>,
        variadic: bool,
    },
    /// An opaque struct or an unsupported type, with its description for error messages.
    Other(Box<str>),
}

impl Compound {
    fn kind(&self) -> Kind {
        match self {
            Self::Struct { .. } => Kind::Struct,
            Self::Array { .. } => Kind::Array,
            Self::Function { .. } => Kind::Function,
            Self::Other(_) => Kind::Other,
        }
    }
}

#[derive(Debug, Default)]
struct Layout {
    size: u64,
    align: Align,
    offsets: Box<[u64]>,
}

/// The compound types of a module. Worker threads may add types concurrently.
#[derive(Default)]
pub struct Types {
    pub data_layout: DataLayout,
    compounds: Interner<Compound, Layout>,
}

impl Types {
    pub fn intern(&self, compound: Compound) -> Type {
        Type::new(compound.kind(), self.compounds.intern(compound, |compound| self.compute_layout(compound)))
    }

    /// Whether `ty` is within the size limits and, if it is a compound type, was interned here.
    pub fn contains(&self, ty: Type) -> bool {
        let is_compound = ty.kind() as u8 >= Kind::Struct as u8;
        (!ty.is_vector() || ty.scalar().try_vector(ty.lanes()) == Some(ty) && ty.bits() <= Type::MAX_VECTOR_BITS)
            && (!ty.scalar().is_int() || (1..=Type::MAX_INT_BITS).contains(&ty.scalar_bits()))
            && (!is_compound
                || ty.number() < self.compounds.count() && self.compounds.key(ty.number()).kind() == ty.kind())
    }

    /// Changes the data layout and recomputes all layouts, preserving type ids. In bitcode it follows the type table.
    pub fn set_data_layout(&mut self, data_layout: DataLayout) {
        let old = std::mem::replace(self, Self { data_layout, compounds: Interner::default() });
        for number in 0..old.compounds.count() {
            self.intern(old.compounds.key(number).clone());
        }
    }

    /// The literal struct of two fields that overflow intrinsics and `cmpxchg` return.
    pub fn pair(&self, first: Type, second: Type) -> Type {
        self.intern(Compound::Struct { fields: Box::new([first, second]), packed: false })
    }

    fn compute_layout(&self, compound: &Compound) -> Layout {
        match *compound {
            Compound::Array { element, len } => {
                Layout { size: self.size(element).saturating_mul(len), align: self.align(element), offsets: [].into() }
            }
            Compound::Struct { ref fields, packed } => {
                let (mut size, mut align) = (0, Align::ONE);
                let allocate_field = |&field| {
                    let field_align = if packed { Align::ONE } else { self.align(field) };
                    let offset = field_align.round_up(size);
                    (size, align) = (offset.saturating_add(self.size(field)), align.max(field_align));
                    offset
                };
                let offsets = fields.iter().map(allocate_field).collect();
                Layout { size: align.round_up(size), align, offsets }
            }
            Compound::Function { .. } | Compound::Other(_) => Layout::default(),
        }
    }

    #[inline]
    pub fn compound(&self, ty: Type) -> Option<&Compound> {
        (ty.kind() as u8 >= Kind::Struct as u8).then(|| self.compounds.key(ty.number()))
    }

    /// The allocation size of `ty`: the stride of an array of it, in bytes.
    #[inline]
    pub fn size(&self, ty: Type) -> u64 {
        match ty.is_aggregate() {
            true => self.compounds.value(ty.number()).size,
            false if ty.is_primitive() => self.align(ty).round_up(ty.bytes().into()),
            false => 0,
        }
    }

    /// The number of bytes that a load or store of `ty` may access.
    #[inline]
    pub fn store_size(&self, ty: Type) -> u64 {
        if ty.is_primitive() { ty.bytes().into() } else { self.size(ty) }
    }

    /// The ABI alignment.
    #[inline]
    pub fn align(&self, ty: Type) -> Align {
        match ty.is_aggregate() {
            true => self.compounds.value(ty.number()).align,
            false if ty.is_int() && ty.bits() > 64 => self.data_layout.i128_align,
            false if ty.is_primitive() => Align::at_least(ty.bytes().into()),
            false => Align::ONE,
        }
    }

    /// The number of fields or elements of an aggregate; zero for any other type.
    pub fn member_count(&self, ty: Type) -> u64 {
        match self.compound(ty) {
            Some(Compound::Struct { fields, .. }) => fields.len() as u64,
            Some(&Compound::Array { len, .. }) => len,
            _ => 0,
        }
    }

    /// The type and byte offset of a field or element of an aggregate, if there is one at `index`.
    #[inline]
    pub fn member(&self, ty: Type, index: u64) -> Option<(Type, u64)> {
        match *self.compound(ty)? {
            Compound::Struct { ref fields, .. } => {
                Some((*fields.get(index as usize)?, self.compounds.value(ty.number()).offsets[index as usize]))
            }
            Compound::Array { element, len } if index < len => Some((element, self.size(element).wrapping_mul(index))),
            _ => None,
        }
    }

    /// The result type, the parameter types and whether it is variadic, if `ty` is a function type.
    #[inline]
    pub fn signature(&self, ty: Type) -> Option<(Type, &[Type], bool)> {
        match self.compound(ty)? {
            Compound::Function { result, params, variadic } => Some((*result, params, *variadic)),
            _ => None,
        }
    }
}
