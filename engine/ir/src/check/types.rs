//! Type constructors with validation.
//!
//! An unsupported type is an error only when a value has it, because modules declare more types than they use. Until
//! then it is a [`Compound::Other`] that carries its description.

use super::Result;
use crate::*;

/// Checks that `ty` is a supported first-class type for a value or for memory.
#[inline(always)]
pub fn check_value(types: &Types, ty: Type) -> Result<()> {
    if ty.is_primitive() || ty.is_aggregate() { Ok(()) } else { Err(invalid_value_type_error(types, ty)) }
}

#[inline(always)]
pub fn check_result(types: &Types, ty: Type) -> Result<()> {
    if ty == Type::VOID { Ok(()) } else { check_value(types, ty) }
}

#[cold]
#[inline(never)]
fn invalid_value_type_error(types: &Types, ty: Type) -> Fault {
    match types.compound(ty) {
        Some(Compound::Other(name)) => Fault::unsupported(format_args!("a value of {name}")),
        _ if ty == Type::TOKEN => Fault::unsupported("a value of type token"),
        _ => Fault::invalid(format_args!("no value can have the type {ty}")),
    }
}

/// An unsupported type. `description` completes the error message "a value of ...".
pub fn other(types: &Types, description: &str) -> Type {
    types.intern(Compound::Other(description.into()))
}

pub fn opaque(types: &Types) -> Type {
    other(types, "an opaque struct type")
}

#[inline]
pub fn integer(bits: u64) -> Result<Type> {
    ensure!(bits > 0, "an integer type of 0 bits");
    if bits > Type::MAX_INT_BITS.into() {
        return Err(Fault::unsupported(format_args!(
            "an integer of {bits} bits; the maximum is {}",
            Type::MAX_INT_BITS
        )));
    }
    Ok(Type::int(bits as u32))
}

pub fn pointer(types: &Types, address_space: u64) -> Result<Type> {
    ensure!(address_space < 1 << 24, "address space {address_space}");
    Ok(match address_space {
        270 | 271 => other(types, "a 32-bit pointer type (address space 270 or 271)"),
        _ => Type::pointer(address_space as u32),
    })
}

pub fn vector_of(lane: Type, lanes: u64) -> Result<Type> {
    ensure!(lane.is_primitive() && !lane.is_vector() && lanes > 0, "a vector of {lanes} lanes of {lane}");
    let ty = u32::try_from(lanes)
        .ok()
        .and_then(|lanes| lane.try_vector(lanes))
        .filter(|ty| ty.bits() <= Type::MAX_VECTOR_BITS);
    ty.ok_or_else(|| Fault::unsupported(format_args!("the type <{lanes} x {lane}>, which is too large")))
}

pub fn vector(types: &Types, lane: Type, lanes: u64, scalable: bool) -> Result<Type> {
    match lane.kind() {
        _ if scalable => Ok(other(types, "a scalable vector type")),
        Kind::Other => Ok(lane),
        _ => vector_of(lane, lanes),
    }
}

/// Validates `members`, and returns the first one with an unsupported type, if any.
fn unsupported_member(types: &Types, members: &[Type]) -> Result<Option<Type>> {
    for &member in members {
        if member.kind() == Kind::Other {
            return Ok(Some(member));
        }
        check_value(types, member)?;
    }
    Ok(None)
}

pub fn array(types: &Types, element: Type, len: u64) -> Result<Type> {
    Ok(unsupported_member(types, &[element])?.unwrap_or_else(|| types.intern(Compound::Array { element, len })))
}

pub fn structure(types: &Types, fields: &[Type], packed: bool) -> Result<Type> {
    let make = || types.intern(Compound::Struct { fields: fields.into(), packed });
    Ok(unsupported_member(types, fields)?.unwrap_or_else(make))
}

pub fn function(types: &Types, result: Type, params: &[Type], variadic: bool) -> Result<Type> {
    ensure!(!matches!(result.kind(), Kind::Label | Kind::Metadata | Kind::Function), "a function returns {result}");
    let invalid_param = params.iter().find(|param| matches!(param.kind(), Kind::Void | Kind::Label | Kind::Function));
    if let Some(ty) = invalid_param {
        return Err(Fault::invalid(format_args!("a parameter cannot have the type {ty}")));
    }
    Ok(types.intern(Compound::Function { result, params: params.into(), variadic }))
}
