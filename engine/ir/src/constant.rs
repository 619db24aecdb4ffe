//! Constant pools. The module has one, and each body has its own.

use crate::{Block, Global, Opcode, Type, Value, ValueKind, low_mask};
use ecsel_tables::table;

/// A borrowed view of a pooled constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant<'a> {
    /// The bits of an integer, float or null pointer of at most 64 bits, zero-extended.
    Scalar(u64),
    /// The little-endian bytes of a wider integer or float, or of an array or vector whose elements
    /// are integers or floats of 8, 16, 32 or 64 bits. It covers the type's store size, with unused bits zero.
    Bytes(&'a [u8]),
    /// `zeroinitializer` of any type that `Scalar` does not cover.
    Zero,
    Undef,
    Poison,
    /// The members of a struct, array or vector.
    Aggregate(&'a [Value]),
    /// A vector with this scalar in every lane.
    Splat(Value),
    /// A constant expression: an instruction's opcode, payload and operands.
    Expr(Opcode, u64, &'a [Value]),
    /// `blockaddress`, with the block's index in the function as it was read. See [`Body::labels`](crate::Body).
    BlockAddress(Global, Block),
    /// `dso_local_equivalent @f`.
    DsoLocalEquivalent(Global),
    /// An [`InlineAsm`](crate::InlineAsm) callee, by its index in `Module::inline_asms`.
    InlineAsm(u32),
}

#[derive(Clone, Copy, Debug)]
enum Stored {
    Scalar(u64),
    Bytes { start: u32, len: u32 },
    Zero,
    Undef,
    Poison,
    Aggregate { start: u32, len: u32 },
    Splat(Value),
    Expr { opcode: Opcode, len: u8, start: u32, payload: u64 },
    BlockAddress(Global, u32),
    DsoLocalEquivalent(Global),
    InlineAsm(u32),
}

mod rows {
    use super::{Stored, Type, table};

    /// Keeps the stored form out of the public interface.
    #[derive(Clone, Copy, Debug)]
    pub struct Data(pub(super) Stored);

    table! {
        /// The constants of one pool.
        pub Consts[Const] { ty: Type, data: Data }
    }
}
pub use rows::Const;
use rows::{ConstRow, Consts, Data};

/// A pool of constants. The members of the module's constants are never constants of a body.
#[derive(Clone, Default)]
pub struct Constants {
    rows: Consts,
    bytes: Vec<u8>,
    members: Vec<Value>,
}

impl Constants {
    #[inline]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.rows.clear();
        self.bytes.clear();
        self.members.clear();
    }

    pub fn copy_from(&mut self, source: &Self) {
        self.rows.clone_from(&source.rows);
        self.bytes.clone_from(&source.bytes);
        self.members.clone_from(&source.members);
    }

    #[inline]
    fn store(&mut self, constant: Constant) -> Data {
        let mut members = |values: &[Value]| {
            self.members.extend_from_slice(values);
            (self.members.len() - values.len()) as u32
        };
        Data(match constant {
            Constant::Scalar(bits) => Stored::Scalar(bits),
            Constant::Bytes(bytes) => {
                self.bytes.extend_from_slice(bytes);
                Stored::Bytes { start: (self.bytes.len() - bytes.len()) as u32, len: bytes.len() as u32 }
            }
            Constant::Zero => Stored::Zero,
            Constant::Undef => Stored::Undef,
            Constant::Poison => Stored::Poison,
            Constant::Aggregate(values) => Stored::Aggregate { start: members(values), len: values.len() as u32 },
            Constant::Splat(value) => Stored::Splat(value),
            Constant::Expr(opcode, payload, values) => {
                Stored::Expr { opcode, len: values.len() as u8, start: members(values), payload }
            }
            Constant::BlockAddress(function, block) => Stored::BlockAddress(function, block.index() as u32),
            Constant::DsoLocalEquivalent(global) => Stored::DsoLocalEquivalent(global),
            Constant::InlineAsm(number) => Stored::InlineAsm(number),
        })
    }

    /// Appends a constant. For a scalar use [`add`](Self::add), which encodes small values inline.
    #[inline]
    pub fn push(&mut self, ty: Type, constant: Constant) -> Const {
        let data = self.store(constant);
        self.rows.push(ConstRow { ty, data })
    }

    /// Overwrites the constant `id`, to resolve a forward reference.
    pub fn set(&mut self, id: Const, ty: Type, constant: Constant) {
        let data = self.store(constant);
        self.rows.set_row(id, ConstRow { ty, data });
    }

    /// The canonical value of a constant. `tag` is [`Value::local_const`] or [`Value::module_const`].
    #[inline]
    pub fn add(&mut self, ty: Type, constant: Constant, tag: fn(Const) -> Value) -> Value {
        let is_small_scalar = ty.is_primitive() && !ty.is_vector() && ty.bits() <= 64;
        let bits = match constant {
            Constant::Scalar(bits) => bits & low_mask(ty.bits()),
            Constant::Zero if is_small_scalar => 0,
            _ => return tag(self.push(ty, constant)),
        };
        Value::small(ty, bits).unwrap_or_else(|| tag(self.push(ty, Constant::Scalar(bits))))
    }

    #[inline]
    pub fn ty(&self, id: Const) -> Type {
        self.rows.ty(id)
    }

    #[inline]
    pub fn get(&self, id: Const) -> Constant<'_> {
        let members = |start: u32, len: usize| &self.members[start as usize..][..len];
        match self.rows.data(id).0 {
            Stored::Scalar(bits) => Constant::Scalar(bits),
            Stored::Bytes { start, len } => Constant::Bytes(&self.bytes[start as usize..][..len as usize]),
            Stored::Zero => Constant::Zero,
            Stored::Undef => Constant::Undef,
            Stored::Poison => Constant::Poison,
            Stored::Aggregate { start, len } => Constant::Aggregate(members(start, len as usize)),
            Stored::Splat(value) => Constant::Splat(value),
            Stored::Expr { opcode, len, start, payload } => Constant::Expr(opcode, payload, members(start, len.into())),
            Stored::BlockAddress(function, block) => Constant::BlockAddress(function, Block::new(block as usize)),
            Stored::DsoLocalEquivalent(global) => Constant::DsoLocalEquivalent(global),
            Stored::InlineAsm(number) => Constant::InlineAsm(number),
        }
    }

    /// The type and contents of `value` if it is an inline constant or a module constant. `self` must be the module's
    /// pool.
    #[inline]
    pub fn view(&self, value: Value) -> Option<(Type, Constant<'_>)> {
        match value.kind() {
            ValueKind::Small(ty, number) => Some((ty, Constant::Scalar(number as u64 & low_mask(ty.scalar_bits())))),
            ValueKind::ModuleConst(id) => Some((self.ty(id), self.get(id))),
            _ => None,
        }
    }
}

