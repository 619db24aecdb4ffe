//! Value handles, which carry their type and their owner so that a handle from another module or function is detected.

use crate::Result;
use ecsel_ir::check::{ConstantPool, Typed, types::check_value};
use ecsel_ir::ensure;
use ecsel_ir::{self as ir, Constant, Fault, Global, Inst, Module, Type, low_mask};

/// The owner of a handle: the address of its module, and its function or `NONE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    module: usize,
    function: Global,
}

impl Owner {
    pub fn new(module: &Module, function: Global) -> Self {
        Self { module: std::ptr::from_ref(module).addr(), function }
    }

    /// Checks that `user` may use a value or block with this owner.
    pub fn check_usable_by(self, user: Self) -> Result<()> {
        ensure!(self.module == user.module, "a value or block is from another module");
        ensure!(self.function.is_none() || self.function == user.function, "a value or block is from another function");
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Source {
    /// The bits of a scalar or a splat, sign-extended for types wider than 128 bits.
    Number(i128),
    Zero,
    Undef,
    Poison,
    Operand(ir::Value, Owner),
}

/// A constant, a global, a parameter or an instruction.
///
/// Simple constants need no builder: `7i32.into()`, `1.5f64.into()`, [`Value::int`], [`Value::zero`]. An instruction
/// without a result is a value of type [`Type::VOID`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    ty: Type,
    source: Source,
}

impl Value {
    /// `number` truncated to the integer type `ty`, or a splat of it if `ty` is a vector.
    pub fn int(ty: Type, number: i128) -> Self {
        let unused = 128 - ty.scalar_bits().clamp(1, 128);
        Self { ty, source: Source::Number(number << unused >> unused) }
    }

    /// Zero, null, or an aggregate of them.
    pub fn zero(ty: Type) -> Self {
        if ty.is_int() || ty.is_float() { Self::int(ty, 0) } else { Self { ty, source: Source::Zero } }
    }

    /// `undef`: an unspecified bit pattern.
    pub fn undef(ty: Type) -> Self {
        Self { ty, source: Source::Undef }
    }

    /// `poison`: the result of an erroneous operation.
    pub fn poison(ty: Type) -> Self {
        Self { ty, source: Source::Poison }
    }

    pub fn ty(self) -> Type {
        self.ty
    }

    /// The id in the body's tables, for an instruction or a parameter.
    pub fn inst(self) -> Option<Inst> {
        if let Source::Operand(raw, _) = self.source { raw.as_inst() } else { None }
    }

    /// The handle for a value of `function`, or of the module if `function` is `NONE`.
    pub(crate) fn from_operand(module: &Module, function: Global, Typed { value, ty }: Typed) -> Self {
        let is_shared = matches!(value.kind(), ir::ValueKind::Global(_) | ir::ValueKind::ModuleConst(_));
        Self { ty, source: Source::Operand(value, Owner::new(module, if is_shared { Global::NONE } else { function })) }
    }

    /// Converts the handle to an operand for `user`. A simple constant is added to `pool`.
    pub(crate) fn resolve(self, module: &Module, user: Owner, mut pool: ConstantPool) -> Result<Typed> {
        let ty = self.ty;
        if let Source::Operand(value, owner) = self.source {
            return owner.check_usable_by(user).map(|()| Typed { value, ty });
        }
        check_type(module, ty)?;
        match self.source {
            Source::Number(number) if ty.scalar_bits() <= 64 => {
                pool.get_number(ty, &[number as u64 & low_mask(ty.scalar_bits())], 0)
            }
            Source::Number(number) => {
                pool.get_number(ty, &[number as u64, (number >> 64) as u64], (number >> 127) as u64)
            }
            Source::Zero => pool.get_filled(ty, Constant::Zero),
            Source::Undef => pool.get_filled(ty, Constant::Undef),
            _ => pool.get_filled(ty, Constant::Poison),
        }
    }
}

/// Checks that `ty` belongs to `module` and is a valid type for a value.
pub(crate) fn check_type(module: &Module, ty: Type) -> Result<()> {
    if module.types.contains(ty) {
        check_value(&module.types, ty)
    } else {
        Err(Fault::invalid("a type is malformed, or is from another module"))
    }
}

macro_rules! constants_from {
    ($($rust:ty: $ty:ident $($bits:ident)?),+) => {$(
        impl From<$rust> for Value {
            fn from(number: $rust) -> Self {
                Self::int(Type::$ty, number$(.$bits())?.into())
            }
        }
    )+};
}

constants_from!(bool: I1, i8: I8, u8: I8, i16: I16, u16: I16, i32: I32, u32: I32, i64: I64, u64: I64);
constants_from!(f32: F32 to_bits, f64: F64 to_bits);

/// A function of a module. It converts to a [`Value`] for its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function(pub(crate) Value);

/// A phi. It converts to a [`Value`] for its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Phi(pub(crate) Value);

impl From<Function> for Value {
    fn from(function: Function) -> Self {
        function.0
    }
}

impl From<Phi> for Value {
    fn from(phi: Phi) -> Self {
        phi.0
    }
}

impl Function {
    pub(crate) fn global(self, module: &Module) -> Result<Global> {
        let Source::Operand(raw, owner) = self.0.source else { unreachable!("a function is a global") };
        owner.check_usable_by(Owner::new(module, Global::NONE))?;
        let global = raw.as_global().filter(|global| global.index() < module.globals.len());
        global.ok_or_else(|| Fault::invalid("a function is from another module"))
    }
}

/// A basic block of one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    pub(crate) raw: ir::Block,
    pub(crate) owner: Owner,
}

impl Block {
    /// The id in the body's tables.
    pub fn id(self) -> ir::Block {
        self.raw
    }
}
