//! The types in which a target describes its calling conventions.

use ecsel_codegen::{PReg, SdValue, Slot};
use ecsel_ir::{Align, CallConv, ParamFlags, Type};

/// The calling convention of a call or a function.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signature {
    pub conv: CallConv,
    pub variadic: bool,
    /// Whether this is the caller's side.
    pub outgoing: bool,
}

/// The target's deviations from passing each value in the parts that hold it in registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct AbiRules {
    /// The minimum width in bits of a `zeroext` or `signext` integer.
    pub extended_bits: u32,
    /// An `i1` is always zero-extended by the sender, although the receiver relies only on its lowest bit.
    pub extends_booleans: bool,
    /// An `i32` in a register is always sign-extended, so the receiver extends it unless the sender guarantees that.
    pub sign_extends_i32: bool,
    /// A short integer vector is promoted to wider lanes instead of widened to more lanes.
    pub widens_lanes: bool,
    /// An argument of more than two integer parts is passed as the address of a copy that has 8 bytes per part.
    pub passes_large_values_indirectly: bool,
    /// A function returns its `sret` pointer.
    pub returns_sret_pointer: bool,
    /// `mcount` takes the return address of its caller as an argument.
    pub passes_return_address_to_mcount: bool,
}

/// The location in which a part is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgLocation {
    Register(PReg),
    /// The byte offset in the stack argument area.
    Stack(u32),
}

/// One register-sized part of an argument or a result.
#[derive(Clone, Copy, Debug)]
pub struct ArgPart {
    pub ty: Type,
    /// `SdValue::NONE` on the receiving side, until the part is received.
    pub value: SdValue,
    pub flags: ParamFlags,
    /// For the first part of a value, the number of its parts; zero for the other parts.
    pub count: u32,
    /// For `byval`, the size and the alignment of the copy that is passed instead of the pointer. For an integer of at
    /// most two registers, `align` is the alignment of its type; that includes each part of an `i128`.
    pub size: u32,
    pub align: Align,
    pub location: ArgLocation,
    /// The location holds the address of a copy of the value.
    pub indirect: bool,
    /// The lane width of the vector that the part belongs to, regardless of `ty`. Zero for a scalar.
    pub lane_bits: u32,
    /// The part matches the `...` of a variadic callee.
    pub is_variadic_argument: bool,
    /// For the first part of an array, the number of parts of the array.
    pub array_parts: u32,
    /// The part belongs to a member of a struct or an array.
    pub is_aggregate_member: bool,
}

impl ArgPart {
    #[inline]
    pub fn new(ty: Type, value: SdValue, location: ArgLocation) -> Self {
        Self {
            ty,
            value,
            flags: ParamFlags::empty(),
            count: 1,
            size: 0,
            align: Align::ONE,
            location,
            indirect: false,
            lane_bits: 0,
            is_variadic_argument: false,
            array_parts: 0,
            is_aggregate_member: false,
        }
    }

    pub fn register(&self) -> Option<PReg> {
        if let ArgLocation::Register(reg) = self.location { Some(reg) } else { None }
    }
}

/// The location of the first variadic argument of a function.
#[derive(Clone, Copy, Debug, Default)]
pub struct Variadic {
    /// The register save area.
    pub save_area: Slot,
    pub int_registers_used: u32,
    pub vector_registers_used: u32,
    pub stack_bytes_used: u32,
}

/// A target feature that passes wide vectors in registers which the target does not support.
#[derive(Clone, Copy, Debug)]
pub struct UnsupportedVectorAbi {
    pub feature_name: &'static str,
    /// Vectors that fit in a register of this many bits are not affected.
    pub max_supported_bits: u64,
}

impl UnsupportedVectorAbi {
    /// Whether `ty` is a vector that the feature passes in unsupported registers.
    pub fn applies_to(self, ty: Type) -> bool {
        let register_bits =
            || u64::from(ty.lanes().next_power_of_two()) * u64::from(ty.scalar_bits().next_power_of_two().max(8));
        ty.is_vector() && register_bits() > self.max_supported_bits
    }
}