/// One lane of a constant vector of integers or floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Bits(u64),
    /// Undef or poison.
    Undefined,
}

/// The two pools that a value may refer to.
#[derive(Clone, Copy)]
pub struct Pools<'a> {
    pub module: &'a Constants,
    pub local: &'a Constants,
}

impl<'a> Pools<'a> {
    /// The type and contents of `value` if it is a constant other than a global's address.
    #[inline]
    pub fn view(self, value: Value) -> Option<(Type, Constant<'a>)> {
        match value.kind() {
            ValueKind::LocalConst(id) => Some((self.local.ty(id), self.local.get(id))),
            _ => self.module.view(value),
        }
    }

    /// Lane `index` of a constant with lanes of at most 64 bits, unless it is a constant expression or an address. A
    /// scalar is treated as a splat.
    pub fn lane(self, value: Value, index: usize) -> Option<Lane> {
        let (ty, constant) = self.view(value).filter(|(ty, _)| ty.is_primitive() && ty.scalar_bits() <= 64)?;
        match constant {
            Constant::Scalar(bits) => Some(Lane::Bits(bits)),
            Constant::Zero => Some(Lane::Bits(0)),
            Constant::Undef | Constant::Poison => Some(Lane::Undefined),
            Constant::Bytes(bytes) => {
                let size = ty.scalar().bytes() as usize;
                Some(Lane::Bits(little_endian(bytes.get(index * size..(index + 1) * size)?)))
            }
            Constant::Aggregate(lanes) => self.lane(*lanes.get(index)?, 0),
            Constant::Splat(lane) => self.lane(lane, 0),
            _ => None,
        }
    }
}

/// Decodes at most eight `bytes` as a little-endian integer.
#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}
